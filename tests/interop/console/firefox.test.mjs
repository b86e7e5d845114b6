// Playwright drives only its own build of Firefox, so Puppeteer drives the installed one, over WebDriver BiDi.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { createClient } from "governed-tools";
import puppeteer from "puppeteer-core";
import {
  ADMIN,
  AGENTS,
  office,
} from "../../../examples/console-demo/office.mjs";
import { serve } from "../../../examples/console-demo/serve.mjs";
import { firefox } from "../../../scripts/tools.mjs";

const PATIENCE_MS = 120_000;
/** Puppeteer's profile turns off updates and telemetry. With no DNS, whatever is left reaches no host. */
const OFFLINE = {
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "dom.push.connection.enabled": false,
};

test("in Firefox an approver signs in, approves, reads each page and verifies the bundle", async (t) => {
  const gate = await serve(office, {
    installedAt: import.meta.resolve("governed-tools"),
  });
  t.after(gate.stop);
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-firefox-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const { proxy } = createClient({
    baseUrl: gate.url,
    apiKey: gate.keys[AGENTS],
  });
  const { session } = await proxy.openSession({ label: "From Firefox" });
  const input = {
    to: "customer@example.org",
    body: "Thanks ❤️ 👨‍👩‍👧\nSee report\u202efdp.exe",
  };
  const check = () =>
    proxy.check(session.id, {
      agentName: "support-bot",
      skillRef: "send-mail@1",
      input,
    });
  const { approvalId } = await check();

  const launch = {
    browser: "firefox",
    executablePath: firefox(),
    extraPrefsFirefox: OFFLINE,
    timeout: PATIENCE_MS,
  };
  const browser = await puppeteer.launch(launch);
  t.after(() => browser.close());
  const [page] = await browser.pages();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.setDefaultTimeout(PATIENCE_MS);
  const shows = (text) => page.waitForSelector(`main ::-p-text(${text})`);

  await page.goto(`${gate.url}/#/approvals/${approvalId}`);
  await (await page.waitForSelector("input[type=password]")).type(
    `${gate.keys[ADMIN]}\n`,
  );
  const approve = await page.waitForSelector("article .button.primary");
  assert.deepEqual(
    await page.$$eval("article mark", (marks) =>
      marks.map((mark) => mark.textContent),
    ),
    ["\\u202e"],
  );
  await approve.click();
  await shows("Nothing has run yet");
  assert.equal((await check()).allowed, true);

  for (const [name, text] of [
    ["activity", "Download CSV"],
    ["policy", "clerk"],
    ["admin", "auditor@example.com"],
    ["verify", "Drop a file here"],
  ]) {
    await page.click(`header a[href="#/${name}"]`);
    await shows(text);
  }
  const headers = { authorization: `Bearer ${gate.keys[ADMIN]}` };
  const bundle = join(folder, "bundle.json");
  writeFileSync(
    bundle,
    await (await fetch(`${gate.url}/api/gate/export`, { headers })).text(),
  );
  await (await page.$(".drop input")).uploadFile(bundle);
  await shows("Bundle intact");
  assert.deepEqual(errors, []);
});
