import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import {
  Agent,
  applyPatchTool,
  getAllMcpTools,
  MCPServerStdio,
  RunContext,
  Runner,
  RunState,
  setTraceProcessors,
  setTracingDisabled,
  shellTool,
  tool,
  toolNamespace,
  webSearchTool,
} from "@openai/agents";
import {
  assistantMessage,
  functionCall,
  ScriptedModel,
} from "@openai/agents/testing";
import * as adapter from "governed-tools/openai-agents";
import { z } from "zod";
import { testContract } from "./contract.mjs";
import { openOffice, SKILLS } from "./office.mjs";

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
    inputGuardrails: [
      { name: "open", run: async () => ({ behavior: { type: "allow" } }) },
    ],
    execute: (_, { context }, { toolCall }) =>
      `${context.user} ${toolCall.callId}`,
  });
  const [pay] = adapter.governTools(office.client, office.agent, [original], {
    pay: "pay@1",
  });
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
  assert.deepEqual(await converse({ pay }, [["pay", { amount: 1 }]]), [
    "sorry: the bank is shut",
  ]);
  assert.equal(
    await pay.invoke(new RunContext(), '{"amount":1}', {}),
    "sorry: the bank is shut",
  );
  assert.deepEqual(
    await office.records(),
    Array(2).fill({ error: "sorry: the bank is shut" }),
  );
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
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(definition("pay", run)),
  );
  const { agent, read } = agentFor(
    [pay],
    [
      ["pay", { amount: 1 }],
      ["pay", { amount: 2 }],
    ],
  );
  await new Runner({ tracingDisabled: false }).run(agent, "go");
  assert.deepEqual(await office.records(), [
    { error: read()[0] },
    { output: "paid" },
  ]);
  const marked = spans
    .filter(({ spanData }) => spanData.type === "function")
    .map(({ error }) => error !== null);
  assert.deepEqual(marked, [true, false]);
});

test("a failure inside an agent used as a tool is not that tool's failure", async (t) => {
  const office = await openOffice(t);
  const inner = agentFor(
    [tool(definition("lookup", shut))],
    [["lookup", { amount: 1 }]],
  ).agent;
  const lookup = adapter.governTool(
    office.client,
    office.skill("lookup"),
    inner.asTool({ toolName: "lookup" }),
  );
  assert.deepEqual(
    await converse({ lookup }, [["lookup", { input: "find it" }]]),
    ["finished"],
  );
  assert.deepEqual(await office.records(), [{ output: "finished" }]);
});

test("errorFunction: null still ends the run on the tool's error, but not on a denial", async (t) => {
  const office = await openOffice(t);
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(definition("pay", shut, { errorFunction: null })),
  );
  assert.match(
    (await converse({ pay }, [["pay", { amount: 500 }]]))[0],
    /limit_amount/,
  );
  await assert.rejects(
    converse({ pay }, [["pay", { amount: 1 }]]),
    /the bank is shut/,
  );
  assert.deepEqual(await office.records(), [{ error: "the bank is shut" }]);
});

test("arguments that cannot be checked or parsed run nothing, and the run goes on", async (t) => {
  const office = await openOffice(t);
  const run = t.mock.fn();
  const lookup = adapter.governTool(
    office.client,
    office.skill("lookup"),
    tool(definition("lookup", run)),
  );
  const read = await converse({ lookup }, [
    ["lookup", { amount: "\0" }],
    ["lookup", { amount: "one" }],
    ["lookup", "{"],
  ]);
  assert.match(read[0], /NUL.*amount/);
  assert.deepEqual(await office.records(), [{ error: read[1] }]);
  assert.equal(run.mock.callCount(), 0);
});

for (const [form, build] of Object.entries({
  "built tool": tool,
  definition: (options) => options,
})) {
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
  const inCents = z.object({
    amount: z.number().overwrite((dollars) => dollars * 100),
  });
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
  assert.throws(
    () =>
      adapter.governTool(
        office.client,
        office.skill("lookup"),
        webSearchTool(),
      ),
    {
      code: "unsupported_tool",
    },
  );
});

test("a gate that cannot be reached runs nothing, in either form", async (t) => {
  const down = () => Promise.reject(new Error("no route"));
  const client = { proxy: { check: down, record: down } };
  const context = { sessionId: "s", agentName: "bot", skillRef: "pay@1" };
  const run = t.mock.fn();
  const options = definition("pay", run, {
    errorFunction: (_, error) => `sorry: ${error.message}`,
  });
  const ask = (form) =>
    converse(
      [adapter.governTool(client, context, form)],
      [["pay", { amount: 1 }]],
    );
  assert.deepEqual(await ask(options), ["sorry: no route"]);
  await assert.rejects(ask(tool(options)), /no route/);
  assert.equal(run.mock.callCount(), 0);
});

