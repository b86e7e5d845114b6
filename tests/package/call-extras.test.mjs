// What reaches a tool beside its input, such as MCP's `_meta` and a person's answers, is on the record.
import assert from "node:assert/strict";
import { mock, test } from "node:test";
import { createClient } from "governed-tools";
import { govern, whyUnrecordable } from "../../pkg/internal.js";
import { eventsOf, ON_CHAIN, office } from "../support/gate.mjs";
import { MIB, stubServer } from "../support/stub-server.mjs";

/** The tool's second argument is its extras. */
const toolOf = (client, sessionId, run, skillRef = "read@1") =>
  govern(client, { sessionId, agentName: "bot", skillRef }, run, {
    extras: (extras) => extras,
  });

const answering = (answers, output) => (_input, extras) => {
  extras.answers = JSON.stringify(answers);
  return output;
};

const overHttp = (fetch) =>
  createClient({ baseUrl: "http://gate.test", apiKey: "key-runner", fetch });
const CLIENTS = {
  "in process": ({ runner }) => runner,
  "over HTTP": ({ gate }) => overHttp(gate.fetch),
};

for (const [way, clientOf] of Object.entries(CLIENTS)) {
  test(`${way}, both are recorded, and a payment is refused and kept off the chain`, async () => {
    const world = await office({ keep: ON_CHAIN });
    const run = mock.fn(answering([{ action: "accept" }], "done"));
    const tool = toolOf(clientOf(world), world.sessionId, run);
    await tool({}, { meta: '{"progressToken":1}' });
    const { auditEvents } = await world.runner.proxy.getSession(
      world.sessionId,
    );
    const allowed = auditEvents.find(
      ({ event_type }) => event_type === "proxy.check.allowed",
    );
    assert.deepEqual(allowed.payload.meta, { progressToken: 1 });
    assert.doesNotMatch(world.gate.exportBundle(), /progressToken/);
    assert.deepEqual(
      eventsOf(world.gate, "proxy.result.recorded")[0].payload.answers,
      [{ action: "accept" }],
    );

    const refused = {
      '{"x402/payment":"signature"}': "ungoverned_payment",
      '{"X402/Payment":"signature"}': "ungoverned_payment",
      '{"a":1,"a":2}': "repeated_key",
      '{"a":"\\u0000"}': "invalid_input",
      [`{"a":"${"x".repeat(MIB)}"}`]: "input_too_large",
    };
    for (const [meta, code] of Object.entries(refused))
      await assert.rejects(tool({}, { meta }), { code });
    assert.equal(run.mock.callCount(), 1);
    const chain = JSON.stringify(eventsOf(world.gate));
    assert.deepEqual(
      [chain.includes("ungoverned_payment"), chain.includes('"signature"')],
      [true, false],
    );
  });
}

test("an approved call whose allow is lost still runs, though its meta has changed", async () => {
  const { gate, sessionId, as } = await office();
  let isLosing = false;
  const client = overHttp(async (url, init) => {
    const response = await gate.fetch(url, init);
    if (!isLosing) return response;
    isLosing = false;
    throw new TypeError("fetch failed");
  });
  const tool = toolOf(client, sessionId, () => "paid", "pay@1");
  const { approvalId } = await tool(
    { amount: 1 },
    { meta: '{"progressToken":9}' },
  ).catch((error) => error);
  await as("first").approvals.decide(approvalId, "approved");
  isLosing = true;
  assert.equal(
    await tool({ amount: 1 }, { meta: '{"progressToken":10}' }),
    "paid",
  );
});

test("the output gives way to the answers where both do not fit", async () => {
  const { client, records } = stubServer();
  const answers = ["x".repeat(MIB / 8)];
  await toolOf(client, "s1", answering(answers, "y".repeat(MIB - 100)))({}, {});
  assert.deepEqual(
    [records[0].output.reason, records[0].answers],
    ["it is over 1 MiB", answers],
  );
});

test("a MakerChecker server gets neither", async () => {
  const strict = (serve, { init }) =>
    /"meta"|"answers"/.test(init.body)
      ? Response.json(
          { message: "body must NOT have additional properties" },
          { status: 400 },
        )
      : serve();
  const { client, checks, records } = stubServer({
    faults: { check: strict, record: strict },
  });
  await toolOf(client, "s1", answering([1], "done"))({}, { meta: "{}" });
  assert.deepEqual(checks, [
    { agentName: "bot", skillRef: "read@1", input: {} },
  ]);
  assert.deepEqual(records, [{ checkId: "check-1", output: "done" }]);
});

test("answers that could not be recorded are known beforehand", () => {
  assert.equal(whyUnrecordable('[{"a":1}]'), undefined);
  assert.match(whyUnrecordable('[{"a":1,"a":2}]'), /same key twice/);
  assert.match(whyUnrecordable('["\ud800"]'), /unpaired surrogate/);
  assert.match(whyUnrecordable(`["${"x".repeat(2 * MIB)}"]`), /over 256 KiB/);
});
