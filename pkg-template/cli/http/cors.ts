/** Lets pages on the listed origins, and no others, call the gate. */

import type { Handler } from "./server.js";

const PREFLIGHT = {
  "access-control-allow-methods": "GET, POST, PATCH, DELETE",
  "access-control-allow-headers": "authorization, content-type, idempotency-key",
  "access-control-max-age": "600",
};

export function withCors(origins: string[], next: Handler): Handler {
  if (origins.length === 0) return next;
  return async (request) => {
    const origin = origins.find((listed) => listed === request.headers.get("origin"));
    const isPreflight = request.method === "OPTIONS" && request.headers.has("access-control-request-method");
    const response =
      origin && isPreflight ? new Response(null, { status: 204, headers: PREFLIGHT }) : await next(request);
    response.headers.append("vary", "origin");
    if (origin) {
      response.headers.set("access-control-allow-origin", origin);
      response.headers.set("access-control-expose-headers", "x-approval-id, retry-after");
    }
    return response;
  };
}
