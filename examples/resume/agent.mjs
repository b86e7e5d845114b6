// An agent that lives for one step, as a serverless function does: `ask TICKET`, or `resume SESSION_ID APPROVAL_ID`.
import {
  createClient,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";

const [step, ticketOrSessionId, approvalId] = process.argv.slice(2);
const client = createClient({
  baseUrl: process.env.GOVERNED_TOOLS_URL,
  apiKey: process.env.GOVERNED_TOOLS_API_KEY,
});

/** Every step of one ticket finds the same session, and with it the ticket's limits and approvals. */
async function sessionOf(ticket) {
  const { session } = await client.proxy.openSession({
    label: `Ticket ${ticket}`,
    externalRef: ticket,
    reuse: true,
  });
  return session.id;
}

const sessionId =
  step === "ask" ? await sessionOf(ticketOrSessionId) : ticketOrSessionId;
const refund = governedTool(
  client,
  sessionId,
  "support-bot",
  "refund@1",
  ({ order, amount }) => {
    return `refunded $${amount} on order ${order}`;
  },
);

try {
  // The second process is never told the arguments. It gets from the gate those that were approved.
  console.log(
    await (step === "ask"
      ? refund({ order: "A-17", amount: 500 })
      : refund.resume(approvalId)),
  );
} catch (error) {
  if (!(error instanceof GovernanceDeniedError)) throw error;
  console.log(error.code);
}
await client.close();
