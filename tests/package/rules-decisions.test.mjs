import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  applyPolicy,
  createClient,
  createGate,
  governedTool,
} from "governed-tools";
import {
  assertVerifies,
  eventsOf,
  HOUR,
  officeUsers,
  refusedWith,
} from "../support/gate.mjs";
import { policyWith, underRules } from "../support/rules.mjs";

const large = {
  id: "large",
  skills: ["refund"],
  when: "args.refund.amount > 100",
  effect: "deny",
};
const refund = (amount) => ["refund@1", { refund: { amount } }];
const ask = (id, approval, more) => ({
  id,
  effect: "ask",
  ...(approval && { approval }),
  ...more,
});

describe("a rule that denies", () => {
  test("is named on the answer, the event, the error and the list of calls", async () => {
    const rules = [
      ask("first"),
      { ...large, reason: "Too much." },
      { ...large, id: "also" },
    ];
    const { gate, check, runner, admin, sessionId } = await underRules(rules);
    const denial = {
      code: "rule_denied",
      reason: "Too much.",
      ruleId: "large",
    };
    assert.deepEqual(await check(...refund(101)), {
      allowed: false,
      ...denial,
    });
    assert.partialDeepStrictEqual(
      eventsOf(gate, "enforcement.blocked")[0].payload,
      denial,
    );
    const tool = governedTool(runner, sessionId, "bot", "refund@1", () =>
      assert.fail("it ran"),
    );
    await assert.rejects(tool({ refund: { amount: 101 } }), {
      name: "GovernanceDeniedError",
      ...denial,
    });
    const { items } = await admin.gate.calls({ ruleId: "large" });
    assert.partialDeepStrictEqual(items, [denial, denial]);
    assert.deepEqual(eventsOf(gate, "approval.requested"), []);
    await assertVerifies(gate);
  });

  test("denies what it cannot read, and names the field", async () => {
    const { check, outcome } = await underRules([large]);
    assert.equal(await outcome(...refund(100)), "allowed");
    assert.equal(await outcome("mail@1", {}), "allowed");
    assert.equal(await outcome(...refund("5")), "rule_unreadable large");
    assert.equal(
      (await check("refund@1")).reason,
      'rule "large" cannot read this call: args.refund is missing',
    );
  });

  test("reads the digits that were sent, not the nearest double", async () => {
    const { gate, sessionId } = await underRules([
      { id: "one", unless: "args.id == 9007199254740992", effect: "deny" },
    ]);
    const post = async (path, body) => {
      const headers = {
        authorization: "Bearer key-runner",
        "content-type": "application/json",
      };
      return (
        await gate.fetch(`http://gate.test/api/proxy/sessions${path}`, {
          method: "POST",
          headers,
          body,
        })
      ).json();
    };
    const check = (id) =>
      post(
        `/${sessionId}/check`,
        `{"agentName":"bot","skillRef":"read@1","input":{"id":${id}}}`,
      );
    assert.equal((await check("9007199254740992")).allowed, true);
    assert.equal((await check("9007199254740993")).code, "rule_unreadable");
    assert.match(
      JSON.stringify(
        await post("", '{"label":"a","context":{"id":9007199254740993}}'),
      ),
      /as a string/,
    );
  });

  test("reads the session's context, its opener and what has run in it", async () => {
    const { runner, admin, outcome } = await underRules([
      {
        id: "opener",
        unless: "session.openedBy == 'runner@example.test'",
        effect: "deny",
      },
      {
        id: "tainted",
        skills: ["mail"],
        when: "'read@1' in session.ran",
        unless: "args.to == context.customer",
        effect: "deny",
      },
    ]);
    const { session } = await runner.proxy.openSession({
      label: "ticket",
      context: { customer: "c" },
    });
    assert.equal(await outcome("mail@1", { to: "x" }, session.id), "allowed");
    assert.equal(await outcome("read@1", {}, session.id), "allowed");
    assert.equal(
      await outcome("mail@1", { to: "x" }, session.id),
      "rule_denied tainted",
    );
    assert.equal(await outcome("mail@1", { to: "c" }, session.id), "allowed");
    assert.equal(await outcome("mail@1", { to: "x" }), "allowed");
    const other = (await admin.proxy.openSession({ label: "other" })).session;
    assert.equal(
      (
        await admin.proxy.check(other.id, {
          agentName: "bot",
          skillRef: "read@1",
        })
      ).ruleId,
      "opener",
    );
  });
});

