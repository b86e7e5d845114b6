// Repeating, releasing and pausing a granted call, at the gate's routes. `src/gate/action/table.rs` has every move
// of a call. These show that the right facts reach it, and that its events do what they say.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, replayPolicy } from "governed-tools";
import { claimingOffice, policyWith } from "../support/claims.mjs";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  assertVerifies,
  DAY,
  eventsOf,
  officePolicy,
  officeUsers,
} from "../support/gate.mjs";
import { rollOverAndPrune } from "../support/rollover.mjs";

const OK = { status: 200, ok: true };
const AMOUNT = { amount: 100 };
const denying = (rule) => (policy) => {
  policy.rules = [{ id: "bound", skills: ["read@1"], effect: "deny", ...rule }];
};
const limiting = (limits) => (policy) => {
  policy.roles.clerk.limits.skills["read@1"] = limits;
};

/** Each lets one call of `read@1` with `AMOUNT` through. */
const BOUNDS = {
  "a quota": limiting({
    quotas: [{ key: "usd", field: "amount", max: 100, window: "day" }],
  }),
  "a count of invocations": limiting({ maxInvocationsPerRun: 1 }),
  "a rule's total for the session": denying({
    over: { sum: "args.amount", max: 100, window: "session" },
  }),
  "a rule's rolling total": denying({
    over: { sum: "args.amount", max: 100, window: "1h" },
  }),
  "a rule on what has run": denying({ when: "'read@1' in session.ran" }),
};

async function setStatus(admin, status) {
  const { agents } = await admin.agents.list();
  await admin.agents.setStatus(
    agents.find(({ name }) => name === "bot").id,
    status,
  );
}

const STOPS = {
  agent_not_active: ({ admin }) => setStatus(admin, "suspended"),
  skill_not_granted: ({ changePolicy }) =>
    changePolicy((policy) => {
      policy.roles.clerk.grants = policy.roles.clerk.grants.filter(
        (skill) => skill !== "read@1",
      );
    }),
  rule_denied: ({ changePolicy }) =>
    changePolicy(denying({ when: "args.amount > 1" })),
  gate_frozen: ({ admin }) => admin.gate.freeze("stop"),
};

for (const [name, bound] of Object.entries(BOUNDS)) {
  test(`${name} counts a repeat once, a released call not at all, and its late record again`, async () => {
    const { gate, claim, release, record, listed } = await claimingOffice({
      policy: policyWith(bound),
    });
    const isAllowed = async (name) =>
      (await claim(name, "read@1", AMOUNT)).allowed;
    const first = await claim("first", "read@1", AMOUNT);
    assert.deepEqual(
      [first.allowed, await claim("first", "read@1", AMOUNT)],
      [true, first],
    );
    assert.equal(await isAllowed("second"), false);

    assert.deepEqual(
      [await release("first"), await release("first")],
      [OK, OK],
    );
    assert.deepEqual(await listed("released"), [first.checkId]);
    assert.deepEqual(
      [await isAllowed("second"), await isAllowed("third")],
      [true, false],
    );

    await release("second");
    await record(first.checkId);
    assert.deepEqual(await listed("succeeded"), [first.checkId]);
    assert.equal(await isAllowed("third"), false);
    await assertVerifies(gate);
  });
}

for (const [code, stop] of Object.entries(STOPS)) {
  test(`a repeat and a paused call are both denied with ${code}, and go on once that has passed`, async () => {
    const scene = await claimingOffice();
    const again = async () => [
      await scene.claim("first", "read@1", AMOUNT),
      await scene.claim("resuming", "read@1", AMOUNT, { callRef: "step" }),
    ];
    const first = await scene.claim("first", "read@1", AMOUNT);
    const paused = await scene.claim("pausing", "read@1", AMOUNT, {
      callRef: "step",
    });
    await scene.pause("pausing");
    await stop(scene);
    assert.deepEqual(
      (await again()).map((answer) => answer.code),
      [code, code],
    );
    if (code === "agent_not_active") await setStatus(scene.admin, "active");
    if (code === "gate_frozen") await scene.admin.gate.unfreeze("go on");
    await scene.changePolicy((policy) => {
      policy.rules = [];
    });
    assert.deepEqual(await again(), [first, paused]);
  });
}

