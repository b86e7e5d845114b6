import assert from "node:assert/strict";
import { test } from "node:test";
import { createSdkMcpServer, tool } from "@anthropic-ai/claude-agent-sdk";
import * as adapter from "governed-tools/claude";
import { z } from "zod";
import { testContract } from "./contract.mjs";
import { callEach, connect, text } from "./mcp-client.mjs";
import { openOffice, SKILLS } from "./office.mjs";

const shape = { amount: z.number() };
const serve = (tools) =>
  createSdkMcpServer({ name: "office", tools: Object.values(tools) }).instance;

testContract("Claude Agent SDK", {
  adapter,
  define: (name, run) =>
    tool(name, `Does ${name}.`, shape, async (input, { signal }) =>
      text(await run(input, signal)),
    ),
  converse: (tools, calls, signal) => callEach(serve(tools), calls, signal),
  recorded: text,
});

test("the listing is unchanged, annotations included, and isError is recorded as an error", async (t) => {
  const office = await openOffice(t);
  const failure = { ...text("no funds"), isError: true };
  const extras = {
    annotations: { destructiveHint: true },
    searchHint: "money",
  };
  const originals = [tool("pay", "Pays.", shape, async () => failure, extras)];
  const plain = await connect(serve(originals));
  const governed = await connect(
    serve(adapter.governTools(office.client, office.agent, originals, SKILLS)),
  );
  const listing = await governed.listTools();
  assert.deepEqual(listing, await plain.listTools());
  assert.deepEqual(listing.tools[0].annotations, extras.annotations);
  assert.deepEqual(
    await governed.callTool({ name: "pay", arguments: { amount: 1 } }),
    failure,
  );
  assert.deepEqual(await office.records(), [{ error: "no funds" }]);
});

test("governClaudeTool keeps the official connector's contract", async (t) => {
  const office = await openOffice(t);
  const handler = async ({ amount }, extra) =>
    text(`${amount} ${typeof extra.requestId}`);
  const pay = adapter.governClaudeTool(
    office.client,
    office.skill("pay"),
    "pay",
    "Pays.",
    shape,
    handler,
  );
  assert.deepEqual({ ...pay, handler }, tool("pay", "Pays.", shape, handler));
  assert.deepEqual(await callEach(serve([pay]), [["pay", { amount: 4 }]]), [
    "4 number",
  ]);
  await assert.rejects(
    pay.handler({ amount: 500 }, {}),
    adapter.GovernanceDeniedError,
  );
});
