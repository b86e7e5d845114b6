// The gate under a path, behind a proxy that ends TLS.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { ADMIN, APPROVER } from "../../../examples/console-demo/office.mjs";
import {
  exportedBundle,
  openConsole,
  press,
  shows,
  startGate,
  upload,
  waitingCall,
} from "./harness.mjs";

const PATH = "/tools/gate";

const gate = await startGate({ after });
const folder = mkdtempSync(join(tmpdir(), "governed-tools-proxy-"));
const [key, cert] = ["key", "cert"].map((name) => join(folder, name));
const selfSigned = [
  "req",
  "-x509",
  "-newkey",
  "rsa:2048",
  "-nodes",
  "-subj",
  "/CN=127.0.0.1",
];
execFileSync("openssl", [...selfSigned, "-keyout", key, "-out", cert], {
  stdio: "pipe",
});

/** The statuses with which the next attempts to sign in are answered. */
const failures = [];
const proxy = createServer(
  { key: readFileSync(key), cert: readFileSync(cert) },
  (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const status = url.startsWith(`${PATH}/`)
      ? url.includes("/api/gate/me") && failures.shift()
      : 404;
    if (status)
      return void outgoing
        .writeHead(status, { "content-type": "text/html" })
        .end("<h1>Proxy error</h1>");
    const forwarded = request(
      gate.url + url.slice(PATH.length),
      { method, headers },
      (answer) =>
        answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  },
);
await once(proxy.listen(0, "127.0.0.1"), "listening");
after(() => {
  proxy.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

const proxied = {
  ...gate,
  url: `https://127.0.0.1:${proxy.address().port}${PATH}`,
};
const call = await waitingCall({ after }, gate);
const at = `#/approvals/${call.approvalId}`;
const page = await openConsole({ after }, proxied, {
  as: APPROVER,
  at,
  ignoreHTTPSErrors: true,
});

test("a 502 on reload keeps the user signed in, and the page comes back by itself", async () => {
  failures.push(502, 502);
  await page.reload();
  await shows(
    page.getByRole("alert"),
    "The gate cannot be reached. You are still signed in",
  );
  assert.equal(await page.getByLabel("Your key").count(), 0);
  await shows(page.getByRole("article"), "INV-1");
});

test("approving and verifying work, and no request leaves the path", async () => {
  await press(page, "Approve");
  assert.equal(await call.outcome, "done");
  await page.getByRole("link", { name: "Verify" }).click();
  await upload(page, await exportedBundle(gate, ADMIN));
  await shows(page, "Bundle intact");
});
