import { env, waitUntil } from "cloudflare:workers";
import { createClient, createGate, governedTool } from "governed-tools";
import { API_KEY, gateOptions, smoke } from "./smoke.mjs";

// At module scope, where Workers forbid randomness, timers and I/O.
const gate = createGate(gateOptions);
const client = createClient({
  baseUrl: env.MAKERCHECKER_URL,
  apiKey: API_KEY,
  record: "background",
  waitUntil,
  // The test refuses each record once.
  onRecordError() {},
});

export default {
  async fetch(request) {
    if (request.method === "GET")
      return Response.json(await smoke(env.MAKERCHECKER_URL, gate));
    const { sessionId, amount } = await request.json();
    const refund = governedTool(
      client,
      sessionId,
      "support-bot",
      "refund@1",
      (input) => input.amount,
    );
    return Response.json(await refund({ amount }));
  },
};
