// The write-ahead log of a SQLite file that other connections use too.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createGate } from "governed-tools";
import {
  openDatabase,
  scratchDatabasePath,
  storedIn,
  watched,
} from "../support/databases.mjs";
import { office } from "../support/gate.mjs";
import { eventsInSequence, rollOverAndPrune } from "../support/rollover.mjs";

const [FIXED, WITH_RESET_BUG] = ["3.51.3", "3.51.2"];

/** The same database, which gives this as its version. */
const posingAs = (version, db, around = (_, run) => run()) =>
  watched(db, (text, run) =>
    text.includes("sqlite_version()") ? [{ version }] : around(text, run),
  );

const setting = (db, name) =>
  Object.values(db.prepare(`PRAGMA ${name}`).get())[0];
const holdsSecret = (path) =>
  [path, `${path}-wal`].some((file) => readFileSync(file).includes("Zelda"));

/** Gives a function that ends the read. */
function beginReading(path) {
  const reader = openDatabase(path);
  reader.exec("BEGIN; SELECT count(*) FROM governed_events");
  return () => reader.exec("COMMIT");
}

async function closedSessionWithSecret({ runner }) {
  const { session } = await runner.proxy.openSession({
    label: "ticket",
    context: { name: "Zelda" },
  });
  await runner.proxy.closeSession(session.id);
  return { sessionId: session.id };
}

async function until(isTrue, signal) {
  while (!isTrue()) await sleep(20, undefined, { signal });
}

for (const version of [FIXED, WITH_RESET_BUG]) {
  describe(`beside a reader, on SQLite ${version}`, { timeout: 60_000 }, () => {
    async function scene(t) {
      const [path, waits] = [scratchDatabasePath(t), []];
      const db = openDatabase(path);
      const noteWaits = (text, run) => {
        if (text.includes("wal_checkpoint"))
          waits.push(setting(db, "busy_timeout"));
        return run();
      };
      const desk = await office(storedIn(posingAs(version, db, noteWaits)));
      return {
        ...desk,
        path,
        db,
        waits,
        secret: await closedSessionWithSecret(desk),
      };
    }

    test("a prune succeeds, and the log is emptied once the reader has gone", async (t) => {
      const { gate, path, waits } = await scene(t);
      const stopReading = beginReading(path);
      await eventsInSequence([
        await rollOverAndPrune(gate),
        gate.exportBundle(),
      ]);
      assert.equal(holdsSecret(path), true);
      assert.deepEqual(new Set(waits), new Set([0]));
      assert.ok(waits.length < 100, `${waits.length} attempts`);
      stopReading();
      await until(() => !holdsSecret(path), t.signal);
    });

    test("so does an erase, and calls go on meanwhile", async (t) => {
      const { admin, check, secret, path, db, waits } = await scene(t);
      const stopReading = beginReading(path);
      assert.deepEqual(await admin.gate.erase(secret, "they asked"), {
        ok: true,
        sessions: 1,
      });
      assert.equal((await check("read@1")).allowed, true);
      assert.deepEqual(
        [new Set(waits), setting(db, "busy_timeout")],
        [new Set([0]), 5000],
      );
      stopReading();
      await until(() => !holdsSecret(path), t.signal);
    });

    test("another gate empties the log for one that has exited", async (t) => {
      const { admin, secret, path, db } = await scene(t);
      const other = createGate(storedIn(posingAs(version, openDatabase(path))));
      const stopReading = beginReading(path);
      await admin.gate.erase(secret, "they asked");
      db.close();
      stopReading();
      assert.equal(holdsSecret(path), true);
      await other.client().gate.sessions();
      assert.equal(holdsSecret(path), false);
    });

    test("a statement that the program has running only puts it off", async (t) => {
      const { admin, check, secret, path, db } = await scene(t);
      const rows = db.prepare("SELECT seq FROM governed_events").iterate();
      rows.next();
      await assert.rejects(
        admin.gate.erase(secret, "they asked"),
        /is erased, but the database's log/,
      );
      assert.equal((await check("read@1")).allowed, true);
      rows.return();
      await check("read@1");
      assert.equal(holdsSecret(path), false);
    });
  });
}

