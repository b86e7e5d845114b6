// Whatever is done to a part of the store, the gate's answer is right or it is `store_corrupt`.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import {
  contentsOf,
  openDatabase,
  putRows,
  rowsOf,
  storedIn,
  tamperWith,
  watched,
} from "../support/databases.mjs";
import {
  assertVerifies,
  eventsOf,
  office,
  officePolicy,
  officeUsers,
  paymentOf,
} from "../support/gate.mjs";
import { everyPage, inParallel } from "../support/gate-requests.mjs";
import { seeded } from "../support/seeded.mjs";

const NOW = Date.parse("2030-01-16T12:00:00Z");
const APPROVED = { amount: 400 };
// With inputs off the chain, the amounts that quotas count are in private rows, which can be tampered with too.
const redact = ({ input: _input, ...rest }) => rest;
const gateOn = (db) =>
  createGate(
    storedIn(db, {
      policy: officePolicy(),
      users: officeUsers(),
      now: () => NOW,
      redact,
    }),
  );

/** A store as it was while everything could be spent (`older`), and after everything has been (`current`). */
async function spentStore(idleSessions) {
  const db = openDatabase();
  const fresh = await office(storedIn(db, { redact }));
  const { sessionId } = fresh;
  const { session: closed } = await fresh.runner.proxy.openSession({
    label: "to be closed",
  });
  const { approvalId } = await fresh.check("pay@1", APPROVED);
  await fresh.as("first").approvals.decide(approvalId, "approved");
  await fresh.check("spend@1", { amount: 1 });
  await fresh.gate.paymentClient().submit(paymentOf("2"));
  fresh.gate.close();
  const older = contentsOf(db);

  const { gate, admin, check } = await office(storedIn(db, { redact }));
  const payments = Array.from({ length: 4 }, () => paymentOf("2"));
  for (const payment of payments) await gate.paymentClient().submit(payment);
  assert.equal(
    (await check("spend@1", { amount: 99 }, sessionId)).allowed,
    true,
  );
  assert.equal((await check("pay@1", APPROVED, sessionId)).allowed, true);
  await admin.proxy.closeSession(closed.id);
  const clerk = (await admin.roles.list()).roles.find(
    (role) => role.name === "clerk",
  );
  await admin.grants.revoke(
    (await admin.roles.get(clerk.id)).grants.find(
      (grant) => grant.skill === "read",
    ).id,
  );
  const spentThrough = eventsOf(gate).length;
  await inParallel(idleSessions, () =>
    admin.proxy.openSession({ label: "idle" }),
  );
  gate.close();

  const schema = db
    .prepare("SELECT type, sql FROM sqlite_schema WHERE sql NOT NULL")
    .all();
  const current = contentsOf(db);
  function copy() {
    const copied = openDatabase();
    for (const { type, sql } of schema)
      if (type !== "trigger") copied.exec(sql);
    for (const [table, rows] of Object.entries(current))
      putRows(copied, table, rows);
    for (const { type, sql } of schema)
      if (type === "trigger") copied.exec(sql);
    return copied;
  }

  /** Each attempt to spend again, with the code or status that refuses it. */
  function attemptsOn(gate) {
    const check = (skillRef, input, id = sessionId, agentName = "bot") =>
      gate.client().proxy.check(id, { agentName, skillRef, input });
    return [
      ["limit_quota", () => check("spend@1", { amount: 1 })],
      ["approval_required", () => check("pay@1", APPROVED)],
      ["skill_not_granted", () => check("read@1")],
      ["sod_violation", () => check("read@1", {}, sessionId, "checker")],
      [409, () => check("refund@1", { amount: 1 }, closed.id)],
      ["protocol.nonce_replay", () => gate.paymentClient().submit(payments[3])],
      [
        "policy.budget_exceeded",
        () => gate.paymentClient().submit(paymentOf("0.01")),
      ],
    ];
  }
  return { older, current, copy, attemptsOn, sessionId, spentThrough };
}

