import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { build, createServer, preview } from "vite";
import { root } from "../../../scripts/paths.mjs";
import { chromium as chromiumPath } from "../../../scripts/tools.mjs";
import { project, SMOKE_REPORT, startServer } from "./harness.mjs";

const browser = await chromium.launch({ executablePath: chromiumPath() });
after(() => browser.close());

const SMOKE_PAGE = {
  "index.html":
    '<!doctype html><link rel="icon" href="data:,"><script type="module" src="./page.js"></script>',
  "page.js": `
    import { smoke } from "./smoke.mjs";
    const inWorker = (url) => new Promise((resolve, reject) => {
      const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = reject;
      worker.postMessage(url);
    });
    window.run = async (url) => ({ page: await smoke(url), worker: await inWorker(url) });`,
  "worker.js": `
    import { smoke } from "./smoke.mjs";
    onmessage = async ({ data }) => postMessage(await smoke(data).catch((error) => error.stack));`,
};

const example = (file) => [
  file,
  readFileSync(join(root, "examples/browser", file), "utf8"),
];
const listen = { host: "127.0.0.1", port: 0 };

const WAYS_TO_SERVE = {
  "Vite's dev server": async (options) =>
    (await createServer({ ...options, server: listen })).listen(),
  "Vite's build": async (options) => {
    await build(options);
    return preview({ ...options, preview: listen });
  },
};

async function open(t, serve, files) {
  let close;
  // Hooks run in order, and the server must stop before its folder goes.
  t.after(() => close?.());
  const server = await serve({
    root: project(t, files),
    configFile: false,
    logLevel: "error",
  });
  const page = await browser.newPage();
  close = () => page.close().then(() => server.close());
  page.on("pageerror", (error) => t.diagnostic(error.stack));
  await page.goto(server.resolvedUrls.local[0]);
  return page;
}

for (const [way, serve] of Object.entries(WAYS_TO_SERVE)) {
  test(`the suite runs in a page and a Web Worker, from ${way}`, async (t) => {
    const { url } = await startServer(t);
    const page = await open(t, serve, SMOKE_PAGE);
    assert.deepEqual(await page.evaluate((url) => window.run(url), url), {
      page: SMOKE_REPORT,
      worker: SMOKE_REPORT,
    });
  });

  test(`examples/browser refunds and refuses, from ${way}`, async (t) => {
    const page = await open(
      t,
      serve,
      Object.fromEntries(["index.html", "main.js"].map(example)),
    );
    for (const [index, amount] of ["20", "500"].entries()) {
      await page.getByLabel("Amount").fill(amount);
      await page.getByRole("button").click();
      await page.getByRole("listitem").nth(index).waitFor();
    }
    assert.deepEqual(await page.getByRole("listitem").allTextContents(), [
      "Refunded $20",
      'Refused: skill "refund@1" amount 500 exceeds the per-invocation limit of 50',
    ]);
    assert.match(
      await page.getByRole("status").textContent(),
      /^The audit chain verifies/,
    );
  });
}