test("a rule that observes changes no decision, and is listed on the event", async () => {
  const { gate, outcome, admin } = await underRules([
    { ...large, observe: true },
  ]);
  assert.deepEqual(
    [await outcome(...refund(101)), await outcome(...refund(1))],
    ["allowed", "allowed"],
  );
  assert.deepEqual(
    eventsOf(gate, "proxy.check.allowed").map(
      ({ payload }) => payload.observed,
    ),
    [["large"], undefined],
  );
  assert.equal((await admin.gate.calls({ ruleId: "large" })).items.length, 1);
});

describe("rules that ask", () => {
  const lead = (name) => ({ approverEmails: [`${name}@example.test`] });
  const progress = async ({ as, admin }, id, voter) => {
    await as(voter).approvals.decide(id, "approved");
    const { approval } = await admin.approvals.get(id);
    return `${approval.status} ${approval.approved_count}/${approval.required_approvals}`;
  };

  test("make one request, which needs the votes of each from its own approvers", async () => {
    const rules = [
      ask("lead", lead("first"), { reason: "Needs the lead." }),
      ask("two", { minApprovals: 2, expiresInMs: HOUR }),
    ];
    const desk = await underRules(rules);
    const { approvalId, reason } = await desk.check(...refund(5));
    assert.match(reason, /Needs the lead\. rule "two"/);
    const { approval } = await desk.admin.approvals.get(approvalId);
    assert.deepEqual(approval.rules, [
      { id: "lead", reason: "Needs the lead." },
      { id: "two", reason: 'rule "two" asks a person about this call' },
    ]);
    assert.equal(Date.parse(approval.expires_at), desk.clock.now + HOUR);
    assert.equal(await progress(desk, approvalId, "second"), "pending 1/2");
    assert.equal(await progress(desk, approvalId, "third"), "pending 2/3");
    assert.equal(await desk.outcome(...refund(5)), "approval_required lead");
    assert.equal(await progress(desk, approvalId, "first"), "approved 3/3");
    assert.equal(await desk.outcome(...refund(5)), "allowed");
    assert.equal(
      (await desk.admin.gate.calls({ ruleId: "two" })).items.length,
      3,
    );
  });

  test("share it with the skill's own approval, and nobody else votes", async () => {
    const desk = await underRules([ask("lead", lead("first"))], {
      skills: { "refund@1": { approval: lead("second") } },
    });
    const { approvalId } = await desk.check(...refund(5));
    await assert.rejects(
      desk.as("third").approvals.decide(approvalId, "approved"),
      refusedWith(403),
    );
    assert.equal(await progress(desk, approvalId, "first"), "pending 1/2");
    assert.equal(await progress(desk, approvalId, "second"), "approved 2/2");
    assert.equal(await desk.outcome(...refund(5)), "allowed");
  });

  test("do not count the requester's vote where one of them forbids it", async () => {
    const users = officeUsers().map((user) => ({ ...user, caller: true }));
    const desk = await underRules(
      [ask("self", { forbidRequester: false }), ask("peer")],
      { users },
    );
    const { proxy } = desk.as("first");
    const { session } = await proxy.openSession({ label: "own" });
    const { approvalId } = await proxy.check(session.id, {
      agentName: "bot",
      skillRef: "read@1",
    });
    assert.equal(await progress(desk, approvalId, "first"), "pending 1/2");
    assert.equal(await progress(desk, approvalId, "second"), "approved 2/2");
  });

  test("ask again if another has joined them since, and give way to a deny", async () => {
    const desk = await underRules([ask("one")]);
    const { approvalId } = await desk.check(...refund(101));
    await progress(desk, approvalId, "first");
    await applyPolicy(desk.admin, policyWith([ask("two")]));
    const again = await desk.check(...refund(101));
    assert.deepEqual(
      [again.code, again.approvalId === approvalId],
      ["approval_required", false],
    );
    await progress(desk, again.approvalId, "first");
    await applyPolicy(desk.admin, policyWith([large]));
    assert.equal(await desk.outcome(...refund(101)), "rule_denied large");
  });

  test("ask about what they cannot read, and do not lift a high risk", async () => {
    const { outcome } = await underRules(
      [{ ...large, skills: ["refund", "mail"], effect: "ask" }],
      {
        skills: { "mail@1": { riskTier: "high" } },
      },
    );
    assert.equal(await outcome("refund@1", {}), "approval_required large");
    assert.equal(
      await outcome("mail@1", {}),
      "high_risk_requires_gate undefined",
    );
  });

  test("get a warning if the users cannot meet them", async () => {
    const { gate } = await underRules([ask("many", { minApprovals: 9 })]);
    assert.match(
      gate.warnings.join(),
      /rules\[0\]\.approval: needs 9 approvals/,
    );
  });
});