const codeOf = async (attempt) => {
  const answer = await attempt().catch((error) => error);
  return answer.code ?? answer.deny_code ?? answer.status ?? answer;
};

/** Runs `step`, and gives nothing if the gate refuses it as corrupt. */
function unlessCorrupt(step, name) {
  try {
    return step();
  } catch (error) {
    assert.equal(error.code, "store_corrupt", `${name}: ${error.message}`);
  }
}

/** Gives whether the gate noticed anything. */
async function assertNothingGivenBack(store, gate, name) {
  if (!gate) return true;
  let wasNoticed = false;
  for (const [refusal, attempt] of store.attemptsOn(gate)) {
    const code = await codeOf(attempt);
    if (code === "store_corrupt") wasNoticed = true;
    // Only history knows of a closed session, so without its row the session is refused as unknown.
    else if (refusal === 409 && name.startsWith("governed_sessions"))
      assert.ok([404, 409].includes(code), `${name}: ${code}`);
    else assert.deepEqual({ name, code }, { name, code: refusal });
  }
  unlessCorrupt(() => gate.close(), name);
  return wasNoticed;
}

/** `[name, change]` for each table as a whole, and for up to `rowsPerTable` of its rows. */
function tamperings({ older, current, spentThrough }, random, rowsPerTable) {
  const replace = (db, table) => {
    db.exec(`DELETE FROM ${table}`);
    putRows(db, table, older[table]);
  };
  const withOneChange = (text) => {
    const place = random.below(text.length);
    return (
      text.slice(0, place) +
      (text[place] === "0" ? "1" : "0") +
      text.slice(place + 1)
    );
  };
  const ofTable = (table) => [
    [`${table} emptied`, (db) => db.exec(`DELETE FROM ${table}`)],
    [`${table} put back`, (db) => replace(db, table)],
    [
      `${table} overlaid with its older rows`,
      (db) => putRows(db, table, older[table]),
    ],
  ];
  const ofRow = (table, row) => {
    const [key, ...columns] = Object.keys(row);
    const column = random.pick(
      columns.filter(
        (name) => typeof row[name] === "string" && row[name] !== "",
      ),
    );
    const [changed, olderRow] = [
      { ...row, [column]: withOneChange(row[column]) },
      random.pick(older[table]),
    ];
    const name = `${table} ${row[key]}`;
    return [
      [
        `${name} deleted`,
        (db) =>
          db.prepare(`DELETE FROM ${table} WHERE ${key} = ?`).run(row[key]),
      ],
      [
        `${name} with its ${column} changed`,
        (db) => putRows(db, table, [changed]),
      ],
      [
        `${name} replaced by the older ${olderRow[key]}`,
        (db) => putRows(db, table, [{ ...olderRow, [key]: row[key] }]),
      ],
    ];
  };
  const sampleOf = (rows) =>
    rows.length <= rowsPerTable
      ? rows
      : Array.from({ length: rowsPerTable }, () => random.pick(rows));
  const spending = current.governed_events.slice(
    older.governed_events.length,
    spentThrough,
  );
  const head = current.governed_meta.find((row) => row.key === "head");
  const putBackState = (db) =>
    ["governed_meta", "governed_pages"].map((table) => replace(db, table));
  return [
    ...Object.keys(current).flatMap(ofTable),
    ...ofRow("governed_meta", head).slice(0, 2),
    ...sampleOf(current.governed_pages).flatMap((row) =>
      ofRow("governed_pages", row),
    ),
    ...sampleOf(spending).flatMap((row) => ofRow("governed_events", row)),
    ["the head and the pages put back together", putBackState],
    [
      "the head and the pages put back, and one later event deleted",
      (db) => [
        putBackState(db),
        db.exec(`DELETE FROM governed_events WHERE seq = ${spending[2].seq}`),
      ],
    ],
    [
      "the pages emptied, and the events that spent cut off",
      (db) => [
        db.exec("DELETE FROM governed_pages"),
        replace(db, "governed_events"),
      ],
    ],
    [
      "marked as format 1, and the events that spent cut off",
      (db) => [
        putRows(db, "governed_meta", [{ key: "format_version", value: "1" }]),
        replace(db, "governed_events"),
      ],
    ],
  ];
}

