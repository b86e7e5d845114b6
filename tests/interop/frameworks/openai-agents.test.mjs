import assert from "node:assert/strict";
import { test } from "node:test";
import {
  Agent,
  RunContext,
  Runner,
  RunState,
  setTraceProcessors,
  setTracingDisabled,
  tool,
  webSearchTool,
} from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import * as adapter from "governed-tools/openai-agents";
import { z } from "zod";
import { testContract } from "./contract.mjs";
import { openOffice } from "./office.mjs";

// No exporter is left, so that the test which turns tracing on sends nothing.
setTraceProcessors([]);
setTracingDisabled(true);

const parameters = z.object({ amount: z.number() });
const runner = new Runner({ tracingDisabled: true });

const definition = (name, run, more) => ({
  name,
  description: `Does ${name}.`,
  parameters,
  execute: async (input, _context, details) => run(input, details.signal),
  ...more,
});

function agentFor(tools, calls, endings = 1) {
  const turns = calls.map(([name, input], turn) => [
    functionCall(name, input, { callId: `call-${turn + 1}` }),
  ]);
  const model = new ScriptedModel([
    ...turns,
    ...Array.from({ length: endings }, () => [assistantMessage("finished")]),
  ]);
  const read = () =>
    model.lastCall.request.input
      .filter(({ type }) => type === "function_call_result")
      .map(({ output }) => output.text);
  return { agent: new Agent({ name: "clerk", model, tools }), read };
}

async function converse(tools, calls, signal) {
  const { agent, read } = agentFor(Object.values(tools), calls);
  await runner.run(agent, "go", { signal });
  return read();
}

testContract("OpenAI Agents", {
  adapter,
  define: (name, run) => tool(definition(name, run)),
  converse,
  hidesErrors: true,
});

const shut = () => Promise.reject(new Error("the bank is shut"));

test("every setting survives, and the tool gets its context", async (t) => {
  const office = await openOffice(t);
  const original = tool({
    ...definition("pay"),
    timeoutMs: 30_000,
    isEnabled: () => true,
    inputGuardrails: [{ name: "open", run: async () => ({ behavior: { type: "allow" } }) }],
    execute: (_, { context }, { toolCall }) => `${context.user} ${toolCall.callId}`,
  });
  const [pay] = adapter.governTools(office.client, office.agent, [original], { pay: "pay@1" });
  assert.deepEqual({ ...pay, invoke: original.invoke }, original);
  const { agent, read } = agentFor([pay], [["pay", { amount: 1 }]]);
  await runner.run(agent, "go", { context: { user: "u1" } });
  assert.deepEqual(read(), ["u1 call-1"]);
});

test("a failure that the tool's own errorFunction words is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const errorFunction = (_, error) => `sorry: ${error.message}`;
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(definition("pay", shut, { errorFunction })),
  );
  assert.deepEqual(await converse({ pay }, [["pay", { amount: 1 }]]), ["sorry: the bank is shut"]);
  assert.equal(await pay.invoke(new RunContext(), '{"amount":1}', {}), "sorry: the bank is shut");
  assert.deepEqual(await office.records(), Array(2).fill({ error: "sorry: the bank is shut" }));
});

test("with tracing on, a failure is recorded and still marks the function's span", async (t) => {
  const spans = [];
  const idle = async () => {};
  setTraceProcessors([
    {
      onTraceStart: idle,
      onTraceEnd: idle,
      onSpanStart: idle,
      onSpanEnd: async (span) => spans.push(span),
      shutdown: idle,
      forceFlush: idle,
    },
  ]);
  setTracingDisabled(false);
  t.after(() => setTracingDisabled(true));
  const office = await openOffice(t);
  const run = ({ amount }) => (amount === 1 ? shut() : "paid");
  const pay = adapter.governTool(office.client, office.skill("pay"), tool(definition("pay", run)));
  const { agent, read } = agentFor(
    [pay],
    [
      ["pay", { amount: 1 }],
      ["pay", { amount: 2 }],
    ],
  );
  await new Runner({ tracingDisabled: false }).run(agent, "go");
  assert.deepEqual(await office.records(), [{ error: read()[0] }, { output: "paid" }]);
  const marked = spans
    .filter(({ spanData }) => spanData.type === "function")
    .map(({ error }) => error !== null);
  assert.deepEqual(marked, [true, false]);
});

