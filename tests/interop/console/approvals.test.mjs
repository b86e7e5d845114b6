// One request at a time. The tests share a gate and two tabs, and each follows the links of its own requests.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { applyPolicy } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  ADMIN,
  AGENTS,
  APPROVER,
  DENIED_ADDRESS,
  dataPurchase,
  office,
} from "../../../examples/console-demo/office.mjs";
import { startKeeperHubStandIn } from "../../../examples/keeperhub-stand-in.mjs";
import {
  ask,
  DESKTOP,
  INVOICE,
  inspect,
  openConsole,
  openRequest,
  PHONE,
  press,
  rowsOf,
  shows,
  startGate,
  waitingCall,
} from "./harness.mjs";

const keeperHub = await startKeeperHubStandIn();
after(keeperHub.close);
const settings = {
  ...structuredClone(office),
  keeperhub: { webhookUrl: keeperHub.webhookUrl },
};
const extraSkills = {
  "brief@1": { approval: { expiresInMs: 1 } },
  "named@1": { approval: { approverEmails: [ADMIN] } },
  "changing@1": { approval: {} },
  "once@1": { approval: {} },
};
Object.assign(settings.policy.skills, extraSkills);
settings.policy.roles.clerk.grants.push(...Object.keys(extraSkills));
settings.policy.roles.clerk.limits.skills["once@1"] = {
  quotas: [{ key: "uses", max: 1, window: "lifetime" }],
};

const gate = await startGate(
  { after },
  { settings, env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: keeperHub.token } },
);
const [admin, approver, agents] = [ADMIN, APPROVER, AGENTS].map(gate.clientOf);
const payer = new SBO3LClient({
  endpoint: gate.url,
  auth: { kind: "bearer", token: gate.keys[AGENTS] },
});
const page = await openConsole({ after }, gate, { as: APPROVER });
const adminPage = await openConsole({ after }, gate, { as: ADMIN });

const REFUND = {
  agent: "support-bot",
  skill: "refund@1",
  input: { order: "ORD-1", amount: 180 },
};
const voteButtons = (card) =>
  card.getByRole("button", { name: /^(Approve|Reject)$/ });

test("a request appears by itself, approving it runs the tool once, and History leads back to it", async (t) => {
  await shows(page, "Nothing is waiting");
  const call = await waitingCall(t, gate, { label: "Month end" });
  await rowsOf(page).getByRole("link").click();
  const card = page.getByRole("article", {
    name: "invoice-bot asks to run pay-invoice@1",
  });
  for (const text of [
    AGENTS,
    "0 of 1",
    /^(24 h|23 h 5\d min)$/,
    '"INV-1"',
    "Month end",
    "needs approval for every call",
  ]) {
    await shows(card, text);
  }
  assert.deepEqual(call.runs, []);

  await card.getByLabel("Reason").fill("Matches the order");
  await card.getByRole("button", { name: "Approve" }).dblclick();
  assert.equal(await call.outcome, "done");
  assert.deepEqual(call.runs, [INVOICE]);
  for (const text of ["The call ran.", APPROVER, "Matches the order"])
    await shows(card, text);
  assert.equal(await card.getByRole("alert").count(), 0);
  await shows(rowsOf(page), /^Ran$/);

  await press(page, "Clear settled");
  await shows(page, "Nothing is waiting");
  await page.getByLabel("Show").selectOption("History");
  await rowsOf(page).getByRole("link").click();
  await card.getByRole("link", { name: "Link to this request" }).click();
  assert.equal(page.url(), `${gate.url}/#/approvals/${call.approvalId}`);
  await page.reload();
  await shows(card, "Matches the order");
});

