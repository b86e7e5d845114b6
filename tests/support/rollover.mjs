// What a rollover must do, on any store that a gate in this process can open.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { openGate, verifyBundle } from "governed-tools";
import { officialVerdict } from "./bundles.mjs";
import {
  DAY,
  newSigningKey,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
  refusedWith,
} from "./gate.mjs";

/** Rolls the gate over, and gives the closed chain's bundle. */
export async function rollOver(gate, options = {}) {
  let bundle;
  await gate.rollover({
    ...options,
    archive: async (stream) => {
      bundle = await text(stream);
    },
  });
  return bundle;
}

/** Prunes every archived chain. */
export const pruneAll = (gate) =>
  gate.prune({ before: "9999-01-01T00:00:00Z" });

/** Works like `rollOver`, and then prunes that chain and all before it. */
export async function rollOverAndPrune(gate, options) {
  const bundle = await rollOver(gate, options);
  await pruneAll(gate);
  return bundle;
}

/** Both verifiers accept each bundle, and each begins where the one before it ends. Gives all their events. */
export async function eventsInSequence(bundles) {
  let before;
  for (const bundle of bundles) {
    assert.equal((await officialVerdict(bundle)).ok, true);
    const verdict = await verifyBundle(bundle);
    assert.equal(verdict.previousHeadHash, before?.headHash);
    if (before) assert.equal(before.nextKeyFingerprint, verdict.keyFingerprint);
    before = verdict;
  }
  const events = bundles.flatMap((bundle) => JSON.parse(bundle).events);
  assert.deepEqual(
    events.map(({ seq }) => Number(seq)),
    events.map((_, index) => index + 1),
  );
  return events;
}

const policy = () => ({
  ...officePolicy(),
  rules: [
    {
      id: "own-ticket",
      skills: ["read@1"],
      when: "args.ticket != context.ticket",
      effect: "deny",
    },
    {
      id: "per-amount",
      skills: ["spend@1"],
      over: { per: "args.amount", max: 100_000, window: "lifetime" },
      effect: "deny",
    },
  ],
});

/** `newPlace(t)` gives `{ newStore, query }`, or nothing for a gate in memory. `query` runs SQL on the store. */
export function officeOn(newPlace) {
  return async (t) => {
    const { newStore, query } = (await newPlace?.(t)) ?? {};
    const clock = { now: Date.parse("2030-01-16T12:00:00Z") };
    const options = {
      signingKey: newSigningKey(),
      policy: policy(),
      payments: officePayments(),
      users: officeUsers(),
      now: () => clock.now,
    };
    async function open(changes, sessionId) {
      const gate = await openGate({
        ...options,
        ...changes,
        ...(newStore && { store: newStore() }),
      });
      const as = (user) =>
        gate.client({ as: `${user}@example.test`, retries: 0 });
      const runner = as("runner");
      const opening = { label: "work", context: { ticket: 7 } };
      const id =
        sessionId ?? (await runner.proxy.openSession(opening)).session.id;
      const check = (skillRef, input) =>
        runner.proxy.check(id, { agentName: "bot", skillRef, input });
      const another = (more) => open(more, id);
      const bundle = () => text(gate.exportStream());
      return {
        gate,
        as,
        runner,
        admin: gate.client(),
        sessionId: id,
        check,
        another,
        bundle,
      };
    }
    return { ...(await open()), clock, options, query };
  };
}

