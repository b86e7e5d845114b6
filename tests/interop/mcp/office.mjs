// A server written with the SDK that speaks protocol 2026-07-28. Run as a program, it speaks only that, on stdio.
import { fileURLToPath } from "node:url";
import {
  acceptedContent,
  fromJsonSchema,
  inputRequired,
  McpServer,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (answer) => ({ content: [{ type: "text", text: answer }] });
const takes = (properties) => ({
  inputSchema: fromJsonSchema({ type: "object", properties }),
});
const question = inputRequired.elicit({
  message: "Sure?",
  requestedSchema: { type: "object", properties: {} },
});

export function office(sent = []) {
  const server = new McpServer({ name: "office", version: "1" });
  server.registerTool(
    "send",
    takes({ to: { type: "string", "x-mcp-header": "To" } }),
    ({ to }) => {
      sent.push(to);
      return text(`sent to ${to}`);
    },
  );
  server.registerTool(
    "wire",
    takes({ amount: { type: "number" } }),
    ({ amount }, { mcpReq }) => {
      if (
        mcpReq.requestState() === "second" &&
        acceptedContent(mcpReq.inputResponses, "second")
      )
        return text(`wired ${amount}`);
      const key = acceptedContent(mcpReq.inputResponses, "first")
        ? "second"
        : "first";
      return inputRequired({
        inputRequests: { [key]: question },
        requestState: key,
      });
    },
  );
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  serveStdio(() => office(), { legacy: "reject" });
