// Databases that the first release wrote: they open, answer as they did, and keep their events.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { createGate, openGate } from "governed-tools";
import {
  endedAt,
  paymentOf,
  redactors,
  webhookUrl,
} from "../fixtures/format-1/options.mjs";
import { contentsOf, isWrite, watched } from "../support/databases.mjs";
import {
  appendSealed,
  copyOfFormat1,
  eventRows,
  format1Answers,
  format1Options,
  INSERT_EVENT,
  openedSession,
  SET_META,
  sealedRows,
} from "../support/format-1.mjs";
import { assertVerifies, eventsOf, newSigningKey } from "../support/gate.mjs";
import { everyPage, get } from "../support/gate-requests.mjs";
import { inShapeOf } from "../support/shapes.mjs";

const metaOf = (db, key) =>
  db.prepare("SELECT value FROM governed_meta WHERE key = ?").get(key).value;
const entityOf = (db, type) =>
  eventRows(db)
    .map((row) => JSON.parse(row.event))
    .find((event) => event.event_type === type).entity_id;

// One approval in each fixture has lapsed unnoticed. The first start ends it before it changes anything.
const isExpiry = (event) => event.event_type === "approval.expired";
const ADDED_AT_FIRST_START = [
  "owner.changed",
  "users.configured",
  "payment_policy.loaded",
];

/** The database begins with these rows. After them it has only what one first start adds, and that expiry. */
function assertKeepsRows(db, rows) {
  const now = eventRows(db);
  assert.deepEqual(now.slice(0, rows.length), rows);
  assert.deepEqual(
    now.slice(rows.length).map((row) => JSON.parse(row.event).event_type),
    ["approval.expired", ...ADDED_AT_FIRST_START],
  );
}

async function assertAnswersAsBefore(gate, name) {
  for (const { user, path, body } of format1Answers(name)) {
    const answer = await (await get(gate, user, path)).json();
    if (path === "/api/audit/verify") {
      const events = eventsOf(gate);
      const count = body.count + ADDED_AT_FIRST_START.length + 1;
      assert.deepEqual(answer, {
        ok: true,
        count,
        headHash: events.at(-1).hash,
      });
      assert.equal(events[body.count - 1].hash, body.headHash);
      continue;
    }
    answer.auditEvents &&= answer.auditEvents.filter(
      (event) => !isExpiry(event),
    );
    assert.deepEqual({ path, body: inShapeOf(body, answer) }, { path, body });
  }
}

function clientsOf(gate, name) {
  const runner = gate.client({ as: "runner@example.test" });
  const { session } = format1Answers(name).find(
    ({ body }) => body.session?.label === "work",
  ).body;
  const payments = gate.paymentClient({ as: "runner@example.test" });
  return {
    runner,
    sessionId: session.id,
    check: (skillRef, input) =>
      runner.proxy.check(session.id, { agentName: "bot", skillRef, input }),
    pay: (task, value, options) =>
      payments.submit(paymentOf(task, value), options),
  };
}

