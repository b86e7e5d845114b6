// A gate inside a page. Serve it with `npx vite examples/browser`, after `npm run build`.
// It binds this page's agent, not the person at the browser, who can change the page.
import {
  createGate,
  GovernanceDeniedError,
  governedTool,
  verifyBundle,
} from "governed-tools";

const gate = createGate({
  policy: {
    skills: { "refund@1": {} },
    roles: {
      page: {
        grants: ["refund@1"],
        limits: { skills: { "refund@1": { maxAmountPerInvocation: 50 } } },
      },
    },
    agents: { "page-bot": { role: "page" } },
  },
});
const client = gate.client();
const { session } = await client.proxy.openSession({ label: "This tab" });
const refund = governedTool(
  client,
  session.id,
  "page-bot",
  "refund@1",
  ({ amount }) => `Refunded $${amount}`,
);

const form = document.querySelector("form");
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const line = document.createElement("li");
  try {
    line.textContent = await refund({
      amount: form.elements.amount.valueAsNumber,
    });
  } catch (error) {
    if (!(error instanceof GovernanceDeniedError)) throw error;
    line.textContent = `Refused: ${error.reason}`;
  }
  const verdict = await verifyBundle(gate.exportBundle());
  document.querySelector("[role=status]").textContent = verdict.ok
    ? `The audit chain verifies: ${verdict.count} events`
    : verdict.reason;
  document.querySelector("ol").append(line);
});
form.querySelector("button").disabled = false;
