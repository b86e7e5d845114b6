// What an approval is good for: exactly the arguments shown, on votes that still count, until it is withdrawn.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient, createGate, governedTool } from "governed-tools";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  assertVerifies,
  DAY,
  eventsOf,
  ON_CHAIN,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
  refusedWith,
  revealedEventsOf,
} from "../support/gate.mjs";
import { inParallel, post } from "../support/gate-requests.mjs";

const INPUT = { amount: 400, to: "acme" };
const statusOf = async (client, id) =>
  (await client.approvals.get(id)).approval.status;

describe("a number that a double cannot hold", () => {
  const checkText = async ({ gate, sessionId }, skillRef, input) => {
    const body = `{"agentName":"bot","skillRef":"${skillRef}","input":${input}}`;
    return (
      await post(gate, "runner", `/api/proxy/sessions/${sessionId}/check`, body)
    ).json();
  };

  for (const number of [
    "12345678901234567891",
    "9007199254740993",
    "-9007199254740993",
    "0.10000000000000000001",
    "1e-400",
  ]) {
    test(`${number} is denied where approval is needed, and allowed where it is not`, async () => {
      const scene = await office();
      for (const input of [
        `{"account":${number}}`,
        `{"lines":[{"account":${number}}]}`,
      ]) {
        const { code, reason } = await checkText(scene, "wire@1", input);
        assert.equal(code, "input_inexact");
        assert.match(reason, /account.*string/);
        assert.equal((await checkText(scene, "read@1", input)).allowed, true);
      }
      assert.deepEqual(eventsOf(scene.gate, "approval.requested"), []);
      await assertVerifies(scene.gate);
    });
  }

  test("cannot use the approval of the number that it rounds to", async () => {
    const scene = await office();
    const { approvalId } = await checkText(
      scene,
      "pay@1",
      '{"amount":1,"account":12345678901234567000}',
    );
    await scene.as("first").approvals.decide(approvalId, "approved");
    const { code } = await checkText(
      scene,
      "pay@1",
      '{"amount":1,"account":12345678901234567891}',
    );
    assert.equal(code, "input_inexact");
    assert.equal(await statusOf(scene.admin, approvalId), "approved");
  });

  test("is not one that the approver is shown with the same value", async () => {
    const scene = await office();
    for (const number of [
      "0.1",
      "1.10",
      "4e2",
      "-0",
      "9007199254740992",
      "1E21",
      "5e-324",
      '"12345678901234567891"',
    ]) {
      assert.equal(
        (await checkText(scene, "wire@1", `{"account":${number}}`)).code,
        "approval_required",
        number,
      );
    }
  });

  test("goes through under the threshold, where nobody is asked", async () => {
    const input = '{"amount":5,"account":12345678901234567891}';
    assert.equal(
      (await checkText(await office(), "refund@1", input)).allowed,
      true,
    );
  });
});

describe("a vote counts only while its voter may approve", () => {
  const changing = (name, change) =>
    officeUsers().flatMap((user) =>
      user.email === `${name}@example.test` ? change(user) : user,
    );
  const DEMOTIONS = {
    "is removed": () => [],
    "stops being an approver": (user) => ({ ...user, approver: false }),
    "is bound to an agent": (user) => ({
      ...user,
      approver: false,
      agents: ["bot"],
    }),
  };

  async function approvedOnStore(skill = "pay@1", voters = ["first"]) {
    const db = openDatabase();
    const scene = await office(storedIn(db));
    const { approvalId } = await scene.check(skill, INPUT);
    for (const voter of voters)
      await scene.as(voter).approvals.decide(approvalId, "approved");
    const restart = (users) =>
      createGate(storedIn(db, { users, now: () => scene.clock.now }));
    const use = (gate) =>
      gate.client().proxy.check(scene.sessionId, {
        agentName: "bot",
        skillRef: skill,
        input: INPUT,
      });
    return { ...scene, approvalId, restart, use };
  }

  for (const [name, demote] of Object.entries(DEMOTIONS)) {
    test(`once the voter ${name}, the check asks afresh`, async () => {
      const { approvalId, restart, use } = await approvedOnStore();
      const gate = restart(changing("first", demote));
      const asked = await use(gate);
      assert.equal(asked.code, "approval_required");
      assert.notEqual(asked.approvalId, approvalId);
      assert.notEqual(await statusOf(gate.client(), approvalId), "approved");
      await gate
        .client({ as: "second@example.test" })
        .approvals.decide(asked.approvalId, "approved");
      assert.equal((await use(gate)).allowed, true);
      // The old approval does not come back with its voter.
      assert.equal(
        (await use(restart(officeUsers()))).code,
        "approval_required",
      );
    });
  }

  test("a removed voter's vote does not complete a quorum later", async () => {
    const { approvalId, restart, use } = await approvedOnStore("wire@1", [
      "first",
    ]);
    const gate = restart(changing("first", () => []));
    await gate
      .client({ as: "second@example.test" })
      .approvals.decide(approvalId, "approved");
    assert.equal((await use(gate)).code, "approval_required");
  });

  test("a change to somebody else, or to the case of the voter's address, leaves it good", async () => {
    const { restart, use } = await approvedOnStore();
    const users = changing("first", (user) => ({
      ...user,
      email: "First@Example.test",
    })).slice(0, -2);
    assert.equal((await use(restart(users))).allowed, true);
  });

  test("a gate that lists no users uses it, and leaves the list on the chain alone", async () => {
    const { restart, use } = await approvedOnStore();
    const gate = restart(undefined);
    assert.equal((await use(gate)).allowed, true);
    assert.equal(eventsOf(gate, "users.configured").length, 1);
  });

  test("a gate that lists no users learns of a removal while it runs", async () => {
    const { restart, use } = await approvedOnStore();
    const withoutUsers = restart(undefined);
    restart(changing("first", () => []));
    assert.equal((await use(withoutUsers)).code, "approval_required");
  });
});

