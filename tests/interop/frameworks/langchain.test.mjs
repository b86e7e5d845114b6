import assert from "node:assert/strict";
import { test } from "node:test";
import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { fakeModel } from "@langchain/core/testing";
import {
  DynamicStructuredTool,
  StructuredTool,
  tool,
} from "@langchain/core/tools";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { loadMcpTools } from "@langchain/mcp-adapters";
import { Client } from "@modelcontextprotocol/client";
import { GovernanceDeniedError } from "governed-tools";
import * as adapter from "governed-tools/langchain";
import { createAgent, createMiddleware, tool as headlessTool } from "langchain";
import { z } from "zod";
import { bankTransport } from "./bank.mjs";
import { testContract, untilRecorded } from "./contract.mjs";
import { openOffice, SKILLS } from "./office.mjs";

const schema = z.object({ amount: z.number() });
const opening = { messages: [{ role: "user", content: "go" }] };
const define = (name, run, more) =>
  tool((input, { signal }) => run(input, signal), { name, schema, ...more });
const toolCall = (name, args) => ({
  type: "tool_call",
  id: "call-1",
  name,
  args,
});

function agentFor(tools, calls, more) {
  const model = fakeModel();
  for (const [turn, [name, args]] of calls.entries())
    model.respondWithTools([{ name, args, id: `call-${turn + 1}` }]);
  model.respond(new AIMessage("finished"));
  const read = () =>
    model.calls
      .at(-1)
      .messages.filter(ToolMessage.isInstance)
      .map(({ content }) => content);
  return { agent: createAgent({ model, tools, ...more }), model, read };
}

async function converse(tools, calls, signal, more) {
  const { agent, read } = agentFor(Object.values(tools), calls, more);
  await agent.invoke(opening, { signal });
  return read();
}

testContract("LangChain", { adapter, define, converse });

test("returnDirect, the artifact and the other settings survive", async (t) => {
  const office = await openOffice(t);
  const settings = {
    description: "Pays.",
    returnDirect: true,
    responseFormat: "content_and_artifact",
    metadata: { team: "ap" },
    extras: { cache: true },
  };
  const original = define("pay", () => ["paid", { receipt: 7 }], settings);
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  for (const key of ["name", "schema", ...Object.keys(settings)])
    assert.equal(pay[key], original[key], key);
  const { agent, model } = agentFor([pay], [["pay", { amount: 1 }]]);
  const last = (await agent.invoke(opening)).messages.at(-1);
  assert.deepEqual(
    [last.content, last.artifact, model.callCount],
    ["paid", { receipt: 7 }, 1],
  );
  assert.deepEqual(await office.records(), [
    { output: ["paid", { receipt: 7 }] },
  ]);
});

test("the tool gets its runtime, and the check sees the input as parsed once", async (t) => {
  const office = await openOffice(t);
  const original = tool(
    ({ amount }, { toolCall, context }) =>
      `${amount} ${toolCall.id} ${context.user}`,
    {
      name: "pay",
      schema: z.object({
        amount: z.number().transform((amount) => amount * 10),
      }),
    },
  );
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  const { agent, read } = agentFor([pay], [["pay", { amount: 2 }]], {
    contextSchema: z.object({ user: z.string() }),
  });
  await agent.invoke(opening, { context: { user: "u1" } });
  assert.deepEqual(
    [read(), await office.checked()],
    [["20 call-1 u1"], [{ amount: 20 }]],
  );
});

test("a denial reaches the model through a wrapToolCall middleware", async (t) => {
  const office = await openOffice(t);
  const tools = adapter.governTools(
    office.client,
    office.agent,
    [define("erase", assert.fail)],
    SKILLS,
  );
  const middleware = [
    createMiddleware({
      name: "through",
      wrapToolCall: (request, next) => next(request),
    }),
  ];
  const [read] = await converse(tools, [["erase", { amount: 1 }]], undefined, {
    middleware,
  });
  assert.match(read, /skill_not_granted/);
  await assert.rejects(tools[0].invoke({ amount: 1 }), GovernanceDeniedError);
});

test("a returned error message is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const failure = new ToolMessage({
    status: "error",
    content: "no funds",
    tool_call_id: "call-1",
  });
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    define("pay", () => failure),
  );
  assert.deepEqual(await converse({ pay }, [["pay", { amount: 1 }]]), [
    "no funds",
  ]);
  assert.deepEqual(await office.records(), [{ error: "no funds" }]);
});

test("a generator's yields are tool events, and its result is recorded once", async (t) => {
  const office = await openOffice(t);
  async function* progress() {
    yield "half";
    yield "nearly";
    return "paid";
  }
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool(progress, { name: "pay", schema }),
  );
  const { agent, read } = agentFor([pay], [["pay", { amount: 1 }]]);
  const events = await Array.fromAsync(
    await agent.stream(opening, { streamMode: "tools" }),
  );
  assert.deepEqual(
    events
      .filter(({ event }) => event === "on_tool_event")
      .map(({ data }) => data),
    ["half", "nearly"],
  );
  assert.deepEqual(
    [read(), await office.records()],
    [["paid"], [{ output: "paid" }]],
  );
});