test("rejecting refuses the tool, and a like request then says so", async (t) => {
  const input = { ...INVOICE, invoice: "INV-2", amount: 99 };
  const call = await waitingCall(t, gate, { input });
  const card = await openRequest(page, call);
  await card.getByLabel("Reason").fill("Paid last week");
  await press(card, "Reject");
  assert.equal((await call.outcome).code, "approval_rejected");
  assert.deepEqual(call.runs, []);
  await shows(card.getByRole("list", { name: "Votes" }), "Paid last week");

  const unlike = await openRequest(
    page,
    await ask(gate, { input: { ...input, invoice: "INV-3", amount: 5 } }),
  );
  await shows(unlike, "had 1 other request of this kind rejected");
  const again = await openRequest(
    page,
    await ask(gate, { input: { ...input, urgent: true } }),
  );
  await shows(
    again,
    /A like request of this agent was rejected by approver@.*Paid last week.*differs in urgent/,
  );
  await again.getByRole("link", { name: "See it" }).click();
  await shows(card, "It was rejected, so it will not run.");
});

test("a card shows the rules that asked, and what the session did just before", async () => {
  const { session } = await agents.proxy.openSession({
    label: "Support ticket 7",
  });
  const earlier = {
    agentName: "support-bot",
    input: { invoice: "INV-PRIVATE" },
  };
  for (const skillRef of ["read-invoice@1", "pay-invoice@1"])
    await agents.proxy.check(session.id, { ...earlier, skillRef });
  const input = {
    to: "customer@example.org",
    body: "Hello,\n\nYour refund is on its way.\n".repeat(8),
  };
  const request = await ask(gate, {
    agent: "support-bot",
    skill: "send-mail@1",
    input,
    sessionId: session.id,
  });

  const card = await openRequest(page, request);
  for (const text of [
    "A person reads mail that leaves the company.",
    "outside-mail",
    "Support ticket 7",
  ])
    await shows(card, text);
  const calls = card.getByRole("list", { name: "Earlier calls" });
  assert.match(
    await calls.innerText(),
    /^read-invoice@1\s+Allowed\s+pay-invoice@1\s+Denied$/,
  );
  await shows(await openRequest(adminPage, request), "INV-PRIVATE");
  await inspect(adminPage, "request");
});

test("an approved request says what became of it: not used, failed, or refused and why", async () => {
  const [first, second] = [
    await ask(gate, { skill: "once@1" }),
    await ask(gate, { skill: "once@1" }),
  ];
  await approver.approvals.decide(second.approvalId, "approved");
  const card = await openRequest(page, first);
  await press(card, "Approve");
  await shows(card, "Approved, not used yet");
  await agents.proxy.record(first.sessionId, {
    checkId: (await first.check()).checkId,
    error: { message: "no" },
  });
  await shows(card, "Ran and failed");

  const { code, reason } = await second.check();
  assert.equal(code, "limit_quota");
  const refused = await openRequest(page, second);
  for (const text of [/^Approved, then refused$/, reason])
    await shows(refused, text);
});

test("a request that ended gives the true cause, and has no buttons", async () => {
  const [late, closed, changed] = [
    await ask(gate, { skill: "brief@1" }),
    await ask(gate),
    await ask(gate, { skill: "changing@1" }),
  ];
  await agents.proxy.closeSession(closed.sessionId);
  settings.policy.skills["changing@1"].approval = { minApprovals: 2 };
  await applyPolicy(admin, settings.policy);
  assert.notEqual((await changed.check()).approvalId, changed.approvalId);

  for (const [request, cause] of [
    [late, "The deadline passed"],
    [closed, "The agent’s session was closed"],
    [changed, "Its approval rule changed"],
  ]) {
    const card = await openRequest(page, request);
    await shows(card, cause);
    assert.equal(await voteButtons(card).count(), 0);
  }
});