test("a call that has waited does not run by a late copy of its first check, once its approval has run it", async () => {
  const { approve, claim, check, changePolicy } = await claimingOffice();
  const waitedFor = await approve("refund@1", { amount: 101 });
  assert.equal((await check("refund@1", { amount: 101 })).allowed, true);
  await changePolicy((policy) => {
    policy.skills["refund@1"].approval.above.value = 200;
  });
  const again = (more) => claim("waiter", "refund@1", { amount: 101 }, more);
  assert.equal((await again()).allowed, true);
  assert.equal((await again({ waitedFor })).status, 409);
});

test("an approval that a resume finds outdated ends for good", async () => {
  const { approve, claim, approval, changePolicy } = await claimingOffice();
  const approvalId = await approve("pay@1", AMOUNT);
  const resume = (name) => claim(name, "pay@1", AMOUNT, { approvalId });
  await changePolicy((policy) => {
    policy.rules = [{ id: "too", skills: ["pay"], effect: "ask" }];
  });
  assert.equal((await resume("first")).status, 409);
  const { status, expiry_cause } = await approval(approvalId);
  assert.deepEqual([status, expiry_cause], ["expired", "rule_changed"]);
  await changePolicy((policy) => {
    policy.rules = [];
  });
  assert.equal((await resume("second")).status, 409);
});

test("a replay of the same policy follows releases, late records and resumptions", async () => {
  const { gate, claim, release, pause, record, clock } = await claimingOffice();
  const spend = (name, more) => claim(name, "spend@1", { amount: 60 }, more);
  await spend("unused");
  await release("unused");
  await spend("paused", { callRef: "step" });
  await pause("paused");
  clock.now += DAY;
  await spend("resumed", { callRef: "step" });
  assert.equal((await spend("too-much")).code, "limit_quota");
  clock.now += DAY;
  const { checkId } = await spend("ran-after-all");
  await release("ran-after-all");
  await record(checkId);
  assert.equal((await spend("too-much-again")).code, "limit_quota");
  const report = await replayPolicy(officePolicy(), gate);
  assert.deepEqual([report.calls, report.unchanged], [5, 5]);
});

test("a replay decides a paused call again where it goes on", async () => {
  const { gate, claim, pause, clock } = await claimingOffice();
  for (const callRef of ["one", "two"]) {
    await claim(callRef, "read@1", AMOUNT, { callRef });
    await pause(callRef);
    clock.now += DAY;
  }
  for (const callRef of ["one", "two"])
    await claim(`${callRef}-again`, "read@1", AMOUNT, { callRef });
  const report = await replayPolicy(policyWith(BOUNDS["a quota"]), gate);
  assert.equal(report.wouldDeny, 1);
});

