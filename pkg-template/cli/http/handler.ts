/** What `serve` passes between its layers. These are plain objects, since web Requests and Responses cost more than a check. */

import type { GateRequest } from "../../lib/internal.js";

export const MCP_PATH = "/mcp";

export interface Answer {
  status: number;
  /** Names are in lower case. */
  headers: Record<string, string>;
  body: string | Uint8Array | ReadableStream<Uint8Array>;
}

export type Handler = (incoming: GateRequest) => Answer | Promise<Answer>;

/** Returns an error in the form of the gate's own. */
export function refusal(status: number, error: string): Answer {
  return {
    status,
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ error }),
  };
}
