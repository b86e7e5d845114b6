// What every adapter must do, checked through its framework's own loop.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createGate, GovernedToolsError } from "governed-tools";
import {
  cappedPolicy,
  heldFetch,
  keeperHubFor,
  payment,
} from "../../support/payments.mjs";
import { openOffice, SKILLS } from "./office.mjs";

export const PAYMENT_TOOL = "sbo3l_keeperhub_payment_request";

export async function untilRecorded(office) {
  while ((await office.records()).length === 0) await sleep(10);
  return office.records();
}

/**
 * `framework` has the `adapter`'s exports, and:
 * - `define(name, run)`: a tool of `{ amount }` that answers with the text of `run(input, signal)`
 * - `converse(toolsByName, calls, signal)`: has a model make the calls in turn; gives what it read
 * - `recorded(text)`: the output kept for such an answer, if that is not the text itself
 * - `hidesErrors`: whether the framework keeps a thrown message from the model
 */
export function testContract(
  label,
  { adapter, define, converse, recorded = (text) => text, hidesErrors },
) {
  const it = (name, body) =>
    test(`${label}: ${name}`, { timeout: 60_000 }, body);

  async function setUp(
    t,
    options,
    behaviour = ({ amount }) => `done ${amount}`,
  ) {
    const office = await openOffice(t);
    const ran = [];
    const tools = Object.keys(SKILLS).map((name) => {
      const run = (input, signal) => {
        ran.push([name, input.amount]);
        return behaviour(input, signal);
      };
      return [name, define(name, run)];
    });
    const governed = adapter.governTools(
      office.client,
      office.agent,
      Object.fromEntries(tools),
      SKILLS,
      options,
    );
    const ask = (name, amount, signal) =>
      converse(governed, [[name, { amount }]], signal);
    return { office, ran, governed, ask };
  }

  it("an allowed call is checked, runs and is recorded", async (t) => {
    const { office, ran, ask } = await setUp(t);
    assert.deepEqual(await ask("pay", 40), ["done 40"]);
    assert.deepEqual(ran, [["pay", 40]]);
    assert.deepEqual(await office.checked(), [{ amount: 40 }]);
    assert.deepEqual(await office.records(), [{ output: recorded("done 40") }]);
  });

  it("a denied tool never runs, and the model reads the code and reason and goes on", async (t) => {
    const { office, ran, governed } = await setUp(t);
    const read = await converse(governed, [
      ["erase", { amount: 1 }],
      ["pay", { amount: 500 }],
      ["pay", { amount: 50 }],
    ]);
    const denials = await office.denials();
    assert.deepEqual(
      denials.map(({ code }) => code),
      ["skill_not_granted", "limit_amount"],
    );
    for (const [turn, { code, reason }] of denials.entries()) {
      assert.ok(read[turn].includes(`(${code}): ${reason}`), read[turn]);
    }
    assert.equal(read[2], "done 50");
    assert.deepEqual(ran, [["pay", 50]]);
    assert.equal((await office.records()).length, 1);
  });

  it("a tool's failure is recorded as an error", async (t) => {
    const { office, ask } = await setUp(t, undefined, () =>
      Promise.reject(new Error("the bank is shut")),
    );
    const [read] = await ask("pay", 1);
    assert.match(read, hidesErrors ? /An error occurred/ : /the bank is shut/);
    assert.deepEqual(await office.records(), [
      { error: hidesErrors ? read : "the bank is shut" },
    ]);
  });

  it("recordOutput gets the tool's result, and the model still reads that", async (t) => {
    const { office, ask } = await setUp(t, {
      recordOutput: (output) => ({ kept: output }),
    });
    assert.deepEqual(await ask("pay", 2), ["done 2"]);
    assert.deepEqual(await office.records(), [
      { output: { kept: recorded("done 2") } },
    ]);
  });

  it("a tool with no skill is refused at set-up", async (t) => {
    const { client, agent } = await openOffice(t);
    for (const [name, skillRefs] of [
      ["other", SKILLS],
      ["constructor", SKILLS],
      ["pay", () => undefined],
    ]) {
      assert.throws(
        () =>
          adapter.governTools(
            client,
            agent,
            { [name]: define(name, () => "") },
            skillRefs,
          ),
        (error) =>
          error instanceof GovernedToolsError &&
          error.code === "unmapped_tool" &&
          error.message.includes(`"${name}"`),
      );
    }
  });

  it("what is not a tool, or not a set of tools, is refused at set-up", async (t) => {
    const { client, agent, skill } = await openOffice(t);
    for (const tool of [undefined, { name: "pay" }]) {
      assert.throws(() => adapter.governTool(client, skill("pay"), tool), {
        code: "unsupported_tool",
      });
    }
    for (const tools of [
      undefined,
      new Map([["pay", define("pay", () => "")]]),
      Promise.resolve([]),
    ]) {
      assert.throws(() => adapter.governTools(client, agent, tools, SKILLS), {
        code: "invalid_argument",
      });
    }
  });

  it("a function may choose the skill", async (t) => {
    const { client, agent } = await openOffice(t);
    const tools = adapter.governTools(
      client,
      agent,
      { pay: define("pay", () => "paid") },
      (_, name) => `${name}@1`,
    );
    assert.deepEqual(await converse(tools, [["pay", { amount: 1 }]]), ["paid"]);
  });

  it("a pending approval is told to the model, and the same history twice runs the tool once", async (t) => {
    const { office, ran, ask } = await setUp(t);
    assert.match((await ask("wire", 900))[0], /approval_required/);
    assert.deepEqual(ran, []);
    await office.approve();
    assert.deepEqual(await ask("wire", 900), ["done 900"]);
    assert.match((await ask("wire", 900))[0], /approval_required/);
    assert.deepEqual(ran, [["wire", 900]]);
  });

  it("a call may wait for its approval", async (t) => {
    const requested = Promise.withResolvers();
    const { office, ran, ask } = await setUp(t, {
      approval: { waitMs: 30_000, onRequest: requested.resolve },
    });
    const asking = ask("wire", 900);
    await requested.promise;
    assert.deepEqual(ran, []);
    await office.approve();
    assert.deepEqual(await asking, ["done 900"]);
  });

  it("an abort ends the wait, so a later approval runs nothing", async (t) => {
    const [requested, stop] = [Promise.withResolvers(), new AbortController()];
    const { office, ran, ask } = await setUp(t, {
      approval: { waitMs: 600_000, onRequest: requested.resolve },
    });
    const asking = ask("wire", 900, stop.signal);
    await requested.promise;
    stop.abort();
    await Promise.allSettled([asking]);
    await office.approve();
    // The approval is still there to be used.
    assert.deepEqual(await ask("wire", 900), ["done 900"]);
    assert.deepEqual(ran, [["wire", 900]]);
  });

  it("the abort signal reaches the tool", async (t) => {
    const stop = new AbortController();
    const aborted = Promise.withResolvers();
    const { office, ask } = await setUp(t, undefined, async (_, signal) => {
      setImmediate(() => stop.abort());
      await once(signal, "abort");
      aborted.resolve();
      throw new Error("stopped");
    });
    await Promise.allSettled([ask("pay", 1, stop.signal)]);
    await aborted.promise;
    const [record, ...others] = await untilRecorded(office);
    assert.equal(typeof record.error, "string");
    assert.deepEqual(others, []);
  });

  it("the payment tool pays, is denied, and explains a bad request", async (t) => {
    const { hub, keeperhub } = await keeperHubFor(t);
    const gate = createGate({
      payments: cappedPolicy("5.00"),
      keeperhub,
      store: "memory",
    });
    t.after(() => gate.close());
    const tools = {
      [PAYMENT_TOOL]: adapter.paymentTool({ client: gate.paymentClient() }),
    };
    const texts = [
      JSON.stringify(payment("0.50")),
      JSON.stringify(payment("50.00")),
      "{",
    ];
    const read = await converse(
      tools,
      texts.map((aprp_json) => [PAYMENT_TOOL, { aprp_json }]),
    );
    const [allowed, denied, unreadable] = read.map((text) => JSON.parse(text));
    assert.equal(allowed.decision, "allow");
    assert.equal(hub.executions.length, 1);
    assert.ok(allowed.kh_execution_ref.endsWith(hub.executions[0].id));
    assert.deepEqual(
      [denied.decision, denied.kh_execution_ref],
      ["deny", null],
    );
    assert.equal(unreadable.error, "input is not valid JSON");
  });

  it("the payment tool learns that its caller has gone, and can be told to settle", async (t) => {
    const [held, stop] = [
      heldFetch({ isDelivered: true }),
      new AbortController(),
    ];
    const { hub, keeperhub } = await keeperHubFor(t);
    const gate = createGate({
      payments: cappedPolicy("5.00"),
      store: "memory",
    });
    t.after(() => gate.close());
    const tool = adapter.paymentTool({
      client: gate.paymentClient(),
      keeperhub: { ...keeperhub, fetch: held.fetch },
      publicKey: gate.receiptPublicKey,
    });
    const pay = (signal) =>
      converse(
        { [PAYMENT_TOOL]: tool },
        [[PAYMENT_TOOL, { aprp_json: JSON.stringify(payment()) }]],
        signal,
      );
    const first = Promise.allSettled([pay(stop.signal)]);
    await held.reached;
    stop.abort();
    await sleep(10);
    held.release();
    await first;
    assert.match((await pay())[0], /payment_pending/);
    assert.equal(hub.executions.length, 1);
    assert.throws(() => tool.settlePayment("0".repeat(64)), {
      message: /no unfinished/,
    });
    assert.equal(Object.keys(tool).includes("settlePayment"), false);
  });
}
