// A tool that pauses to ask someone, and is then run again, is one call: one approval, one charge and one outcome.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import {
  Annotation,
  Command,
  interrupt,
  MemorySaver,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { Mastra } from "@mastra/core";
import { Agent as MastraAgent } from "@mastra/core/agent";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import * as openai from "@openai/agents";
import {
  assistantMessage,
  functionCall,
  ScriptedModel,
} from "@openai/agents/testing";
import { createGate } from "governed-tools";
import * as langchain from "governed-tools/langchain";
import * as mastra from "governed-tools/mastra";
import * as openaiAgents from "governed-tools/openai-agents";
import { z } from "zod";
import { scratchFolder } from "../../support/programs.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import { modelThatCalls } from "./ai-model.mjs";

process.env.MASTRA_TELEMETRY_DISABLED = "1";
openai.setTraceProcessors([]);

const schema = z.object({ amount: z.number() });
const REFUND = { amount: 300 };

/** Each refund needs an approval, which is given at once, and there is a budget for one. */
async function openDesk(t) {
  const gate = createGate({
    policy: {
      skills: { "refund@1": { approval: {} } },
      roles: { clerk: { grants: ["refund@1"] } },
      agents: { bot: { role: "clerk" } },
      rules: [
        {
          id: "budget",
          skills: ["refund"],
          effect: "deny",
          over: { sum: "args.amount", max: 500, window: "day" },
        },
      ],
    },
    users: [
      { email: "runner", apiKey: "key-runner" },
      { email: "lead", approver: true },
    ],
  });
  t.after(() => gate.close());
  const client = gate.client({ as: "runner" });
  const { session } = await client.proxy.openSession({ label: t.name });
  let votes = 0;
  async function approveAll() {
    const { approvals } = gate.client({ as: "lead" });
    for (const { id } of (await approvals.list()).approvals) {
      await approvals.decide(id, "approved");
      votes++;
    }
  }
  /** The votes, and how each call that was not held for approval stands. */
  async function standing() {
    const { items } = await client.gate.calls();
    const calls = items.filter(({ outcome }) => outcome !== "asked").reverse();
    return [
      votes,
      ...calls.map(({ outcome, output, code }) => code ?? output ?? outcome),
    ];
  }
  const context = {
    sessionId: session.id,
    agentName: "bot",
    skillRef: "refund@1",
  };
  const options = { approval: { waitMs: 600_000, onRequest: approveAll } };
  const govern = (adapter, inner) =>
    adapter.governTool(client, context, inner, options);
  return { gate, context, govern, approveAll, standing };
}

function graphOf(node) {
  const graph = new StateGraph(Annotation.Root({ said: Annotation() }))
    .addNode("work", async () => ({ said: await node() }))
    .addEdge(START, "work")
    .compile({ checkpointer: new MemorySaver() });
  const on = (thread_id) => ({ configurable: { thread_id } });
  return {
    start: (thread = "1") => graph.invoke({ said: "" }, on(thread)),
    resume: (answer) => graph.invoke(new Command({ resume: answer }), on("1")),
  };
}

const askTwice = () => `${interrupt("sure?")}, ${interrupt("really?")}`;
const LANGCHAIN_TOOLS = {
  "a tool": () => tool(askTwice, { name: "refund", schema }),
  "a runnable": () =>
    RunnableLambda.from(askTwice).asTool({ name: "refund", schema }),
};

for (const [kind, define] of Object.entries(LANGCHAIN_TOOLS)) {
  test(`LangGraph: ${kind} that interrupts twice`, async (t) => {
    const desk = await openDesk(t);
    const refund = desk.govern(langchain, define());
    const graph = graphOf(() => refund.invoke(REFUND));
    await graph.start();
    assert.deepEqual(await desk.standing(), [1, "paused"]);
    await graph.resume("yes");
    assert.deepEqual(await desk.standing(), [1, "paused"]);
    assert.equal((await graph.resume("quite")).said, "yes, quite");
    assert.deepEqual(await desk.standing(), [1, "yes, quite"]);
  });
}

test("LangGraph: another process resumes", async (t) => {
  const desk = await openDesk(t);
  const url = await serveFetch(t, (request) =>
    desk.gate.fetch(request).finally(desk.approveAll),
  );
  const file = join(scratchFolder(t, tmpdir()), "checkpoints");
  const program = [
    join(import.meta.dirname, "refund-graph.mjs"),
    url,
    desk.context.sessionId,
    file,
  ];
  await promisify(execFile)(process.execPath, program);
  assert.deepEqual(await desk.standing(), [1, "paused"]);
  await promisify(execFile)(process.execPath, [...program, "yes"]);
  assert.deepEqual(await desk.standing(), [1, "refunded 300, yes"]);
});

test("LangGraph: an answer that fails its schema leaves the call paused", async (t) => {
  const desk = await openDesk(t);
  const ask = () => interrupt("sure?", { responseSchema: z.literal("yes") });
  const refund = desk.govern(langchain, tool(ask, { name: "refund", schema }));
  const graph = graphOf(() => refund.invoke(REFUND));
  await graph.start();
  await assert.rejects(graph.resume("perhaps"));
  await graph.resume("yes");
  assert.deepEqual(await desk.standing(), [1, "yes"]);
});

