// Servers, hosts and configs for the tests of the gateway.
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import * as second from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { gateWorkspace, KEYS } from "../../support/command.mjs";
import { beside, listenOn } from "./harness.mjs";
import { office } from "./office.mjs";

export const MODERN = "2026-07-28";

export const mapped = (names, skill = "use@1") =>
  Object.fromEntries(names.map((name) => [name, skill]));

export const POLICY = {
  skills: {
    "use@1": {},
    "read@1": {},
    "send@1": {},
    "held@1": { approval: {} },
  },
  roles: { clerk: { grants: ["use@1", "read@1", "send@1", "held@1"] } },
  agents: { bot: { role: "clerk" } },
};

export const ODD_TOOLS = mapped([
  "echo",
  "large",
  "verbatim",
  "environment",
  "crash",
  "hang",
  "flood",
]);
export const oddCommand = (...mode) => [
  process.execPath,
  beside("odd-server.mjs"),
  ...mode,
];
export const odd = (...mode) => ({
  command: oddCommand(...mode),
  tools: ODD_TOOLS,
});

/** The office over HTTP. It notes whom it has sent to, and each request's headers. */
export async function serveOffice(t, port) {
  const [sent, headersSeen] = [[], []];
  const handler = createMcpHandler(() => office(sent));
  t.after(() => handler.close());
  const origin = await listenOn(
    t,
    async (request, response) => {
      const { method, headers } = request;
      headersSeen.push(headers);
      const body = method === "POST" ? Readable.toWeb(request) : null;
      const answer = await handler.fetch(
        new Request(origin + request.url, {
          method,
          headers,
          body,
          duplex: "half",
        }),
      );
      response.writeHead(answer.status, Object.fromEntries(answer.headers));
      // The gateway hangs up on a subscription when it stops.
      await pipeline(answer.body ?? [], response).catch(() => {});
    },
    port,
  );
  return { url: `${origin}/mcp`, sent, headersSeen };
}

const INFO = { name: "host", version: "1" };
const capabilities = { elicitation: { form: {} }, roots: {} };
const accept = () => ({ action: "accept", content: {} });

/** Both official clients, not yet connected. Each accepts whatever it is asked. */
export const HOSTS = {
  "the first SDK": () => {
    const client = new Client(INFO, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, accept);
    return { client, Http: StreamableHTTPClientTransport };
  },
  [`the second SDK, pinned to ${MODERN}`]: () => {
    const client = new second.Client(INFO, {
      capabilities,
      versionNegotiation: { mode: { pin: MODERN } },
    });
    client.setRequestHandler("elicitation/create", accept);
    return { client, Http: second.StreamableHTTPClientTransport };
  },
};

export const sayWith = (client) => async (name, input) =>
  (await client.callTool({ name, arguments: input })).content[0].text;

/** Starts `serve` with these `mcp` settings. */
export async function serveGateway(
  t,
  mcp,
  { env, log = "text", ...changes } = {},
) {
  const space = gateWorkspace(t, {
    policy: POLICY,
    mcp: { agent: "bot", ...mcp },
    ...changes,
  });
  const server = await space.serve(["--log", log], { env });
  const url = new URL("/mcp", server.url);
  const authorized = (key = KEYS.agent) => ({ authorization: `Bearer ${key}` });
  const { approvals } = server.client(KEYS.approver);
  return {
    ...server,
    space,
    approvals,
    calls: async () =>
      (await server.client(KEYS.admin).gate.calls()).items.reverse(),
    async connect(newHost = Object.values(HOSTS)[0], key = KEYS.agent) {
      const { client, Http } = newHost();
      await client.connect(
        new Http(url, { requestInit: { headers: authorized(key) } }),
      );
      t.after(() => client.close());
      return { client, say: sayWith(client) };
    },
    /** One request of protocol 2026-07-28, without an SDK. */
    post(method, params = {}, { key, headers, signal } = {}) {
      const _meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
        ...params._meta,
      };
      const standard = {
        "mcp-protocol-version": MODERN,
        "mcp-method": method,
        "mcp-name": params.name ?? "",
      };
      return fetch(url, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          ...authorized(key),
          ...standard,
          ...headers,
        },
        body: JSON.stringify({
          jsonrpc: "2.0",
          id: 1,
          method,
          params: { ...params, _meta },
        }),
        signal,
      });
    },
  };
}

/** The response in an answer to a POST, which is a stream if the call was slow. */
export async function responseIn(answer) {
  const body = await (await answer).text();
  return JSON.parse(
    body
      .trim()
      .split("\n")
      .at(-1)
      .replace(/^data: /, ""),
  );
}
