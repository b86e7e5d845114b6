// Prints the heap and wasm memory in use after 100,000 calls through a remote client, and after a million.
import assert from "node:assert/strict";
import { inputOf } from "./workload.mjs";

// Node loads its `Response` on first use, and needs the registry to do so.
assert.ok(Response);
globalThis.FinalizationRegistry = undefined;
const { createClient, governedTool } = await import("governed-tools");

const answer = (url) =>
  url.endsWith("/check") ? '{"allowed":true,"checkId":"c"}' : '{"ok":true}';
const fetch = async (url) => ({
  ok: true,
  status: 200,
  text: async () => answer(url),
});
const client = createClient({ baseUrl: "http://server.test", fetch });
const input = inputOf(200);

const sizes = [];
for (let call = 1; call <= 1_000_000; call++) {
  // Wrapped anew each time, as a server that opens a session for each request does.
  assert.equal(
    await governedTool(client, "s", "bot", "echo@1", () => call)(input),
    call,
  );
  if (call === 100_000 || call === 1_000_000) {
    globalThis.gc();
    const { heapUsed, external } = process.memoryUsage();
    sizes.push(heapUsed + external);
  }
}
console.log(JSON.stringify(sizes));