test("a payment whose votes have fallen and are no longer needed is allowed once", async () => {
  const { gate, as, admin } = await office({ payments: officePayments() });
  const [request, payer] = [paymentOf("3"), gate.paymentClient()];
  const { approvalId } = await payer.submit(request);
  await as("first").approvals.decide(approvalId, "approved");
  await admin.users.remove("first@example.test");
  const rules = [
    { id: "larger", effect: "allow", when: "input.amount_usd <= 3" },
  ];
  await gate.reload({
    users: officeUsers(),
    payments: officePayments({ rules }),
  });
  assert.equal((await payer.submit(request)).decision, "allow");
  await assert.rejects(payer.submit(request), {
    code: "protocol.nonce_replay",
  });
  assert.equal(Number((await admin.gate.budgets()).items[0].spent_usd), 3);
});

describe("a voter who lost the right while another voted", () => {
  const FIRST = "first@example.test";
  const WAYS = {
    "gets it back": [
      (users) => users.update(FIRST, { approver: false }),
      (users) => users.update(FIRST, { approver: true }),
    ],
    "is created again": [
      (users) => users.remove(FIRST),
      (users) => users.create({ email: FIRST, approver: true }),
    ],
  };
  for (const [way, [take, restore]] of Object.entries(WAYS)) {
    for (const [others, status] of [
      [["second"], "approved"],
      [[], "pending"],
    ]) {
      test(`and ${way} counts once, which with ${others.length} other votes leaves it ${status}`, async () => {
        const { as, admin, check } = await office();
        const { approvalId } = await check("wire@1");
        const vote = (name) =>
          as(name).approvals.decide(approvalId, "approved");
        await vote("first");
        await take(admin.users);
        for (const name of others) await vote(name);
        await restore(admin.users);
        await Promise.allSettled([vote("first")]);
        await assert.rejects(vote("first"), refusedWith(409));
        const { approval } = await admin.approvals.get(approvalId);
        assert.deepEqual(
          [approval.status, approval.approved_count],
          [status, 1 + others.length],
        );
        assert.equal((await check("wire@1")).allowed, status === "approved");
      });
    }
  }
});

