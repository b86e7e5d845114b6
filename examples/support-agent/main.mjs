// A trusted service sets the context that the policy's rules read, and the agent cannot choose its own.
// Run it with `node examples/support-agent/main.mjs`, after `npm run build`.
import { readFileSync } from "node:fs";
import {
  createGate,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";
import { parse } from "yaml";

const [HELPDESK, BOT] = ["helpdesk@example.com", "bot@example.com"];
const gate = createGate({
  policy: parse(readFileSync(new URL("policy.yaml", import.meta.url), "utf8")),
  users: [
    { email: HELPDESK },
    { email: BOT, agents: ["support-bot"] },
    { email: "lead@example.com", approver: true },
    { email: "manager@example.com", approver: true },
  ],
});
// Over HTTP, each of the two has a key of its own.
const [helpdesk, bot] = [
  gate.client({ as: HELPDESK }),
  gate.client({ as: BOT }),
];

async function refundIn(session, customerId) {
  const refund = governedTool(
    bot,
    session.id,
    "support-bot",
    "refund@1",
    () => "refunded",
  );
  try {
    return await refund({ customerId, orderId: 7, refund: { amount: 20 } });
  } catch (error) {
    if (!(error instanceof GovernanceDeniedError)) throw error;
    return `denied by ${error.ruleId}`;
  }
}

// The helpdesk knows whose ticket this is. It hands the agent only the session's id.
const { session: ticket } = await helpdesk.proxy.openSession({
  label: "Ticket 4711",
  context: { customerId: "c1", customerEmail: "customer@example.org" },
  sharedWith: [BOT],
});
console.log(`The ticket's customer: ${await refundIn(ticket, "c1")}`);
console.log(`Another customer: ${await refundIn(ticket, "c2")}`);

const { session: own } = await bot.proxy.openSession({
  label: "The agent's own",
  context: { customerId: "c2", customerEmail: "other@example.org" },
});
console.log(
  `That customer, in a session that the agent opened: ${await refundIn(own, "c2")}`,
);
