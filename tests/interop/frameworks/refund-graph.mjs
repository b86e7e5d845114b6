// A LangGraph agent whose refund tool asks before it pays. As a program, it takes one step and saves its checkpoints.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { Command, interrupt, MemorySaver } from "@langchain/langgraph";
import { createClient } from "governed-tools";
import { governTool } from "governed-tools/langchain";
import { createAgent } from "langchain";
import { z } from "zod";

const [baseUrl, sessionId, file, answer] = process.argv.slice(2);
const checkpointer = Object.assign(
  new MemorySaver(),
  existsSync(file) && deserialize(readFileSync(file)),
);
const client = createClient({ baseUrl, apiKey: "key-runner" });
const refund = tool(
  ({ amount }) => `refunded ${amount}, ${interrupt("sure?")}`,
  {
    name: "refund",
    schema: z.object({ amount: z.number() }),
  },
);
const context = { sessionId, agentName: "bot", skillRef: "refund@1" };
const tools = [
  governTool(client, context, refund, { approval: { waitMs: 600_000 } }),
];
const model = fakeModel();
if (answer) model.respond(new AIMessage("finished"));
else
  model.respondWithTools([
    { name: "refund", args: { amount: 300 }, id: "call-1" },
  ]);

const input = answer
  ? new Command({ resume: answer })
  : { messages: [{ role: "user", content: "go" }] };
await createAgent({ model, tools, checkpointer }).invoke(input, {
  configurable: { thread_id: "1" },
});
await client.close();
writeFileSync(
  file,
  serialize({ storage: checkpointer.storage, writes: checkpointer.writes }),
);
