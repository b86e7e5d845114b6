/** Lets pages on the listed origins, and no others, call the gate. */

import type { GateRequest } from "../../lib/internal.js";
import { type Answer, type Handler, MCP_PATH } from "./handler.js";

const PREFLIGHT: Answer = {
  status: 204,
  headers: {
    "access-control-allow-methods": "GET, POST, PATCH, DELETE",
    "access-control-allow-headers":
      "authorization, content-type, idempotency-key, x-payer, x-purchase, x-purchase-id",
    "access-control-max-age": "600",
  },
  body: "",
};
const EXPOSED_HEADERS =
  "governed-tools-gate, x-approval-id, x-approval-status, x-approval-reason, x-check-idempotency, retry-after, date, www-authenticate";

/** MCP has headers that each tool names for itself, so no fixed list can hold them. */
function preflight(incoming: GateRequest): Answer {
  const asked =
    incoming.path === MCP_PATH &&
    incoming.header("access-control-request-headers");
  return asked
    ? {
        ...PREFLIGHT,
        headers: {
          ...PREFLIGHT.headers,
          "access-control-allow-headers": asked,
        },
      }
    : PREFLIGHT;
}

export function withCors(origins: string[], next: Handler): Handler {
  if (origins.length === 0) return next;
  return async (incoming) => {
    const sender = incoming.header("origin");
    const origin = origins.find((listed) => listed === sender);
    const isPreflight =
      incoming.method === "OPTIONS" &&
      incoming.header("access-control-request-method") !== undefined;
    const answer =
      origin && isPreflight ? preflight(incoming) : await next(incoming);
    const admission = origin && {
      "access-control-allow-origin": origin,
      "access-control-expose-headers":
        EXPOSED_HEADERS +
        (incoming.path === MCP_PATH ? ", mcp-session-id" : ""),
    };
    return {
      ...answer,
      headers: { ...answer.headers, vary: "origin", ...admission },
    };
  };
}