/** `newPlace` is as for `officeOn`. */
export function rolloverSuite(name, newPlace) {
  const office = officeOn(newPlace);
  const used = async ({ admin }) =>
    (await admin.gate.quotas()).items.find(({ skill }) => skill === "spend@1")
      .used;
  const onStore = { skip: !newPlace && "it needs a store" };

  describe(`rollover ${name}`, () => {
    test("state and ids carry over, under a new key", async (t) => {
      const desk = await office(t);
      const { checkId } = await desk.check("spend@1", { amount: 60 });
      const { approvalId } = await desk.check("pay@1", { amount: 5 });
      const rejected = await desk.check("pay@1", { amount: 6 });
      await desk
        .as("first")
        .approvals.decide(rejected.approvalId, "rejected", "not this one");
      const [payment, payer] = [paymentOf("1.00"), desk.gate.paymentClient()];
      const idempotencyKey = "key-of-one-payment";
      const paid = await payer.submit(payment, { idempotencyKey });
      const { apiKey } = await desk.admin.users.create({
        email: "new@example.test",
      });
      const oldKey = desk.gate.publicKeyPem;

      const closed = await rollOverAndPrune(desk.gate, {
        signingKey: newSigningKey(),
      });

      assert.notEqual(desk.gate.publicKeyPem, oldKey);
      assert.equal(
        (await verifyBundle(closed, { expectedPublicKeyPem: oldKey })).ok,
        true,
      );
      assert.equal(
        (await desk.check("spend@1", { amount: 41 })).allowed,
        false,
      );
      assert.equal((await desk.check("read@1", { ticket: 7 })).allowed, true);
      assert.equal(
        (await desk.check("read@1", { ticket: 8 })).ruleId,
        "own-ticket",
      );
      await desk.runner.proxy.record(desk.sessionId, {
        checkId,
        output: "late",
      });
      assert.equal(
        (await desk.as("first").gate.review(approvalId)).entry.progress.status,
        "pending",
      );
      await desk.as("first").approvals.decide(approvalId, "approved");
      assert.equal((await desk.check("pay@1", { amount: 5 })).allowed, true);
      assert.match(
        (await desk.check("pay@1", { amount: 6 })).reason,
        /not this one/,
      );
      assert.deepEqual(await payer.submit(payment, { idempotencyKey }), paid);
      await assert.rejects(payer.submit(payment), /nonce/);
      const me = await desk.gate.fetch("/api/gate/me", {
        headers: { authorization: `Bearer ${apiKey}` },
      });
      assert.equal(me.status, 200);
      assert.equal((await desk.admin.audit.verify()).ok, true);

      const current = await desk.bundle();
      await eventsInSequence([closed, current]);
      const { previous } = JSON.parse(current).events[0].payload;
      assert.equal(previous.instanceId, JSON.parse(closed).manifest.instanceId);
      if (desk.query) assert.match(previous.snapshotSha256, /^[0-9a-f]{64}$/);
      else assert.equal(previous.snapshotSha256, null);
    });

    test("what has ended is pruned, and reads say so", async (t) => {
      const desk = await office(t);
      const { session } = await desk.runner.proxy.openSession({
        label: "long gone",
      });
      await desk.runner.proxy.check(session.id, {
        agentName: "bot",
        skillRef: "pay@1",
        input: { amount: 1 },
      });
      await desk.runner.proxy.closeSession(session.id);
      await desk.gate.paymentClient().submit(paymentOf("1.00"));
      await desk.check("spend@1", { amount: 1 });
      desk.clock.now += 2 * DAY;
      const bundles = [
        await rollOver(desk.gate),
        await rollOverAndPrune(desk.gate, { signingKey: newSigningKey() }),
      ];
      await desk.check("spend@1", { amount: 2 });

      await assert.rejects(
        desk.admin.proxy.getSession(session.id),
        refusedWith(410, /event_archived/),
      );
      await desk.admin.gate.erase({ sessionId: session.id }, "they asked");
      const listed = async (list) => (await desk.admin.gate[list]()).items;
      assert.deepEqual(
        (await listed("sessions")).map(({ session }) => session.label),
        ["work"],
      );
      assert.deepEqual(
        (await listed("calls")).map(({ input }) => input),
        [{ amount: 2 }],
      );
      assert.deepEqual(
        [await listed("approvals"), await listed("payments")],
        [[], []],
      );
      assert.deepEqual(
        (await listed("ruleTotals")).map(({ per }) => per).sort(),
        ['["2"]', null],
      );
      assert.equal((await desk.gate.fetch("/v1/healthz")).status, 200);
      const run = await text(
        desk.gate.exportStream({ sessionId: desk.sessionId }),
      );
      assert.deepEqual(
        [(await officialVerdict(run)).ok, JSON.parse(run).events.length],
        [true, 1],
      );
      await eventsInSequence([...bundles, await desk.bundle()]);
      if (!desk.query) return;
      const kept = await desk.query(
        "SELECT event FROM governed_events ORDER BY seq",
      );
      assert.deepEqual(
        kept.slice(0, 2).map(({ event }) => JSON.parse(event).event_type),
        ["proxy.session.opened", "audit.genesis"],
      );
    });

    test("a payment's decisions are kept for as long as its latest approval", async (t) => {
      const desk = await office(t);
      const { gate, admin, as } = await desk.another({
        paymentApproval: { expiresInMs: 7 * DAY },
      });
      const payer = gate.paymentClient();
      const [afresh, frozen, used] = ["3", "4", "5"].map((value) =>
        paymentOf(value),
      );
      const approved = async (request, voter) => {
        const answer = await payer.submit(request);
        await as(voter).approvals.decide(answer.approvalId, "approved");
        return answer;
      };
      await approved(afresh, "first");
      await admin.users.remove("first@example.test");
      const asked = [
        await payer.submit(afresh),
        await approved(frozen, "second"),
        await approved(used, "second"),
      ];
      await payer.submit(used);
      await admin.gate.freeze("incident");
      await payer.submit(frozen);
      desk.clock.now += 2 * DAY;
      await rollOverAndPrune(gate);

      const reviews = await Promise.all(
        asked.map(({ approvalId }) => admin.gate.review(approvalId)),
      );
      assert.deepEqual(
        reviews.map(({ entry }) => entry.progress.status),
        ["pending", "approved", "used"],
      );
      assert.equal((await admin.gate.payments()).items.length, 3);
    });

    test("calls go on meanwhile, and each is in exactly one bundle", async (t) => {
      const desk = await office(t);
      const other = desk.query ? await desk.another() : desk;
      let [isRolling, calls] = [true, 0];
      const keepCalling = async ({ check }) => {
        for (; isRolling; calls++) {
          assert.equal(
            (await check("spend@1", { amount: 2 ** -10 })).allowed,
            true,
          );
          await new Promise(setImmediate);
        }
      };
      const callers = Promise.all([desk, other, desk, other].map(keepCalling));
      const bundles = [
        await rollOverAndPrune(desk.gate),
        await rollOverAndPrune(other.gate),
      ];
      isRolling = false;
      await callers;

      const events = await eventsInSequence([...bundles, await desk.bundle()]);
      assert.equal(
        events.filter(({ event_type }) => event_type === "proxy.check.allowed")
          .length,
        calls,
      );
      assert.equal(await used(other), calls * 2 ** -10);
    });

    test("an archive that fails or stops reading loses nothing", async (t) => {
      const desk = await office(t);
      await desk.check("spend@1", { amount: 60 });
      const signingKey = newSigningKey();
      const failing = () => Promise.reject(new Error("the bucket is full"));
      await assert.rejects(
        desk.gate.rollover({ signingKey, archive: failing }),
        {
          code: "rollover_unfinished",
          message: /the bucket is full/,
        },
      );
      await assert.rejects(
        desk.gate.rollover({ archive: async () => {} }),
        /must read the whole bundle/,
      );
      await assert.rejects(
        rollOver(desk.gate, { signingKey: newSigningKey() }),
        /signingKey/,
      );

      const next = desk.query ? await desk.another({ signingKey }) : desk;
      if (desk.query)
        assert.match(next.gate.warnings.join(), /a rollover is unfinished/);
      assert.equal((await next.check("read@1", { ticket: 7 })).allowed, true);
      assert.equal((await next.admin.gate.calls()).items.length, 2);
      await eventsInSequence([await rollOver(next.gate), await next.bundle()]);
      assert.equal(await used(next), 60);
    });

    test(
      "a gate with the old key refuses until it is reloaded",
      onStore,
      async (t) => {
        const desk = await office(t);
        const [other, signingKey] = [await desk.another(), newSigningKey()];
        await assert.rejects(
          other.gate.reload({ ...desk.options, signingKey }),
          {
            code: "store_key_mismatch",
          },
        );
        await rollOver(desk.gate, { signingKey });
        await assert.rejects(other.check("read@1", { ticket: 7 }), {
          code: "store_key_mismatch",
        });
        await assert.rejects(desk.another(), { code: "store_key_mismatch" });
        await other.gate.reload({ ...desk.options, signingKey });
        assert.equal(
          (await other.check("read@1", { ticket: 7 })).allowed,
          true,
        );
        assert.equal(other.gate.publicKeyPem, desk.gate.publicKeyPem);
      },
    );

    test(
      "the state is rebuilt from the snapshot, and only from the true one",
      onStore,
      async (t) => {
        const desk = await office(t);
        await desk.check("spend@1", { amount: 60 });
        await rollOver(desk.gate);
        await desk.check("spend@1", { amount: 30 });
        await desk.gate.close();
        await desk.query("DELETE FROM governed_pages");
        const rebuilt = await desk.another();
        assert.equal(await used(rebuilt), 90);
        await rollOver(rebuilt.gate);
        await rebuilt.gate.close();

        await desk.query("DELETE FROM governed_pages");
        const again = await desk.another();
        assert.equal(await used(again), 90);
        await again.gate.close();
        await desk.query("DELETE FROM governed_pages");
        await desk.query("UPDATE governed_snapshot SET page = page || ' '");
        await assert.rejects(desk.another(), { code: "store_corrupt" });
      },
    );

    test(
      "a session's context cannot be changed or deleted once it is carried over",
      onStore,
      async (t) => {
        const desk = await office(t);
        await rollOverAndPrune(desk.gate);
        await desk.query(
          `UPDATE governed_events SET private = replace(private, '"ticket":7', '"ticket":8')`,
        );
        await assert.rejects(
          (await desk.another()).check("read@1", { ticket: 8 }),
          { code: "store_corrupt" },
        );
        await desk.query("DELETE FROM governed_events WHERE private <> ''");
        await assert.rejects(
          (await desk.another()).check("read@1", { ticket: 8 }),
          refusedWith(410),
        );
      },
    );
  });
}
