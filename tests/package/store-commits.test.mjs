// How calls share the store: in one transaction, between gates, beside long work, and when it fails.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createGate, openGate } from "governed-tools";
import {
  openDatabase,
  rowsOf,
  scratchDatabasePath,
  storedIn,
  watched,
} from "../support/databases.mjs";
import {
  assertVerifies,
  eventsOf,
  office,
  officePolicy,
  paymentOf,
} from "../support/gate.mjs";
import { everyPage, get, inParallel, post } from "../support/gate-requests.mjs";
import { seeded } from "../support/seeded.mjs";

/** An office whose database fails every statement that `faults.failing` matches, and counts its commits. */
async function fragileOffice(db = openDatabase(), options = {}) {
  const faults = { failing: undefined, commits: 0 };
  const fragile = watched(db, (text, run) => {
    if (faults.failing?.test(text)) throw new Error("disk I/O error");
    if (text === "COMMIT") faults.commits++;
    return run();
  });
  return { ...(await office(storedIn(fragile, options))), faults, db };
}

describe("calls that arrive together", () => {
  test("are decided in turn and share one commit", async () => {
    const { gate, check, faults } = await fragileOffice();
    const before = faults.commits;
    const answers = await inParallel(50, () => check("spend@1", { amount: 7 }));
    assert.deepEqual(
      answers.map((answer) => answer.allowed),
      Array.from({ length: 50 }, (_, index) => index < 14),
    );
    assert.ok(
      faults.commits - before <= 2,
      `${faults.commits - before} commits`,
    );
    await assertVerifies(gate);
  });

  test("share commits over HTTP too", async () => {
    const { gate, sessionId, faults } = await fragileOffice();
    const before = faults.commits;
    const check = { agentName: "bot", skillRef: "read@1" };
    const responses = await inParallel(50, () =>
      post(gate, "runner", `/api/proxy/sessions/${sessionId}/check`, check),
    );
    assert.ok(responses.every((response) => response.status === 200));
    assert.ok(
      faults.commits - before <= 5,
      `${faults.commits - before} commits`,
    );
  });

  test("are answered only once another connection can read their events", async (t) => {
    const path = scratchDatabasePath(t);
    const { check } = await office(storedIn(openDatabase(path)));
    const find = openDatabase(path).prepare(
      "SELECT count(*) AS count FROM governed_events WHERE instr(event, ?)",
    );
    const found = await inParallel(
      50,
      async () => find.get((await check("read@1")).checkId).count,
    );
    assert.deepEqual(found, Array(50).fill(1));
  });

  test("do not fail for one among them that is refused", async () => {
    const redact = (payload) =>
      payload.input?.poison ? assert.fail("no") : payload;
    const { gate, check } = await fragileOffice(undefined, { redact });
    const results = await Promise.allSettled([
      check("spend@1", { amount: 40 }),
      check("spend@1", { amount: 40, poison: true }),
      check("pay@1", { amount: 40, poison: true }),
      check("spend@1", { amount: 40 }, "00000000-0000-4000-8000-000000000000"),
      check("spend@1", { amount: 60 }),
    ]);
    assert.deepEqual(
      results.map(
        ({ value, reason }) => value?.allowed ?? reason.code ?? reason.status,
      ),
      [true, "callback_failed", "callback_failed", 404, true],
    );
    assert.deepEqual(eventsOf(gate, "approval.requested"), []);
    await assertVerifies(gate);
  });

  for (const failing of [/^BEGIN/, /^INSERT.* governed_events/, /^COMMIT/]) {
    test(`are all refused, and change nothing, when ${failing.source} fails`, async () => {
      const { gate, as, runner, check, faults, db } = await fragileOffice();
      const { approvalId } = await check("pay@1", { amount: 1 });
      await as("first").approvals.decide(approvalId, "approved");
      const [payment, before] = [paymentOf("2"), rowsOf(db, "governed_events")];
      const calls = () => [
        check("spend@1", { amount: 100 }),
        check("pay@1", { amount: 1 }),
        gate.paymentClient().submit(payment),
        runner.proxy.openSession({ label: "new" }),
      ];

      faults.failing = failing;
      const refusals = await Promise.allSettled([...calls(), ...calls()]);
      assert.deepEqual(
        refusals.map((result) => result.reason?.code),
        Array(8).fill("store_failed"),
      );
      faults.failing = undefined;
      assert.deepEqual(rowsOf(db, "governed_events"), before);
      assert.equal((await runner.gate.sessions()).items.length, 1);
      const [spent, used, paid] = await Promise.all(calls());
      assert.deepEqual(
        [spent.allowed, used.allowed, paid.decision],
        [true, true, "allow"],
      );
      await assertVerifies(gate);
    });
  }

  test("show a reader nothing that is then not committed", async () => {
    const { runner, faults } = await fragileOffice();
    faults.failing = /^COMMIT/;
    const [, read] = await Promise.allSettled([
      runner.proxy.openSession({ label: "lost" }),
      runner.gate.sessions(),
    ]);
    assert.equal(
      read.value?.items.length ?? read.reason.code,
      read.value ? 1 : "store_failed",
    );
  });

  test("are each committed or refused when the gate is closed under them", async () => {
    const { gate, check, db } = await fragileOffice();
    const results = Promise.allSettled(
      Array.from({ length: 10 }, () => check("spend@1", { amount: 1 })),
    );
    gate.close();
    const written = rowsOf(db, "governed_events").length;
    const codes = (await results).map(
      ({ value, reason }) => value?.allowed ?? reason.code,
    );
    assert.ok(
      codes.every((code) => code === true || code === "gate_closed"),
      codes.join(),
    );
    assert.equal(rowsOf(db, "governed_events").length, written);
    assert.equal(
      eventsOf(gate, "proxy.check.allowed").length,
      codes.filter((code) => code === true).length,
    );
  });
});

