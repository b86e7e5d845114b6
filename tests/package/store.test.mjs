import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { after, describe, test } from "node:test";
import { Worker } from "node:worker_threads";
import { canonicalJson } from "@makerchecker/proof-verifier";
import { applyPolicy, createGate, sqliteStore } from "governed-tools";
import {
  assertVerifies,
  eventsOf,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
} from "../support/gate.mjs";

const signingKey = newSigningKey();
const folder = mkdtempSync(join(tmpdir(), "governed-store-"));
after(() => rmSync(folder, { recursive: true }));

const on = (db, options = {}) => ({
  store: sqliteStore(db),
  signingKey,
  payments: officePayments(),
  ...options,
});
const idempotencyKey = "one-key-for-one-payment";

const REDACTORS = {
  off: undefined,
  "hiding the payloads": ({ input: _input, request: _request, ...rest }) =>
    rest,
  "hiding everything": () => ({}),
};

describe("reopening", () => {
  test("with a stricter paymentApproval voids the votes under the old one", async () => {
    const [db, request] = [new DatabaseSync(":memory:"), paymentOf("3")];
    const { gate, as, clock } = await office(on(db));
    await gate.paymentClient().submit(request);
    const [{ id }] = (await as("first").approvals.list()).approvals;
    await as("first").approvals.decide(id, "approved");

    const strict = await office(
      on(db, { paymentApproval: { minApprovals: 2 } }),
      clock,
    );
    const { decision, approvalId } = await strict.gate
      .paymentClient()
      .submit(request);
    assert.equal(decision, "requires_human");
    assert.notEqual(approvalId, id);
  });

  test("with one skill's limits changed keeps those that another was given at run time", async () => {
    const db = new DatabaseSync(":memory:");
    const withLimits = (skills) => {
      const policy = officePolicy();
      Object.assign(policy.roles.clerk.limits.skills, skills);
      return policy;
    };
    const { admin, clock } = await office(on(db));
    await applyPolicy(
      admin,
      withLimits({ "read@1": { maxAmountPerInvocation: 1 } }),
    );

    const { check } = await office(
      on(db, { policy: withLimits({ "spend@1": undefined }) }),
      clock,
    );
    assert.equal((await check("spend@1", { amount: 500 })).allowed, true);
    assert.equal((await check("read@1", { amount: 2 })).code, "limit_amount");
  });

  for (const [name, redact] of Object.entries(REDACTORS)) {
    test(`keeps sessions, quotas, duties, approvals, budgets, nonces and answers, with redact ${name}`, async () => {
      const db = new DatabaseSync(":memory:");
      const before = await office(on(db, { redact }));
      const { checkId } = await before.check("spend@1", {
        amount: 70,
        note: "not needed",
      });
      const { approvalId } = await before.check("wire@1", { to: "acme" });
      await before.as("first").approvals.decide(approvalId, "approved");
      const request = paymentOf("2");
      const answer = await before.gate
        .paymentClient()
        .submit(request, { idempotencyKey });
      for (let count = 0; count < 4; count++)
        await before.gate.paymentClient().submit(paymentOf("2"));
      const detail = await before.runner.proxy.getSession(before.sessionId);

      const { gate, admin, as, runner, check } = await office(
        on(db, { redact }),
        before.clock,
      );
      const id = before.sessionId;
      assert.deepEqual(await runner.proxy.getSession(id), detail);
      assert.deepEqual(await runner.proxy.record(id, { checkId }), {
        ok: true,
      });
      assert.match((await check("spend@1", { amount: 31 })).reason, /used 70 /);
      assert.equal(
        (
          await admin.proxy.check(id, {
            agentName: "checker",
            skillRef: "read@1",
          })
        ).code,
        "sod_violation",
      );
      assert.deepEqual(
        (await as("second").approvals.list()).approvals[0].input,
        { to: "acme" },
      );
      await as("second").approvals.decide(approvalId, "approved");
      assert.equal((await check("wire@1", { to: "acme" }, id)).allowed, true);
      assert.deepEqual(
        await gate.paymentClient().submit(request, { idempotencyKey }),
        answer,
      );
      await assert.rejects(gate.paymentClient().submit(request), {
        code: "protocol.nonce_replay",
      });
      assert.equal(
        (await gate.paymentClient().submit(paymentOf("0.001"))).deny_code,
        "policy.budget_exceeded",
      );
      assert.equal(eventsOf(gate, "policy.changed").length, 1);
      await assertVerifies(gate);
      if (redact)
        assert.doesNotMatch(
          JSON.stringify(db.prepare("SELECT * FROM governed_events").all()),
          /not needed/,
        );
    });

    test(`resumes an unfinished KeeperHub trigger with the same bytes, with redact ${name}`, async () => {
      const db = new DatabaseSync(":memory:");
      const posts = [];
      const fetch = async (_url, init) => {
        if (posts.push([init.headers["Idempotency-Key"], init.body]) === 1)
          throw new Error("connection lost");
        return Response.json({ executionId: "e1" });
      };
      const keeperhub = {
        webhookUrl: "http://127.0.0.1:1/hook",
        token: "wfb_test",
        retries: 0,
        fetch,
      };
      const open = () =>
        createGate(on(db, { redact, keeperhub })).paymentClient();
      const request = paymentOf("1");
      await assert.rejects(open().submit(request), {
        code: "keeperhub.outcome_unknown",
      });
      await assert.rejects(
        open().submit({ ...request, nonce: paymentOf("1").nonce }),
        {
          code: "keeperhub.payment_pending",
        },
      );
      assert.equal(
        (await open().submit(request)).receipt.execution_ref,
        "kh-e1",
      );
      await assert.rejects(open().submit(request), {
        code: "protocol.nonce_replay",
      });
      assert.deepEqual(posts, [posts[0], posts[0]]);
    });
  }

  test("with the same options, or with no policy, writes nothing", async () => {
    const db = new DatabaseSync(":memory:");
    const options = on(db, { policy: officePolicy(), users: officeUsers() });
    const written = eventsOf(createGate(options));
    assert.deepEqual(eventsOf(createGate(options)), written);
    assert.deepEqual(
      eventsOf(
        createGate({ ...options, policy: undefined, payments: undefined }),
      ),
      written,
    );
  });

  test("applies only what changed in the policy, and undoes no revocation or suspension", async () => {
    const db = new DatabaseSync(":memory:");
    const { gate, admin } = await office(on(db));
    const clerk = (await admin.roles.list()).roles.find(
      (role) => role.name === "clerk",
    );
    await admin.grants.revoke(
      (await admin.roles.get(clerk.id)).grants.find(
        (grant) => grant.skill === "read",
      ).id,
    );
    await admin.agents.setStatus(
      (await admin.agents.list()).agents[1].id,
      "suspended",
    );
    const written = eventsOf(gate).length;

    const policy = officePolicy();
    policy.roles.clerk.grants = policy.roles.clerk.grants.filter(
      (skill) => skill !== "wipe@1",
    );
    policy.roles.clerk.limits.skills["spend@1"].quotas[0].max = 5;
    const reopened = await office(on(db, { policy }));
    assert.deepEqual(
      eventsOf(reopened.gate)
        .slice(written, -1)
        .map((event) => event.event_type),
      ["policy.changed", "policy.applied"],
    );
    assert.equal((await reopened.check("read@1")).code, "skill_not_granted");
    assert.equal(
      (await reopened.check("spend@1", { amount: 6 })).code,
      "limit_quota",
    );
    assert.equal(
      (await reopened.admin.agents.list()).agents[1].status,
      "suspended",
    );
  });

  test("a database of format 1 opens whole", async () => {
    const stored = JSON.parse(
      readFileSync(
        new URL("../fixtures/store-format-1.json", import.meta.url),
        "utf8",
      ),
    );
    const db = new DatabaseSync(":memory:");
    db.exec(stored.sql.join(";"));
    const gate = createGate({
      store: sqliteStore(db),
      signingKey: stored.testKey,
      users: officeUsers(),
      now: () => stored.now,
    });
    const admin = gate.client();
    assert.deepEqual(
      await admin.proxy.getSession(stored.detail.session.id),
      stored.detail,
    );
    assert.deepEqual(await admin.approvals.list(), stored.approvals);
    assert.deepEqual(await admin.gate.quotas(), stored.quotas);
    assert.deepEqual(await admin.gate.payments(), {
      ...stored.payments,
      prunedBefore: null,
    });
    await assertVerifies(gate);
  });
});

