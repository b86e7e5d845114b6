// The policy's pages, at 15 roles by 60 skills.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { applyPolicy } from "governed-tools";
import {
  ADMIN,
  APPROVER,
  AUDITOR,
  office,
} from "../../../examples/console-demo/office.mjs";
import {
  inspect,
  openConsole,
  press,
  shows,
  signIn,
  startGate,
} from "./harness.mjs";

const named = (length, name, value) =>
  Object.fromEntries(
    Array.from({ length }, (_, index) => [name(index), value(index)]),
  );

const skills = named(
  60 - Object.keys(office.policy.skills).length,
  (index) => `task-${index}@1`,
  (index) => ({ description: `Does task ${index}` }),
);
const roles = named(
  15 - Object.keys(office.policy.roles).length,
  (index) => `team-${index}`,
  (index) => ({ grants: Object.keys(skills).slice(index) }),
);
const refund = { ...office.policy.skills["refund@1"] };
refund.approval = { ...refund.approval, expiresInMs: 49 * 3_600_000 + 90_500 };
const policy = {
  ...office.policy,
  skills: { ...office.policy.skills, ...skills, "refund@1": refund },
  roles: { ...office.policy.roles, ...roles },
  values: { blocked: ["ORD-13"] },
  rules: [
    {
      id: "blocked",
      skills: ["refund"],
      when: "args.order in values.blocked",
      effect: "deny",
      reason: "Under review.",
    },
    {
      id: "second-look",
      skills: ["refund"],
      when: "args.amount > 50",
      effect: "ask",
    },
    {
      id: "trial",
      skills: ["refund"],
      over: { sum: "args.amount", per: "args.order", max: 25, window: "1h" },
      effect: "deny",
      observe: true,
    },
    { id: "idle", roles: ["clerk"], when: "has(args.urgent)", effect: "ask" },
  ],
};

const gate = await startGate({ after }, { settings: { ...office, policy } });
const admin = gate.clientOf(ADMIN);
const page = await openConsole({ after }, gate, {
  as: AUDITOR,
  at: "#/policy",
});
const rowsOf = (name) =>
  page.getByRole("list", { name, exact: true }).getByRole("listitem");
const follow = (name) => page.getByRole("link", { name, exact: true }).click();

test("roles are searched, and each shows its limits, its rules and its conflicts by name", async () => {
  await shows(page, "15 of 15");
  await inspect(page, "policy-roles");
  await page.getByLabel("Search roles").fill("invoice-bot");
  await shows(page, "1 of 15");
  await rowsOf("Roles").getByText("Conflicts with auditor").click();
  await shows(
    page,
    "May not act in the same session as auditor. Who pays does not audit.",
  );
  const grant = rowsOf("Skills").filter({ hasText: "pay-invoice@1" });
  for (const text of [
    "amount up to 5,000 per call",
    'currency is one of "EUR", "USD"',
    "Needs 1 approval",
    "idle",
  ])
    await shows(grant, text);
  await inspect(page, "policy-role");
  await page.goBack();
  await shows(page, "1 of 15");
});

test("skills are paged and searched, and each shows exact values and who is granted it", async () => {
  await follow("Skills");
  await shows(page, "60 of 60");
  assert.equal(await rowsOf("Skills").count(), 25);
  await press(page, "Next");
  await page.getByLabel("Search skills").fill("risk medium");
  await shows(page, "1 of 60");
  await inspect(page, "policy-skills");
  await page.getByText("refund@1").click();
  await shows(
    page,
    "Needs 2 approvals within 2 days 1 h 1 min 30 s 500 ms when amount is over 100",
  );
  await shows(
    rowsOf("Roles").filter({ hasText: "support-bot" }),
    "amount up to 1,500 in total",
  );
  assert.equal(await rowsOf("Roles").count(), 1);
  await inspect(page, "policy-skill");
});

test("each rule says how often it took effect or would have, and leads to those calls", async () => {
  const { session } = await admin.proxy.openSession({ label: "refunds" });
  for (const [order, amount] of [
    ["ORD-13", 1],
    ["ORD-13", 2],
    ["ORD-1", 60],
    ["ORD-2", 30],
  ]) {
    await admin.proxy.check(session.id, {
      agentName: "support-bot",
      skillRef: "refund@1",
      input: { order, amount },
    });
  }
  await follow("Rules");
  const counts = [
    "Denied 2 calls",
    "Asked 1 time",
    "Would have taken effect on 1 call",
    "Has not taken effect",
  ];
  for (const [index, text] of counts.entries())
    await shows(rowsOf("Rules").nth(index), text);
  await shows(page, "25 of args.amount in any hour, for each args.order");
  await page.getByText("values.blocked", { exact: true }).click();
  await shows(page.getByRole("figure"), "ORD-13");
  await inspect(page, "policy-rules");
  await follow("Denied 2 calls");
  await shows(rowsOf("Calls"), "Under review.");
  assert.equal(await rowsOf("Calls").count(), 2);
  await page.goBack();
});

test("the payment policy has its rules, budgets, providers and recipients", async () => {
  await follow("Payments");
  await shows(
    rowsOf("Rules").filter({ hasText: "Allows" }),
    "input.amount_usd <= 10",
  );
  await shows(rowsOf("Agents"), "Up to $80.00 per day, $500.00 per month");
  await shows(rowsOf("Providers"), "https://data.example.com");
  await shows(
    rowsOf("Recipients").filter({ hasText: "denied" }),
    "Reported as fraud",
  );
  await inspect(page, "policy-payments");
});

test("a call can be tried, which records nothing", async () => {
  const before = await admin.audit.verify();
  await follow("Try a call");
  await page.getByLabel("Agent").fill("support-bot");
  await page.getByLabel("Skill").fill("refund@1");
  for (const [input, text] of [
    ["{amount: 1}", "The arguments must be a JSON object"],
    ['{"order": "ORD-3", "amount": 5}', "It would be allowed"],
    ['{"order": "ORD-3", "amount": 75}', "It would wait for approval"],
    ['{"order": "ORD-13", "amount": 75}', "blocked denies: Under review."],
  ]) {
    await page.getByLabel("Arguments").fill(input);
    await page
      .getByRole("region", { name: "Answer" })
      .waitFor({ state: "detached" });
    await press(page, "Try it");
    await shows(page, text);
  }
  await inspect(page, "policy-try");
  assert.deepEqual(await admin.audit.verify(), before);
});

test("an open page follows a change of the policy", async () => {
  await follow("Roles");
  await page.getByLabel("Search roles").fill("night");
  await shows(page, "No roles match");
  await applyPolicy(admin, {
    ...policy,
    roles: { ...policy.roles, "night-shift": { grants: ["task-1@1"] } },
  });
  await shows(rowsOf("Roles"), "night-shift");
});

test("an approver reads roles, skills and rules, without their counts", async () => {
  await press(page, "Sign out");
  await signIn(page, gate.keys[APPROVER]);
  await follow("Policy");
  await follow("Rules");
  await shows(rowsOf("Rules").first(), "Under review.");
  const tabs = page
    .getByRole("navigation", { name: "Part of the policy" })
    .getByRole("link");
  assert.deepEqual(await tabs.allInnerTexts(), ["Roles", "Skills", "Rules"]);
  assert.equal(await page.getByText("taken effect").count(), 0);
});