describe("on a SQLite with the WAL-reset bug", () => {
  const saltOf = (path) => readFileSync(`${path}-wal`).toString("hex", 16, 24);

  test("no commit makes a checkpoint, and none can copy pages while the log starts afresh", async (t) => {
    const path = scratchDatabasePath(t);
    const [db, other] = [openDatabase(path), openDatabase(path)];
    other.exec("CREATE TABLE other (value)");
    const [limitsAtCommit, races] = [new Set(), []];
    let hasWritten = false;
    const racing = (text, run) => {
      if (text === "COMMIT" && hasWritten)
        limitsAtCommit.add(setting(db, "wal_autocheckpoint"));
      hasWritten = /^INSERT/.test(text) || (hasWritten && text !== "COMMIT");
      // Every second time, the log is complete before the gate's reader begins.
      if (text === "BEGIN" && races.length % 2 === 1)
        other.exec("PRAGMA wal_checkpoint(PASSIVE)");
      if (!text.includes("wal_checkpoint")) return run();
      // These are the steps of the race: a complete checkpoint, a commit, and then the checkpoint at risk.
      other.exec("PRAGMA wal_checkpoint(PASSIVE)");
      const salt = saltOf(path);
      other.exec("INSERT INTO other VALUES (1)");
      const [answer] = run();
      races.push({
        wasReset: saltOf(path) !== salt,
        copied: answer.checkpointed,
      });
      return [answer];
    };
    const desk = await office(storedIn(posingAs(WITH_RESET_BUG, db, racing)));
    for (let calls = 0; calls < 300; calls++) await desk.check("read@1");
    await desk.admin.gate.erase(
      await closedSessionWithSecret(desk),
      "they asked",
    );

    assert.deepEqual(limitsAtCommit, new Set([0]));
    assert.deepEqual(
      new Set(races.map(({ wasReset }) => wasReset)),
      new Set([true, false]),
    );
    assert.deepEqual(
      races.filter(({ wasReset, copied }) => wasReset && copied > 0),
      [],
    );
    assert.equal(setting(db, "wal_autocheckpoint"), 1000);
    db.close();
  });

  for (const [name, calls, input] of [
    ["many small calls", 1500, {}],
    ["a few large ones", 40, { text: "x".repeat(500_000) }],
  ]) {
    test(`the log stays short over ${name}`, async (t) => {
      const path = scratchDatabasePath(t);
      const { check } = await office(
        storedIn(posingAs(WITH_RESET_BUG, openDatabase(path))),
      );
      for (let call = 0; call < calls; call++) await check("read@1", input);
      assert.ok(statSync(`${path}-wal`).size < 8 << 20);
    });
  }
});

test("a commit is synced all the way to the disk, also on macOS and with better-sqlite3's defaults", (t) => {
  const db = openDatabase(scratchDatabasePath(t));
  db.exec("PRAGMA synchronous = NORMAL");
  const options = [{ compile_options: "DEFAULT_WAL_SYNCHRONOUS=1" }];
  createGate(
    storedIn(
      watched(db, (text, run) =>
        text.includes("compile_options") ? options : run(),
      ),
    ),
  );
  assert.deepEqual(
    [setting(db, "fullfsync"), setting(db, "synchronous")],
    [1, 2],
  );
});

for (const mode of [
  "journal_mode = PERSIST",
  "journal_mode = DELETE; PRAGMA locking_mode = EXCLUSIVE",
]) {
  test(`an erase empties the journal that is kept under ${mode}`, async (t) => {
    const path = scratchDatabasePath(t);
    const db = openDatabase(path);
    db.exec(`PRAGMA ${mode}`);
    const desk = await office(storedIn(db));
    await desk.admin.gate.erase(
      await closedSessionWithSecret(desk),
      "they asked",
    );
    for (const file of [path, `${path}-journal`])
      assert.ok(!readFileSync(file).includes("Zelda"), file);
    assert.equal(setting(db, "journal_size_limit"), -1);
  });
}