test("explain says what each rule makes of a call, to an administrator, and writes nothing", async () => {
  const { gate, admin, runner, sessionId, outcome } = await underRules([
    large,
    { id: "once", over: { max: 1, window: "session" }, effect: "ask" },
    { id: "vip", when: "context.vip", effect: "deny", observe: true },
  ]);
  await outcome(...refund(1));
  const before = eventsOf(gate).length;
  const call = {
    agentName: "bot",
    skillRef: "refund@1",
    input: { refund: { amount: 1 } },
  };
  assert.deepEqual(await admin.gate.explain(call), {
    decision: "allow",
    rules: [
      { id: "large", outcome: "no_match" },
      { id: "once", outcome: "within_total" },
      {
        id: "vip",
        outcome: "observed",
        detail: 'rule "vip" cannot read this call: context.vip is missing',
      },
    ],
  });
  const { decision, code, rules } = await admin.gate.explain({
    ...call,
    sessionId,
    context: { vip: false },
  });
  assert.deepEqual(
    [decision, code, ...rules.map((rule) => rule.outcome)],
    ["ask", "approval_required", "no_match", "ask", "no_match"],
  );
  assert.partialDeepStrictEqual(
    await admin.gate.explain({ ...call, agentName: "nobody" }),
    {
      decision: "deny",
      code: "agent_not_found",
    },
  );
  await assert.rejects(runner.gate.explain(call), refusedWith(403));
  assert.equal(eventsOf(gate).length, before);
});

describe("applying a policy", () => {
  const listed = {
    id: "listed",
    unless: "args.to in values.people",
    effect: "deny",
  };
  const withPeople = (people) => policyWith([listed], { values: { people } });

  test("replaces rules by id and values by name, and removes them only with prune", async () => {
    const { admin, outcome } = await underRules([large]);
    const apply = async (...args) =>
      (await applyPolicy(admin, ...args)).map(({ summary }) => summary);
    assert.deepEqual(await apply(withPeople(["a"])), [
      "add rule listed",
      "add value people",
    ]);
    assert.equal(await outcome("mail@1", { to: "b" }), "rule_denied listed");
    assert.deepEqual(await apply(withPeople(["b"])), ["change value people"]);
    assert.equal(await outcome("mail@1", { to: "b" }), "allowed");
    const { policy } = await admin.gate.policy();
    assert.deepEqual(
      [policy.rules, policy.values],
      [[listed, large], { people: ["b"] }],
    );
    assert.deepEqual(await apply(policy, { prune: true }), []);
    assert.deepEqual(await apply(policyWith([large]), { prune: true }), [
      "remove rule listed",
      "remove value people",
    ]);
    assert.equal(await outcome("mail@1", { to: "x" }), "allowed");
  });

  test("refuses a mistake with its place and a suggestion", () => {
    assert.throws(
      () =>
        createGate({
          policy: policyWith([{ ...large, when: "args.cents / 100 > 5" }]),
        }),
      {
        code: "invalid_policy",
        path: ["policy", "rules", 0, "when"],
        message: /write 100\.0 \(line 1, column 12 of the expression\)/,
      },
    );
  });

  test("to a MakerChecker server is refused", async () => {
    const gate = createGate({
      users: [{ email: "admin@example.test", admin: true, apiKey: "key" }],
    });
    const fetch = async (url, init) =>
      url.includes("/api/gate/")
        ? Response.json({}, { status: 404 })
        : gate.fetch(url, init);
    const client = createClient({
      baseUrl: "http://server.test",
      apiKey: "key",
      fetch,
    });
    await assert.rejects(applyPolicy(client, policyWith([large])), {
      code: "policy_not_enforceable",
      path: ["rules"],
    });
    assert.deepEqual(eventsOf(gate, "skill.published"), []);
  });
});
