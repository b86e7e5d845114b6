// Calls, sessions, payments and usage, as an auditor and an administrator work with them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { verifyBundle } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  ADMIN,
  AGENTS,
  APPROVER,
  AUDITOR,
  dataPurchase,
  dayOfWork,
  office,
} from "../../../examples/console-demo/office.mjs";
import { startKeeperHubStandIn } from "../../../examples/keeperhub-stand-in.mjs";
import {
  inspect,
  openConsole,
  press,
  shows,
  startGate,
  waitingCall,
} from "./harness.mjs";

const DAY_MS = 86_400_000;
const LAST_WEEK = new Date(Date.now() - 7 * DAY_MS).toISOString().slice(0, 10);
const TEAM = Array.from({ length: 30 }, (_, index) => `clerk-${index}`);

const hub = await startKeeperHubStandIn();
after(() => hub.close());

const { skills, roles, agents, rules } = office.policy;
const policy = {
  ...office.policy,
  skills: {
    ...skills,
    "wipe@1": { riskTier: "high" },
    "credit@1": { keep: { input: "private" } },
  },
  roles: { ...roles, desk: { grants: ["wipe@1", "credit@1"] } },
  agents: {
    ...agents,
    ...Object.fromEntries(TEAM.map((name) => [name, { role: "clerk" }])),
    "desk-bot": { role: "desk" },
  },
  rules: [
    ...rules,
    {
      id: "credit-cap",
      skills: ["credit"],
      over: {
        sum: "args.amount",
        per: "args.customer",
        max: 100,
        window: "30d",
      },
      effect: "deny",
      reason: "This customer has had their credit.",
    },
  ],
};

/** One long session a week ago, and then the demo's day. */
async function history(gate, clock) {
  clock.now = Date.parse(`${LAST_WEEK}T23:30:00Z`);
  const { proxy } = gate.client({ as: AGENTS });
  const { session } = await proxy.openSession({
    label: "Front desk",
    context: { shift: "late" },
  });
  const check = (agentName, skillRef, input) =>
    proxy.check(session.id, { agentName, skillRef, input });
  await check("desk-bot", "credit@1", {
    customer: "ann@example.com",
    amount: 95.5,
  });
  for (let call = 0; call < 60; call++)
    await check("desk-bot", "credit@1", { customer: "bo", amount: 0.5 });
  await check("desk-bot", "credit@1", {
    customer: "ann@example.com",
    amount: 20,
  });
  await check("desk-bot", "wipe@1", { table: "orders" });
  await check("=ghost-bot", "no-such@1", {
    note: "<img src=x onerror=alert(1)>",
  });
  await proxy.closeSession(session.id);
  await dayOfWork(gate, clock);
}

const gate = await startGate(
  { after },
  {
    settings: {
      ...office,
      policy,
      keeperhub: { webhookUrl: hub.webhookUrl, retries: 0 },
    },
    env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token },
    history,
  },
);
const admin = gate.clientOf(ADMIN);
const payer = new SBO3LClient({
  endpoint: gate.url,
  auth: { kind: "bearer", token: gate.keys[AGENTS] },
});
const [{ sessionId: deskId, id: lastDeskCall }] = (
  await admin.gate.calls({ agent: "desk-bot" })
).items;

const page = await openConsole({ after }, gate, { as: AUDITOR });
const adminPage = await openConsole({ after }, gate, { as: ADMIN });
const go = (route, tab = page) => tab.goto(`${gate.url}/#/${route}`);
const rowsOf = (name, tab = page) =>
  tab.getByRole("list", { name, exact: true }).getByRole("listitem");
const follow = (name) => page.getByRole("link", { name, exact: true }).click();

async function saved(button) {
  const download = page.waitForEvent("download");
  await press(page, button);
  return readFileSync(await (await download).path(), "utf8");
}

async function filter(fields) {
  await go("activity");
  await shows(page, "Page 1");
  for (const [label, value] of Object.entries(fields)) {
    const field = page.getByLabel(label);
    await (label === "Outcome" ? field.selectOption(value) : field.fill(value));
  }
  await press(page, "Filter");
}

