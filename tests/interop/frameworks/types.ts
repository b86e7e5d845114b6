// Compiled against the real frameworks by types.test.mjs, and never run.
import {
  tool as claudeTool,
  createSdkMcpServer,
} from "@anthropic-ai/claude-agent-sdk";
import { tool as langChainTool } from "@langchain/core/tools";
import { Agent as MastraAgent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { McpServer as ServerV1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { McpServer as ServerV2 } from "@modelcontextprotocol/server";
import {
  Agent,
  applyPatchTool,
  type Editor,
  tool as openAiTool,
  type Shell,
  shellTool,
} from "@openai/agents";
import {
  tool as aiTool,
  generateText,
  type InferToolInput,
  type InferToolOutput,
} from "ai";
import { createGate } from "governed-tools";
import * as ai from "governed-tools/ai";
import * as claude from "governed-tools/claude";
import * as langchain from "governed-tools/langchain";
import * as mastra from "governed-tools/mastra";
import * as mcp from "governed-tools/mcp";
import * as openai from "governed-tools/openai-agents";
import { createAgent } from "langchain";
import { z } from "zod";

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2
    ? true
    : false;
declare function same<A, B>(proof: Same<A, B>): void;

const gate = createGate();
const client = gate.client();
const payments = { client: gate.paymentClient() };
const agent = { sessionId: "s", agentName: "bot" };
const skill = { ...agent, skillRef: "pay@1" };
const skills = { pay: "pay@1" };
const schema = z.object({ amount: z.number() });
const execute = async ({ amount }: { amount: number }) => ({ paid: amount });
const answer = async ({ amount }: { amount: number }) => ({
  content: [{ type: "text" as const, text: `${amount}` }],
});

{
  const pay = aiTool({ inputSchema: schema, execute });
  const tools = ai.governTools(client, agent, { pay }, skills, {
    approval: { waitMs: 1 },
  });
  same<typeof tools.pay, typeof pay>(true);
  const one = ai.governTool(client, skill, pay);
  same<InferToolInput<typeof one>, { amount: number }>(true);
  same<InferToolOutput<typeof one>, { paid: number }>(true);
  const payment = ai.paymentTool(payments);
  same<InferToolInput<typeof payment>["aprp_json"], string>(true);
  generateText({ model: "any", prompt: "go", tools: { ...tools, payment } });
}
{
  const pay = langChainTool(execute, { name: "pay", schema });
  const find = langChainTool((text) => text, { name: "find" });
  const one = langchain.governTool(client, skill, pay);
  same<typeof one, typeof pay>(true);
  const official = langchain.governLangChainTool(client, skill, pay);
  same<typeof official, typeof pay>(true);
  const tools = langchain.governTools(
    client,
    agent,
    [pay, find],
    (tool) => `${tool.name}@1`,
  );
  const kit = langchain.governToolkit(client, agent, [pay, find], skills, {
    mcpArgumentsUnchanged: true,
  });
  same<typeof tools, [typeof pay, typeof find]>(true);
  createAgent({
    model: "any",
    tools: [...tools, langchain.paymentTool(payments)],
  });
  createAgent({ model: "any", tools: kit });
}
{
  const pay = openAiTool({
    name: "pay",
    description: "",
    parameters: schema,
    execute,
  });
  const one = openai.governTool(client, skill, pay);
  same<typeof one, typeof pay>(true);
  const defined = openai.governTool(client, skill, {
    name: "pay",
    description: "",
    parameters: schema,
    execute: (input) => same<typeof input, { amount: number }>(true),
  });
  const tools = openai.governTools(client, agent, [pay], skills);
  new Agent({
    name: "clerk",
    tools: [...tools, defined, openai.paymentTool(payments)],
  });
  const local = [
    shellTool({ shell: {} as Shell }),
    applyPatchTool({ editor: {} as Editor }),
    pay,
  ];
  new Agent({
    name: "coder",
    tools: openai.governTools(client, agent, local, skills),
  });
}
{
  const pay = claudeTool("pay", "", schema.shape, answer);
  const one = claude.governTool(client, skill, pay);
  same<typeof one, typeof pay>(true);
  const official = claude.governClaudeTool(
    client,
    skill,
    "pay",
    "",
    schema.shape,
    (input) => {
      same<typeof input.amount, number>(true);
      return answer(input);
    },
  );
  const tools = claude.governTools(client, agent, [pay], skills);
  createSdkMcpServer({
    name: "office",
    tools: [...tools, official, claude.paymentTool(payments)],
  });
}
{
  const { name, config, handler } = mcp.paymentTool(payments);
  const pay = mcp.governTool(client, skill, answer);
  same<Parameters<typeof pay>, Parameters<typeof answer>>(true);
  const [v1, v2] = [
    new ServerV1({ name, version: "1" }),
    new ServerV2({ name, version: "1" }),
  ];
  v1.registerTool(name, config, handler);
  v2.registerTool(name, config, handler);
  const registered = {
    v1: v1.registerTool("pay", { inputSchema: schema }, pay),
    v2: v2.registerTool("pay", { inputSchema: schema }, pay),
  };
  mcp.governTools(client, agent, registered, skills).v2.disable();
  v1.registerTool(
    "inline",
    { inputSchema: schema },
    mcp.governTool(client, skill, async (input) => {
      same<typeof input.amount, number>(true);
      return answer(input);
    }),
  );
}
{
  const pay = createTool({
    id: "pay",
    description: "",
    inputSchema: schema,
    execute,
  });
  const tools = mastra.governTools(client, agent, { pay }, skills);
  same<typeof tools.pay, typeof pay>(true);
  const payment = mastra.paymentTool(payments);
  new MastraAgent({
    id: "clerk",
    name: "clerk",
    instructions: "",
    model: "any/any",
    tools: { ...tools, payment },
  });
}
// @ts-expect-error A skill is required.
ai.governTool(client, agent, aiTool({ inputSchema: schema, execute }));