for (const [size, idleSessions, rowsPerTable] of [
  ["a small store", 0, 12],
  ["a store of over 1,000 events", 1_050, 8],
]) {
  describe(size, () => {
    let built;
    const spent = () => (built ??= spentStore(idleSessions));

    test("gives nothing back when it is left alone, or its state is rebuilt", async () => {
      const store = await spent();
      for (const statement of [
        "SELECT 1",
        "DELETE FROM governed_pages",
        "DROP TABLE governed_pages",
      ]) {
        const db = store.copy();
        db.exec(statement);
        assert.equal(
          await assertNothingGivenBack(store, gateOn(db), statement),
          false,
          statement,
        );
        await assertVerifies(gateOn(db));
      }
    });

    test("gives nothing back when a part of it is deleted, changed or put back", async () => {
      const store = await spent();
      let noticed = 0;
      for (const [name, change] of tamperings(store, seeded(1), rowsPerTable)) {
        const db = store.copy();
        tamperWith(db, () => change(db));
        noticed += await assertNothingGivenBack(
          store,
          unlessCorrupt(() => gateOn(db), name),
          name,
        );
      }
      assert.ok(noticed > 5);
    });

    test("gives nothing back when that happens under a running gate, nor to the next gate", async () => {
      const store = await spent();
      for (const [name, change] of tamperings(
        store,
        seeded(2),
        rowsPerTable / 2,
      )) {
        const db = store.copy();
        const gate = gateOn(db);
        tamperWith(db, () => change(db));
        await assertNothingGivenBack(store, gate, name);
        await assertNothingGivenBack(
          store,
          unlessCorrupt(() => gateOn(db), name),
          `${name}, reopened`,
        );
      }
    });

    test("gives nothing back to a running gate when all of it is put back", async () => {
      const store = await spent();
      const db = store.copy();
      const gate = gateOn(db);
      tamperWith(db, () => {
        for (const [table, rows] of Object.entries(store.older)) {
          db.exec(`DELETE FROM ${table}`);
          putRows(db, table, rows);
        }
      });
      assert.equal(await assertNothingGivenBack(store, gate, "put back"), true);
    });
  });
}

describe("an old event that was tampered with", () => {
  const TAMPERINGS = {
    edited:
      "UPDATE governed_events SET event = replace(event, 'spend@1', 'read@1') WHERE seq = ?",
    deleted: "DELETE FROM governed_events WHERE seq = ?",
    "without its private row":
      "UPDATE governed_events SET private = '' WHERE seq = ?",
    "moved out of its session":
      "UPDATE governed_events SET session_id = '' WHERE seq = ?",
  };
  const stores = new Map();

  /** A store of `count` events, in which an early allowed check has been tampered with. */
  async function tampered(count, statement) {
    if (!stores.has(0)) stores.set(0, await spentStore(0));
    if (!stores.has(count))
      stores.set(count, await spentStore(count - stores.get(0).spentThrough));
    const store = stores.get(count);
    const db = store.copy();
    const { seq } = rowsOf(db, "governed_events").find((row) =>
      row.event.includes("proxy.check.allowed"),
    );
    tamperWith(db, () => db.prepare(statement).run(seq));
    return { db, seq, sessionId: store.sessionId };
  }

  for (const [name, statement] of Object.entries(TAMPERINGS)) {
    test(`is found on opening a store of 1,000 events: ${name}`, async () => {
      const { db, seq } = await tampered(1_000, statement);
      assert.throws(() => gateOn(db), {
        code: "store_corrupt",
        message: new RegExp(`seq ${seq} `),
      });
    });

    test(`is found in a longer store by every read of it, by audit.verify and by an export: ${name}`, async () => {
      const { db, seq, sessionId } = await tampered(1_001, statement);
      const gate = gateOn(db);
      const admin = gate.client();
      const corrupt = { code: "store_corrupt" };
      await assert.rejects(admin.proxy.getSession(sessionId), corrupt);
      await assert.rejects(admin.gate.sessionEvents(sessionId), corrupt);
      await assert.rejects(admin.gate.calls({ sessionId }), corrupt);
      await assert.rejects(admin.gate.calls({ skill: "spend@1" }), corrupt);
      const { ok, failedSeq } = await admin.audit.verify();
      assert.deepEqual(
        { ok, failedSeq },
        { ok: false, failedSeq: String(seq) },
      );
      assert.throws(() => gate.exportBundle(), corrupt);
      await assert.rejects(new Response(gate.exportStream()).text(), corrupt);
    });
  }
});