test("a Reject that loses a race to an Approve stays, with its reason, and the approval can be withdrawn", async () => {
  const request = await ask(gate);
  const card = await openRequest(page, request);
  const approveFirst = (route) =>
    admin.approvals
      .decide(request.approvalId, "approved")
      .then(() => route.continue());
  await page.route("**/decision", approveFirst, { times: 1 });
  await card.getByLabel("Reason").fill("Wrong account");
  await press(card, "Reject");
  const message = `Your rejection was not recorded: ${ADMIN} had already approved it. Your reason was: “Wrong account”`;
  await shows(card.getByRole("alert"), message);

  await card.getByText("Withdraw this approval").click();
  await card.getByLabel("Why withdraw it?").fill("Too late to reject");
  await inspect(page, "lost-race");
  await press(card, "Withdraw");
  await shows(
    card,
    `${APPROVER} withdrew it, so nothing will run under it. The reason: “Too late to reject”`,
  );
  assert.equal((await request.check()).code, "approval_withdrawn");
  await page.waitForResponse("**/api/gate/inbox*");
  await shows(card.getByRole("alert"), message);
});

test("a withdrawn request stops the waiting tool, and its session says so", async (t) => {
  const call = await waitingCall(t, gate, { label: "A mistake" });
  assert.equal(
    await (await openRequest(page, call)).getByText("Withdraw").count(),
    0,
  );
  const card = await openRequest(adminPage, call);
  await card.getByText("Withdraw this request").click();
  await card.getByLabel("Why withdraw it?").fill("Asked by mistake");
  await press(card, "Withdraw");
  assert.equal((await call.outcome).code, "approval_withdrawn");
  await shows(card, /^Withdrawn$/);
  assert.equal(await voteButtons(card).count(), 0);

  await card.getByRole("link", { name: "A mistake" }).click();
  for (const text of [
    "Approval withdrawn",
    "Asked by mistake",
    "Denied: its approval was withdrawn",
  ])
    await shows(adminPage, text);
});

test("whoever cannot decide is told why in plain words, and who can", async (t) => {
  const agentsPage = await openConsole(t, gate, { as: AGENTS });
  await admin.users.update(APPROVER, { caller: true });
  const own = await ask(gate, { as: APPROVER });
  for (const [tab, request, why, who] of [
    [
      page,
      own,
      "You made this request, so someone else must decide it.",
      `any approver other than ${APPROVER}`,
    ],
    [
      page,
      await ask(gate, { skill: "named@1" }),
      "You are not one of the people named to decide this.",
      ADMIN,
    ],
    [
      agentsPage,
      await ask(gate),
      "You are not an approver.",
      `any approver other than ${AGENTS}`,
    ],
  ]) {
    const card = await openRequest(tab, request);
    for (const text of [why, `Who can decide: ${who}.`])
      await shows(card, text);
    assert.equal(await voteButtons(card).count(), 0);
  }
  await agentsPage.goto(`${gate.url}/#/approvals/${own.approvalId}`);
  await shows(agentsPage, "This link leads to no request");
});

for (const [screen, viewport] of Object.entries({
  phone: PHONE,
  desktop: DESKTOP,
})) {
  test(`a first vote of two moves no button or row of the second approver's (${screen})`, async (t) => {
    const [other, call] = [await ask(gate), await waitingCall(t, gate, REFUND)];
    await adminPage.setViewportSize(viewport);
    const second = await openRequest(adminPage, call);
    const row = adminPage.locator(`#entry-${call.approvalId}`);
    await row.waitFor({ state: "attached" });
    const places = () =>
      Promise.all(
        [row, second.getByRole("button", { name: "Approve" })].map((it) =>
          it.boundingBox(),
        ),
      );
    const before = await places();

    await approver.approvals.decide(other.approvalId, "approved");
    const first = await openRequest(page, call);
    await first
      .getByLabel("Reason")
      .fill(
        "A reason that is long enough to take up several lines. ".repeat(4),
      );
    await press(first, "Approve");
    await shows(first, "You approved. Waiting for one more.");
    assert.equal(await voteButtons(first).count(), 0);
    await shows(second.getByRole("list", { name: "Votes" }), APPROVER);
    await shows(second, /^1 of 2$/);
    assert.deepEqual(await places(), before);

    assert.deepEqual(call.runs, []);
    await press(second, "Approve");
    assert.equal(await call.outcome, "done");
  });
}