describe("a store that was tampered with", () => {
  async function used() {
    const db = new DatabaseSync(":memory:");
    const { gate, check } = await office(
      on(db, { redact: REDACTORS["hiding the payloads"] }),
    );
    for (const amount of [10, 20, 30]) await check("spend@1", { amount });
    gate.close();
    return { db, last: eventsOf(gate).length };
  }

  function rehashFrom(db, seq) {
    let prevHash;
    for (const row of db
      .prepare("SELECT seq, event FROM governed_events WHERE seq >= ?")
      .all(seq)) {
      const event = JSON.parse(row.event);
      event.prev_hash = prevHash ?? event.prev_hash;
      const {
        id,
        actor,
        payload,
        occurred_at,
        event_type,
        entity_type,
        entity_id,
        run_id,
        prev_hash,
      } = event;
      const hashed = {
        id,
        actor,
        payload,
        occurredAt: occurred_at,
        eventType: event_type,
        entityType: entity_type,
        entityId: entity_id,
        runId: run_id,
        prevHash: prev_hash,
      };
      event.hash = prevHash = createHash("sha256")
        .update(canonicalJson(hashed))
        .digest("hex");
      db.prepare("UPDATE governed_events SET event = ? WHERE seq = ?").run(
        JSON.stringify(event),
        row.seq,
      );
    }
  }

  const edit = (db, seq) =>
    db.exec(
      `UPDATE governed_events SET event = replace(event, 'spend@1', 'read@1') WHERE seq = ${seq}`,
    );

  for (const [name, tamper, problem] of [
    ["an edited event", edit, "does not match its hash"],
    [
      "a rewritten and rehashed history",
      (db, seq) => [edit(db, seq), rehashFrom(db, seq)],
      "was not written with this signing key",
    ],
    [
      "a removed event",
      (db, seq) => db.exec(`DELETE FROM governed_events WHERE seq = ${seq}`),
      "is missing",
    ],
    [
      "a removed tail",
      (db, seq) => db.exec(`DELETE FROM governed_events WHERE seq >= ${seq}`),
      "is missing",
    ],
    [
      "an edited private row",
      (db, seq) =>
        db.exec(
          `UPDATE governed_events SET private = replace(private, ':20', ':2') WHERE seq = ${seq}`,
        ),
      "has a changed private row",
    ],
    [
      "a removed private row",
      (db, seq) =>
        db.exec(`UPDATE governed_events SET private = '' WHERE seq = ${seq}`),
      "has a changed private row",
    ],
    [
      "an event moved out of its session",
      (db, seq) =>
        db.exec(
          `UPDATE governed_events SET session_id = '' WHERE seq = ${seq}`,
        ),
      "was not written",
    ],
  ]) {
    test(`is refused for ${name}, naming the first bad event`, async () => {
      const { db, last } = await used();
      tamper(db, last - 1);
      assert.throws(() => createGate(on(db)), {
        code: "store_corrupt",
        message: new RegExp(`event seq ${last - 1} ${problem}`),
      });
    });
  }

  test("is refused without its signed head, or with a forged one", async () => {
    const { db, last } = await used();
    db.exec(
      `UPDATE governed_meta SET value = replace(value, '"seq":${last}', '"seq":${last - 1}')`,
    );
    assert.throws(() => createGate(on(db)), {
      code: "store_corrupt",
      message: /head does not verify/,
    });
    db.exec("DELETE FROM governed_meta WHERE key = 'head'");
    assert.throws(() => createGate(on(db)), {
      code: "store_corrupt",
      message: /head is missing/,
    });
  });

  test("is refused under another key, or in a later format", async () => {
    const { db } = await used();
    assert.throws(() => createGate(on(db, { signingKey: newSigningKey() })), {
      code: "store_key_mismatch",
      message: /key [0-9a-f]{64}/,
    });
    db.exec(
      "UPDATE governed_meta SET value = '4' WHERE key = 'format_version'",
    );
    assert.throws(() => createGate(on(db)), { code: "store_version" });
  });

  test("while the gate runs is found by audit.verify, and never shown to an approver", async () => {
    const db = new DatabaseSync(":memory:");
    const { admin, as, check } = await office(on(db));
    const { approvalId } = await check("pay@1", { amount: 900 });
    db.exec(
      `UPDATE governed_events SET private = replace(private, '"amount":900', '"amount":9')`,
    );
    await assert.rejects(as("first").approvals.get(approvalId), {
      code: "store_corrupt",
    });
    assert.equal((await admin.audit.verify()).ok, false);
  });

  test("cannot lose the end of a burst: the head is signed a second later", async (t) => {
    t.mock.timers.enable({ apis: ["setTimeout", "Date"], now: 1e12 });
    const db = new DatabaseSync(":memory:");
    const { gate, check } = await office(on(db));
    const signedSeq = () =>
      JSON.parse(
        db.prepare("SELECT value FROM governed_meta WHERE key = 'head'").get()
          .value,
      ).seq;
    await check("read@1");
    assert.ok(signedSeq() < eventsOf(gate).length);
    t.mock.timers.tick(1000);
    await new Promise(setImmediate);
    assert.equal(signedSeq(), eventsOf(gate).length);
  });
});

