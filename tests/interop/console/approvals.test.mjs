import assert from "node:assert/strict";
import { test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import { ADMIN, AGENTS, APPROVER, dataPurchase, office } from "../../../examples/console-demo/office.mjs";
import { INVOICE, openConsole, PHONE, press, shows, startGate, waitingCall } from "./harness.mjs";

test("a request appears by itself, and approving it releases the waiting tool once", async (t) => {
  const gate = await startGate(t);
  const page = await openConsole(t, gate, { as: APPROVER });
  await shows(page, "Nothing is waiting");

  const call = await waitingCall(t, gate);
  const card = page.getByRole("article", { name: "invoice-bot asks to run pay-invoice@1" });
  for (const text of [AGENTS, "0 of 1", /^(24 h|23 h 5\d min)$/, '"INV-1"']) await shows(card, text);
  assert.deepEqual(call.runs, []);

  await card.getByLabel("Reason").fill("Matches the order");
  await card.getByRole("button", { name: "Approve" }).dblclick();
  assert.equal(await call.outcome, "done");
  assert.deepEqual(call.runs, [INVOICE]);
  for (const text of ["Approved and used", APPROVER, "Matches the order"]) await shows(card, text);

  await press(page, "Clear settled");
  await shows(page, "Nothing is waiting");
});

test("rejecting refuses the waiting tool", async (t) => {
  const gate = await startGate(t);
  const call = await waitingCall(t, gate);
  const page = await openConsole(t, gate, { as: APPROVER });
  await page.getByLabel("Reason").fill("Paid last week");
  await press(page, "Reject");
  assert.equal((await call.outcome).code, "approval_rejected");
  assert.deepEqual(call.runs, []);
  await shows(page.getByRole("list", { name: "Votes" }), "Paid last week");
});

test("a withdrawn request says so, in the inbox and in its session", async (t) => {
  const gate = await startGate(t);
  const call = await waitingCall(t, gate);
  const page = await openConsole(t, gate, { as: ADMIN });
  const card = page.getByRole("article");
  await shows(card, "Waiting");
  const { approvals } = gate.clientOf(AGENTS);
  await approvals.withdraw((await approvals.list()).approvals[0].id, "Asked by mistake");
  assert.equal((await call.outcome).code, "approval_withdrawn");
  await shows(card, "It was withdrawn, so this will not run.");
  assert.equal(await card.getByRole("button").count(), 0);

  await card.getByRole("link", { name: "Timeline" }).click();
  for (const text of ["Approval withdrawn", "Asked by mistake", "Denied: its approval was withdrawn"]) {
    await shows(page, text);
  }
});

test("the requester cannot approve, and is told why", async (t) => {
  const gate = await startGate(t);
  const calls = [await waitingCall(t, gate, { as: APPROVER }), await waitingCall(t, gate, { as: AGENTS })];
  for (const email of [APPROVER, AGENTS]) {
    const page = await openConsole(t, gate, { as: email });
    const card = page.getByRole("article").filter({ hasText: email });
    const { approvals } = await gate.clientOf(email).approvals.list();
    await shows(card, approvals.find((approval) => approval.requested_by === email).cannot_decide);
    assert.equal(await card.getByRole("button").count(), 0);
    assert.equal(await page.getByRole("article").count(), email === APPROVER ? 2 : 1);
  }
  assert.deepEqual(
    calls.flatMap(({ runs }) => runs),
    [],
  );
});

test("a quorum shows the votes so far, and nobody is offered a second", async (t) => {
  const gate = await startGate(t);
  const call = await waitingCall(t, gate, {
    agent: "support-bot",
    skill: "refund@1",
    input: { amount: 180 },
  });
  const first = await openConsole(t, gate, { as: APPROVER });
  await press(first, "Approve");
  await shows(first, "You cannot decide this");

  const second = await openConsole(t, gate, { as: ADMIN });
  await shows(second, "1 of 2");
  await shows(second.getByRole("list", { name: "Votes" }), APPROVER);
  assert.deepEqual(call.runs, []);
  await press(second, "Approve");
  assert.equal(await call.outcome, "done");
});

test("approving a payment lets the same request through", async (t) => {
  const gate = await startGate(t);
  const payer = new SBO3LClient({ endpoint: gate.url, auth: { kind: "bearer", token: gate.keys[AGENTS] } });
  const request = dataPurchase("1045.500000000000000001", { provider: "https://data.example.com" });
  const affordable = dataPurchase("45");
  for (const each of [request, affordable])
    assert.equal((await payer.submit(each)).decision, "requires_human");

  const page = await openConsole(t, gate, { as: APPROVER });
  await shows(page, "$1,045.500000000000000001");
  const card = page.getByRole("article", { name: "research-bot asks to pay $45.00" });
  await shows(card, affordable.destination.expected_recipient);
  await press(card, "Approve");
  await shows(card, /^Approved$/);
  assert.equal((await payer.submit(affordable)).decision, "allow");
});

test("a request that runs out of time says so, and loses its buttons", async (t) => {
  const settings = structuredClone(office);
  settings.policy.skills["pay-invoice@1"].approval.expiresInMs = 1;
  const gate = await startGate(t, { settings });
  const client = gate.clientOf(AGENTS);
  const { session } = await client.proxy.openSession({ label: "late" });
  const check = { agentName: "invoice-bot", skillRef: "pay-invoice@1", input: INVOICE };
  const { approvalId } = await client.proxy.check(session.id, check);
  const page = await openConsole(t, gate, { as: APPROVER, at: `#/approval?id=${approvalId}` });
  await shows(page, "The deadline passed");
  assert.equal(await page.getByRole("article").getByRole("button").count(), 0);
});

for (const [screen, viewport] of Object.entries({ desktop: undefined, phone: PHONE })) {
  test(`an entry that someone else settles does not move the next one's buttons (${screen})`, async (t) => {
    const gate = await startGate(t);
    await waitingCall(t, gate);
    await waitingCall(t, gate);
    const page = await openConsole(t, gate, { as: APPROVER, viewport });
    const button = page.getByRole("article").nth(1).getByRole("button", { name: "Approve" });
    const before = await button.boundingBox();

    const { approvals } = gate.clientOf(ADMIN);
    await approvals.decide((await approvals.list()).approvals[0].id, "approved", "Fine");
    await shows(page, "Approved and used");
    assert.deepEqual(await button.boundingBox(), before);
  });
}

test("the keyboard alone signs in and approves, and Enter in the reason decides nothing", async (t) => {
  const gate = await startGate(t);
  const call = await waitingCall(t, gate);
  const page = await openConsole(t, gate);
  const { keyboard } = page;
  await page.locator("h1:focus").waitFor();
  await keyboard.press("Tab");
  await keyboard.type(`${gate.keys[APPROVER]}\n`);
  await shows(page, "1 request waiting");
  await keyboard.press("Tab");
  await keyboard.type("By keyboard\n");
  assert.equal((await gate.clientOf(ADMIN).approvals.list()).approvals[0].status, "pending");

  for (const key of ["Tab", "Tab", "Enter"]) await keyboard.press(key);
  assert.equal(await call.outcome, "done");
  await shows(page.locator("article:focus"), "By keyboard");
});
