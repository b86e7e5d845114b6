import assert from "node:assert/strict";
import { describe, mock, test } from "node:test";
import { governedTool } from "governed-tools";
import {
  fakeTime,
  inTurn,
  never,
  stubServer,
  tracked,
  unreachable,
} from "../support/stub-server.mjs";

const allow = async () => ({ allowed: true, checkId: "c1" });
const toolOn = (proxy, fn) => governedTool({ proxy }, "s1", "bot", "act@1", fn);
const argumentsOf = (fn) => fn.mock.calls.map((call) => call.arguments);

describe("a mocked client", () => {
  test("is called as the official governedTool calls it", async (t) => {
    const advance = fakeTime(t);
    const proxy = { check: mock.fn(allow), record: mock.fn() };
    assert.equal(await toolOn(proxy, () => "paid")({ n: 1 }), "paid");
    await advance(1_000);
    assert.deepEqual(argumentsOf(proxy.check), [
      ["s1", { agentName: "bot", skillRef: "act@1", input: { n: 1 } }],
    ]);
    assert.deepEqual(argumentsOf(proxy.record), [
      ["s1", { checkId: "c1", output: "paid" }],
    ]);
    assert.equal(proxy.check.mock.calls[0].this, proxy);
  });

  test("Fail closed: its strange answers, errors and silence run nothing", async (t) => {
    const advance = fakeTime(t);
    const refusing = (check) =>
      toolOn({ check, record: assert.fail }, assert.fail)({});
    for (const strange of [
      undefined,
      { allowed: true },
      { allowed: true, checkId: 1n },
      JSON.stringify(await allow()),
    ]) {
      await assert.rejects(
        refusing(() => strange),
        { code: "protocol_error" },
      );
    }
    await assert.rejects(
      refusing(() => ({ allowed: false, code: "no", reason: "why" })),
      { name: "GovernanceDeniedError", code: "no" },
    );
    await assert.rejects(refusing(unreachable), { message: "fetch failed" });
    const call = tracked(refusing(never));
    await advance(30_000, 30_000);
    assert.equal(call.error.code, "timeout");
  });

  test("What was checked is what runs: it cannot change the tool's input", async () => {
    const check = (_, { input }) => allow(Object.assign(input, { n: 2 }));
    assert.deepEqual(
      await toolOn({ check, record() {} }, (input) => input)({ n: 1 }),
      { n: 1 },
    );
  });

  test("The record is true: a failed record is resent, unless getSession shows it", async (t) => {
    const advance = fakeTime(t);
    t.mock.method(console, "warn", () => {});
    const auditEvents = [
      { event_type: "proxy.result.recorded", payload: { checkId: "c1" } },
    ];
    for (const [getSession, attempts] of [
      [undefined, 2],
      [async () => ({ auditEvents }), 1],
    ]) {
      const record = mock.fn(() => ({ ok: true }), unreachable, { times: 1 });
      assert.equal(
        await toolOn({ check: allow, record, getSession }, () => "paid")({}),
        "paid",
      );
      await advance(1_000);
      assert.equal(record.mock.callCount(), attempts);
    }
  });
});

describe("our client with a spy", () => {
  test("sees the calls, though it was set after the tool was made", async (t) => {
    const server = stubServer();
    const tool = server.tool(() => "paid");
    const spies = ["check", "record"].map((name) =>
      t.mock.method(server.client.proxy, name),
    );
    await tool({});
    assert.deepEqual(
      spies.map((spy) => spy.mock.callCount()),
      [1, 1],
    );
    assert.deepEqual(server.records, [{ checkId: "check-1", output: "paid" }]);
  });

  test("shares its outbox with a copy", async () => {
    const server = stubServer({ faults: { record: inTurn(unreachable) } });
    await toolOn({ ...server.client.proxy, check: allow }, () => "paid")({});
    await server.client.flush();
    assert.deepEqual(
      [server.records, server.recordErrors.length],
      [[{ checkId: "c1", output: "paid" }], 1],
    );
  });
});