describe("fail closed", () => {
  for (const [failing, afterRunning] of [
    ["BEGIN", false],
    ["INSERT INTO", false],
    ["COMMIT", false],
    ["COMMIT", true],
  ]) {
    test(`when ${failing} fails${afterRunning ? " after it took effect" : ""}, the call is refused and the state follows the store`, async () => {
      const db = new DatabaseSync(":memory:");
      let isBroken = false;
      const prepare = (text) => ({
        all: (...values) => db.prepare(text).all(...values),
        run(...values) {
          const fails = isBroken && text.startsWith(failing);
          if (!fails || afterRunning) db.prepare(text).run(...values);
          if (fails) throw new Error("disk I/O error");
        },
      });
      const { gate, runner, check } = await office(on({ prepare }));
      isBroken = true;
      await assert.rejects(check("spend@1", { amount: 60 }), {
        code: "store_failed",
        message: /disk I\/O error/,
      });
      isBroken = false;
      // The client releases its claim, which gives back what a commit that went through had charged.
      await runner.flush();
      const refunds = eventsOf(gate, "proxy.check.released").filter(
        ({ payload }) => payload.checkId,
      );
      assert.equal(
        eventsOf(gate, "proxy.check.allowed").length,
        Number(afterRunning),
      );
      assert.equal(refunds.length, Number(afterRunning));
      assert.match((await check("spend@1", { amount: 101 })).reason, /used 0 /);
      await assertVerifies(gate);
    });
  }
});