for (const name of Object.keys(redactors)) {
  describe(`the database "${name}"`, () => {
    test("answers as it did, with its events byte for byte: migrated, reopened and rebuilt", async (t) => {
      const { db } = copyOfFormat1(t, name);
      const rows = eventRows(db);
      assert.equal(
        new Set(rows.map((row) => JSON.parse(row.event).event_type)).size,
        33,
      );
      for (const step of ["migrated", "reopened", "rebuilt"]) {
        if (step === "rebuilt") db.exec("DELETE FROM governed_pages");
        const gate = createGate(format1Options(db, name));
        await assertAnswersAsBefore(gate, name);
        await assertVerifies(gate);
        gate.close();
        assert.equal(metaOf(db, "format_version"), "3");
        assertKeepsRows(db, rows);
      }
    });

    test("goes on with its quotas, limits and approvals", async (t) => {
      const gate = createGate(format1Options(copyOfFormat1(t, name).db, name));
      const { check } = clientsOf(gate, name);
      const codeOf = async (skill, state) =>
        (await check(skill, { amount: 400, case: state })).code;
      assert.match((await check("spend@1", { amount: 31 })).reason, /used 70 /);
      assert.equal(
        (await check("read@1", { path: "/etc" })).code,
        "limit_path",
      );
      assert.equal(
        (await check("refund@1", { amount: 60, case: "lapsed" })).code,
        "approval_expired",
      );
      assert.equal(
        (await check("refund@1", { amount: 60, case: "expired" })).code,
        "approval_required",
      );
      assert.equal(await codeOf("pay@1", "used"), "approval_required");
      assert.equal(await codeOf("pay@1", "rejected"), "approval_rejected");
      assert.equal(await codeOf("pay@1", "approved"), undefined);
      assert.equal(await codeOf("pay@1", "approved"), "limit_quota");

      const { approvalId } = await check("wire@1", {
        amount: 400,
        case: "pending",
      });
      const vote = (user) =>
        gate
          .client({ as: `${user}@example.test` })
          .approvals.decide(approvalId, "approved");
      await assert.rejects(vote("runner"), { status: 403 });
      assert.equal(eventsOf(gate, "approval.decision_denied").length, 2);
      await assert.rejects(vote("first"), { status: 409 });
      await vote("second");
      assert.equal(await codeOf("wire@1", "pending"), undefined);
      await assertVerifies(gate);
    });

    test("takes the first of a check's records as its outcome", async (t) => {
      const gate = createGate(format1Options(copyOfFormat1(t, name).db, name));
      const { runner, sessionId } = clientsOf(gate, name);
      const { items } = await runner.gate.calls({
        sessionId,
        skill: "spend@1",
      });
      const { id: checkId } = items.at(-1);
      await runner.proxy.record(sessionId, { checkId, output: "a fourth" });
      // Where `redact` dropped the error, format 1 kept no trace of it.
      assert.deepEqual(
        items.map((call) => call.outcome),
        ["denied", name === "emptied" ? "succeeded" : "failed", "succeeded"],
      );
      if (name === "emptied") return;
      const records = eventsOf(gate, "proxy.result.recorded").filter(
        ({ payload }) => payload.checkId === checkId,
      );
      assert.equal(records[3].payload.repeatOf, records[0].id);
    });

    test("goes on with its nonces, budgets and idempotent answers", async (t) => {
      const { pay } = clientsOf(
        createGate(format1Options(copyOfFormat1(t, name).db, name)),
        name,
      );
      for (const [task, value] of Object.entries({
        allowed: "1.25",
        failed: "7",
        pending: "3",
        used: "3",
      })) {
        await assert.rejects(
          pay(task, value),
          { code: "protocol.nonce_replay" },
          task,
        );
      }
      assert.equal(
        (await pay("allowed", "1.25", { idempotencyKey: "the-key-of-allowed" }))
          .decision,
        "allow",
      );
      assert.equal((await pay("approved", "2.50")).decision, "allow");
      assert.equal(
        (await pay("one-over", "1.01")).deny_code,
        "policy.budget_exceeded",
      );
      assert.equal((await pay("the-rest", "1")).decision, "allow");
    });

    test("holds back the twin of a payment that was left unfinished", async (t) => {
      const fetch = t.mock.fn(async () => Response.json({ executionId: "e2" }));
      const keeperhub = { webhookUrl, token: "wfb_test", fetch };
      // Five minutes on, no attempt of the process that wrote the database can still be under way.
      const later = { keeperhub, now: () => endedAt + 300_000 };
      const gate = createGate({
        ...format1Options(copyOfFormat1(t, name).db, name),
        ...later,
      });
      for (const [task, value] of Object.entries({
        unknown: "0.50",
        "in-flight": "0.25",
      })) {
        const twin = {
          ...paymentOf(task, value),
          nonce: paymentOf(`2-${task}`).nonce,
        };
        await assert.rejects(
          gate.paymentClient().submit(twin),
          { code: "keeperhub.payment_pending" },
          task,
        );
      }
      assert.equal(fetch.mock.callCount(), 0);
    });
  });
}

