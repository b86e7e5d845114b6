// A record whose answer was lost is asked about by its check, so the cost does not grow with the session.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient, governedTool } from "governed-tools";
import { eventsOf, office } from "../support/gate.mjs";

const CLIENTS = {
  "our client": (client) => client,
  "a wrapper": ({ proxy }) => ({
    proxy: { ...proxy, check: (...args) => proxy.check(...args) },
  }),
};

for (const [name, wrap] of Object.entries(CLIENTS)) {
  for (const wasStored of [true, false]) {
    test(`${name} learns from a gate that a record ${wasStored ? "was" : "was not"} stored`, async () => {
      const { gate, sessionId } = await office();
      const reads = [];
      let isLosing = false;
      const fetch = async (url, init) => {
        const serve = () => gate.fetch(new Request(url, init));
        if (isLosing && url.endsWith("/record")) {
          isLosing = false;
          if (wasStored) await serve();
          throw new TypeError("fetch failed");
        }
        const response = await serve();
        if (init.method === "GET") reads.push(await response.clone().json());
        return response;
      };
      const client = createClient({
        baseUrl: "http://gate.test",
        apiKey: "key-runner",
        fetch,
        onRecordError() {},
      });
      const tool = governedTool(
        wrap(client),
        sessionId,
        "bot",
        "read@1",
        () => "text",
      );
      await tool({});
      isLosing = true;
      await tool({});
      await client.flush();
      assert.deepEqual(reads, [{ recorded: wasStored }]);
      assert.equal(eventsOf(gate, "proxy.result.recorded").length, 2);
    });
  }
}