test("with any statement failing now and then, a quota is charged for exactly the calls on the chain", async () => {
  const [db, random] = [openDatabase(), seeded(3)];
  let faultRate = 0;
  const flaky = watched(db, (text, run) => {
    if (!/^(ROLLBACK|PRAGMA)/.test(text) && random.chance(faultRate))
      throw new Error("disk I/O error");
    return run();
  });
  let allowed = 0;
  for (let start = 0; start < 12; start++) {
    faultRate = 0;
    const { gate, check } = await office(storedIn(flaky));
    faultRate = 0.04;
    for (let round = 0; round < 8; round++) {
      const results = await Promise.allSettled(
        Array.from({ length: 3 }, () => check("spend@1", { amount: 0.25 })),
      );
      for (const { reason } of results)
        if (reason) assert.equal(reason.code, "store_failed", reason.message);
      allowed += results.filter((result) => result.value?.allowed).length;
    }
    try {
      gate.close();
    } catch (error) {
      assert.equal(error.code, "store_failed");
    }
  }
  faultRate = 0;
  const { gate, check } = await office(storedIn(db));
  assert.ok(allowed > 100 && allowed < 12 * 8 * 3, `${allowed} allowed`);
  assert.equal(eventsOf(gate, "proxy.check.allowed").length, allowed);
  assert.match(
    (await check("spend@1", { amount: 100 })).reason,
    new RegExp(`used ${allowed / 4} `),
  );
});

describe("several gates on one file", () => {
  test("agree on everything while they write checkpoints and restart under each other", async (t) => {
    const [path, random] = [scratchDatabasePath(t), seeded(4)];
    const open = () => office(storedIn(openDatabase(path)));
    const offices = [await open(), await open(), await open()];
    // This gate does nothing until the pages that it began with have long been replaced.
    const idle = await open();
    const sessions = [...offices, idle].map(({ sessionId }) => sessionId);
    const allowed = { checks: 0, payments: 0 };
    for (let round = 0; round < 60; round++) {
      const place = random.below(offices.length);
      if (random.chance(0.3)) {
        offices[place].gate.close();
        offices[place] = await open();
        sessions.push(offices[place].sessionId);
      }
      const opened = await inParallel(40, () =>
        offices[place].runner.proxy.openSession({ label: "more" }),
      );
      sessions.push(...opened.map(({ session }) => session.id));
      const payment = paymentOf("0.25");
      await inParallel(offices.length, async (index) => {
        const { gate, check } = offices[index];
        if (
          (await check("spend@1", { amount: 1 }, random.pick(sessions))).allowed
        )
          allowed.checks++;
        const paid = await gate
          .paymentClient()
          .submit(payment)
          .catch((error) => error);
        if (paid.decision === "allow") allowed.payments++;
        else
          assert.match(
            paid.deny_code ?? paid.code,
            /budget_exceeded|nonce_replay/,
          );
      });
    }
    assert.deepEqual(allowed, { checks: 100, payments: 40 });
    assert.equal(
      (await idle.check("spend@1", { amount: 1 }, sessions[9])).code,
      "limit_quota",
    );
    for (const { runner } of [idle, ...offices]) {
      const pages = await everyPage((cursor) =>
        runner.gate.sessions({ cursor, limit: 200 }),
      );
      assert.deepEqual(
        pages.flat().map(({ session }) => session.id),
        sessions.toReversed(),
      );
    }
    assert.equal((await idle.admin.audit.verify()).ok, true);
  });

  test("a read on one sees at once what another has written", async (t) => {
    const path = scratchDatabasePath(t);
    const [one, two] = [
      await office(storedIn(openDatabase(path))),
      await office(storedIn(openDatabase(path))),
    ];
    const { approvalId } = await one.check("pay@1", { amount: 1 });
    assert.equal(
      (await two.as("first").approvals.get(approvalId)).approval.status,
      "pending",
    );
    await one.as("first").approvals.decide(approvalId, "rejected");
    one.gate.close();
    assert.equal(
      (await two.as("first").approvals.get(approvalId)).approval.status,
      "rejected",
    );
  });
});