describe("a long database", () => {
  // Enough for the migration to take more than one commit.
  const ADDED = 4_200;
  let added;

  function longCopy(t) {
    const copy = copyOfFormat1(t);
    added ??= sealedRows(copy.db, ADDED, openedSession);
    appendSealed(copy.db, added);
    return copy;
  }

  async function assertWhole(db, rows, added = ADDED) {
    const gate = createGate(format1Options(db));
    const { runner, check } = clientsOf(gate, "plain");
    const pages = await everyPage((cursor) =>
      runner.gate.sessions({ cursor, limit: 200 }),
    );
    assertKeepsRows(db, rows);
    assert.equal(pages.flat().length, added + 2);
    assert.match((await check("spend@1", { amount: 31 })).reason, /used 70 /);
    gate.close();
  }

  for (const [name, open] of Object.entries({ createGate, openGate })) {
    test(`${name} reports its progress while it migrates or rebuilds, and not otherwise`, async (t) => {
      const { db } = longCopy(t);
      for (const step of ["migrated", "reopened", "rebuilt"]) {
        const total = eventRows(db).length;
        if (step === "rebuilt") db.exec("DELETE FROM governed_pages");
        const reports = [];
        (
          await open({
            ...format1Options(db),
            onProgress: (...report) => reports.push(report),
          })
        ).close();
        if (step === "reopened") assert.deepEqual(reports, []);
        else {
          assert.ok(reports.length > 1, step);
          assert.ok(
            reports.every(
              ([done, of], index) =>
                of === total && done >= (reports[index - 1]?.[0] ?? 0),
            ),
          );
          assert.deepEqual(reports.at(-1), [total, total]);
        }
      }
    });
  }

  function writesToMigrate(db) {
    const writes = [];
    const counted = watched(db, (text, run) => {
      if (isWrite(text)) writes.push(text);
      return run();
    });
    createGate(format1Options(counted));
    return writes;
  }

  function killAfter(path, writeCount) {
    const program = fileURLToPath(
      new URL("../support/migrate-until-killed.mjs", import.meta.url),
    );
    const { signal, stderr } = spawnSync(
      process.execPath,
      [program, path, writeCount],
      { encoding: "utf8" },
    );
    assert.equal(signal, "SIGKILL", stderr);
  }

  test("is whole after a SIGKILL at a commit of its migration or between two, and after a second", async (t) => {
    const writes = writesToMigrate(longCopy(t).db);
    const steps = writes
      .flatMap((text, index) =>
        text === "COMMIT" && writes[index - 1] !== text ? [index + 1] : [],
      )
      .slice(1);
    assert.ok(steps.length > 1);
    for (const point of [steps[0] >> 1, steps[0], steps[1] - 1, steps[1]]) {
      const { db, path } = longCopy(t);
      const rows = eventRows(db);
      killAfter(path, point);
      if (point < steps[0]) killAfter(path, point);
      await assertWhole(db, rows);
    }
  });

  test("is whole, as a short one shows, after a SIGKILL that follows any kind of statement", async (t) => {
    const writes = writesToMigrate(copyOfFormat1(t).db);
    for (const text of new Set(writes)) {
      const { db, path } = copyOfFormat1(t);
      const rows = eventRows(db);
      killAfter(path, writes.indexOf(text) + 1);
      await assertWhole(db, rows, 0);
    }
  });

  test("is migrated once when two gates open it at the same time", async (t) => {
    const { db } = longCopy(t);
    const rows = eventRows(db);
    const gates = await Promise.all([
      openGate(format1Options(db)),
      openGate(format1Options(db)),
    ]);
    for (const gate of gates) gate.close();
    await assertWhole(db, rows);
  });

  test("keeps what a process of format 1 writes during the migration, or refuses it", async (t) => {
    const { db } = longCopy(t);
    const written = [];
    const writeOne = () => {
      const [row] = sealedRows(db, 1, openedSession);
      try {
        db.prepare(INSERT_EVENT).run(...row);
        written.push(row[1]);
      } catch (refusal) {
        assert.match(refusal.message, /format/);
      }
    };
    const racing = watched(db, (text, run) => {
      if (text.startsWith("BEGIN")) writeOne();
      return run();
    });
    const { proxy } = createGate(format1Options(racing)).client();
    assert.ok(written.length > 0);
    for (const id of written)
      assert.equal((await proxy.getSession(id)).session.label, "added-0");
  });

  test("is verified whole as it is migrated", (t) => {
    const { db } = longCopy(t);
    db.exec(
      "UPDATE governed_events SET event = replace(event, 'added', 'forged') WHERE seq = 1500",
    );
    for (const _ of ["at first", "and again"]) {
      assert.throws(() => createGate(format1Options(db)), {
        code: "store_corrupt",
        message: /seq 1500 /,
      });
    }
  });
});

