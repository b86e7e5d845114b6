import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { openConsole, press, shows, signIn } from "./harness.mjs";

const DEMO = fileURLToPath(
  new URL("../../../examples/console-demo.mjs", import.meta.url),
);

test("the demo prints an address and a key, with which its waiting agent can be released", async (t) => {
  const demo = spawn(process.execPath, [DEMO], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => demo.kill());
  const lines = createInterface({ input: demo.stdout })[Symbol.asyncIterator]();
  async function printed(pattern) {
    const { done, value } = await lines.next();
    assert.ok(!done, `the demo ended before printing ${pattern}`);
    return pattern.exec(value)?.[0] ?? printed(pattern);
  }

  const url = await printed(/http:\/\/127\.0\.0\.1:\d+/);
  const page = await openConsole(t, { url });
  await signIn(page, await printed(/mk_\w+/));
  await shows(page, "4 requests waiting");
  await page.getByRole("link", { name: "pay-invoice@1" }).click();
  await press(page, "Approve");
  assert.match(
    await printed(/invoice-bot .*/),
    /ran pay-invoice@1 with .*INV-2041/,
  );

  demo.kill("SIGINT");
  assert.deepEqual(await once(demo, "exit"), [0, null]);
  await assert.rejects(fetch(url));
});
