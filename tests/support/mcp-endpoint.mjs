// A gateway whose server is never started, for tests of who gets in at /mcp and into which session.

import { KEYS } from "./command.mjs";

const VERSION = "2026-07-28";

export const MCP = {
  agent: "bot",
  servers: { idle: { command: ["node"], tools: { read: "read@1" } } },
};

/** Calls a tool that is not mapped. The gate denies that in the user's session, and no server is asked. */
export function callUnmapped(url, key = KEYS.agent, headers = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  return fetch(`${url}/mcp`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${key}`,
      "content-type": "application/json",
      "mcp-protocol-version": VERSION,
      "mcp-method": "tools/call",
      "mcp-name": "unmapped",
      ...headers,
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "unmapped", _meta },
    }),
  });
}
