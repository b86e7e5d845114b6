// A Cloudflare Worker whose tool is governed by a server. Put your own authentication in front of it.
import { env, waitUntil } from "cloudflare:workers";
import {
  createClient,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";

// All requests share one client. The answer does not wait for the record; `waitUntil` delivers it.
const client = createClient({
  baseUrl: env.MAKERCHECKER_URL,
  apiKey: env.MAKERCHECKER_API_KEY,
  record: "background",
  waitUntil,
});

export default {
  async fetch(request) {
    const body = await request.json().catch(() => null);
    if (typeof body?.order !== "string" || typeof body.amount !== "number") {
      return Response.json(
        { error: 'POST JSON such as {"order":"A-17","amount":20}' },
        { status: 400 },
      );
    }
    const { session } = await client.proxy.openSession({
      label: "Refund request",
    });
    const refund = governedTool(
      client,
      session.id,
      "support-bot",
      "refund@1",
      ({ order, amount }) => ({
        order,
        refunded: amount,
      }),
    );
    try {
      return Response.json(
        await refund({ order: body.order, amount: body.amount }),
      );
    } catch (error) {
      if (!(error instanceof GovernanceDeniedError)) throw error;
      return Response.json(
        { code: error.code, reason: error.reason },
        { status: 403 },
      );
    } finally {
      waitUntil(client.proxy.closeSession(session.id));
    }
  },
};
