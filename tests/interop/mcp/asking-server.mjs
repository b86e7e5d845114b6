// A server on the first SDK whose tools ask the host. Run as a program, it speaks on stdio.
import { fileURLToPath } from "node:url";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ElicitResultSchema } from "@modelcontextprotocol/sdk/types.js";

const text = (answer) => ({ content: [{ type: "text", text: answer }] });
const question = {
  message: "To whom?",
  requestedSchema: { type: "object", properties: {} },
};

export function askingServer() {
  const server = new McpServer({ name: "asking", version: "1" });
  const [begun, asked] = [Promise.withResolvers(), Promise.withResolvers()];
  let outsideCall;
  const ask = async ({ sendRequest }) => {
    const { action } = await sendRequest(
      { method: "elicitation/create", params: question },
      ElicitResultSchema,
    );
    asked.resolve();
    return text(action);
  };
  const callbacks = {
    meta: ({ _meta }) => text(Object.keys(_meta ?? {}).join()),
    ask,
    // These two are open together.
    ask_beside: (request) => begun.promise.then(() => ask(request)),
    wait: () => {
      begun.resolve();
      return asked.promise.then(() => text("waited"));
    },
    ask_later: () => {
      outsideCall = server.server
        .elicitInput(question)
        .then(JSON.stringify, ({ message }) => message);
      return text("asked");
    },
    later: async () => text(await outsideCall),
  };
  const tools = Object.entries(callbacks).map(([name, run]) => [
    name,
    server.registerTool(name, {}, run),
  ]);
  return { server, tools: Object.fromEntries(tools) };
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  await askingServer().server.connect(new StdioServerTransport());