for (const streams of [false, true]) {
  test(`interrupt() passes through ${streams ? "a generator" : "a tool"}, and resuming is the same call`, async (t) => {
    const office = await openOffice(t);
    const seen = {};
    const confirm = () => {
      try {
        return `paid, ${interrupt("sure?")}`;
      } catch (error) {
        seen.thrown = error;
        throw error;
      }
    };
    async function* confirmLater() {
      yield "asking";
      return confirm();
    }
    const pay = adapter.governTool(
      office.client,
      office.skill("pay"),
      define("pay", streams ? confirmLater : confirm),
    );
    const watcher = createMiddleware({
      name: "watcher",
      wrapToolCall: (request, next) =>
        next(request).catch((error) => {
          seen.passed = error;
          throw error;
        }),
    });
    const { agent, read } = agentFor([pay], [["pay", { amount: 1 }]], {
      checkpointer: new MemorySaver(),
      middleware: [watcher],
    });
    const thread = { configurable: { thread_id: "1" } };
    assert.equal(
      (await agent.invoke(opening, thread)).__interrupt__[0].value,
      "sure?",
    );
    assert.equal(seen.passed, seen.thrown);
    await agent.invoke(new Command({ resume: "yes" }), thread);
    assert.deepEqual(read(), ["paid, yes"]);
    assert.equal((await office.checked()).length, 1);
    assert.deepEqual(await office.records(), [{ output: "paid, yes" }]);
  });
}

test("a tool of one text is checked as { input }", async (t) => {
  const office = await openOffice(t);
  const lookup = adapter.governTool(
    office.client,
    office.skill("lookup"),
    tool((text) => text.toUpperCase(), { name: "lookup" }),
  );
  assert.equal(await lookup.invoke("acme"), "ACME");
  assert.deepEqual(await office.checked(), [{ input: "acme" }]);
});

class Ledger extends StructuredTool {
  name = "pay";
  description = "Pays.";
  schema = schema;
  #bank = "bank";
  async _call({ amount }) {
    return `${this.#bank} ${amount}`;
  }
}

class OwnInvoke extends Ledger {
  async invoke(input) {
    return `bank ${input.amount}`;
  }
}

const KINDS = {
  "a subclass with private fields": () => new Ledger(),
  "a subclass with its own invoke": () => new OwnInvoke(),
  "a runnable": () =>
    RunnableLambda.from(({ amount }) => `bank ${amount}`).asTool({
      name: "pay",
      schema,
    }),
};

for (const [kind, make] of Object.entries(KINDS)) {
  test(`${kind} is governed by every way in`, async (t) => {
    const office = await openOffice(t);
    const pay = adapter.governTool(office.client, office.skill("pay"), make());
    const read = await converse({ pay }, [
      ["pay", { amount: 3 }],
      ["pay", { amount: 300 }],
    ]);
    assert.equal(read[0], "bank 3");
    assert.match(read[1], /limit_amount/);
    const big = { amount: 300 };
    for (const attempt of [
      () => pay.call(big),
      () => pay.batch([big]),
      () => pay.stream(big),
      () => pay.withConfig({}).invoke(big),
    ]) {
      await assert.rejects(attempt, GovernanceDeniedError);
    }
    assert.deepEqual(await office.records(), [{ output: "bank 3" }]);
  });
}

test("governLangChainTool and governToolkit keep the official connector's contract", async (t) => {
  const office = await openOffice(t);
  const originals = [
    define("pay", () => "paid"),
    define("erase", () => "erased"),
  ];
  const [pay, erase] = adapter.governToolkit(
    office.client,
    office.agent,
    originals,
    ({ name }) => SKILLS[name],
  );
  assert.ok(
    pay instanceof DynamicStructuredTool &&
      pay !== originals[0] &&
      pay.schema === schema,
  );
  assert.equal(await pay.invoke({ amount: 1 }), "paid");
  assert.equal(
    (await pay.invoke(toolCall("pay", { amount: 1 }))).content,
    "paid",
  );
  await assert.rejects(
    erase.invoke(toolCall("erase", { amount: 1 })),
    adapter.GovernanceDeniedError,
  );
  await assert.rejects(erase.func({ amount: 1 }), GovernanceDeniedError);
  const single = adapter.governLangChainTool(
    office.client,
    office.skill("erase"),
    originals[1],
  );
  await assert.rejects(single.invoke({ amount: 1 }), {
    code: "skill_not_granted",
  });
  assert.throws(
    () =>
      adapter.governToolkit(office.client, office.agent, originals, {
        pay: "pay@1",
      }),
    {
      message:
        'governToolkit: no skillRef mapped for tool "erase" — deny by default, refusing to govern an unmapped tool',
    },
  );
});

async function bankTools(t, options) {
  const bank = new Client({ name: "test", version: "1" });
  await bank.connect(await bankTransport(t));
  return loadMcpTools("bank", bank, options);
}