test("an agent used as a tool stays governed after on(), and its listener is heard", async (t) => {
  const office = await openOffice(t);
  const heard = t.mock.fn();
  const listening = (skill) =>
    adapter
      .governTool(
        office.client,
        office.skill(skill),
        agentFor([], []).agent.asTool({ toolName: "ask" }),
      )
      .on("*", heard)
      .on("*", heard);
  const calls = [["ask", { input: "do it" }]];
  assert.match(
    (await converse([listening("erase")], calls))[0],
    /skill_not_granted/,
  );
  assert.equal(heard.mock.callCount(), 0);
  assert.deepEqual(await converse([listening("lookup")], calls), ["finished"]);
  assert.ok(heard.mock.callCount() > 0);
});

const inCents = z.object({
  amount: z.number().overwrite((dollars) => dollars * 100),
});
const paid = ({ amount }) => `paid ${amount}`;

for (const timeoutMs of [undefined, 30_000]) {
  test(`a built tool with a transform runs on what was checked (timeoutMs: ${timeoutMs})`, async (t) => {
    const office = await openOffice(t);
    const original = tool(
      definition("pay", paid, { parameters: inCents, timeoutMs }),
    );
    const pay = adapter.governTool(
      office.client,
      office.skill("pay"),
      original,
    );
    const read = await converse(
      { pay },
      [2, 1].map((amount) => ["pay", { amount }]),
    );
    assert.match(read[0], /limit_amount/);
    assert.deepEqual(
      [read[1], await office.checked()],
      ["paid 100", [{ amount: 100 }]],
    );
  });
}

test("a schema that never gives the same value twice is applied once to each of two calls at a time", async (t) => {
  const office = await openOffice(t);
  let count = 0;
  const counting = z.object({ amount: z.number().overwrite(() => ++count) });
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(definition("pay", paid, { parameters: counting })),
  );
  const details = {};
  const results = await Promise.all(
    [0, 0].map(() => pay.invoke(new RunContext(), '{"amount":0}', details)),
  );
  assert.deepEqual(
    [results, await office.checked()],
    [
      ["paid 1", "paid 2"],
      [{ amount: 1 }, { amount: 2 }],
    ],
  );
});

test("a built tool's needsApproval gets the parsed arguments", async (t) => {
  const office = await openOffice(t);
  const needsApproval = async (_context, { amount }) => amount >= 100;
  const original = tool(
    definition("pay", paid, { parameters: inCents, needsApproval }),
  );
  const { agent } = agentFor(
    [adapter.governTool(office.client, office.skill("pay"), original)],
    [["pay", { amount: 1 }]],
  );
  assert.equal((await runner.run(agent, "go")).interruptions.length, 1);
});

test("behind a wrapper of invoke, a tool runs only if its schema leaves the arguments as checked", async (t) => {
  const office = await openOffice(t);
  const run = t.mock.fn(paid);
  const ask = (schema, input) => {
    const original = tool(definition("pay", run, { parameters: schema }));
    const wrapped = {
      ...original,
      invoke: (...given) => original.invoke(...given),
    };
    return converse(
      [adapter.governTool(office.client, office.skill("pay"), wrapped)],
      [["pay", input]],
    );
  };
  assert.deepEqual(
    await ask(parameters.extend({ note: z.string().optional() }), {
      note: null,
      amount: 2,
    }),
    ["paid 2"],
  );
  assert.match(
    (await ask(inCents, { amount: 2 }))[0],
    /changed the arguments after the check/,
  );
  assert.equal(run.mock.callCount(), 1);
  assert.match(
    (await office.records())[1].error,
    /changed the arguments after the check/,
  );
});

test("an MCP tool's isError is recorded as an error, and the model reads what it would have", async (t) => {
  const office = await openOffice(t);
  const bank = new MCPServerStdio({
    command: process.execPath,
    args: [join(import.meta.dirname, "bank-stdio.mjs")],
  });
  await bank.connect();
  t.after(() => bank.close());
  const originals = await getAllMcpTools([bank]);
  const [pay] = adapter.governTools(
    office.client,
    office.agent,
    originals,
    SKILLS,
  );
  for (const amount of [13, 14, 1]) {
    const call = (each) =>
      each.invoke(new RunContext(), JSON.stringify({ amount }));
    assert.deepEqual(await call(pay), await call(originals[0]));
  }
  await converse({ pay }, [["pay", { amount: 13 }]]);
  assert.deepEqual(await office.records(), [
    { error: "no funds" },
    { error: "no funds\ntry later" },
    { output: { type: "text", text: "paid 1" } },
    { error: "no funds" },
  ]);
});

/** Has a model make calls of a kind other than functions, and gives the outputs that it reads. */
async function outputsOf(tools, calls) {
  const turns = calls.map((call, turn) => [
    { ...call, callId: `call-${turn}`, status: "completed" },
  ]);
  const model = new ScriptedModel([...turns, [assistantMessage("finished")]]);
  await runner.run(new Agent({ name: "coder", model, tools }), "go");
  return model.lastCall.request.input.filter(({ type }) =>
    type?.endsWith("_output"),
  );
}

