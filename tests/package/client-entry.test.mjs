// `governed-tools/client` runs on a wasm module of its own, and must still fit with the rest of the package.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as full from "governed-tools";
import * as small from "governed-tools/client";
import { governTool } from "governed-tools/mcp";
import { office, officePolicy, revealedEventsOf } from "../support/gate.mjs";
import { inTurn, unreachable } from "../support/stub-server.mjs";

const ERRORS = ["ApiError", "GovernanceDeniedError", "GovernedToolsError"];

async function connect(
  entry,
  { apiKey = "key-runner", onRecord = inTurn() } = {},
) {
  const { gate, sessionId } = await office();
  const fetch = (url, init) => {
    const serve = () => gate.fetch(url, init);
    return url.endsWith("/record") ? onRecord(serve) : serve();
  };
  const client = entry.createClient({
    baseUrl: "http://gate.test",
    apiKey,
    fetch,
    onRecordError() {},
  });
  const outputs = () =>
    revealedEventsOf(gate, "proxy.result.recorded").map(
      ({ payload }) => payload.output,
    );
  return { client, sessionId, outputs };
}

test("it has the client and the tools, and the main entry's own error classes", async () => {
  assert.deepEqual(Object.keys(small), [
    ...ERRORS,
    "createClient",
    "flowTool",
    "governedTool",
  ]);
  const classesOf = (entry) => ERRORS.map((name) => entry[name]);
  assert.deepEqual(classesOf(small), classesOf(full));
  const { client, sessionId } = await connect(small);
  const wipe = small.governedTool(
    client,
    sessionId,
    "bot",
    "wipe@1",
    assert.fail,
  );
  await assert.rejects(wipe({}), full.GovernanceDeniedError);
  await assert.rejects(client.approvals.get("unknown"), full.ApiError);
  assert.throws(() => small.createClient({}), full.GovernedToolsError);
});

const read = () => "read";
const WRAPPERS = {
  "its own governedTool": [
    small,
    (client, id) => small.governedTool(client, id, "bot", "read@1", read),
  ],
  "the main entry's governedTool": [
    small,
    (client, id) => full.governedTool(client, id, "bot", "read@1", read),
  ],
  "its governedTool on the main entry's client": [
    full,
    (client, id) => small.governedTool(client, id, "bot", "read@1", read),
  ],
  "an adapter": [
    small,
    (client, sessionId) =>
      governTool(
        client,
        { sessionId, agentName: "bot", skillRef: "read@1" },
        read,
      ),
  ],
};
for (const [name, [entry, wrap]] of Object.entries(WRAPPERS)) {
  test(`with ${name}, a record that fails waits in the client's own outbox`, async () => {
    const { client, sessionId, outputs } = await connect(entry, {
      onRecord: inTurn(unreachable),
    });
    assert.equal(await wrap(client, sessionId)({}, {}), "read");
    assert.deepEqual(outputs(), []);
    await client.close();
    assert.deepEqual(outputs(), ["read"]);
  });
}

test("the main entry's applyPolicy takes its client", async () => {
  const { client } = await connect(small, { apiKey: "key-admin" });
  const policy = officePolicy();
  policy.agents.newcomer = { role: "auditor" };
  assert.equal((await full.applyPolicy(client, policy)).length, 1);
  assert.ok(
    (await client.agents.list()).agents.some(({ name }) => name === "newcomer"),
  );
});
