import assert from "node:assert/strict";
import { test } from "node:test";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { RequestContext } from "@mastra/core/request-context";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool, Tool } from "@mastra/core/tools";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import * as adapter from "governed-tools/mastra";
import { z } from "zod";
import { modelThatCalls, readBy } from "./ai-model.mjs";
import { testContract } from "./contract.mjs";
import { openOffice } from "./office.mjs";

process.env.MASTRA_TELEMETRY_DISABLED = "1";

const inputSchema = z.object({ amount: z.number() });
const toolOf = (id, execute, more) =>
  createTool({ id, description: `Does ${id}.`, inputSchema, execute, ...more });

function agentFor(tools, calls) {
  const model = modelThatCalls(calls);
  const clerk = new Agent({
    id: "clerk",
    name: "clerk",
    instructions: "Work.",
    model,
    tools,
  });
  const mastra = new Mastra({
    agents: { clerk },
    storage: new InMemoryStore(),
    logger: false,
  });
  return { agent: mastra.getAgent("clerk"), read: () => readBy(model) };
}

async function converse(tools, calls, abortSignal, more) {
  const { agent, read } = agentFor(tools, calls);
  await agent.generate("go", { abortSignal, ...more });
  return read();
}

testContract("Mastra", {
  adapter,
  define: (name, run) =>
    toolOf(name, async (input, { abortSignal }) => run(input, abortSignal)),
  converse,
});

test("every setting survives, the tool gets its context, and the input is parsed once", async (t) => {
  const office = await openOffice(t);
  const execute = async ({ amount }, { agent, requestContext }) =>
    `${amount} ${agent.toolCallId} ${requestContext.get("user")}`;
  const original = toolOf("pay", execute, {
    inputSchema: z.object({
      amount: z.number().transform((amount) => amount * 10),
    }),
    mcp: { annotations: { destructiveHint: true } },
    toModelOutput: (output) => ({ type: "text", value: `[${output}]` }),
  });
  const [pay] = adapter.governTools(office.client, office.agent, [original], {
    pay: "pay@1",
  });
  assert.ok(pay instanceof Tool);
  assert.deepEqual({ ...pay, execute: original.execute }, { ...original });
  const requestContext = new RequestContext([["user", "u1"]]);
  assert.deepEqual(
    await converse({ pay }, [["pay", { amount: 2 }]], undefined, {
      requestContext,
    }),
    ["[20 call-1 u1]"],
  );
  assert.deepEqual(await office.checked(), [{ amount: 20 }]);
});

test("a failed validation, which Mastra returns, is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const original = toolOf("lookup", async () => ({ amount: "many" }), {
    outputSchema: inputSchema,
  });
  const lookup = adapter.governTool(
    office.client,
    office.skill("lookup"),
    original,
  );
  assert.match(
    (await converse({ lookup }, [["lookup", { amount: 1 }]]))[0],
    /output validation failed/,
  );
  const direct = await lookup.execute({ amount: "one" });
  const [output, input] = await office.records();
  assert.match(output.error, /output validation failed/);
  assert.deepEqual([direct.error, input], [true, { error: direct.message }]);
});

test("what the tool writes is streamed, and its result is recorded once", async (t) => {
  const office = await openOffice(t);
  const execute = async (_, { writer }) => {
    await writer.write("half");
    return "paid";
  };
  const pay = adapter.governTool(
    office.client,
    office.skill("pay"),
    toolOf("pay", execute),
  );
  const { agent } = agentFor({ pay }, [["pay", { amount: 1 }]]);
  const chunks = await Array.fromAsync((await agent.stream("go")).fullStream);
  assert.deepEqual(
    chunks
      .filter(({ type }) => type === "tool-output")
      .map(({ payload }) => payload.output),
    ["half"],
  );
  assert.deepEqual(await office.records(), [{ output: "paid" }]);
});

const tenfold = z.object({
  amount: z.number().transform((amount) => amount * 10),
});

const COPIES = {
  "a tool": (original) => original,
  "a spread of a tool": (original) => ({ ...original, description: "Pays." }),
  "a wrapper of a tool": (original) => ({
    ...original,
    execute: async (input, context) => original.execute(await input, context),
  }),
};

for (const [kind, copy] of Object.entries(COPIES)) {
  test(`${kind} with a transform runs on what was checked, by each way in`, async (t) => {
    const office = await openOffice(t);
    const ran = [];
    const execute = async ({ amount }) => ({ amount: ran.push(amount) });
    const original = toolOf("pay", execute, {
      inputSchema: tenfold,
      outputSchema: inputSchema,
    });
    const pay = adapter.governTool(
      office.client,
      office.skill("pay"),
      copy(original),
    );
    const runStep = async (amount) => {
      const workflow = createWorkflow({
        id: "flow",
        inputSchema,
        outputSchema: inputSchema,
      });
      workflow.then(createStep(pay)).commit();
      new Mastra({ workflows: { workflow }, logger: false });
      return (
        await (await workflow.createRun()).start({ inputData: { amount } })
      ).status;
    };

    await assert.rejects(pay.execute({ amount: 50 }), { code: "limit_amount" });
    await pay.execute({ amount: 2 });
    await converse({ pay }, [["pay", { amount: 3 }]]);
    // A workflow parses a step's input, and then the tool parses it again, governed or not.
    assert.deepEqual(
      [await runStep(5), await runStep(1)],
      ["failed", "success"],
    );
    assert.deepEqual(ran, [20, 30, 100]);
    assert.deepEqual(await office.checked(), [
      { amount: 20 },
      { amount: 30 },
      { amount: 100 },
    ]);
  });
}

test("a tool that is governed twice is parsed once", async (t) => {
  const office = await openOffice(t);
  const original = toolOf("pay", async ({ amount }) => amount, {
    inputSchema: tenfold,
  });
  const inner = adapter.governTool(
    office.client,
    office.skill("pay"),
    original,
  );
  assert.equal(
    await adapter
      .governTool(office.client, office.skill("lookup"), inner)
      .execute({ amount: 2 }),
    20,
  );
  assert.deepEqual(await office.checked(), [{ amount: 20 }, { amount: 20 }]);
});

test("a result with MCP's isError is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const original = toolOf("pay", async () => ({
    isError: true,
    content: [{ type: "text", text: "no funds" }],
  }));
  await adapter
    .governTool(office.client, office.skill("pay"), original)
    .execute({ amount: 1 });
  assert.deepEqual(await office.records(), [{ error: "no funds" }]);
});