test("an approved payment runs through KeeperHub once, and one over its budget says that it did not", async () => {
  const [payment, tooMuch] = [
    dataPurchase("45"),
    dataPurchase("1045.500000000000000001"),
  ];
  const asked = await payer.submit(payment);
  const card = await openRequest(page, asked);
  await shows(card.getByRole("heading"), "research-bot asks to pay $45.00");
  for (const text of ["Example Data", "Listed as allowed"])
    await shows(card.locator(".payee"), text);
  await press(card, "Approve");
  await shows(card, "Approved, not used yet");
  assert.equal(keeperHub.executions.length, 0);
  const { receipt } = await payer.submit(payment);
  assert.deepEqual(
    keeperHub.executions.map(({ id }) => receipt.execution_ref.endsWith(id)),
    [true],
  );
  await shows(card, "KeeperHub accepted the payment");
  await (await openRequest(adminPage, asked))
    .getByRole("link", { name: "Its whole story" })
    .click();
  await shows(adminPage, receipt.execution_ref);

  const refused = await openRequest(page, await payer.submit(tooMuch));
  await shows(refused, "$1,045.500000000000000001");
  await press(refused, "Approve");
  await shows(refused, "Approved, not used yet");
  assert.equal(
    (await payer.submit(tooMuch)).deny_code,
    "policy.budget_exceeded",
  );
  for (const text of [
    /^Approved, then refused$/,
    "It would have passed one of the agent’s budgets.",
  ])
    await shows(refused, text);
  assert.equal(keeperHub.executions.length, 1);
});

test("an x402 payment shows its wallet and that it is not listed, beside the amount", async () => {
  const wallet = `0x${"3".repeat(40)}`;
  const card = await openRequest(
    page,
    await payer.submit(dataPurchase("20", { wallet })),
  );
  for (const text of [
    wallet,
    "Not listed",
    "https://data.example.com/v1/company-report",
  ])
    await shows(card.locator(".payee"), text);
  await inspect(page, "payment-request");
});

test("a payment whose wallet has been denied while it waited says so", async (t) => {
  let asked;
  async function history(earlier, clock) {
    clock.now = Date.now();
    await earlier.reload({
      ...office,
      payments: { ...office.payments, recipients: [] },
    });
    asked = await earlier
      .paymentClient()
      .submit(dataPurchase("20", { wallet: DENIED_ADDRESS }));
  }
  const tab = await openConsole(t, await startGate(t, { history }), {
    as: APPROVER,
  });
  const card = await openRequest(tab, asked);
  for (const text of [DENIED_ADDRESS, "Reported as fraud", "Listed as denied"])
    await shows(card.locator(".payee"), text);
  await shows(rowsOf(tab), "to a denied recipient: Reported as fraud");
});

test("the keyboard alone opens and approves a request, and Enter in the reason decides nothing", async (t) => {
  const call = await waitingCall(t, gate, {
    input: { ...INVOICE, invoice: "BY-KEYBOARD" },
  });
  await page.goto(`${gate.url}/#/approvals?text=by-keyboard`);
  await shows(page, "1 found on this page");
  const { keyboard } = page;
  async function tabTo(target) {
    for (
      let presses = 0;
      (await target.and(page.locator(":focus")).count()) === 0;
      presses++
    ) {
      assert.ok(presses < 25, `Tab does not reach ${target}`);
      await keyboard.press("Tab");
    }
  }
  await page.getByRole("heading", { level: 1 }).focus();
  await tabTo(rowsOf(page).getByRole("link"));
  await keyboard.press("Enter");
  await page.locator("article:focus").waitFor();
  await tabTo(page.getByLabel("Reason"));
  await keyboard.type("By keyboard\n");
  assert.equal(
    (await admin.approvals.get(call.approvalId)).approval.status,
    "pending",
  );

  for (const key of ["Tab", "Tab", "Enter"]) await keyboard.press(key);
  assert.equal(await call.outcome, "done");
  await shows(page.locator("article:focus"), "By keyboard");
});