/** Waits for the list to have just these rows. */
async function lists(name, ...texts) {
  await rowsOf(name).nth(texts.length).waitFor({ state: "detached" });
  for (const [index, text] of texts.entries())
    await shows(rowsOf(name).nth(index), text);
}

test("the filters of the list of calls all hold for one call, even of an unknown agent or skill", async () => {
  // Seven sessions have this agent, this skill and a denial, and in none are they one call.
  await filter({
    Agent: "invoice-bot",
    Skill: "read-invoice@1",
    Outcome: "denied",
  });
  await shows(page, "No calls match");
  await filter({ Agent: "desk-bot", Skill: "credit@1", Outcome: "denied" });
  await lists("Calls", "This customer has had their credit.");
  await filter({ Rule: "credit-cap" });
  await lists("Calls", '"amount":20');
  for (const unknown of [{ Agent: "=ghost-bot" }, { Skill: "no-such@1" }]) {
    await filter(unknown);
    await lists("Calls", "<img src=x onerror=alert(1)>");
  }
  await page.reload();
  await lists("Calls", 'agent "=ghost-bot" does not exist');
  assert.equal(await page.getByLabel("Skill").inputValue(), "no-such@1");
});

test("dates are whole days, and the CSV has every page of what matches", async () => {
  const dayAfter = new Date(Date.parse(LAST_WEEK) + DAY_MS)
    .toISOString()
    .slice(0, 10);
  await filter({ Agent: "desk-bot", "First day": dayAfter });
  await shows(page, "No calls match");
  await filter({ "First day": LAST_WEEK, "Last day": LAST_WEEK });
  await shows(rowsOf("Calls").first(), "=ghost-bot");
  const lines = (await saved("Download CSV")).trimEnd().split("\r\n");
  assert.equal(lines.length, 1 + 64);
  assert.match(
    lines[1],
    /"'=ghost-bot","no-such@1","denied","agent_not_found"/,
  );

  await go("activity");
  await shows(rowsOf("Calls").first(), "support-bot");
  const [first, second] = [
    await admin.gate.calls({ limit: 200 }),
    await saved("Download CSV"),
  ];
  const rest = await admin.gate.calls({ limit: 200, cursor: first.next });
  assert.equal(
    second.trimEnd().split("\r\n").length,
    1 + 200 + rest.items.length,
  );
});

test("a denial's reason fits a gate: no flows, and a conflicting role by its name", async () => {
  await go("activity?outcome=denied");
  await shows(page, 'conflicts with role "clerk"');
  await shows(page, "is high-risk and has no approval rule");
  assert.doesNotMatch(
    await page.locator("main").innerText(),
    /flow|[0-9a-f]{8}-[0-9a-f]{4}/,
  );
  await inspect(page, "calls");
});

test("a row opens its place in a long session, from where earlier events can be read", async () => {
  await go("activity?ruleId=credit-cap");
  await shows(rowsOf("Calls"), "ann@example.com");
  await rowsOf("Calls").getByText("This customer has had").click();
  const current = page.locator(".timeline > [aria-current]");
  await shows(current, "This customer has had their credit.");
  await shows(current, "rule_denied");
  assert.ok(await current.evaluate((item) => item === document.activeElement));
  await inspect(page, "session");
  await press(page, "Previous");
  await rowsOf("Events").nth(49).waitFor();
  await press(page, "Previous");
  await shows(rowsOf("Events").first(), "Opened");
});

test("Back returns to the same page of a list, the same scroll and the same row", async () => {
  await go("sessions");
  await shows(rowsOf("Sessions").first(), "Support ticket 4123");
  await inspect(page, "sessions");
  await press(page, "Next");
  const row = page.getByRole("link", { name: "Support ticket 4100" });
  await row.scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  assert.ok(scrolled > 500);
  await row.click();
  await shows(page, "Timeline");
  await page.goBack();
  await shows(page, "Page 2");
  await page.waitForFunction(
    (y) => scrollY === y && document.activeElement.matches("a.row"),
    scrolled,
  );
  await page.getByLabel("Agent").fill("desk-bot");
  await press(page, "Filter");
  await lists("Sessions", "Front desk");
});

