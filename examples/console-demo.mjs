// Serves the console over a gate with a day of history, and runs agents whose calls wait for you.

import {
  createClient,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  ADMIN,
  AGENTS,
  APPROVER,
  AUDITOR,
  dataPurchase,
  dayOfWork,
  office,
  SUPPORT_DESK,
} from "./console-demo/office.mjs";
import { serve } from "./console-demo/serve.mjs";

const WAIT_MS = 24 * 3_600_000;

const { url, keys, publicKeyPem, stop } = await serve(office, {
  history: dayOfWork,
});
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => stop().then(() => process.exit()));

const client = createClient({ baseUrl: url, apiKey: keys[AGENTS] });

/** Resolves once the call is in the inbox, and reports later how it ended. */
async function ask(label, agent, skill, input, parties) {
  const { session } = await client.proxy.openSession({ label, ...parties });
  const readInvoice = governedTool(
    client,
    session.id,
    agent,
    "read-invoice@1",
    () => ({ done: true }),
  );
  await readInvoice({ invoice: input.invoice ?? "INV-1988" });
  const { promise: requested, resolve: onRequest } = Promise.withResolvers();
  const tool = () => {
    console.log(`${agent} ran ${skill} with ${JSON.stringify(input)}`);
    return { done: true };
  };
  const call = governedTool(client, session.id, agent, skill, tool, {
    approval: { waitMs: WAIT_MS, onRequest },
  });
  call(input)
    .catch((error) => {
      if (!(error instanceof GovernanceDeniedError)) throw error;
      console.log(`${agent} did not run ${skill}: ${error.reason}`);
    })
    .then(() => client.proxy.closeSession(session.id));
  await requested;
}

await ask("Pay invoice INV-2041", "invoice-bot", "pay-invoice@1", {
  invoice: "INV-2041",
  supplier: "Example Paper Supplies",
  amount: 1840.5,
  currency: "EUR",
});
// The zero-width space is there to be found.
await ask(
  "Support ticket 4124",
  "support-bot",
  "refund@1",
  {
    order: "ORD-7324",
    amount: 180,
    refundTo: "billing@exam\u200bple.com",
  },
  { subject: "customer-104", onBehalfOf: SUPPORT_DESK },
);
await ask("Support ticket 4125", "support-bot", "send-mail@1", {
  to: "customer@example.org",
  subject: "Your invoice INV-1988",
  body: "Hello,\n\nWe charged you twice, and are sorry.\nThe second charge will be back with you this week.",
});
await new SBO3LClient({
  endpoint: url,
  auth: { kind: "bearer", token: keys[AGENTS] },
}).submit(dataPurchase("45.00"));

console.log(`The console is at ${url}/

Sign in with one of these keys:
  ${keys[ADMIN]}  an administrator, who may also approve
  ${keys[APPROVER]}  a second approver
  ${keys[AUDITOR]}  an auditor, who only reads
  ${keys[AGENTS]}  the agents' own user, who may not approve

For the Verify page, the gate's public key:
${publicKeyPem}
Three tool calls and a payment are waiting for approval. Ctrl-C stops the demo and removes its data.`);