test("a process of format 1 that still runs on a migrated file can write neither an event nor its head", async (t) => {
  const { db } = copyOfFormat1(t);
  const [insert, setMeta, head] = [
    db.prepare(INSERT_EVENT),
    db.prepare(SET_META),
    metaOf(db, "head"),
  ];
  const gate = createGate(format1Options(db));
  assert.throws(
    () => insert.run(...sealedRows(db, 1, openedSession)[0]),
    /format/,
  );
  assert.throws(() => setMeta.run("head", head), /format/);
  gate.close();
  await assertAnswersAsBefore(createGate(format1Options(db)), "plain");
});

for (const [name, code, spoil] of [
  [
    "the wrong key is tried on",
    "store_key_mismatch",
    () => ({ signingKey: newSigningKey() }),
  ],
  [
    "was cut short of its signed head",
    "store_corrupt",
    (db) => db.exec("DELETE FROM governed_events WHERE seq > 100"),
  ],
]) {
  test(`a database that ${name} is refused, and stays one that format 1 can use`, (t) => {
    const { db } = copyOfFormat1(t);
    const changes = spoil(db);
    const before = contentsOf(db);
    for (const _ of ["at first", "and again"]) {
      assert.throws(() => createGate({ ...format1Options(db), ...changes }), {
        code,
      });
    }
    // The later tables are made before the chain is read, and stay empty.
    for (const [table, rows] of Object.entries(contentsOf(db)))
      assert.deepEqual(rows, before[table] ?? [], table);
    db.prepare(INSERT_EVENT).run(...sealedRows(db, 1, openedSession)[0]);
  });
}

describe("a stored event that cannot be read", () => {
  const limits = (max) => ({
    skills: { "spend@1": { maxAmountPerInvocation: max } },
  });
  const skill = { name: "new", version: 1, riskTier: "low", description: "" };
  const request = (id, db) => ({
    approvalId: id,
    sessionId: entityOf(db, "proxy.session.opened"),
    agentName: "bot",
    stepKey: "pay@1",
    input: {},
    requiredApprovals: 2,
    expiresAt: "2030-01-17T12:00:00.000Z",
  });

  // Each payload holds `value` where a number belongs. An event that changes a thing names the event that made it.
  for (const [type, payloadOf, madeBy] of [
    [
      "role.created",
      (value) => ({ name: "new", description: "", limits: limits(value) }),
    ],
    [
      "role.limits_changed",
      (value) => ({ limits: limits(value) }),
      "role.created",
    ],
    [
      "skill.published",
      (value) => ({ ...skill, approval: { minApprovals: value } }),
    ],
    [
      "skill.approval_changed",
      (value) => ({ approval: { minApprovals: value } }),
      "skill.published",
    ],
    [
      "approval.requested",
      (value, id, db) => ({
        ...request(id, db),
        rule: { minApprovals: value },
      }),
    ],
  ]) {
    test(`is store_corrupt, and never read as no rule: ${type}`, (t) => {
      const openWith = (value) => {
        const { db } = copyOfFormat1(t);
        const event = (id) => ({
          event_type: type,
          entity_type: type.split(".")[0],
          entity_id: madeBy ? entityOf(db, madeBy) : id,
          actor: openedSession(id).actor,
          payload: payloadOf(value, id, db),
        });
        appendSealed(db, sealedRows(db, 1, event));
        createGate(format1Options(db)).close();
      };
      openWith(2);
      assert.throws(() => openWith("two"), {
        code: "store_corrupt",
        message: /seq 113 /,
      });
    });
  }

  test("is store_version if its type is from a later release", (t) => {
    const { db } = copyOfFormat1(t);
    appendSealed(
      db,
      sealedRows(db, 1, (id) => ({
        ...openedSession(id),
        event_type: "proxy.session.invented",
      })),
    );
    assert.throws(() => createGate(format1Options(db)), {
      code: "store_version",
    });
  });
});
