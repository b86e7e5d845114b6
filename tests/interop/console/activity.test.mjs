import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ADMIN, dayOfWork } from "../../../examples/console-demo/office.mjs";
import { openConsole, press, shows, startGate, waitingCall } from "./harness.mjs";

const gate = await startGate({ after }, { history: dayOfWork });
const rowsOf = (page, name) => page.getByRole("list", { name }).getByRole("listitem");

test("the chart and the bars give the day's figures", async (t) => {
  const page = await openConsole(t, gate, { as: ADMIN, at: "#/activity" });
  const { hours } = await gate.clientOf(ADMIN).gate.stats();
  await shows(page.locator(".totals"), `${hours.reduce((sum, { allowed }) => sum + allowed, 0)} allowed`);
  // Seven batches with two mistakes each, and one unknown provider.
  await shows(page.locator(".totals"), "15 denied");
  const refunds = page.getByRole("listitem").filter({ hasText: "refunds in total" });
  await shows(refunds, "1,236 of 1,500");
  assert.equal(await refunds.locator("progress").evaluate((bar) => bar.value), 1236 / 1500);
  await shows(page, "of $500.00");
});

test("sessions are paged, and filtered by agent, skill and outcome", async (t) => {
  const page = await openConsole(t, gate, { as: ADMIN, at: "#/activity" });
  const rows = rowsOf(page, "Sessions");
  await shows(rows.first(), "Support ticket 4123");
  assert.equal(await rows.count(), 25);
  await press(page, "Next");
  await shows(rows.last(), /^Invoice batch 1$/);
  await press(page, "Previous");
  await shows(rows.first(), "Support ticket 4123");

  await page.getByLabel("Outcome").selectOption("denied");
  await press(page, "Filter");
  await shows(rows.first(), "Invoice batch 22");
  assert.equal(await rows.count(), 7);

  await page.getByLabel("Outcome").selectOption("");
  await page.getByLabel("Skill").fill("refund@1");
  await press(page, "Filter");
  await page.reload();
  await shows(rows.last(), "Support ticket 4100");
  assert.equal(await rows.count(), 24);

  await page.getByLabel("Agent").fill("nobody & no one?");
  await press(page, "Filter");
  await shows(page, "No sessions match");
  assert.equal(await page.getByLabel("Agent").inputValue(), "nobody & no one?");
});

test("payments are filtered by outcome, and open to show the request", async (t) => {
  const page = await openConsole(t, gate, { as: ADMIN, at: "#/payments?outcome=denied" });
  const rows = rowsOf(page, "Payments");
  await rows.getByText("$7.50").click();
  await shows(rows, "policy.deny_unknown_provider");
  await shows(rows, '"https://unknown.example.net"');
  assert.equal(await rows.count(), 1);
});

test("a session is a timeline of checks, denials, approvals and outcomes", async (t) => {
  const own = await startGate(t);
  const call = await waitingCall(t, own);
  const client = own.clientOf(ADMIN);
  await client.approvals.decide((await client.approvals.list()).approvals[0].id, "approved", "As ordered");
  await call.outcome;
  const { reason } = await client.proxy.check(call.sessionId, {
    agentName: "audit-bot",
    skillRef: "refund@1",
  });

  const page = await openConsole(t, own, { as: ADMIN, at: `#/session?id=${call.sessionId}` });
  await shows(page, reason);
  await shows(page, "As ordered");
  assert.deepEqual(await rowsOf(page, "Events").locator("strong").allInnerTexts(), [
    "Opened",
    "Approval requested",
    "Held for approval",
    "Approved",
    "Approval settled",
    "Allowed",
    "Finished",
    "Denied",
  ]);
  await page.getByRole("link", { name: "See the request" }).click();
  await shows(page, "Approved and used");
});

test("the policy is a grid of roles by skills, with limits and conflicts", async (t) => {
  const page = await openConsole(t, gate, { as: ADMIN, at: "#/policy" });
  const row = page.getByRole("row", { name: "pay-invoice@1" });
  await shows(row, "Needs 1 approval");
  const roles = await page.locator("thead th > bdi").allInnerTexts();
  const cells = await row.getByRole("cell").allInnerTexts();
  assert.deepEqual(Object.fromEntries(roles.map((role, index) => [role, cells[index].trim().split(/\n+/)])), {
    clerk: ["Granted", "amount up to 5,000 per call", 'currency is one of "EUR", "USD"'],
    support: ["Not granted"],
    auditor: ["Not granted"],
  });
  await shows(page, "Needs 2 approvals within 24 h when amount is over 100");
  await shows(page, /^(clerk and auditor|auditor and clerk) may not act in the same session/);
});
