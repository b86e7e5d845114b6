// A tool loop in Node. Run it with `node examples/node-agent.mjs`, after `npm run build`.
import {
  createGate,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";

const gate = createGate({
  policy: {
    skills: { "refund@1": {} },
    roles: {
      support: {
        grants: ["refund@1"],
        limits: { skills: { "refund@1": { maxAmountPerInvocation: 50 } } },
      },
    },
    agents: { "support-bot": { role: "support" } },
  },
});
const client = gate.client(); // or createClient({ baseUrl, apiKey }) for a server
const { session } = await client.proxy.openSession({ label: "Ticket 4711" });

const tools = {
  refund: governedTool(
    client,
    session.id,
    "support-bot",
    "refund@1",
    ({ order, amount }) => {
      return `Refunded $${amount} on order ${order}`;
    },
  ),
};

// A model would choose these calls, and be shown each answer.
const toolCalls = [
  { name: "refund", input: { order: "A-17", amount: 500 } },
  { name: "refund", input: { order: "A-17", amount: 50 } },
];
for (const { name, input } of toolCalls) {
  try {
    console.log(await tools[name](input));
  } catch (error) {
    if (!(error instanceof GovernanceDeniedError)) throw error;
    console.log(error.message);
  }
}
await client.proxy.closeSession(session.id);