test("a local shell is governed, and a hosted one is refused", async (t) => {
  const office = await openOffice(t);
  const result = {
    output: [
      { stdout: "a.txt", stderr: "", outcome: { type: "exit", exitCode: 0 } },
    ],
  };
  const run = t.mock.fn(async () => result);
  const ask = async (skillRef) => {
    const tools = adapter.governTools(
      office.client,
      office.agent,
      [shellTool({ shell: { run } })],
      {
        shell: skillRef,
      },
    );
    return (
      await outputsOf(tools, [
        { type: "shell_call", action: { commands: ["ls"] } },
      ])
    )[0].output[0];
  };
  assert.match((await ask("erase@1")).stderr, /skill_not_granted/);
  assert.equal((await ask("lookup@1")).stdout, "a.txt");
  assert.equal(run.mock.callCount(), 1);
  assert.deepEqual(
    [await office.checked(), await office.records()],
    [[{ commands: ["ls"] }], [{ output: result }]],
  );
  const hosted = shellTool({ environment: { type: "container_auto" } });
  assert.throws(
    () => adapter.governTool(office.client, office.skill("lookup"), hosted),
    {
      code: "unsupported_tool",
    },
  );
});

test("each edit of a patch tool is governed, and a failed one is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const editor = {
    createFile: t.mock.fn(async () => ({ output: "created" })),
    updateFile: t.mock.fn(async () => ({
      status: "failed",
      output: "no such line",
    })),
    deleteFile: t.mock.fn(async () => ({ output: "deleted" })),
  };
  const operations = [
    { type: "create_file", path: "a", diff: "+a" },
    { type: "update_file", path: "a", diff: "-b", moveTo: "b" },
    { type: "delete_file", path: "a" },
  ];
  const calls = operations.map((operation) => ({
    type: "apply_patch_call",
    operation,
  }));
  const ask = (skill) =>
    outputsOf(
      [
        adapter.governTool(
          office.client,
          office.skill(skill),
          applyPatchTool({ editor }),
        ),
      ],
      calls,
    );
  const denied = (await ask("erase")).map(({ output }) =>
    /skill_not_granted/.test(output),
  );
  assert.deepEqual(denied, [true, true, true]);
  await ask("lookup");
  assert.deepEqual(
    Object.values(editor).map(({ mock }) => mock.callCount()),
    [1, 1, 1],
  );
  assert.deepEqual(await office.checked(), operations);
  assert.deepEqual(await office.records(), [
    { output: { output: "created" } },
    { error: "no such line" },
    { output: { output: "deleted" } },
  ]);
});

test("a patch cannot move its file out of a path scope", async (t) => {
  const office = await openOffice(t);
  const moved = [];
  const editor = { updateFile: async ({ moveTo }) => void moved.push(moveTo) };
  const context = { ...office.agent, skillRef: "edit@1" };
  const calls = ["/etc/a", "/app/b"].map((moveTo) => ({
    type: "apply_patch_call",
    operation: { type: "update_file", path: "/app/a", diff: "", moveTo },
  }));
  const [outside] = await outputsOf(
    [adapter.governTool(office.client, context, applyPatchTool({ editor }))],
    calls,
  );
  assert.match(outside.output, /limit_path/);
  assert.deepEqual(moved, ["/app/b"]);
});

test("one name in two namespaces is two tools, each with a skill of its own", async (t) => {
  const office = await openOffice(t);
  const inNamespace = (name) =>
    toolNamespace({
      name,
      description: name,
      tools: [tool(definition("pay", paid))],
    });
  const tools = [...inNamespace("shop"), ...inNamespace("bank")];
  const governAll = (list, skillRefs) =>
    adapter.governTools(office.client, office.agent, list, skillRefs);
  const call = (each) => each.invoke(new RunContext(), '{"amount":1}', {});

  assert.throws(() => governAll(tools, SKILLS), {
    code: "unmapped_tool",
    message: /"shop\.pay"/,
  });
  const byName = { "shop.pay": "pay@1", "bank.pay": "erase@1" };
  for (const skillRefs of [byName, (_tool, name) => byName[name]]) {
    const [shop, bank] = governAll(tools, skillRefs);
    assert.equal(await call(shop), "paid 1");
    assert.match(await call(bank), /skill_not_granted/);
  }
  // Alone, a tool answers to its bare name too, though the full name comes first.
  assert.equal(await call(governAll(inNamespace("bank"), SKILLS)[0]), "paid 1");
  assert.match(
    await call(governAll(inNamespace("bank"), { ...SKILLS, ...byName })[0]),
    /skill_not_granted/,
  );
});