describe("a release", () => {
  for (const [name, options] of Object.entries({
    "as it is": {},
    "with redact hiding everything": { redact: () => ({}) },
    "where only a hash of the arguments is kept": {
      policy: policyWith((policy) => {
        policy.skills["pay@1"].keep = { input: "hash" };
      }),
    },
  })) {
    test(`gives back the approval and the charge, on any gate of the store, ${name}`, async () => {
      const db = openDatabase();
      const { approve, approval, claim, release, used, clock } =
        await claimingOffice(storedIn(db, options));
      const id = await approve("pay@1", AMOUNT);
      await claim("first", "pay@1", AMOUNT);
      const gate = createGate(
        storedIn(db, {
          ...options,
          users: officeUsers(),
          now: () => clock.now,
        }),
      );
      assert.deepEqual(await release("first", { gate }), OK);
      assert.deepEqual(
        [(await approval(id)).status, await used("pay@1")],
        ["approved", 0],
      );
      assert.equal((await claim("first", "pay@1", AMOUNT)).status, 409);
      assert.equal((await claim("second", "pay@1", AMOUNT)).allowed, true);
      assert.deepEqual(
        [(await approval(id)).status, await used("pay@1")],
        ["used", 100],
      );
    });
  }

  test("is on the chain, which never shows the claim, and a later record uses the approval again", async () => {
    const { gate, approve, approval, claim, release, record, used } =
      await claimingOffice();
    const id = await approve("pay@1", AMOUNT);
    const { checkId } = await claim("a-secret-claim", "pay@1", AMOUNT);
    await release("a-secret-claim");
    const [{ payload, actor }] = eventsOf(gate, "proxy.check.released");
    assert.deepEqual(
      [payload.checkId, payload.approvalId, actor.name],
      [checkId, id, "runner@example.test"],
    );
    assert.ok(!gate.exportBundle({ reveal: "all" }).includes("a-secret-claim"));
    await record(checkId);
    await record(checkId);
    await release("a-secret-claim");
    assert.deepEqual(
      [(await approval(id)).status, await used("pay@1")],
      ["used", 100],
    );
  });

  test("gives back no approval past a rejection of an equal call, its deadline, or its voter's right", async () => {
    for (const [status, meanwhile] of [
      [
        "used",
        async ({ as, check }) =>
          as("first").approvals.decide(
            (await check("pay@1", AMOUNT)).approvalId,
            "rejected",
          ),
      ],
      ["used", ({ clock }) => (clock.now += DAY)],
      ["expired", ({ admin }) => admin.users.remove("first@example.test")],
    ]) {
      const scene = await claimingOffice();
      const id = await scene.approve("pay@1", AMOUNT);
      await scene.claim("first", "pay@1", AMOUNT);
      await meanwhile(scene);
      await scene.release("first");
      assert.deepEqual(
        [(await scene.approval(id)).status, await scene.used("pay@1")],
        [status, 0],
      );
      assert.equal(
        (await scene.claim("second", "pay@1", AMOUNT)).allowed,
        false,
      );
    }
  });

  test("that comes before its check ends the claim, and spends nothing", async () => {
    const { claim, release, used } = await claimingOffice();
    assert.deepEqual(await release("late"), OK);
    assert.equal((await claim("late", "spend@1", AMOUNT)).status, 409);
    assert.equal(await used("spend@1"), 0);
  });

  test("refunds the day of the charge, and not the day of the release", async () => {
    const { claim, release, used, clock } = await claimingOffice();
    await claim("yesterday", "spend@1", AMOUNT);
    clock.now += DAY;
    await claim("today", "spend@1", AMOUNT);
    await release("yesterday");
    assert.equal(await used("spend@1"), 100);
    clock.now -= DAY;
    assert.equal(await used("spend@1"), 0);
  });

  test("does nothing to another user's grant, and undoes no separation of duties", async () => {
    const { admin, sessionId, claim, release, used } = await claimingOffice();
    await claim("first", "spend@1", AMOUNT);
    await release("first", { user: "admin" });
    assert.equal((await release("first", { user: "plain" })).status, 404);
    assert.equal(await used("spend@1"), 100);
    await release("first");
    assert.equal(await used("spend@1"), 0);
    const audit = await admin.proxy.check(sessionId, {
      agentName: "checker",
      skillRef: "read@1",
    });
    assert.equal(audit.code, "sod_violation");
  });

  test("refuses a claim that no check could have had", async () => {
    const { send } = await claimingOffice();
    for (const claim of [
      "short",
      "k".repeat(65),
      "é".repeat(16),
      7,
      undefined,
    ]) {
      assert.equal((await send("release", { claim })).status, 400);
    }
  });
});

