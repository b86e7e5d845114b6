// What exports, `audit.verify` and a replay must do with the chains that a store holds.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { openGate, replayPolicy, verifyBundle } from "governed-tools";
import {
  DAY,
  newSigningKey,
  officePolicy,
  officeUsers,
  refusedWith,
} from "./gate.mjs";
import { eventsInSequence, pruneAll, rollOver } from "./rollover.mjs";

const START = Date.parse("2030-01-16T12:00:00Z");
const dayOf = (day) => new Date(START + day * DAY).toISOString();

/** `newPlace(t)` gives `{ newStore, query }`. `query` runs SQL on the store. */
export function chainsSuite(name, newPlace) {
  /** Three chains of a day each, under three keys. One session has a call in the first and the last. */
  async function threeChains(t) {
    const { newStore, query } = await newPlace(t);
    let now = START;
    let signingKey = newSigningKey();
    const open = () =>
      openGate({
        signingKey,
        policy: officePolicy(),
        users: officeUsers(),
        now: () => now,
        store: newStore(),
      });
    const gate = await open();
    const admin = gate.client();
    const opened = async (label) =>
      (await admin.proxy.openSession({ label })).session.id;
    const spend = (sessionId, amount) =>
      admin.proxy.check(sessionId, {
        agentName: "bot",
        skillRef: "spend@1",
        input: { amount },
      });
    const archives = [];
    async function nextDay() {
      now += DAY;
      signingKey = newSigningKey();
      archives.push(await rollOver(gate, { signingKey }));
    }
    const long = await opened("long");
    await spend(long, 11);
    await nextDay();
    const short = await opened("short");
    await spend(short, 12);
    await admin.proxy.closeSession(short);
    await nextDay();
    await spend(long, 13);
    const bundle = (options) => text(gate.exportStream(options));
    return { gate, admin, open, query, archives, long, short, bundle };
  }

  const weekly = {
    ...officePolicy(),
    rules: [
      {
        id: "week",
        skills: ["spend@1"],
        over: { sum: "args.amount", max: 30, window: "week" },
        effect: "deny",
      },
    ],
  };

  describe(`the chains ${name}`, () => {
    test("are each exported as they were archived, and with their values", async (t) => {
      const { gate, admin, archives, bundle } = await threeChains(t);
      const { items, prunedBefore } = await admin.gate.chains();
      assert.deepEqual(
        [items.map(({ closedAt }) => closedAt), prunedBefore],
        [[dayOf(1), dayOf(2), null], null],
      );
      const bundles = [];
      for (const [place, { id }] of items.entries()) {
        bundles.push(await bundle({ chain: id }));
        const revealing = await bundle({ chain: id, reveal: "all" });
        assert.ok((await verifyBundle(revealing)).revealed > 0);
        assert.ok(revealing.includes(`amount\\":${11 + place}`));
      }
      assert.deepEqual(bundles.slice(0, 2), archives);
      await eventsInSequence(bundles);
      await assert.rejects(
        async () => bundle({ chain: "" }),
        refusedWith(404, /chain not found/),
      );
      await assert.rejects(
        gate.client({ as: "runner@example.test" }).gate.chains(),
        refusedWith(403),
      );
    });

    test("give a session's bundle for each in which it has events", async (t) => {
      const { admin, long, short, bundle } = await threeChains(t);
      const idsOf = async (sessionId) =>
        (await admin.gate.chains({ sessionId })).items.map(({ id }) => id);
      const [first, second, third] = await idsOf(undefined);
      assert.deepEqual(await idsOf(long), [first, third]);
      assert.deepEqual(await idsOf(short), [second]);
      for (const [options, instanceId, count] of [
        [{ sessionId: long }, third, 1],
        [{ sessionId: long, chain: first }, first, 2],
        [{ sessionId: short }, second, 3],
      ]) {
        const run = await bundle(options);
        assert.equal((await verifyBundle(run)).count, count);
        assert.equal(JSON.parse(run).manifest.instanceId, instanceId);
      }
      await assert.rejects(
        async () => bundle({ sessionId: long, chain: second }),
        refusedWith(404, /session not found/),
      );
    });

    test("are replayed as one, from the gate or from their bundles", async (t) => {
      const { gate, admin, bundle } = await threeChains(t);
      const report = await replayPolicy(weekly, gate);
      assert.deepEqual([report.calls, report.wouldDeny], [3, 1]);
      const bundles = [];
      for (const { id } of (await admin.gate.chains()).items)
        bundles.push(await bundle({ chain: id, reveal: "all" }));
      const pin = { expectedPublicKeyPem: gate.publicKeyPem };
      assert.deepEqual(await replayPolicy(weekly, bundles, pin), report);
      await assert.rejects(
        replayPolicy(weekly, bundles.slice(0, 2), pin),
        /pinned key/,
      );
      await assert.rejects(
        replayPolicy(weekly, bundles.toSpliced(1, 1)),
        /bundle 2 of 2 does not verify: it does not follow/,
      );
    });

    test("say what was pruned", async (t) => {
      const { gate, admin, bundle } = await threeChains(t);
      const [{ id }] = (await admin.gate.chains()).items;
      await gate.prune({ before: dayOf(1.5) });
      const { items, prunedBefore } = await admin.gate.chains();
      assert.deepEqual([items.length, prunedBefore], [2, dayOf(1)]);
      assert.equal((await verifyBundle(await bundle())).prunedBefore, dayOf(1));
      const report = await replayPolicy(weekly, gate);
      assert.deepEqual([report.calls, report.prunedBefore], [2, dayOf(1)]);
      await assert.rejects(async () => bundle({ chain: id }), {
        code: "event_archived",
        message: /were pruned/,
      });
      assert.equal((await admin.audit.verify()).ok, true);
    });

    test("are not called damaged when another gate prunes them under an export", async (t) => {
      const { gate, admin, open } = await threeChains(t);
      const [{ id }] = (await admin.gate.chains()).items;
      const other = await open();
      const reader = gate
        .exportStream({ chain: id, reveal: "all" })
        .getReader();
      await reader.read();
      await pruneAll(other);
      await assert.rejects(
        async () => {
          while (!(await reader.read()).done);
        },
        { code: "event_archived" },
      );
    });

    test("are all read by audit.verify", async (t) => {
      const { admin, query } = await threeChains(t);
      assert.equal((await admin.audit.verify()).ok, true);
      await query("DELETE FROM governed_events WHERE seq = 2");
      const { ok, failedSeq } = await admin.audit.verify();
      assert.deepEqual([ok, failedSeq], [false, "2"]);
    });
  });
}