describe("a store that is not well", () => {
  const statusOf = async (gate, path) => (await gate.fetch(path)).status;

  // A full disk can refuse events and still take the few bytes that a probe writes.
  for (const failing of [
    /./,
    /^BEGIN/,
    /^INSERT.* governed_events/,
    /^COMMIT/,
  ]) {
    test(`makes /readyz 503 while ${failing.source} fails, and 200 soon after it works, with no call in between`, async (t) => {
      t.mock.timers.enable({ apis: ["Date"], now: 1e12 });
      const { gate, check, faults } = await fragileOffice();
      faults.failing = failing;
      await assert.rejects(check("read@1"), { code: "store_failed" });
      assert.deepEqual(
        [await statusOf(gate, "/readyz"), await statusOf(gate, "/healthz")],
        [503, 200],
      );
      faults.failing = undefined;
      t.mock.timers.tick(5_000);
      assert.equal(await statusOf(gate, "/readyz"), 200);
    });
  }

  test("when another process has it locked, a check waits without stopping the health routes or reads", async (t) => {
    const path = scratchDatabasePath(t);
    const { gate, runner, check } = await office(storedIn(openDatabase(path)));
    const other = openDatabase(path);
    other.exec("BEGIN IMMEDIATE");
    const waiting = check("read@1").catch((error) => error);
    for (let turn = 0; turn < 3; turn++) await nextTurn();
    assert.equal(await statusOf(gate, "/healthz"), 200);
    assert.equal((await runner.gate.sessions()).items.length, 1);
    other.exec("ROLLBACK");
    assert.equal((await waiting).allowed, true);
  });
});

for (const [place, optionsOf] of Object.entries({
  "in memory": () => ({}),
  "on SQLite": () => storedIn(openDatabase()),
})) {
  test(`a check is served during long work, ${place}`, async (t) => {
    const { gate, admin, runner, check, sessionId } = await office(optionsOf());
    await inParallel(5_000, () => check("read@1"));
    const { session: other } = await runner.proxy.openSession({
      label: "other",
    });
    const lengthOf = async (response) => (await response.json()).events.length;
    for (const [name, countEvents] of Object.entries({
      "audit.verify": async () => (await admin.audit.verify()).count,
      exportStream: () => lengthOf(new Response(gate.exportStream())),
      "an export over HTTP": async () =>
        lengthOf(await get(gate, "admin", "/api/gate/export")),
      getSession: async () =>
        (await runner.proxy.getSession(sessionId)).auditEvents.length,
    })) {
      await t.test(name, async () => {
        let isDone = false;
        const counted = countEvents().finally(() => (isDone = true));
        // A request from outside needs a turn of the event loop to arrive.
        await nextTurn();
        assert.equal((await check("read@1", {}, other.id)).allowed, true);
        assert.equal(isDone, false);
        assert.ok((await counted) > 5_000);
      });
    }
  });
}

describe("openGate", () => {
  test("gives a gate like createGate's, in memory or on a store", async () => {
    const db = openDatabase();
    for (const options of [{}, storedIn(db)]) {
      const gate = await openGate({ ...options, policy: officePolicy() });
      const { proxy } = gate.client();
      const { session } = await proxy.openSession({ label: "x" });
      assert.equal(
        (
          await proxy.check(session.id, {
            agentName: "bot",
            skillRef: "read@1",
          })
        ).allowed,
        true,
      );
      await assertVerifies(gate);
      await gate.close();
    }
    assert.equal(
      eventsOf(createGate(storedIn(db)), "proxy.check.allowed").length,
      1,
    );
  });

  test("rejects, and never throws, for a mistake in its options or a store that it cannot trust", async () => {
    await assert.rejects(openGate({ polcy: {} }), { code: "invalid_option" });
    await assert.rejects(openGate({ onProgress: true }), {
      code: "invalid_option",
      path: ["onProgress"],
    });
    const db = openDatabase();
    createGate(storedIn(db)).close();
    db.exec("DELETE FROM governed_events");
    await assert.rejects(openGate(storedIn(db)), { code: "store_corrupt" });
  });
});