describe("a paused call", () => {
  const STEP = { callRef: "step" };

  test("goes on as often as it pauses, with one approval, one charge and one outcome", async () => {
    const { gate, approve, claim, pause, record, used, listed } =
      await claimingOffice();
    await approve("pay@1", AMOUNT);
    const first = await claim("round-0", "pay@1", AMOUNT, STEP);
    for (const [last, round] of [
      ["round-0", "round-1"],
      ["round-1", "round-2"],
    ]) {
      assert.deepEqual([await pause(last), await pause(last)], [OK, OK]);
      assert.deepEqual(await listed("paused"), [first.checkId]);
      assert.deepEqual(
        [
          await claim(round, "pay@1", AMOUNT, STEP),
          await claim(round, "pay@1", AMOUNT, STEP),
        ],
        [first, first],
      );
    }
    assert.equal((await claim("round-0", "pay@1", AMOUNT, STEP)).status, 409);
    await record(first.checkId);
    assert.deepEqual(await pause("round-2"), OK);
    assert.deepEqual(
      [await listed("succeeded"), await used("pay@1")],
      [[first.checkId], 100],
    );
    const counts = [
      "approval.requested",
      "proxy.check.allowed",
      "proxy.check.paused",
      "proxy.check.resumed",
    ];
    assert.deepEqual(
      counts.map((type) => eventsOf(gate, type).length),
      [1, 1, 2, 2],
    );
    await assertVerifies(gate);
  });

  test("is the only one whose grant a callRef gets, and only for the same user and arguments", async () => {
    const { approve, claim, pause } = await claimingOffice();
    await approve("pay@1", AMOUNT);
    const { checkId } = await claim("first", "pay@1", AMOUNT, STEP);
    assert.equal(
      (await claim("while-it-runs", "pay@1", AMOUNT, STEP)).code,
      "approval_required",
    );
    await pause("first");
    for (const answer of [
      await claim("more", "pay@1", { amount: 101 }, STEP),
      await claim("other-step", "pay@1", AMOUNT, { callRef: "other" }),
      await claim("other-user", "pay@1", AMOUNT, STEP, { user: "admin" }),
    ]) {
      assert.equal(answer.code, "approval_required");
    }
    assert.equal(
      (await claim("second", "pay@1", AMOUNT, STEP)).checkId,
      checkId,
    );
    assert.equal(
      (await claim("third", "pay@1", AMOUNT, STEP)).code,
      "approval_required",
    );
  });

  test("is paused again, with its charge, if its next grant is released", async () => {
    const { claim, pause, release, used, listed } = await claimingOffice();
    const { checkId } = await claim("first", "spend@1", AMOUNT, STEP);
    await pause("first");
    await release("first");
    await claim("second", "spend@1", AMOUNT, STEP);
    await release("second");
    assert.deepEqual(
      [await listed("paused"), await used("spend@1")],
      [[checkId], 100],
    );
    assert.equal((await claim("second", "spend@1", AMOUNT, STEP)).status, 409);
    assert.equal(
      (await claim("third", "spend@1", AMOUNT, STEP)).checkId,
      checkId,
    );
  });

  test("is charged to the day on which it goes on, and only if that day has room", async () => {
    const { gate, claim, pause, used, clock } = await claimingOffice();
    const part = { amount: 60 };
    for (const callRef of ["monday", "tuesday"]) {
      await claim(callRef, "spend@1", part, { callRef });
      await pause(callRef);
      clock.now += DAY;
    }
    const resume = (callRef) =>
      claim(`${callRef}-${clock.now}`, "spend@1", part, { callRef });
    assert.equal((await resume("monday")).allowed, true);
    assert.equal(await used("spend@1"), 60);
    assert.equal((await resume("tuesday")).code, "limit_quota");
    clock.now += DAY;
    assert.equal((await resume("tuesday")).allowed, true);
    assert.equal(eventsOf(gate, "proxy.check.allowed").length, 2);
  });

  for (const [what, skillRef, change] of [
    [
      "a rule has begun to ask",
      "spend@1",
      ({ changePolicy }) =>
        changePolicy((policy) => {
          policy.rules = [{ id: "ask", skills: ["spend"], effect: "ask" }];
        }),
    ],
    [
      "its approval's rule has changed",
      "pay@1",
      ({ changePolicy }) =>
        changePolicy((policy) => {
          policy.skills["pay@1"].approval = { expiresInMs: 60_000 };
        }),
    ],
    [
      "its voter has lost the right",
      "pay@1",
      ({ admin }) => admin.users.remove("first@example.test"),
    ],
  ])
    test(`waits for a vote if ${what}, and is still one call`, async () => {
      const scene = await claimingOffice();
      if (skillRef === "pay@1") await scene.approve(skillRef, AMOUNT);
      const claim = (name) => scene.claim(name, skillRef, AMOUNT, STEP);
      const first = await claim("first");
      await scene.pause("first");
      await change(scene);
      const { code, approvalId } = await claim("second");
      assert.equal(code, "approval_required");
      await scene.as("second").approvals.decide(approvalId, "approved");
      assert.deepEqual(await claim("second"), first);
      assert.equal((await scene.approval(approvalId)).status, "used");
      assert.equal(
        (await scene.admin.gate.review(approvalId)).entry.agent,
        "bot",
      );

      await scene.pause("second");
      assert.deepEqual(await claim("third"), first);
      assert.equal(await scene.used(skillRef), 100);
      await assertVerifies(scene.gate);
    });

  for (const [decision, code, status] of [
    ["rejected", "approval_rejected", "rejected"],
    ["approved", undefined, "used"],
    [undefined, undefined, "withdrawn"],
  ])
    test(`leaves its new request ${status} when the rule has stopped asking`, async () => {
      const { claim, pause, changePolicy, approval, as, clock } =
        await claimingOffice();
      await changePolicy((policy) => {
        const over = { sum: "args.amount", max: 150, window: "day" };
        policy.rules = [
          {
            id: "much",
            skills: ["read"],
            effect: "ask",
            over,
            approval: { expiresInMs: 2 * DAY },
          },
        ];
      });
      await claim("first", "read@1", AMOUNT, STEP);
      await pause("first");
      clock.now += DAY;
      await claim("other", "read@1", { amount: 99 });
      const { approvalId } = await claim("second", "read@1", AMOUNT, STEP);
      if (decision) await as("first").approvals.decide(approvalId, decision);
      clock.now += DAY;
      assert.equal((await claim("third", "read@1", AMOUNT, STEP)).code, code);
      assert.equal((await approval(approvalId)).status, status);
    });

  for (const keep of ["chain", "hash"])
    test(`is charged to totals that are newer than its first check, with keep: ${keep}`, async () => {
      const db = openDatabase();
      const { claim, pause, changePolicy, admin, gate } = await claimingOffice(
        storedIn(db),
      );
      const kept = (policy) => {
        policy.skills["read@1"].keep = { input: keep };
      };
      await changePolicy(kept);
      const input = { amount: 60, note: "a secret" };
      for (const callRef of ["one", "two"]) {
        await claim(callRef, "read@1", input, { callRef });
        await pause(callRef);
      }
      await changePolicy((policy) => {
        kept(policy);
        BOUNDS["a quota"](policy);
        BOUNDS["a rule's rolling total"](policy);
      });
      const resume = (callRef) =>
        claim(`${callRef}-again`, "read@1", input, { callRef });
      assert.equal((await resume("one")).allowed, true);
      assert.equal((await resume("two")).code, "limit_quota");
      const { items } = await admin.gate.ruleTotals();
      assert.deepEqual(
        items.map(({ used }) => used),
        ["60"],
      );
      assert.equal(gate.exportBundle().includes("a secret"), keep === "chain");
      await assertVerifies(gate);
    });

  test("is not resumed by a late copy of its check, nor paused again by a late copy of its pause", async () => {
    const { claim, pause, used } = await claimingOffice();
    const part = { amount: 30 };
    const { checkId } = await claim("first", "spend@1", part, STEP);
    await pause("first");
    assert.equal((await claim("first", "spend@1", part, STEP)).status, 409);
    assert.equal(
      (await claim("second", "spend@1", part, STEP)).checkId,
      checkId,
    );
    assert.equal(await used("spend@1"), 30);

    assert.deepEqual(await pause("first"), OK);
    const other = await claim("while-it-runs", "spend@1", part, STEP);
    assert.notEqual(other.checkId, checkId);
    assert.equal(await used("spend@1"), 60);
  });

  test("cannot be one that was denied, released, or granted to another user", async () => {
    const { claim, pause, release } = await claimingOffice();
    await claim("denied", "wipe@1");
    await claim("released", "read@1");
    await release("released");
    await claim("running", "read@1");
    for (const answer of [
      await pause("denied"),
      await pause("released"),
      await pause("running", { user: "admin" }),
    ])
      assert.equal(answer.status, 409);
  });
});