test("a failure inside an agent used as a tool is not that tool's failure", async (t) => {
  const office = await openOffice(t);
  const inner = agentFor([tool(definition("lookup", shut))], [["lookup", { amount: 1 }]]).agent;
  const lookup = adapter.governTool(
    office.client,
    office.skill("lookup"),
    inner.asTool({ toolName: "lookup" }),
  );
  assert.deepEqual(await converse({ lookup }, [["lookup", { input: "find it" }]]), ["finished"]);
  assert.deepEqual(await office.records(), [{ output: "finished" }]);
});

test("errorFunction: null still ends the run on the tool's error, but not on a denial", async (t) => {
  const office = await openOffice(t);
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(definition("pay", shut, { errorFunction: null })),
  );
  assert.match((await converse({ pay }, [["pay", { amount: 500 }]]))[0], /limit_amount/);
  await assert.rejects(converse({ pay }, [["pay", { amount: 1 }]]), /the bank is shut/);
  assert.deepEqual(await office.records(), [{ error: "the bank is shut" }]);
});

test("arguments that cannot be checked or parsed run nothing, and the run goes on", async (t) => {
  const office = await openOffice(t);
  const run = t.mock.fn();
  const lookup = adapter.governTool(office.client, office.skill("lookup"), tool(definition("lookup", run)));
  const read = await converse({ lookup }, [
    ["lookup", { amount: "\0" }],
    ["lookup", { amount: "one" }],
    ["lookup", "{"],
  ]);
  assert.match(read[0], /NUL.*amount/);
  assert.deepEqual(await office.records(), [{ error: read[1] }]);
  assert.equal(run.mock.callCount(), 0);
});

for (const [form, build] of Object.entries({ "built tool": tool, definition: (options) => options })) {
  test(`a ${form} with an output schema words a denial through its errorFunction`, async (t) => {
    const office = await openOffice(t);
    const more = {
      outputSchema: z.object({ note: z.string() }),
      errorFunction: (_, error) => ({ note: error.code }),
    };
    const pay = adapter.governTool(
      office.client,
      office.skill("pay"),
      build(definition("pay", () => ({ note: "paid" }), more)),
    );
    const read = await converse({ pay }, [
      ["pay", { amount: 500 }],
      ["pay", { amount: 5 }],
    ]);
    assert.deepEqual(read, ['{"note":"limit_amount"}', '{"note":"paid"}']);
  });
}

test("a definition is checked after parsing, and its own error is recorded", async (t) => {
  const office = await openOffice(t);
  const inCents = z.object({ amount: z.number().overwrite((dollars) => dollars * 100) });
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    definition("pay", shut, { parameters: inCents }),
  );
  const read = await converse({ pay }, [
    ["pay", { amount: 2 }],
    ["pay", { amount: 1 }],
  ]);
  assert.match(read[0], /limit_amount/);
  assert.deepEqual(
    [await office.checked(), await office.records()],
    [[{ amount: 100 }], [{ error: "the bank is shut" }]],
  );
});

test("resuming one saved state twice runs an approved tool once", async (t) => {
  const office = await openOffice(t);
  const run = t.mock.fn(() => "wired");
  const wire = adapter.governTool(
    office.client,
    office.skill("wire"),
    tool(definition("wire", run, { needsApproval: true })),
  );
  const { agent, read } = agentFor([wire], [["wire", { amount: 900 }]], 3);
  const paused = await runner.run(agent, "go");
  paused.state.approve(paused.interruptions[0]);
  const saved = paused.state.toString();
  const resume = async () => {
    await runner.run(agent, await RunState.fromString(agent, saved));
    return read()[0];
  };
  assert.match(await resume(), /approval_required/);
  await office.approve();
  assert.equal(await resume(), "wired");
  assert.match(await resume(), /approval_required/);
  assert.equal(run.mock.callCount(), 1);
});

test("a hosted tool is refused at set-up", async (t) => {
  const office = await openOffice(t);
  assert.throws(() => adapter.governTool(office.client, office.skill("lookup"), webSearchTool()), {
    code: "unsupported_tool",
  });
});

test("a gate that cannot be reached runs nothing, in either form", async (t) => {
  const down = () => Promise.reject(new Error("no route"));
  const client = { proxy: { check: down, record: down } };
  const context = { sessionId: "s", agentName: "bot", skillRef: "pay@1" };
  const run = t.mock.fn();
  const options = definition("pay", run, { errorFunction: (_, error) => `sorry: ${error.message}` });
  const ask = (form) => converse([adapter.governTool(client, context, form)], [["pay", { amount: 1 }]]);
  assert.deepEqual(await ask(options), ["sorry: no route"]);
  await assert.rejects(ask(tool(options)), /no route/);
  assert.equal(run.mock.callCount(), 0);
});
