// What a store of format 2 keeps where, once it is upgraded.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { applyPolicy, createGate, sqliteStore } from "governed-tools";
import { guess, options, policy } from "../fixtures/old-keep/options.mjs";
import {
  contentsOf,
  openDatabase,
  scratchDatabasePath,
} from "../support/databases.mjs";
import { newSigningKey } from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";

const fixture = (name) =>
  new URL(`../fixtures/old-keep/${name}`, import.meta.url);

/** Format 2's hash of a call, in which each part follows its length. Its first digits may be left out. */
function unsaltedDigest(sessionId, input) {
  const hash = createHash("sha256");
  for (const part of [sessionId, "bot", "unlock@1", JSON.stringify(input)]) {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(part.length);
    hash.update(length).update(part);
  }
  return hash.digest("hex").slice(4, 32);
}

for (const name of ["whole", "rolled-over"]) {
  const sessionId = readFileSync(fixture(`${name}.session`), "utf8");

  function copy(t) {
    const path = scratchDatabasePath(t);
    copyFileSync(fixture(`${name}.sqlite`), path);
    const db = openDatabase(path);
    const open = (changes) => {
      const gate = createGate({ ...options(sqliteStore(db)), ...changes });
      const client = gate.client();
      const check = (skillRef, input) =>
        client.proxy.check(sessionId, { agentName: "bot", skillRef, input });
      return { gate, client, check };
    };
    return { db, open };
  }

  /** Calls each skill, and returns the values that this puts on the chain. */
  async function onChain({ gate, client, check }) {
    for (const skill of ["unnamed", "open", "half", "mixed"]) {
      const { checkId } = await check(`${skill}@1`, { is: `${skill} input` });
      const output = `${skill} output`;
      await client.proxy.record(sessionId, { checkId, output });
    }
    return gate.exportBundle().match(/\w+ (in|out)put/g);
  }

  describe(`a store of format 2 that is ${name}`, () => {
    test("keeps on the chain only what its policy names as chain", async (t) => {
      const { open } = copy(t);
      const first = open();
      assert.deepEqual(await onChain(first), [
        "open input",
        "open output",
        "mixed input",
      ]);
      const { count } = await first.client.audit.verify();
      await first.gate.close();
      assert.equal((await open().client.audit.verify()).count, count);
    });

    test("does not go back to the chain at a restart, once an administrator has ended that", async (t) => {
      const { open } = copy(t);
      const first = open();
      const stricter = policy();
      stricter.skills["open@1"] = stricter.skills["mixed@1"] = {};
      await applyPolicy(first.client, stricter);
      await first.gate.close();
      assert.equal(await onChain(open()), null);
    });

    test("holds to its approvals and references, after a change of key and a rebuild too", async (t) => {
      const { db, open } = copy(t);
      const first = open();
      const { approvalId } = await first.check("unlock@1", { pin: "new" });
      const signingKey = newSigningKey();
      await rollOver(first.gate, { signingKey });
      await first.gate.close();
      db.exec("DELETE FROM governed_pages");

      const { client, check } = open({ signingKey });
      assert.equal((await check("unlock@1", guess)).code, "approval_rejected");
      assert.equal(
        (await check("unlock@1", { pin: "new" })).approvalId,
        approvalId,
      );
      assert.equal(
        (await check("unlock@1", { pin: "approved" })).allowed,
        true,
      );
      assert.equal(
        (await check("unlock@1", { pin: "approved" })).allowed,
        false,
      );
      const again = { label: "old", externalRef: "ticket-1", reuse: true };
      assert.equal(
        (await client.proxy.openSession(again)).session.id,
        sessionId,
      );
    });

    for (const rollsOver of [false, true]) {
      test(`confirms no guess of what is erased${rollsOver ? " after a rollover" : ""}`, async (t) => {
        const { db, open } = copy(t);
        const holds = (text) => JSON.stringify(contentsOf(db)).includes(text);
        assert.ok(holds(unsaltedDigest(sessionId, guess)));
        const { gate, client } = open();
        if (rollsOver) await rollOver(gate);
        await client.gate.erase({ sessionId }, "asked");
        assert.ok(!holds(unsaltedDigest(sessionId, guess)));
        assert.ok(!holds('\\"4711\\"'));

        await gate.close();
        db.exec("DELETE FROM governed_pages");
        assert.equal((await open().client.audit.verify()).ok, true);
      });
    }
  });
}