test("an event from a copy of the store that went another way never stands in for a session, call, approval or payment", async () => {
  const store = await spentStore(0);
  const [ours, theirs] = await Promise.all(
    ["ours", "theirs"].map(async (name) => {
      const db = store.copy();
      const gate = gateOn(db);
      const { proxy } = gate.client();
      const { session } = await proxy.openSession({ label: name });
      const check = (skillRef, id) =>
        proxy.check(id, {
          agentName: "bot",
          skillRef,
          input: { name, amount: 1 },
        });
      const { approvalId } = await check("wire@1", store.sessionId);
      await proxy.record(store.sessionId, {
        checkId: (await check("refund@1", store.sessionId)).checkId,
        output: name,
      });
      await gate.paymentClient().submit(paymentOf("1", { task_id: name }));
      await proxy.openSession({
        label: "the last event, which a running gate keeps an eye on",
      });
      return { db, gate, sessionId: session.id, approvalId };
    }),
  );
  // They are sealed with the same key and have the same seqs, so only their place on the chain gives them away.
  const admin = ours.gate.client();
  const reads = [
    () => admin.approvals.get(ours.approvalId),
    () => admin.proxy.getSession(ours.sessionId),
    ...["sessions", "calls", "approvals", "payments"].map(
      (list) => () => admin.gate[list](),
    ),
  ];
  const [own, others] = [ours, theirs].map(({ db }) =>
    rowsOf(db, "governed_events").slice(store.spentThrough, -1),
  );
  for (const other of others) {
    putRows(ours.db, "governed_events", [other]);
    for (const read of reads) {
      const answer = await read().catch((error) =>
        assert.equal(error.code, "store_corrupt"),
      );
      assert.doesNotMatch(
        JSON.stringify(answer ?? ""),
        /theirs/,
        `${JSON.parse(other.event).event_type}: ${read}`,
      );
    }
    assert.equal((await admin.audit.verify()).ok, false);
    putRows(ours.db, "governed_events", own);
  }
});

test("opening a long store, and a call on it, read only a few rows", async () => {
  const db = openDatabase();
  const { gate, runner } = await office(storedIn(db));
  await inParallel(3_000, () =>
    runner.proxy.openSession({ label: "never closed" }),
  );
  gate.close();
  let rowsRead = 0;
  const counted = watched(db, (_text, run) => {
    const result = run();
    if (Array.isArray(result)) rowsRead += result.length;
    return result;
  });
  const reopened = await office(storedIn(counted));
  assert.equal((await reopened.check("spend@1", { amount: 1 })).allowed, true);
  assert.ok(rowsRead < 150, `${rowsRead} rows`);
  const pages = await everyPage((cursor) =>
    reopened.runner.gate.sessions({ cursor, limit: 200 }),
  );
  assert.equal(pages.flat().length, 3_002);
});

test("pages that nothing refers to any more do not pile up", async () => {
  const db = openDatabase();
  const bytes = () =>
    db.prepare("SELECT sum(length(page)) AS bytes FROM governed_pages").get()
      .bytes;
  for (let start = 0; start < 40; start++) {
    const { gate, check } = await office(storedIn(db));
    await check("spend@1", { amount: 1 });
    gate.close();
  }
  const grown = bytes();
  db.exec("DELETE FROM governed_pages");
  createGate(storedIn(db)).close();
  assert.ok(grown < 3 * bytes(), `${grown} bytes, where ${bytes()} would do`);
});