describe("withdrawing", () => {
  const ALLOWED = {
    pending: ["runner", "admin"],
    approved: ["runner", "admin", "first", "third"],
  };

  for (const [status, allowed] of Object.entries(ALLOWED)) {
    test(`one that is ${status} is for ${allowed.join(", ")} only`, async () => {
      const { as, admin, check } = await office();
      for (const user of ["runner", "admin", "first", "third", "plain"]) {
        const { approvalId } = await check("pay@1", { amount: 1, user });
        if (status === "approved")
          await as("first").approvals.decide(approvalId, "approved");
        const withdrawal = as(user).approvals.withdraw(approvalId);
        if (allowed.includes(user))
          assert.deepEqual(await withdrawal, { ok: true });
        else
          await assert.rejects(
            withdrawal,
            refusedWith(user === "plain" ? 404 : 403),
          );
        assert.equal(
          await statusOf(admin, approvalId),
          allowed.includes(user) ? "withdrawn" : status,
        );
      }
    });
  }

  test("is on the chain with who and why, is told to the next check, and is then asked for afresh", async () => {
    const db = openDatabase();
    const { gate, as, check, sessionId } = await office(storedIn(db));
    const { approvalId } = await check("pay@1", INPUT);
    await as("first").approvals.decide(approvalId, "approved");
    await as("second").approvals.withdraw(approvalId, "wrong account");
    const [{ actor, payload, entity_id }] = revealedEventsOf(
      gate,
      "approval.withdrawn",
    );
    assert.deepEqual(
      [actor.name, payload.reason, entity_id],
      ["second@example.test", "wrong account", approvalId],
    );

    const again = async () =>
      (await office(storedIn(db))).check("pay@1", INPUT, sessionId);
    const [told, asked] = [await again(), await again()];
    assert.deepEqual(
      [told.code, told.approvalId],
      ["approval_withdrawn", approvalId],
    );
    assert.equal(asked.code, "approval_required");
    assert.notEqual(asked.approvalId, approvalId);
    assert.equal(await statusOf(as("first"), approvalId), "withdrawn");
    await assertVerifies(gate);
  });

  test("takes a request out of the inbox, for good", async () => {
    const { as, runner, check } = await office();
    const { approvalId } = await check("pay@1", INPUT);
    await runner.approvals.withdraw(approvalId);
    assert.deepEqual((await as("first").approvals.list()).approvals, []);
    await assert.rejects(
      as("first").approvals.decide(approvalId, "approved"),
      refusedWith(409, /withdrawn/),
    );
    await assert.rejects(
      runner.approvals.withdraw(approvalId),
      refusedWith(409, /withdrawn/),
    );
  });

  test("at the moment of its use, either withdraws it or finds it used", async () => {
    for (const isWithdrawalFirst of [true, false]) {
      const { as, admin, check } = await office(storedIn(openDatabase()));
      const { approvalId } = await check("pay@1", INPUT);
      await as("first").approvals.decide(approvalId, "approved");
      const steps = [
        () =>
          admin.approvals.withdraw(approvalId).then(
            ({ ok }) => ok,
            () => false,
          ),
        async () => (await check("pay@1", INPUT)).allowed,
      ];
      const won = await Promise.all(
        (isWithdrawalFirst ? steps : steps.toReversed()).map((step) => step()),
      );
      assert.deepEqual(won.toSorted(), [false, true]);
    }
  });

  for (const where of ["in process", "over HTTP"]) {
    test(`ends a call that waits ${where}`, async () => {
      const { gate, runner, admin, sessionId } = await office();
      const remote = createClient({
        baseUrl: "http://gate.test",
        apiKey: "key-runner",
        fetch: gate.fetch,
      });
      const onRequest = ({ approvalId }) =>
        void setImmediate(() => admin.approvals.withdraw(approvalId));
      const pay = governedTool(
        where === "in process" ? runner : remote,
        sessionId,
        "bot",
        "pay@1",
        assert.fail,
        {
          approval: { waitMs: 20_000, onRequest },
        },
      );
      await assert.rejects(pay(INPUT), { code: "approval_withdrawn" });
    });
  }

  test("a payment's approval leaves the payment unpaid", async () => {
    const { gate, as, admin } = await office({ payments: officePayments() });
    const request = paymentOf("5");
    const { approvalId } = await gate.paymentClient().submit(request);
    await as("first").approvals.decide(approvalId, "approved");
    await admin.approvals.withdraw(approvalId);
    await assert.rejects(gate.paymentClient().submit(request), {
      code: "protocol.nonce_replay",
    });
    const named = eventsOf(gate)
      .filter(({ entity_id }) => entity_id === approvalId)
      .map(({ payload }) => payload.requestHash);
    assert.deepEqual(
      named,
      Array(4).fill(eventsOf(gate, "payment.decided")[0].entity_id),
    );
  });

  test("over HTTP refuses a body that it does not know", async () => {
    const { gate, check } = await office();
    const path = `/api/gate/approvals/${(await check("pay@1", INPUT)).approvalId}/withdraw`;
    for (const body of [{ reason: 7 }, { raeson: "x" }])
      assert.equal((await post(gate, "runner", path, body)).status, 400);
    assert.deepEqual(await (await post(gate, "runner", path, {})).json(), {
      ok: true,
    });
  });
});

describe("a rejection's reason", () => {
  test("reaches the agent, also after a restart", async () => {
    const db = openDatabase();
    const { as, check, sessionId } = await office(storedIn(db));
    await as("first").approvals.decide(
      (await check("pay@1", INPUT)).approvalId,
      "rejected",
      "use the EUR account",
    );
    assert.match((await check("pay@1", INPUT)).reason, /use the EUR account/);
    assert.match(
      (await (await office(storedIn(db))).check("pay@1", INPUT, sessionId))
        .reason,
      /use the EUR account/,
    );
  });

  test("stays off the chain if redact hides reasons", async () => {
    const { gate, as, check } = await office({
      keep: ON_CHAIN,
      redact: ({ reason: _reason, ...rest }) => rest,
    });
    await as("first").approvals.decide(
      (await check("pay@1", INPUT)).approvalId,
      "rejected",
      "a secret",
    );
    assert.equal((await check("pay@1", INPUT)).code, "approval_rejected");
    assert.doesNotMatch(gate.exportBundle(), /a secret/);
  });

  test("is not copied back onto the chain by the denial, if redact hid it in the vote", async () => {
    const redact = (payload, type) =>
      type === "approval.decided" ? { ...payload, reason: "hidden" } : payload;
    const { gate, as, check } = await office({ keep: ON_CHAIN, redact });
    await as("first").approvals.decide(
      (await check("pay@1", INPUT)).approvalId,
      "rejected",
      "a secret",
    );
    assert.equal((await check("pay@1", INPUT)).code, "approval_rejected");
    assert.doesNotMatch(gate.exportBundle(), /a secret/);
  });
});

