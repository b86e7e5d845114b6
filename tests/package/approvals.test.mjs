import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  createClient,
  createGate,
  GovernanceDeniedError,
  governedTool,
} from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import {
  assertVerifies,
  DAY,
  eventsOf,
  HOUR,
  ON_CHAIN,
  office,
  officePayments,
  officePolicy,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";

const INPUT = { amount: 400, to: "acme" };
const statusOf = async (client, id) =>
  (await client.approvals.get(id)).approval.status;

describe("once", () => {
  test("the same check has one id while pending, is allowed once, and then asks again", async () => {
    const { gate, as, check, sessionId } = await office();
    const first = await check("pay@1", INPUT);
    assert.deepEqual(Object.keys(first), [
      "allowed",
      "code",
      "reason",
      "approvalId",
    ]);
    assert.equal(first.code, "approval_required");
    assert.equal(
      (await check("pay@1", { to: "acme", amount: 4e2 })).approvalId,
      first.approvalId,
    );

    const [listed, ...others] = (await as("first").approvals.list()).approvals;
    assert.deepEqual(others, []);
    assert.deepEqual(
      [
        listed.id,
        listed.flow,
        listed.run_id,
        listed.step_key,
        listed.agent,
        listed.input,
        listed.requested_by,
      ],
      [
        first.approvalId,
        "tool",
        sessionId,
        "pay@1",
        "bot",
        INPUT,
        "runner@example.test",
      ],
    );
    assert.equal(listed.expires_at, "2030-01-17T12:00:00.000Z");

    await as("first").approvals.decide(first.approvalId, "approved", "fine");
    assert.deepEqual((await as("first").approvals.list()).approvals, []);
    assert.equal((await check("pay@1", INPUT)).allowed, true);
    assert.equal(await statusOf(as("runner"), first.approvalId), "used");
    const again = await check("pay@1", INPUT);
    assert.equal(again.code, "approval_required");
    assert.notEqual(again.approvalId, first.approvalId);

    const story = eventsOf(gate).filter(
      (event) => event.payload.approvalId === first.approvalId,
    );
    assert.deepEqual(
      story.map((event) => event.event_type),
      [
        "approval.requested",
        "enforcement.blocked",
        "enforcement.blocked",
        "approval.decided",
        "approval.resolved",
        "proxy.check.allowed",
      ],
    );
    await assertVerifies(gate);
  });

  test("50 parallel uses of one approval run the tool once", async () => {
    const { as, runner, check, sessionId } = await office();
    await as("first").approvals.decide(
      (await check("pay@1", INPUT)).approvalId,
      "approved",
    );
    let runs = 0;
    const pay = governedTool(runner, sessionId, "bot", "pay@1", () => ++runs);
    const results = await Promise.allSettled(
      Array.from({ length: 50 }, () => pay(INPUT)),
    );
    assert.equal(runs, 1);
    assert.equal(
      results.filter((result) => result.reason?.code === "approval_required")
        .length,
      49,
    );
  });

  test("of 50 calls that wait for one approval, one runs", async () => {
    const { as, runner, sessionId } = await office();
    const votes = new Map();
    const onRequest = ({ approvalId }) => {
      if (!votes.has(approvalId))
        votes.set(approvalId, votes.size === 0 ? "approved" : "rejected");
    };
    let runs = 0;
    const pay = governedTool(runner, sessionId, "bot", "pay@1", () => ++runs, {
      approval: { waitMs: 60_000, onRequest },
    });
    const results = Promise.allSettled(
      Array.from({ length: 50 }, () => pay(INPUT)),
    );
    for (const place of [0, 1]) {
      while (votes.size <= place) await new Promise(setImmediate);
      await as("first").approvals.decide(...[...votes][place]);
    }
    assert.equal(
      (await results).filter(
        (result) => result.reason?.code === "approval_rejected",
      ).length,
      49,
    );
    assert.equal(runs, 1);
  });
});

describe("what was checked is what runs", () => {
  test("other arguments, or another session, need their own approval", async () => {
    const { as, runner, check } = await office();
    await as("first").approvals.decide(
      (await check("pay@1", INPUT)).approvalId,
      "approved",
    );
    const { session } = await runner.proxy.openSession({ label: "other" });
    assert.equal(
      (await check("pay@1", { ...INPUT, to: "acme " })).code,
      "approval_required",
    );
    assert.equal(
      (await check("pay@1", INPUT, session.id)).code,
      "approval_required",
    );
  });

  test("grants and limits are checked again, and charged, on use", async () => {
    const { admin, as, check } = await office();
    const inputs = [{ amount: 600 }, { amount: 601 }, { amount: 1 }];
    for (const input of inputs)
      await as("first").approvals.decide(
        (await check("pay@1", input)).approvalId,
        "approved",
      );
    assert.equal((await check("pay@1", inputs[0])).allowed, true);
    assert.equal((await check("pay@1", inputs[1])).code, "limit_quota");
    await admin.agents.setStatus(
      (await admin.agents.list()).agents[0].id,
      "suspended",
    );
    assert.equal((await check("pay@1", inputs[2])).code, "agent_not_active");
  });

  test("an approver reads the real arguments while the chain is redacted", async () => {
    const { gate, as, check } = await office({
      keep: ON_CHAIN,
      redact: (payload) => ({ ...payload, input: undefined }),
    });
    const { approvalId } = await check("pay@1", INPUT);
    assert.deepEqual(
      (await as("first").approvals.get(approvalId)).approval.input,
      INPUT,
    );
    assert.doesNotMatch(gate.exportBundle(), /acme/);
  });
});

describe("who decides", () => {
  test("no agent's key, plain user or administrator does, and each attempt is on the chain", async () => {
    const { gate, admin, as, check } = await office();
    const { approvalId } = await check("pay@1", INPUT);
    for (const client of [as("runner"), as("plain"), as("admin"), admin]) {
      await assert.rejects(
        client.approvals.decide(approvalId, "approved"),
        refusedWith(403, /not authorized/),
      );
    }
    assert.equal(eventsOf(gate, "approval.decision_denied").length, 4);
    assert.equal(await statusOf(admin, approvalId), "pending");
    await assert.rejects(
      as("plain").approvals.get(approvalId),
      refusedWith(404),
    );
    assert.deepEqual((await as("plain").approvals.list()).approvals, []);
  });

  for (const forbidRequester of [true, false]) {
    test(`the requester ${forbidRequester ? "cannot" : "can, if the rule says so"}`, async () => {
      const policy = officePolicy();
      policy.skills["pay@1"].approval = forbidRequester
        ? {}
        : { forbidRequester };
      const users = [
        { email: "first@example.test", approver: true, caller: true },
      ];
      const first = createGate({ policy, users }).client({
        as: "first@example.test",
      });
      const { session } = await first.proxy.openSession({ label: "own" });
      const { approvalId } = await first.proxy.check(session.id, {
        agentName: "bot",
        skillRef: "pay@1",
        input: INPUT,
      });
      const vote = () => first.approvals.decide(approvalId, "approved");
      if (forbidRequester)
        await assert.rejects(vote(), refusedWith(403, /forbid_requester/));
      else assert.deepEqual(await vote(), { ok: true });
    });
  }

  test("a quorum needs different named people", async () => {
    const { as, check } = await office();
    const { approvalId } = await check("wire@1");
    const vote = (name) => as(name).approvals.decide(approvalId, "approved");
    await assert.rejects(
      vote("third"),
      refusedWith(403, /not a named approver/),
    );
    await vote("first");
    await assert.rejects(
      vote("first"),
      refusedWith(409, /cannot decide twice/),
    );
    assert.equal((await check("wire@1", {})).approvalId, approvalId);
    await vote("second");
    await assert.rejects(vote("second"), refusedWith(409, /already approved/));
    assert.equal((await check("wire@1")).allowed, true);
  });

  test("one rejection ends it for the rest of the session", async () => {
    const { as, clock, check } = await office();
    const { approvalId } = await check("wire@1");
    await as("first").approvals.decide(approvalId, "approved");
    await as("second").approvals.decide(approvalId, "rejected", "no");
    clock.now += 30 * DAY;
    for (let call = 0; call < 2; call++) {
      const { code, reason } = await check("wire@1");
      assert.equal(code, "approval_rejected");
      assert.match(reason, /was rejected; these arguments cannot run/);
    }
    const { decisions } = (await as("first").approvals.get(approvalId))
      .approval;
    assert.deepEqual(
      decisions.map((vote) => [vote.decided_by, vote.decision, vote.reason]),
      [
        ["first@example.test", "approved", null],
        ["second@example.test", "rejected", "no"],
      ],
    );
  });
});

describe("the record is true", () => {
  test("each vote carries the tally, and only the last one resolves it", async () => {
    const { gate, as, check, sessionId } = await office();
    const tallies = (type) =>
      eventsOf(gate, type).map(({ payload }) => [
        payload.sessionId,
        payload.approvedCount,
        payload.rejectedCount,
        payload.decision ?? payload.outcome,
      ]);
    for (const last of ["approved", "rejected"]) {
      const { approvalId } = await check("wire@1", { last });
      await as("first").approvals.decide(approvalId, "approved");
      await as("second").approvals.decide(approvalId, last);
    }
    const first = [sessionId, 1, 0, "approved"];
    const ends = [
      [sessionId, 2, 0, "approved"],
      [sessionId, 1, 1, "rejected"],
    ];
    assert.deepEqual(tallies("approval.decided"), [
      first,
      ends[0],
      first,
      ends[1],
    ]);
    assert.deepEqual(tallies("approval.resolved"), ends);
  });

  test("an approval is overdue after an hour, while it is pending", async () => {
    const { as, clock, check } = await office();
    const { approvalId } = await check("pay@1", INPUT);
    const age = async () => {
      const { approval } = await as("first").approvals.get(approvalId);
      return [approval.age_seconds, approval.overdue];
    };
    clock.now += HOUR - 1;
    assert.deepEqual(await age(), [3599, false]);
    clock.now += 1;
    assert.deepEqual(await age(), [3600, true]);
    await as("first").approvals.decide(approvalId, "approved");
    assert.deepEqual(await age(), [3600, false]);
  });

  test("the inbox lists the oldest 200, and stops early after 16 MiB of arguments", async () => {
    for (const [asked, note, listed] of [
      [201, "", 200],
      [19, "x".repeat(1_000_000), 17],
    ]) {
      const { as, check } = await office();
      for (let place = 0; place < asked; place++)
        await check("wire@1", { place, note });
      const { approvals } = await as("first").approvals.list();
      assert.deepEqual(
        approvals.map((approval) => approval.input.place),
        [...Array(listed).keys()],
      );
    }
  });
});

describe("deadlines and thresholds", () => {
  for (const approved of [false, true]) {
    test(`${approved ? "an unused" : "a pending"} approval expires, says so once, and is asked for again`, async () => {
      const { as, clock, check } = await office();
      const { approvalId } = await check("refund@1", INPUT);
      clock.now += HOUR - 1;
      if (approved) await as("first").approvals.decide(approvalId, "approved");
      else assert.equal(await statusOf(as("first"), approvalId), "pending");
      clock.now += 1;
      await assert.rejects(
        as("second").approvals.decide(approvalId, "approved"),
        refusedWith(409, /expired/),
      );
      const { code, reason } = await check("refund@1", INPUT);
      assert.equal(code, "approval_expired");
      assert.match(reason, /expired unused; call it again/);
      const next = await check("refund@1", INPUT);
      assert.equal(next.code, "approval_required");
      assert.notEqual(next.approvalId, approvalId);
    });
  }

  test("closing the session empties its part of the inbox", async () => {
    const { as, runner, check, sessionId } = await office();
    await check("pay@1", INPUT);
    await runner.proxy.closeSession(sessionId);
    assert.deepEqual((await as("first").approvals.list()).approvals, []);
  });

  test("only an amount from zero to the threshold goes through unasked", async () => {
    const { check } = await office();
    for (const amount of [0, 100])
      assert.equal((await check("refund@1", { amount })).allowed, true);
    for (const amount of [100.01, -1, "5", null, undefined]) {
      assert.equal(
        (await check("refund@1", { amount })).code,
        "approval_required",
        String(amount),
      );
    }
  });
});

describe("waiting", () => {
  const tool = (client, sessionId, approval) =>
    governedTool(client, sessionId, "bot", "pay@1", () => "paid", { approval });

  test("without the option, the denial carries the id", async () => {
    const { as, runner, sessionId } = await office();
    const error = await tool(
      runner,
      sessionId,
    )(INPUT).catch((thrown) => thrown);
    assert.ok(error instanceof GovernanceDeniedError);
    assert.equal(await statusOf(as("first"), error.approvalId), "pending");
  });

  test("in process, a vote wakes the call with no timer", async (t) => {
    t.mock.timers.enable({ apis: ["setTimeout"] });
    const { as, runner, sessionId } = await office();
    const onRequest = ({ approvalId }) =>
      void setImmediate(() =>
        as("first").approvals.decide(approvalId, "approved"),
      );
    assert.equal(
      await tool(runner, sessionId, { waitMs: 60_000, onRequest })(INPUT),
      "paid",
    );
  });

  test("over HTTP it polls the approval, never the check", async () => {
    const { gate, as, sessionId } = await office();
    const seen = [];
    const fetch = async (url, init) => {
      seen.push(url.includes("/approvals/") ? "poll" : url.split("/").at(-1));
      if (seen.length === 4)
        await as("first").approvals.decide(url.split("/").at(-1), "approved");
      return gate.fetch(url, init);
    };
    const client = createClient({
      baseUrl: "http://gate.test",
      apiKey: "key-runner",
      fetch,
    });
    assert.equal(
      await tool(client, sessionId, { waitMs: 60_000 })(INPUT),
      "paid",
    );
    assert.deepEqual(seen, [
      "check",
      "poll",
      "poll",
      "poll",
      "check",
      "record",
    ]);
  });

  test("ends with the denial when its time is up, and with the reason when aborted", async () => {
    const { runner, sessionId } = await office();
    await assert.rejects(tool(runner, sessionId, { waitMs: 20 })(INPUT), {
      code: "approval_required",
    });
    const [controller, reason] = [new AbortController(), new Error("stop")];
    const waiting = tool(runner, sessionId, {
      waitMs: 60_000,
      onRequest: () => controller.abort(reason),
    });
    await assert.rejects(
      waiting(INPUT, { signal: controller.signal }),
      (error) => error === reason,
    );
  });
});

describe("payments", () => {
  async function waitingPayment(request, options = {}) {
    const scene = await office({ payments: officePayments(), ...options });
    const client = scene.gate.paymentClient({ as: "runner@example.test" });
    const tool = sbo3lKeeperHubTool({ client });
    const pay = async () => JSON.parse(await tool.func(request));
    const { decision, approval_id: id } = await pay();
    assert.equal(decision, "requires_human");
    return {
      ...scene,
      client,
      pay,
      id,
      approve: () => scene.as("first").approvals.decide(id, "approved"),
    };
  }

  test("a repeat is a replay until it is approved, and is then allowed once", async () => {
    const request = paymentOf("5");
    const { gate, as, pay, id, approve } = await waitingPayment(request);
    const { approval } = await as("first").approvals.get(id);
    assert.deepEqual(
      [approval.flow, approval.step_key, approval.input],
      ["payment", request.task_id, request],
    );
    assert.equal((await pay()).error, "protocol.nonce_replay");
    await approve();
    const results = await Promise.all([pay(), pay(), pay()]);
    assert.deepEqual(
      results.map((result) => result.decision ?? result.error).sort(),
      ["allow", "protocol.nonce_replay", "protocol.nonce_replay"],
    );
    await assertVerifies(gate);
  });

  test("the daemon's answer gains no field, and the same idempotency key goes on after approval", async () => {
    const { gate, as } = await office({ payments: officePayments() });
    const headers = {
      authorization: "Bearer key-runner",
      "content-type": "application/json",
      "idempotency-key": "k".repeat(16),
    };
    const body = JSON.stringify(paymentOf("5"));
    const submit = () =>
      gate.fetch("/v1/payment-requests", { method: "POST", headers, body });
    const response = await submit();
    assert.equal(Object.keys(await response.json()).length, 8);
    await as("first").approvals.decide(
      response.headers.get("x-approval-id"),
      "approved",
    );
    const allowed = await (await submit()).json();
    assert.equal(allowed.decision, "allow");
    assert.deepEqual(await (await submit()).json(), allowed);
  });

  test("an approval covers no other request with that nonce", async () => {
    const request = paymentOf("5");
    const { client, approve } = await waitingPayment(request);
    await approve();
    await assert.rejects(
      client.submit({ ...request, amount: { value: "6", currency: "USD" } }),
      {
        code: "protocol.nonce_replay",
      },
    );
  });

  test("an approval that a budget held back is still good the next day", async () => {
    const { client, clock, pay, approve } = await waitingPayment(
      paymentOf("9"),
    );
    await approve();
    await client.submit(paymentOf("2"));
    assert.equal((await pay()).deny_code, "policy.budget_exceeded");
    clock.now += 13 * HOUR;
    assert.equal((await pay()).decision, "allow");
  });

  test("a freeze still applies", async () => {
    const { pay, approve } = await waitingPayment(paymentOf("5"), {
      payments: officePayments({ emergency: { freeze_all: true } }),
    });
    await approve();
    assert.equal((await pay()).deny_code, "policy.deny_emergency_frozen");
  });

  test("the approval follows paymentApproval, and ends with the request", async () => {
    const request = paymentOf("5", { expiry: "2030-01-16T12:05:00Z" });
    const { as, clock, pay, id, approve } = await waitingPayment(request, {
      paymentApproval: { minApprovals: 2 },
    });
    await approve();
    assert.equal(await statusOf(as("first"), id), "pending");
    await as("second").approvals.decide(id, "approved");
    clock.now += 5 * 60_000;
    assert.equal(await statusOf(as("first"), id), "expired");
    assert.equal((await pay()).error, "protocol.nonce_replay");
  });
});