test("LangGraph: no other thread or arguments take a paused call's place, and a freeze stops it", async (t) => {
  const desk = await openDesk(t);
  const refund = desk.govern(langchain, LANGCHAIN_TOOLS["a tool"]());
  let input = REFUND;
  const graph = graphOf(() => refund.invoke(input));
  await graph.start();
  await assert.rejects(graph.start("2"), { code: "rule_denied" });
  input = { amount: 301 };
  await assert.rejects(graph.resume("yes"), { code: "rule_denied" });
  input = REFUND;
  await desk.gate.client().gate.freeze("an incident");
  await assert.rejects(graph.resume("yes"), { code: "gate_frozen" });
  assert.deepEqual(await desk.standing(), [
    1,
    "paused",
    "rule_denied",
    "rule_denied",
    "gate_frozen",
  ]);
});

const mastraRefund = (changes) =>
  createTool({
    id: "refund",
    description: "Refunds.",
    inputSchema: schema,
    outputSchema: z.any(),
    suspendSchema: z.object({}),
    resumeSchema: z.object({ answer: z.string() }),
    async execute(_, { agent, workflow }) {
      const { resumeData, suspend } = agent ?? workflow;
      return resumeData ? resumeData.answer : suspend({});
    },
    ...changes,
  });

// Mastra starts a tool without a suspendSchema while the model is streaming, and its `suspend` then throws.
for (const [how, changes] of Object.entries({
  "": {},
  " with no schema for it": {
    suspendSchema: undefined,
    resumeSchema: undefined,
  },
})) {
  test(`Mastra: an agent's tool that suspends${how}`, async (t) => {
    const desk = await openDesk(t);
    const tools = { refund: desk.govern(mastra, mastraRefund(changes)) };
    const model = modelThatCalls([["refund", REFUND]]);
    const clerk = new MastraAgent({
      id: "clerk",
      name: "clerk",
      instructions: "Work.",
      model,
      tools,
    });
    const agent = new Mastra({
      agents: { clerk },
      storage: new InMemoryStore(),
      logger: false,
    }).getAgent("clerk");
    const paused = await agent.stream("go");
    await paused.consumeStream();
    assert.deepEqual(await desk.standing(), [1, "paused"]);
    await (
      await agent.resumeStream({ answer: "yes" }, { runId: paused.runId })
    ).consumeStream();
    assert.deepEqual(await desk.standing(), [1, "yes"]);
  });
}

async function startFlow(desk, changes) {
  const step = createStep(desk.govern(mastra, mastraRefund(changes)));
  const flow = createWorkflow({
    id: "flow",
    inputSchema: schema,
    outputSchema: z.any(),
  })
    .then(step)
    .commit();
  const app = new Mastra({
    workflows: { flow },
    storage: new InMemoryStore(),
    logger: false,
  });
  const run = await app.getWorkflow("flow").createRun();
  await run.start({ inputData: REFUND });
  return run;
}

test("Mastra: a tool that suspends and still does its work has ended, and is checked afresh on resuming", async (t) => {
  const desk = await openDesk(t);
  let refunds = 0;
  const run = await startFlow(desk, {
    async execute(_, { workflow }) {
      if (!workflow.resumeData) await workflow.suspend({});
      return `refund ${++refunds}`;
    },
  });
  await run.resume({ step: "refund", resumeData: { answer: "yes" } });
  assert.deepEqual(await desk.standing(), [1, "refund 1", "rule_denied"]);
  assert.equal(refunds, 1);
});

test("Mastra: a tool that suspends and then throws has failed, as has one whose suspend is refused", async (t) => {
  for (const [payload, message] of [
    [{}, /the bank said no/],
    ["no object", /validation/i],
  ]) {
    const desk = await openDesk(t);
    await startFlow(desk, {
      async execute(_, { workflow }) {
        await workflow.suspend(payload);
        throw new Error("the bank said no");
      },
    });
    const [call] = (await desk.gate.client().gate.calls()).items;
    assert.equal(call.outcome, "failed");
    assert.match(call.error.message, message);
  }
});

test("Mastra: a workflow's step that suspends", async (t) => {
  const desk = await openDesk(t);
  const run = await startFlow(desk);
  assert.deepEqual(await desk.standing(), [1, "paused"]);
  await run.resume({ step: "refund", resumeData: { answer: "yes" } });
  assert.deepEqual(await desk.standing(), [1, "yes"]);
});

for (const [how, more] of Object.entries({
  "": {},
  " and streams": { onStream() {} },
})) {
  test(`OpenAI Agents: an agent behind asTool() that needs an approval${how}`, async (t) => {
    const desk = await openDesk(t);
    const agentThatCalls = (name, called) => {
      const turns = [
        [functionCall(called.name, REFUND, { callId: name })],
        [assistantMessage("paid")],
      ];
      return new openai.Agent({
        name,
        model: new ScriptedModel(turns),
        tools: [called],
      });
    };
    const pay = {
      name: "pay",
      description: "Pays.",
      parameters: schema,
      needsApproval: true,
      execute: () => "ok",
    };
    const inner = agentThatCalls("inner", openai.tool(pay)).asTool({
      toolName: "refund",
      parameters: schema,
      ...more,
    });
    const outer = agentThatCalls("outer", desk.govern(openaiAgents, inner));
    const runner = new openai.Runner({ tracingDisabled: true });
    const { state, interruptions } = await runner.run(outer, "go");
    assert.deepEqual(await desk.standing(), [1, "paused"]);
    state.approve(interruptions[0]);
    await runner.run(outer, state);
    assert.deepEqual(await desk.standing(), [1, "paid"]);
  });
}