test("across a rollover and a restart, a call can be found by its callRef, recorded, released and resumed", async () => {
  const db = openDatabase();
  const scene = await claimingOffice(storedIn(db));
  const part = { amount: 30 };
  const running = await scene.claim("running", "spend@1", part, {
    callRef: "running",
  });
  const paused = await scene.claim("paused", "spend@1", part, {
    callRef: "paused",
  });
  await scene.claim("unused", "spend@1", part);
  await scene.pause("paused");
  await rollOverAndPrune(scene.gate);

  const gate = createGate(
    storedIn(db, {
      policy: officePolicy(),
      users: officeUsers(),
      now: () => scene.clock.now,
    }),
  );
  const { items } = await gate
    .client()
    .gate.calls({ callRef: "running", outcome: "unrecorded" });
  assert.deepEqual(
    items.map(({ id, input }) => [id, input]),
    [[running.checkId, part]],
  );
  await scene.record(running.checkId);
  await scene.release("unused", { gate });
  assert.deepEqual(
    await scene.claim(
      "resumed",
      "spend@1",
      part,
      { callRef: "paused" },
      { gate },
    ),
    paused,
  );
  assert.equal(await scene.used("spend@1"), 60);
  await rollOverAndPrune(gate);
  assert.deepEqual(
    (await gate.client().gate.calls({ callRef: "running" })).items,
    [],
  );
});