describe("once", () => {
  test("two gates on one database share approvals, and use one once", async () => {
    const db = new DatabaseSync(":memory:");
    const [one, two] = [await office(on(db)), await office(on(db))];
    const { approvalId } = await one.check("pay@1", { amount: 1 });
    await two.as("first").approvals.decide(approvalId, "approved");
    const results = await Promise.all(
      [one, two].map(({ check }) =>
        check("pay@1", { amount: 1 }, one.sessionId),
      ),
    );
    assert.deepEqual(
      results.map((result) => result.allowed),
      [true, false],
    );
    assert.deepEqual(eventsOf(one.gate), eventsOf(two.gate));
  });

  test("three threads on one file neither fork the chain nor overspend", async () => {
    const path = join(folder, "shared.db");
    const db = new DatabaseSync(path);
    db.exec("PRAGMA journal_mode = WAL");
    const workerData = { path, signingKey };
    const spender = new URL("../support/store-spender.mjs", import.meta.url);
    const reports = await Promise.all(
      [1, 2, 3].map(() => once(new Worker(spender, { workerData }), "message")),
    );
    const total = (name) =>
      reports.reduce((sum, [report]) => sum + report[name], 0);
    assert.deepEqual([total("checks"), total("payments")], [100, 40]);
    const gate = createGate(on(db));
    assert.equal(eventsOf(gate, "audit.genesis").length, 1);
    await assertVerifies(gate);
  });
});
