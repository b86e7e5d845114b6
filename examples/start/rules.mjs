// Rules read a call's arguments and what came before it. examples/support-agent has a whole policy.
import { GovernanceDeniedError, governedTool } from "governed-tools";
import { heading, print } from "./print.mjs";

export const rulesPolicy = {
  skills: { "send-statement@1": {} },
  roles: { billing: { grants: ["send-statement@1"] } },
  agents: { "billing-bot": { role: "billing" } },
  rules: [
    {
      id: "only-to-the-customer",
      skills: ["send-statement"],
      // A rule reads only the fields that it names, so any other, such as bcc, must be absent or empty.
      unless: `email(args.to).getAddress() == context.customerEmail
        && args.all(field, field == "to" || args[field] in [null, "", []])`,
      effect: "deny",
      reason:
        "A statement goes only to the customer whom this session is about.",
    },
    {
      id: "one-statement-a-day",
      skills: ["send-statement"],
      over: { per: "context.customerEmail", max: 1, window: "24h" },
      effect: "deny",
      reason: "A customer gets one statement in 24 hours.",
    },
  ],
};

export async function showRules(client) {
  heading("Rules on a call's arguments, and on what came before");
  const context = { customerEmail: "customer@example.org" };
  const { session } = await client.proxy.openSession({
    label: "Send a statement",
    context,
  });
  const send = governedTool(
    client,
    session.id,
    "billing-bot",
    "send-statement@1",
    ({ to }) => print(`sent     a statement to ${to}`),
  );
  for (const to of [
    "customer@example.org.example.net",
    "customer@example.org",
    "Customer@example.org",
  ]) {
    try {
      await send({ to });
    } catch (error) {
      if (!(error instanceof GovernanceDeniedError)) throw error;
      print(`refused  a statement to ${to} (${error.ruleId}): ${error.reason}`);
    }
  }
  await client.proxy.closeSession(session.id);
}
