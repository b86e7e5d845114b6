// Databases of format 2 on SQLite: they open whole, also where a rollover has left only a snapshot.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { createGate, openGate, sqliteStore } from "governed-tools";
import {
  endedAt,
  names,
  paymentOf,
  webhookUrl,
} from "../fixtures/format-2/options.mjs";
import { contentsOf, isWrite, rowsOf, watched } from "../support/databases.mjs";
import {
  archivedBundle,
  assertAnswersAsBefore,
  copyOfFormat2,
  deskAt,
  format2Options,
  format2Suite,
} from "../support/format-2.mjs";
import { newSigningKey } from "../support/gate.mjs";
import { eventsInSequence, rollOver } from "../support/rollover.mjs";

const open = (db, changes) =>
  createGate({ ...format2Options(sqliteStore(db)), ...changes });
const metaOf = (db, key) =>
  db.prepare("SELECT value FROM governed_meta WHERE key = ?").get(key).value;

format2Suite("SQLite", (t, name) => open(copyOfFormat2(t, name).db));

for (const name of names) {
  describe(`the database "${name}" of format 2`, () => {
    test("keeps its events byte for byte, and converts its snapshot once: migrated, reopened and rebuilt", async (t) => {
      const { db } = copyOfFormat2(t, name);
      const before = contentsOf(db);
      let converted;
      for (const step of ["migrated", "reopened", "rebuilt"]) {
        if (step === "rebuilt") db.exec("DELETE FROM governed_pages");
        const gate = open(db);
        await assertAnswersAsBefore(gate, name);
        gate.close();
        assert.equal(metaOf(db, "format_version"), "3");
        const events = rowsOf(db, "governed_events").slice(
          0,
          before.governed_events.length,
        );
        assert.deepEqual(events, before.governed_events, step);
        converted ??= rowsOf(db, "governed_snapshot");
        assert.deepEqual(rowsOf(db, "governed_snapshot"), converted, step);
      }
    });

    test("rolls over again, with its bundles in sequence, and is rebuilt from the new snapshot", async (t) => {
      const { db } = copyOfFormat2(t, name);
      const gate = open(db);
      const bundles = name === "rolled-over" ? [archivedBundle()] : [];
      bundles.push(
        await rollOver(gate),
        await rollOver(gate),
        gate.exportBundle(),
      );
      await eventsInSequence(bundles);
      gate.close();
      db.exec("DELETE FROM governed_pages");
      const { unfreeze, check, pay } = deskAt(open(db), name);
      await unfreeze();
      assert.match((await check("spend@1", { amount: 31 })).reason, /used 70 /);
      assert.match(
        (await check("pay@1", { amount: 400, case: "rejected" })).reason,
        /no invoice/,
      );
      assert.equal(
        (await check("pay@1", { amount: 400, case: "approved" })).allowed,
        true,
      );
      assert.equal((await pay("approved", "3")).decision, "allow");
    });

    test("holds back the twin of a payment of unknown outcome, which can be resent or settled", async (t) => {
      const fetch = t.mock.fn(async () => Response.json({ executionId: "e2" }));
      // Five minutes on, no attempt of the process that wrote the database can still be under way.
      const later = {
        keeperhub: { webhookUrl, token: "wfb_test", fetch },
        now: () => endedAt + 300_000,
      };
      const gate = open(copyOfFormat2(t, name).db, later);
      const admin = gate.client().gate;
      const payer = gate.paymentClient({ as: "runner@example.test" });
      await admin.unfreeze("it is over");
      for (const [task, value] of Object.entries({
        unknown: "0.50",
        "in-flight": "0.25",
      })) {
        const twin = {
          ...paymentOf(task, value),
          nonce: paymentOf(`2-${task}`).nonce,
        };
        await assert.rejects(
          payer.submit(twin),
          { code: "keeperhub.payment_pending" },
          task,
        );
      }
      assert.equal(fetch.mock.callCount(), 0);

      assert.equal(
        (await payer.submit(paymentOf("unknown", "0.50"))).receipt
          .execution_ref,
        "kh-e2",
      );
      const { items } = await admin.payments({ outcome: "outcome_unknown" });
      assert.equal(items.length, 1);
      await admin.settlePayment(
        items[0].request_hash,
        { executed: false },
        "KeeperHub has no such run",
      );
      assert.equal(
        (await admin.budgets()).items.find(({ scope }) => scope === "daily")
          .spent_usd,
        "5.75",
      );
      assert.equal(fetch.mock.callCount(), 1);
    });

    test("is refused with the wrong key, and stays as it was", (t) => {
      const { db } = copyOfFormat2(t, name);
      const before = contentsOf(db);
      assert.throws(() => open(db, { signingKey: newSigningKey() }), {
        code: "store_key_mismatch",
      });
      // The tables of history are made before the key is read, and stay empty.
      for (const [table, rows] of Object.entries(contentsOf(db)))
        assert.deepEqual(rows, before[table] ?? [], table);
    });

    test("is migrated once when two gates open it at the same time", async (t) => {
      const { db } = copyOfFormat2(t, name);
      const gates = await Promise.all(
        [1, 2].map(() => openGate(format2Options(sqliteStore(db)))),
      );
      for (const gate of gates) await assertAnswersAsBefore(gate, name);
    });
  });
}

for (const name of ["whole", "rolled-over"]) {
  test(`"${name}" is whole after a SIGKILL just before or just after any commit of its migration`, async (t) => {
    const writes = [];
    const counted = watched(copyOfFormat2(t, name).db, (text, run) => {
      if (isWrite(text)) writes.push(text);
      return run();
    });
    open(counted);
    const ends = writes.flatMap((text, index) =>
      text === "COMMIT" && writes[index - 1] !== text ? [index, index + 1] : [],
    );
    assert.ok(ends.length >= 4);
    const program = fileURLToPath(
      new URL("../support/migrate-until-killed.mjs", import.meta.url),
    );
    for (const count of ends) {
      const { db, path } = copyOfFormat2(t, name);
      const { signal, stderr } = spawnSync(
        process.execPath,
        [program, path, count, 2],
        { encoding: "utf8" },
      );
      assert.equal(signal, "SIGKILL", stderr);
      await assertAnswersAsBefore(open(db), name);
    }
  });
}

test("a gate of format 2 that still runs can read no head that the migration commits", (t) => {
  // That release reads the head under the lock before each write, and refuses a member that it does not know.
  for (const name of names) {
    const { db } = copyOfFormat2(t, name);
    const before = metaOf(db, "head");
    const seen = [];
    open(
      watched(db, (text, run) => {
        const result = run();
        if (text === "COMMIT")
          seen.push([metaOf(db, "head"), metaOf(db, "format_version")]);
        return result;
      }),
    );
    assert.notEqual(seen.at(-1)[0], before);
    for (const [head, format] of seen) {
      assert.deepEqual(
        [JSON.parse(head).checkpoint.format, format],
        head === before ? [undefined, "2"] : [3, "3"],
      );
    }
  }
});