test("a session is a timeline of checks, denials, approvals and outcomes", async (t) => {
  const call = await waitingCall(t, gate);
  await admin.approvals.decide(
    (await admin.approvals.list()).approvals[0].id,
    "approved",
    "As ordered",
  );
  await call.outcome;
  const { reason } = await admin.proxy.check(call.sessionId, {
    agentName: "audit-bot",
    skillRef: "refund@1",
  });

  await go(`session?id=${call.sessionId}`);
  await shows(page, reason);
  await shows(page, "As ordered");
  assert.deepEqual(await rowsOf("Events").locator("strong").allInnerTexts(), [
    "Opened",
    "Approval requested",
    "Held for approval",
    "Approved",
    "Approval settled",
    "Allowed",
    "Finished",
    "Denied",
  ]);
  await follow("See the request");
  await shows(page, "INV-1");
  await go(`session?id=${call.sessionId}`, adminPage);
  await adminPage.getByText("Erase private data").click();
  await shows(adminPage, "Erasing closes this session");
});

test("usage is complete and current, with rules' totals, fullest first", async () => {
  const { agents } = await admin.agents.list();
  await admin.agents.setStatus(
    agents.find(({ name }) => name === "clerk-7").id,
    "retired",
  );
  await go("usage");
  const { hours } = await admin.gate.stats();
  await shows(
    page.locator(".totals"),
    `${hours.reduce((sum, { allowed }) => sum + allowed, 0)} allowed`,
  );
  const rows = rowsOf("Limits");
  await shows(rows.nth(0), 'for "ann@example.com"');
  await shows(rows.nth(0), "95.5 of 100");
  await shows(rows.nth(1), "1,236 of 1,500");
  const shares = await rows
    .locator("progress")
    .evaluateAll((bars) => bars.map((bar) => bar.value));
  assert.deepEqual(shares.slice(0, 2), [0.955, 1236 / 1500]);
  assert.deepEqual(
    shares,
    shares.toSorted((a, b) => b - a),
  );
  // The quotas of 29 clerks and two bots, two totals and two budgets.
  await shows(page, "35 of 35");
  await inspect(page, "usage");
  await page.getByLabel("Search limits").fill("clerk-29");
  await lists("Limits", "0 of 400");
  await page.getByLabel("Search limits").fill("clerk-7");
  await shows(page, "No limits match");
});

test("a payment shows its rule and its reason, and what its approval came to", async () => {
  await go("payments?outcome=denied");
  await lists("Payments", 'Rule "unknown" denied it.');
  await rowsOf("Payments").getByText("$7.50").click();
  await shows(page, "policy.deny_unknown_provider");
  await shows(page.getByRole("figure"), "https://unknown.example.net");

  const [rejected, overBudget] = [dataPurchase("11.00"), dataPurchase("99.00")];
  for (const request of [rejected, overBudget]) await payer.submit(request);
  const [first, second] = (await admin.approvals.list()).approvals;
  await gate
    .clientOf(APPROVER)
    .approvals.decide(first.id, "rejected", "We have this report");
  await gate.clientOf(APPROVER).approvals.decide(second.id, "approved");
  await go("payments?outcome=requires_human");
  await lists("Payments", "Approved, not yet sent", "Rejected");
  await payer.submit(overBudget);
  await go("payments");
  await shows(
    rowsOf("Payments").first(),
    "It would have passed one of the agent’s budgets.",
  );
  await inspect(page, "payments");
  await page.getByRole("link", { name: "$11.00" }).click();
  await shows(
    rowsOf("Events").filter({ hasText: `Rejected by ${APPROVER}` }),
    "We have this report",
  );
  await shows(page, "No rule matched, so the default asked for approval.");
});