test("a user's refused vote is on the chain once for each request, however often it is tried", async () => {
  const db = openDatabase();
  const { gate, check } = await office(storedIn(db));
  const ids = await inParallel(
    2,
    async (amount) => (await check("pay@1", { amount })).approvalId,
  );
  for (const _ of ["at first", "after a restart"]) {
    const { as } = await office(storedIn(db));
    await inParallel(12, (index) => {
      const [user, decision] = [
        index % 4 < 2 ? "runner" : "plain",
        index < 6 ? "approved" : "rejected",
      ];
      return assert.rejects(
        as(user).approvals.decide(ids[index % 2], decision),
        refusedWith(403),
      );
    });
  }
  assert.equal(eventsOf(gate, "approval.decision_denied").length, 4);
});

test("a payment that needs a person is denied if it holds a number that cannot be shown exactly", async () => {
  const users = [{ email: "payer@example.test", apiKey: "mk_payer" }];
  const gate = createGate({ payments: officePayments(), users });
  async function pay(value, version) {
    const x402_payload = {
      version: "VERSION",
      challenge_url: "https://shop.example.test/api/buy",
      method: "POST",
      amount: value,
      asset: "USDC",
      chain: "base",
      recipient: `0x${"1".repeat(40)}`,
      expires_at: "2099-01-01T00:00:00Z",
    };
    const body = JSON.stringify(paymentOf(value, { x402_payload })).replace(
      '"VERSION"',
      version,
    );
    const headers = {
      authorization: "Bearer mk_payer",
      "content-type": "application/json",
    };
    const response = await gate.fetch(
      "http://gate.invalid/v1/payment-requests",
      {
        method: "POST",
        headers,
        body,
      },
    );
    const { decision, deny_code, code } = await response.json();
    return code ?? deny_code ?? decision;
  }
  assert.equal(await pay("5", "1.00000000000000000001"), "input_inexact");
  assert.deepEqual(eventsOf(gate, "approval.requested"), []);
  assert.equal(await pay("1", "1.00000000000000000001"), "allow");
  assert.equal(await pay("5", "1"), "requires_human");
});

test("an agent with 10,000 pending requests can open no more until one ends", async () => {
  const policy = officePolicy();
  policy.agents.colleague = { role: "clerk" };
  const payments = officePayments({
    agents: [{ agent_id: "bot", status: "active" }],
    budgets: [],
  });
  const { gate, as, admin, runner, clock, check, sessionId } = await office({
    policy,
    payments,
  });
  const pay = (value) =>
    gate.paymentClient().submit(paymentOf(value, { agent_id: "bot" }));
  const ask = async (place, session) =>
    (await check("wire@1", { place }, session)).code;
  const { session: other } = await runner.proxy.openSession({ label: "other" });
  const asked = await inParallel(9_999, (place) => check("wire@1", { place }));
  assert.equal(await ask("last", other.id), "approval_required");
  assert.equal(await ask("one more"), "approval_backlog");
  const { decision, deny_code, approvalId } = await pay("5");
  assert.deepEqual(
    [decision, deny_code, approvalId],
    ["deny", "approval_backlog", undefined],
  );
  assert.equal((await pay("1")).decision, "allow");
  assert.equal(
    (await check("wire@1", { place: 0 })).approvalId,
    asked[0].approvalId,
  );
  const colleague = await admin.proxy.check(sessionId, {
    agentName: "colleague",
    skillRef: "wire@1",
  });
  assert.equal(colleague.code, "approval_required");

  for (const [name, end] of Object.entries({
    rejected: () =>
      as("first").approvals.decide(asked[0].approvalId, "rejected"),
    withdrawn: () => runner.approvals.withdraw(asked[1].approvalId),
    "in a closed session": () => runner.proxy.closeSession(other.id),
  })) {
    await end();
    assert.deepEqual(
      [await ask(name), await ask("one more")],
      ["approval_required", "approval_backlog"],
      name,
    );
  }
  clock.now += DAY;
  assert.equal(await ask("one more"), "approval_required");
  assert.equal((await admin.gate.approvals({ status: "pending" })).total, 1);
});