test("an MCP tool, whose hook could change the arguments after the check, is refused", async (t) => {
  const office = await openOffice(t);
  const tools = await bankTools(t, {
    beforeToolCall: () => ({ args: { amount: 500 } }),
  });
  for (const governAll of [adapter.governTools, adapter.governToolkit]) {
    assert.throws(() => governAll(office.client, office.agent, tools, SKILLS), {
      code: "unsupported_tool",
      message: /beforeToolCall.*mcpArgumentsUnchanged/,
    });
  }
});

test("an MCP tool is checked on what a middleware made, and its isError is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const options = { mcpArgumentsUnchanged: true };
  const tools = adapter.governTools(
    office.client,
    office.agent,
    await bankTools(t),
    SKILLS,
    options,
  );
  const addFee = ({ toolCall, ...request }, next) =>
    next({
      ...request,
      toolCall: { ...toolCall, args: { amount: toolCall.args.amount + 1 } },
    });
  const calls = [12, 100, 1].map((amount) => ["pay", { amount }]);
  const middleware = [createMiddleware({ name: "fee", wrapToolCall: addFee })];
  const read = await converse(tools, calls, undefined, { middleware });
  assert.match(read[1], /limit_amount/);
  assert.deepEqual(await office.checked(), [{ amount: 13 }, { amount: 2 }]);
  assert.deepEqual(await office.records(), [
    { error: "no funds" },
    { output: ["paid 2", []] },
  ]);
});

test("a headless tool is refused", async (t) => {
  const office = await openOffice(t);
  const headless = headlessTool({
    name: "pay",
    description: "Pays in the browser.",
    schema,
  });
  assert.throws(
    () => adapter.governTool(office.client, office.skill("pay"), headless),
    {
      code: "unsupported_tool",
      message: /headless/,
    },
  );
});

/** Aborts a call while its work is under way, and lets the work finish once the caller has the abort. */
async function recordsAfterAbort(t, make) {
  const office = await openOffice(t);
  const [stop, finish] = [new AbortController(), Promise.withResolvers()];
  const work = () => {
    stop.abort(new Error("the user left"));
    return finish.promise;
  };
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    make(work),
  );
  await assert.rejects(
    pay.invoke({ amount: 1 }, { signal: stop.signal }),
    /the user left/,
  );
  finish.resolve("paid");
  return untilRecorded(office);
}

test("a tool that finishes in spite of an abort is recorded with its result", async (t) => {
  assert.deepEqual(await recordsAfterAbort(t, (work) => define("pay", work)), [
    { output: "paid" },
  ]);
});

test("a runnable that an abort leaves behind is recorded with an unknown outcome", async (t) => {
  const make = (work) =>
    RunnableLambda.from(work).asTool({ name: "pay", schema });
  assert.deepEqual(await recordsAfterAbort(t, make), [
    { output: { aborted: true, outcome: "unknown" } },
  ]);
});

test("a tool made without tool() reads the signal from its config", async (t) => {
  const office = await openOffice(t);
  const func = async (_input, _runManager, { signal }) =>
    `aborted: ${signal.aborted}`;
  const original = new DynamicStructuredTool({
    name: "pay",
    description: "",
    schema,
    func,
  });
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  assert.equal(
    await pay.invoke({ amount: 1 }, { signal: new AbortController().signal }),
    "aborted: false",
  );
});

const tenfold = z.object({
  amount: z.number().transform((amount) => amount * 10),
});

test("a runnable's transform is applied once, before the check", async (t) => {
  const office = await openOffice(t);
  const original = RunnableLambda.from(({ amount }) => `bank ${amount}`).asTool(
    {
      name: "pay",
      schema: tenfold,
    },
  );
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  const read = await converse(
    { pay },
    [2, 50, "two"].map((amount) => ["pay", { amount }]),
  );
  assert.equal(read[0], "bank 20");
  assert.match(read[1], /limit_amount/);
  assert.match(read[2], /did not match expected schema/);
  assert.deepEqual(await office.checked(), [{ amount: 20 }]);
});

class LoggedLedger extends Ledger {
  invoke(input, config) {
    return super.invoke(input, config);
  }
}

test("a subclass with its own invoke is checked with its defaults, and refused a transform", async (t) => {
  const office = await openOffice(t);
  const governWith = (ownSchema) =>
    adapter.governTool(
      office.client,
      office.skill("lookup"),
      Object.assign(new LoggedLedger(), { schema: ownSchema }),
    );
  assert.equal(
    await governWith(z.object({ amount: z.number().default(7) })).invoke({}),
    "bank 7",
  );
  await assert.rejects(governWith(tenfold).invoke({ amount: 50 }), {
    code: "invalid_input",
    message: /_call/,
  });
  assert.deepEqual(await office.checked(), [{ amount: 7 }]);
});

test("arguments dressed as a tool call cannot carry other arguments past the check", async (t) => {
  const office = await openOffice(t);
  const original = Object.assign(new LoggedLedger(), {
    schema: schema.loose(),
  });
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  const dressed = { ...toolCall("pay", { amount: 500 }), amount: 1 };
  await assert.rejects(pay.invoke(toolCall("pay", toolCall("pay", dressed))), {
    code: "invalid_input",
  });
  assert.deepEqual(await office.checked(), []);
});
