import assert from "node:assert/strict";
import { test } from "node:test";
import { createMCPClient } from "@ai-sdk/mcp";
import {
  experimental_toolCaller,
  generateText,
  stepCountIs,
  streamText,
  tool,
  toolSearch,
} from "ai";
import { MockLanguageModelV4 } from "ai/test";
import * as adapter from "governed-tools/ai";
import { z } from "zod";
import { modelThatCalls, readBy } from "./ai-model.mjs";
import { bankTransport } from "./bank.mjs";
import { testContract } from "./contract.mjs";
import { openOffice } from "./office.mjs";

const inputSchema = z.object({ amount: z.number() });
const modelFor = (calls) => modelThatCalls(calls, MockLanguageModelV4);
const loop = (model, tools, more) => ({
  model,
  tools,
  prompt: "go",
  stopWhen: stepCountIs(9),
  ...more,
});

async function converse(tools, calls, abortSignal) {
  const model = modelFor(calls);
  await generateText(loop(model, tools, { abortSignal }));
  return readBy(model);
}

testContract("AI SDK", {
  adapter,
  define: (_name, run) =>
    tool({
      inputSchema,
      execute: async (input, { abortSignal }) => run(input, abortSignal),
    }),
  converse,
});

test("every setting survives, and the tool gets its options and parsed input", async (t) => {
  const office = await openOffice(t);
  const original = tool({
    description: "Pays.",
    inputSchema: z.object({
      amount: z.number().transform((dollars) => dollars * 100),
    }),
    strict: true,
    providerOptions: { any: { cache: true } },
    execute: (input, { toolCallId, messages }) => ({
      ...input,
      toolCallId,
      messages: messages.length,
    }),
    toModelOutput: ({ output }) => ({
      type: "text",
      value: Object.values(output).join(" "),
    }),
  });
  const pay = adapter.governTool(office.client, office.skill("pay"), original);
  assert.deepEqual({ ...pay, execute: original.execute }, original);
  const read = await converse({ pay }, [
    ["pay", { amount: 1 }],
    ["pay", { amount: 2 }],
  ]);
  assert.equal(read[0], "100 call-1 1");
  assert.match(read[1], /limit_amount/);
});

async function* progress({ amount }) {
  yield "started";
  if (amount === 13) throw new Error("unlucky");
  yield `paid ${amount}`;
}

async function streamed(t, execute, amount) {
  const office = await openOffice(t);
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    tool({ inputSchema, execute }),
  );
  const model = modelFor([["pay", { amount }]]);
  const parts = await Array.fromAsync(
    streamText(loop(model, { pay })).fullStream,
  );
  const early = parts
    .filter((part) => part.type === "tool-result" && part.preliminary)
    .map((part) => part.output);
  return { early, read: readBy(model), records: await office.records() };
}

test("a streaming tool streams, and its last value is recorded once", async (t) => {
  assert.deepEqual(await streamed(t, progress, 5), {
    early: ["started", "paid 5"],
    read: ["paid 5"],
    records: [{ output: "paid 5" }],
  });
});

test("a stream that fails is recorded as an error", async (t) => {
  const { early, records } = await streamed(t, progress, 13);
  assert.deepEqual([early, records], [["started"], [{ error: "unlucky" }]]);
});

test("a denied stream yields nothing", async (t) => {
  const { early, read, records } = await streamed(t, progress, 500);
  assert.deepEqual([early, records], [[], []]);
  assert.match(read[0], /limit_amount/);
});

test("a plain function that returns a stream gives its last value", async (t) => {
  const { read, records } = await streamed(t, (input) => progress(input), 5);
  assert.deepEqual([read, records], [["paid 5"], [{ output: "paid 5" }]]);
});

