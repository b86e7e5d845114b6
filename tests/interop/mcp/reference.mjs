// The tools that the conformance suite expects, on the SDK that speaks protocol 2025-11-25, over HTTP with sessions.
import { randomUUID } from "node:crypto";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import {
  CallToolRequestSchema,
  ListToolsRequestSchema,
  ResultSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { listenOn } from "./harness.mjs";

const text = (answer) => ({ type: "text", text: answer });
const image = { type: "image", data: "AAAA", mimeType: "image/png" };
const resource = {
  type: "resource",
  resource: { uri: "test://note", mimeType: "text/plain", text: "note" },
};
const titled = [
  { const: "value1", title: "One" },
  { const: "value2", title: "Two" },
];
const options = { type: "string", enum: ["option1", "option2"] };

const asks = (method, params) => async (extra) => [
  text(
    JSON.stringify(await extra.sendRequest({ method, params }, ResultSchema)),
  ),
];
const elicits = (properties) =>
  asks("elicitation/create", {
    message: "Tell me",
    requestedSchema: { type: "object", properties },
  });
const notifies = (method, paramsOf) => async (extra) => {
  for (const step of [0, 50, 100])
    await extra.sendNotification({
      method,
      params: paramsOf(step, extra._meta),
    });
  return [text("done")];
};

export const TOOLS = {
  test_simple_text: () => [text("hello")],
  test_image_content: () => [image],
  test_audio_content: () => [
    { type: "audio", data: "AAAA", mimeType: "audio/wav" },
  ],
  test_embedded_resource: () => [resource],
  test_multiple_content_types: () => [text("all"), image, resource],
  test_error_handling: () => [text("it failed")],
  test_tool_with_logging: notifies("notifications/message", (step) => ({
    level: "info",
    data: step,
  })),
  test_tool_with_progress: notifies(
    "notifications/progress",
    (progress, { progressToken }) => ({
      progressToken,
      progress,
    }),
  ),
  test_sampling: asks("sampling/createMessage", {
    messages: [{ role: "user", content: text("Hi") }],
    maxTokens: 9,
  }),
  test_elicitation: elicits({
    username: { type: "string" },
    email: { type: "string" },
  }),
  test_elicitation_sep1034_defaults: elicits({
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: elicits({
    untitledSingle: options,
    titledSingle: { type: "string", oneOf: titled },
    legacyEnum: { type: "string", enum: ["opt1"], enumNames: ["One"] },
    untitledMulti: { type: "array", items: options },
    titledMulti: { type: "array", items: { anyOf: titled } },
  }),
  test_reconnection: (extra) => {
    extra.closeSSEStream?.();
    return [text("reconnected")];
  },
  json_schema_2020_12_tool: () => [text("checked")],
};

const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object" } },
  properties: { address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};

function newServer() {
  const server = new Server(
    { name: "reference", version: "1" },
    { capabilities: { tools: {}, logging: {} } },
  );
  const tools = Object.keys(TOOLS).map((name) => ({
    name,
    description: name,
    inputSchema,
  }));
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
  server.setRequestHandler(
    CallToolRequestSchema,
    async ({ params: { name } }, extra) => ({
      content: await TOOLS[name](extra),
      isError: name === "test_error_handling",
    }),
  );
  return server;
}

/** Gives its URL, and its sessions by their ids. */
export async function serveReference(t) {
  const sessions = new Map();
  const origin = await listenOn(t, async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id !== undefined && !sessions.has(id))
      return response.writeHead(404).end();
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (given) => sessions.set(given, transport),
        eventStore: new InMemoryEventStore(),
        retryInterval: 100,
      });
    if (id === undefined) await newServer().connect(transport);
    await transport.handleRequest(request, response);
  });
  return { url: `${origin}/mcp`, sessions };
}