test("an administrator settles an unknown outcome either way, and an auditor only reads it", async () => {
  async function lost(value) {
    hub.failNext({ drop: true });
    await assert.rejects(payer.submit(dataPurchase(value)), { status: 504 });
    return `payment?hash=${(await admin.gate.payments()).items[0].request_hash}`;
  }
  const route = await lost("1.10");
  await go(route);
  await shows(page, "An administrator can then record what happened");
  assert.equal(await page.locator("main form").count(), 0);

  await go(route, adminPage);
  await adminPage.getByLabel("It was executed").check();
  await adminPage.getByLabel("execution id").fill("x".repeat(300));
  await adminPage.getByLabel("How you know").fill("Found the run");
  await press(adminPage, "Settle");
  await shows(adminPage, "must be kh-ID or the bare id");
  await adminPage.getByLabel("execution id").fill("run-7");
  await inspect(adminPage, "payment");
  await press(adminPage, "Settle");
  await shows(adminPage.getByRole("region", { name: "Outcome" }), "kh-run-7");
  assert.deepEqual(
    await rowsOf("Events", adminPage).locator("strong").allInnerTexts(),
    ["Allowed", "Outcome unknown", "Settled as executed"],
  );

  const budgets = await admin.gate.budgets();
  await go(await lost("1.20"), adminPage);
  await shows(adminPage, "Payment of $1.20");
  await adminPage.getByLabel("It was not executed").check();
  await adminPage.getByLabel("How you know").fill("No run has this hash");
  await press(adminPage, "Settle");
  await shows(rowsOf("Events", adminPage).last(), "No run has this hash");
  assert.deepEqual(await admin.gate.budgets(), budgets);
});

test("an auditor downloads one session's evidence, and only an administrator erases", async () => {
  await go(`session?id=${deskId}`);
  const evidence = await saved("Download this session’s evidence");
  const verdict = await verifyBundle(evidence, {
    expectedPublicKeyPem: gate.publicKeyPem,
  });
  assert.deepEqual(
    [verdict.ok, verdict.bundleKind, verdict.count],
    [true, "run", 66],
  );
  assert.equal(await page.getByText("Erase").count(), 0);

  await go(`session?id=${deskId}&call=${lastDeskCall}`, adminPage);
  await shows(adminPage, "Front desk");
  await adminPage.getByText("Erase private data").click();
  await adminPage.getByLabel("Reason").fill("Request 17");
  await inspect(adminPage, "erase");
  await press(adminPage, "Erase for good");
  await shows(adminPage, "The session’s private data is erased.");
  await shows(adminPage.getByRole("definition"), /^Erased$/);
  await shows(
    rowsOf("Events", adminPage).filter({
      hasText: `Private data erased by ${ADMIN}`,
    }),
    "Request 17",
  );
  await go("activity?ruleId=credit-cap");
  await lists("Calls", "Arguments erased");
});

test("an auditor is offered no control that changes anything", async () => {
  const [{ request_hash }] = (await admin.gate.payments()).items;
  const offered = new Set();
  for (const [route, text] of [
    ["activity", "Page 1"],
    ["sessions", "Page 1"],
    ["payments", "$1.20"],
    ["usage", "Page 1"],
    ["events", "Chain begun"],
    [`session?id=${deskId}`, "Opened by"],
    [`payment?hash=${request_hash}`, "Timeline"],
    ["policy?view=try", "Try it"],
    ["verify", "Drop a file here"],
  ]) {
    await go(route);
    await shows(page, text);
    await page.locator(".loading").first().waitFor({ state: "detached" });
    for (const label of await page.locator("main button").allTextContents())
      offered.add(label);
  }
  assert.deepEqual([...offered].sort(), [
    "Download CSV",
    "Download this gate’s bundle",
    "Download this session’s evidence",
    "Exact JSON",
    "Filter",
    "Next",
    "Previous",
    "Refresh",
    "Try it",
  ]);
});

test("a call and its event say that it ran with other arguments, and what is a stand-in", async () => {
  const { proxy } = gate.clientOf(AGENTS);
  const { session } = await proxy.openSession({ label: "Changed" });
  const { checkId } = await proxy.check(session.id, {
    agentName: "desk-bot",
    skillRef: "credit@1",
    input: { customer: "cy", amount: 1 },
  });
  const output = { unrecorded: true, reason: "it is over 1 MiB" };
  await proxy.record(session.id, { checkId, output, inputDiffers: true });
  for (const [route, list] of [
    [`activity?sessionId=${session.id}`, "Calls"],
    [`session?id=${session.id}`, "Events"],
  ]) {
    await go(route);
    const row = rowsOf(list).filter({ hasText: "Ran with other arguments" });
    assert.match(await row.innerText(), /Stand-in for its output/);
  }
});
