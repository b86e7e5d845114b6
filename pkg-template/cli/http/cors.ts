/** Lets pages on the listed origins, and no others, call the gate. */

import type { Answer, Handler } from "./handler.js";

const PREFLIGHT: Answer = {
  status: 204,
  headers: {
    "access-control-allow-methods": "GET, POST, PATCH, DELETE",
    "access-control-allow-headers": "authorization, content-type, idempotency-key, x-payer",
    "access-control-max-age": "600",
  },
  body: "",
};
const EXPOSED_HEADERS =
  "x-approval-id, x-approval-status, x-check-idempotency, retry-after, date, www-authenticate";

export function withCors(origins: string[], next: Handler): Handler {
  if (origins.length === 0) return next;
  return async (incoming) => {
    const sender = incoming.header("origin");
    const origin = origins.find((listed) => listed === sender);
    const isPreflight =
      incoming.method === "OPTIONS" && incoming.header("access-control-request-method") !== undefined;
    const answer = origin && isPreflight ? PREFLIGHT : await next(incoming);
    const admission = origin && {
      "access-control-allow-origin": origin,
      "access-control-expose-headers": EXPOSED_HEADERS,
    };
    return { ...answer, headers: { ...answer.headers, vary: "origin", ...admission } };
  };
}
