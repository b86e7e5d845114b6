// A real `serve` from the packed tarball, and Chromium tabs that report what a page must never do.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import axe from "axe-core";
import { createClient, governedTool } from "governed-tools";
import { chromium } from "playwright-core";
import { AGENTS, office } from "../../../examples/console-demo/office.mjs";
import { serve } from "../../../examples/console-demo/serve.mjs";
import { chromium as chromiumPath } from "../../../scripts/tools.mjs";

export const DESKTOP = { width: 1200, height: 800 };
export const PHONE = { width: 360, height: 740 };

const browser = await chromium.launch({
  executablePath: chromiumPath(),
  args: ["--disable-quic"],
});
after(() => browser.close());

/** Stops with the test, or with the file if `t` is `{ after }`. */
export async function startGate(
  t,
  { settings = office, history, since, env } = {},
) {
  const gate = await serve(settings, {
    history,
    since,
    env,
    installedAt: import.meta.resolve("governed-tools"),
  });
  t.after(gate.stop);
  return {
    ...gate,
    clientOf: (email) =>
      createClient({ baseUrl: gate.url, apiKey: gate.keys[email] }),
  };
}

export async function signIn(page, key) {
  await page.getByLabel("Your key").fill(key);
  await page.getByRole("button", { name: "Sign in" }).click();
}

/** Fails the test on a script error, a dialog, a breach of the CSP, a key in a URL or a request to another host. */
export async function openConsole(t, gate, { as, at = "", ...options } = {}) {
  const context = await browser.newContext({
    viewport: DESKTOP,
    locale: "en-US",
    timezoneId: "UTC",
    ...options,
  });
  const faults = [];
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  context.on("request", (request) => {
    const url = request.url();
    if (
      !url.replace(/^blob:/, "").startsWith(`${gate.url}/`) ||
      url.includes("mk_")
    )
      faults.push(`requested ${url}`);
  });
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on(
    "console",
    (message) =>
      /Content.Security.Policy/.test(message.text()) &&
      faults.push(message.text()),
  );
  await page.goto(`${gate.url}/${at}`);
  if (as) {
    const isPublicPage = at.startsWith("#/verify");
    if (isPublicPage) await page.getByRole("link", { name: "Sign in" }).click();
    await signIn(page, gate.keys[as]);
    await page.getByRole("button", { name: "Sign out" }).waitFor();
    if (isPublicPage) await page.goBack();
  }
  return page;
}

export const INVOICE = { invoice: "INV-1", amount: 250, currency: "EUR" };

/** Starts a call and resolves once it waits. `outcome` gives its result or its error, and `runs` what the tool got. */
export async function waitingCall(t, gate, options = {}) {
  const {
    as = AGENTS,
    agent = "invoice-bot",
    skill = "pay-invoice@1",
    input = INVOICE,
    label = "test",
  } = options;
  const client = gate.clientOf(as);
  const { session } = await client.proxy.openSession({ label });
  const { promise: requested, resolve: onRequest } = Promise.withResolvers();
  const runs = [];
  const run = (given) => {
    runs.push(given);
    return "done";
  };
  const tool = governedTool(client, session.id, agent, skill, run, {
    approval: { waitMs: 120_000, onRequest },
  });
  const controller = new AbortController();
  t.after(() => controller.abort());
  const outcome = tool(input, { signal: controller.signal }).catch(
    (error) => error,
  );
  const { approvalId } = await Promise.race([
    requested,
    outcome.then((early) => assert.fail(`the call did not wait: ${early}`)),
  ]);
  return { runs, outcome, approvalId, sessionId: session.id };
}

/** Opens a request that no process waits for. `check` is the agent coming back with the same call. */
export async function ask(
  gate,
  {
    as = AGENTS,
    agent = "invoice-bot",
    skill = "pay-invoice@1",
    input = INVOICE,
    sessionId,
  } = {},
) {
  const { proxy } = gate.clientOf(as);
  const id =
    sessionId ?? (await proxy.openSession({ label: "test" })).session.id;
  const check = () =>
    proxy.check(id, { agentName: agent, skillRef: skill, input });
  const { approvalId, reason } = await check();
  assert.ok(approvalId, reason);
  return { approvalId, sessionId: id, check };
}

/** Follows a request's own link, and gives its card. */
export async function openRequest(page, { approvalId }) {
  await page.goto(new URL(`#/approvals/${approvalId}`, page.url()).href);
  const card = page
    .getByRole("article")
    .filter({ has: page.locator(`a[href="#/approvals/${approvalId}"]`) });
  await card.waitFor();
  return card;
}

export const rowsOf = (page) =>
  page.getByRole("region", { name: "Requests" }).getByRole("listitem");

/** Waits for `text` to show within `scope`, and otherwise says what did. */
export async function shows(scope, text) {
  try {
    await scope.getByText(text).filter({ visible: true }).first().waitFor();
  } catch {
    const seen = await (scope.goto
      ? scope.locator("body")
      : scope
    ).allInnerTexts();
    assert.fail(
      `expected to see ${text} in:\n${seen.join("\n").slice(0, 2000)}`,
    );
  }
}

/** Only contrast depends on the colour scheme, so each width gets every rule once. */
const LOOKS = [
  ["desktop", DESKTOP, "light"],
  ["desktop", DESKTOP, "dark", "color-contrast"],
  ["phone", PHONE, "dark"],
  ["phone", PHONE, "light", "color-contrast"],
];

/**
 * Requires that axe finds nothing on the page as it stands, and that nothing overflows, at both widths and
 * in both colour schemes. With SCREENSHOTS=FOLDER it saves a picture of each.
 */
export async function inspect(page, name) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  if (!(await page.evaluate(() => "axe" in globalThis)))
    await page.evaluate(axe.source);
  const [before, problems] = [page.viewportSize(), []];
  for (const [screen, viewport, colorScheme, onlyRule] of LOOKS) {
    const look = `${screen}-${colorScheme}-${name}`;
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) {
      await page.screenshot({
        path: join(process.env.SCREENSHOTS, `${look}.png`),
        fullPage: true,
      });
    }
    const options = {
      resultTypes: ["violations"],
      preload: false,
      ...(onlyRule && { runOnly: [onlyRule] }),
    };
    const { found, width } = await page.evaluate(async (options) => {
      const { violations } = await globalThis.axe.run(options);
      const found = violations.map(
        ({ id, nodes }) => `${id} at ${nodes[0].target}`,
      );
      return { found, width: document.documentElement.scrollWidth };
    }, options);
    problems.push(...found.map((problem) => `${look}: ${problem}`));
    if (width > viewport.width) problems.push(`${look}: ${width} pixels wide`);
  }
  await page.setViewportSize(before);
  await page.emulateMedia({ colorScheme: "light" });
  assert.deepEqual(problems, []);
}

export const press = (scope, name) =>
  scope.getByRole("button", { name, exact: true }).click();

export const upload = (page, content, name = "evidence.json") =>
  page.locator(".drop input").setInputFiles({
    name,
    mimeType: "application/json",
    buffer: Buffer.from(content),
  });

export async function exportedBundle(gate, email) {
  const headers = { authorization: `Bearer ${gate.keys[email]}` };
  return (await fetch(`${gate.url}/api/gate/export`, { headers })).text();
}