test("resuming the SDK's own approval twice with the same messages runs the tool once", async (t) => {
  const office = await openOffice(t);
  const execute = t.mock.fn(async () => "wired");
  const tools = {
    wire: adapter.governTool(
      office.client,
      office.skill("wire"),
      tool({ inputSchema, execute }),
    ),
  };
  const settings = { tools, toolApproval: { wire: "user-approval" } };
  const opening = [{ role: "user", content: "go" }];
  const paused = await generateText({
    ...settings,
    model: modelFor([["wire", { amount: 900 }]]),
    messages: opening,
  });
  const { approvalId } = paused.content.find(
    ({ type }) => type === "tool-approval-request",
  );
  const consent = {
    role: "tool",
    content: [{ type: "tool-approval-response", approvalId, approved: true }],
  };
  const resume = async () => {
    const model = modelFor([]);
    await generateText({
      ...settings,
      model,
      messages: [...opening, ...paused.response.messages, consent],
    });
    return readBy(model)[0];
  };
  assert.match(await resume(), /approval_required/);
  await office.approve();
  assert.equal(await resume(), "wired");
  assert.match(await resume(), /approval_required/);
  assert.equal(execute.mock.callCount(), 1);
});

test("code mode is governed, and so are the tools that it calls", async (t) => {
  const office = await openOffice(t);
  const ran = [];
  const bind = ({ pay }) =>
    tool({
      inputSchema,
      execute: (input, options) => {
        ran.push(input.amount);
        return pay.execute(input, options);
      },
    });
  const code = experimental_toolCaller(
    tool({ inputSchema, execute: assert.fail }),
    { type: "local", bind },
  );
  const pay = tool({ inputSchema, execute: ({ amount }) => `paid ${amount}` });
  const ask = async (skillRef, amount) => {
    const tools = adapter.governTools(
      office.client,
      office.agent,
      { code, pay },
      { code: skillRef, pay: "pay@1" },
    );
    const model = modelFor([["code", { amount }]]);
    await generateText(
      loop(model, tools, { experimental_toolCallers: { pay: ["code"] } }),
    );
    return readBy(model)[0];
  };
  assert.match(await ask("erase@1", 1), /skill_not_granted/);
  assert.match(await ask("lookup@1", 500), /limit_amount/);
  assert.equal(await ask("lookup@1", 5), "paid 5");
  assert.deepEqual(ran, [500, 5]);
  assert.deepEqual(await office.checked(), [
    { amount: 500 },
    { amount: 5 },
    { amount: 5 },
  ]);
});

test("toolSearch() is refused, and a tool that it finds is governed", async (t) => {
  const office = await openOffice(t);
  assert.throws(
    () =>
      adapter.governTool(office.client, office.skill("lookup"), toolSearch()),
    {
      code: "unsupported_tool",
      message: /toolSearch/,
    },
  );
  const deferred = tool({
    inputSchema,
    deferLoading: true,
    execute: assert.fail,
  });
  const tools = {
    search: toolSearch(),
    pay: adapter.governTool(office.client, office.skill("pay"), deferred),
  };
  const read = await converse(tools, [
    ["search", { query: "pay" }],
    ["pay", { amount: 500 }],
  ]);
  assert.match(read[1], /limit_amount/);
});

test("a tool that the provider runs is refused, even with an execute function", async (t) => {
  const office = await openOffice(t);
  const hosted = {
    type: "provider",
    id: "any.search",
    isProviderExecuted: true,
    inputSchema,
    execute() {},
  };
  assert.throws(
    () => adapter.governTool(office.client, office.skill("lookup"), hosted),
    {
      code: "unsupported_tool",
    },
  );
});

test("an MCP tool's isError is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const bank = await createMCPClient({ transport: await bankTransport(t) });
  const tools = adapter.governTools(
    office.client,
    office.agent,
    await bank.tools(),
    { pay: "pay@1" },
  );
  const read = await converse(tools, [
    ["pay", { amount: 13 }],
    ["pay", { amount: 1 }],
  ]);
  assert.match(read[0], /no funds/);
  const [failed, paid] = await office.records();
  assert.deepEqual(
    [failed, paid.output.content[0].text],
    [{ error: "no funds" }, "paid 1"],
  );
});
