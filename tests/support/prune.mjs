// What a store must keep across rollovers, and what a prune must do to it.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DAY, newSigningKey, refusedWith } from "./gate.mjs";
import {
  eventsInSequence,
  officeOn,
  pruneAll,
  rollOver,
  rollOverAndPrune,
} from "./rollover.mjs";

const iso = (ms) => new Date(ms).toISOString();

/** A session with one call, which is closed unless `staysOpen`. */
async function work({ runner }, note, { staysOpen = false } = {}) {
  const { session } = await runner.proxy.openSession({
    label: note,
    context: { ticket: 7 },
  });
  const { checkId } = await runner.proxy.check(session.id, {
    agentName: "bot",
    skillRef: "read@1",
    input: { ticket: 7, note },
  });
  await runner.proxy.record(session.id, { checkId, output: note });
  if (!staysOpen) await runner.proxy.closeSession(session.id);
  return session.id;
}

const notes = async ({ admin }) =>
  (await admin.gate.calls()).items.map(({ input }) => input.note).sort();

const holds = async ({ query }, text) =>
  (await query("SELECT event, private FROM governed_events")).some((row) =>
    `${row.event}${row.private}`.includes(text),
  );

/** `newPlace` is as for `rolloverSuite`. */
export function pruneSuite(name, newPlace) {
  const office = officeOn(newPlace);

  /** Three closed chains, a week apart and each under its own key, with one session each. */
  async function threeWeeks(t) {
    const desk = await office(t);
    const past = { sessions: [], bundles: [], closedAt: [] };
    for (const note of ["week-1", "week-2", "week-3"]) {
      past.sessions.push(await work(desk, note));
      desk.clock.now += 7 * DAY;
      const signingKey = newSigningKey();
      past.bundles.push(await rollOver(desk.gate, { signingKey }));
      past.closedAt.push(desk.clock.now);
      desk.options.signingKey = signingKey;
    }
    return { ...desk, ...past };
  }

  describe(`prune ${name}`, () => {
    test("a rollover deletes nothing, whatever the key", async (t) => {
      const desk = await threeWeeks(t);
      const events = await eventsInSequence([
        ...desk.bundles,
        await desk.bundle(),
      ]);
      const rows = await desk.query("SELECT seq FROM governed_events");
      assert.equal(rows.length, events.length);

      await desk.gate.close();
      await desk.query("DELETE FROM governed_pages");
      const rebuilt = await desk.another();
      assert.deepEqual(await notes(rebuilt), ["week-1", "week-2", "week-3"]);
      const { session } = await rebuilt.admin.proxy.getSession(
        desk.sessions[0],
      );
      assert.equal(session.label, "week-1");
      assert.equal((await pruneAll(rebuilt.gate)).chains, 3);
    });

    test("it takes the chains that closed before the time, and no other", async (t) => {
      const desk = await threeWeeks(t);
      const other = await desk.another();
      assert.equal((await notes(other)).length, 3);
      assert.deepEqual(
        await desk.gate.prune({ before: iso(desk.closedAt[0]) }),
        { chains: 0, events: 0, prunedBefore: null },
      );

      const before = iso(desk.closedAt[1] + 1);
      const report = await desk.gate.prune({ before });
      assert.equal(report.chains, 2);
      assert.equal(report.prunedBefore, iso(desk.closedAt[1]));
      for (const reader of [desk, other]) {
        assert.deepEqual(await notes(reader), ["week-3"]);
        await assert.rejects(
          reader.admin.proxy.getSession(desk.sessions[0]),
          refusedWith(410, /pruned/),
        );
      }
      for (const reader of [desk, other]) {
        const { allowed } = await reader.check("read@1", { ticket: 7 });
        assert.equal(allowed, true);
        assert.equal((await reader.admin.audit.verify()).ok, true);
      }
      assert.deepEqual(
        [await holds(desk, "week-2"), await holds(desk, "week-3")],
        [false, true],
      );

      const again = await other.gate.prune({ before });
      assert.deepEqual(again, { ...report, chains: 0, events: 0 });
      const events = await eventsInSequence([
        ...desk.bundles,
        await desk.bundle(),
      ]);
      assert.deepEqual(
        events
          .filter(({ event_type }) => event_type === "audit.pruned")
          .map(({ payload }) => payload),
        [
          {
            before: report.prunedBefore,
            throughSeq: Number(JSON.parse(desk.bundles[1]).manifest.lastSeq),
          },
        ],
      );
    });

    test("it leaves a chain that is in no archive", async (t) => {
      const desk = await office(t);
      await work(desk, "unarchived");
      const archive = () => Promise.reject(new Error("the bucket is full"));
      await assert.rejects(desk.gate.rollover({ archive }));
      assert.equal((await pruneAll(desk.gate)).events, 0);
      await eventsInSequence([await rollOver(desk.gate), await desk.bundle()]);
    });

    test("it leaves no gap where the clock was set back", async (t) => {
      const desk = await office(t);
      await work(desk, "first");
      await rollOver(desk.gate);
      desk.clock.now -= 30 * DAY;
      await rollOver(desk.gate);
      desk.clock.now += 30 * DAY;
      const report = await desk.gate.prune({
        before: iso(desk.clock.now - DAY),
      });
      assert.equal(report.chains, 0);
      assert.deepEqual(await notes(desk), ["first"]);
    });

    test("a chain that closed while the clock was far ahead goes with the next", async (t) => {
      const desk = await office(t);
      const prune = () => desk.gate.prune({ before: iso(desk.clock.now + 1) });
      desk.clock.now += 3650 * DAY;
      await rollOver(desk.gate);
      desk.clock.now -= 3650 * DAY;
      assert.equal((await prune()).chains, 0);
      await rollOver(desk.gate);
      assert.equal((await prune()).chains, 2);
    });

    test("what it kept goes with a later one, once that has ended", async (t) => {
      const desk = await office(t);
      const id = await work(desk, "long-lived", { staysOpen: true });
      await rollOverAndPrune(desk.gate, { signingKey: newSigningKey() });
      await rollOverAndPrune(desk.gate, { signingKey: newSigningKey() });
      const { session } = await desk.admin.proxy.getSession(id);
      assert.equal(session.label, "long-lived");

      await desk.runner.proxy.closeSession(id);
      await rollOverAndPrune(desk.gate);
      assert.equal(await holds(desk, "long-lived"), false);
    });

    test("a chain that closes while the clock is behind has the time of its latest event", async (t) => {
      const desk = await office(t);
      desk.clock.now += DAY;
      const workedAt = desk.clock.now;
      await work(desk, "fresh");
      desk.clock.now -= 2000 * DAY;
      await rollOver(desk.gate);
      desk.clock.now = workedAt + DAY;
      const report = await desk.gate.prune({ before: iso(workedAt - DAY) });
      assert.equal(report.chains, 0);
      assert.equal((await pruneAll(desk.gate)).prunedBefore, iso(workedAt));
    });

    test("an event that waits for its receiver can still be erased", async (t) => {
      const desk = await office(t);
      const fetch = async () => new Response("", { status: 503 });
      const notify = [{ url: "http://receiver.invalid", fetch }];
      const { gate, runner, admin } = await desk.another({ notify });
      const subject = "customer-7";
      const { session } = await runner.proxy.openSession({
        label: "l",
        subject,
      });
      await runner.proxy.check(session.id, {
        agentName: "bot",
        skillRef: "pay@1",
        input: { amount: 5, note: "undelivered" },
      });
      await runner.proxy.closeSession(session.id);
      await rollOverAndPrune(gate);
      const wasHeld = await holds(desk, "undelivered");
      const { sessions } = await admin.gate.erase({ subject }, "they asked");
      await gate.close();
      assert.deepEqual([wasHeld, sessions], [true, 1]);
      assert.equal(await holds(desk, "undelivered"), false);
    });

    test("a call that stays keeps its approval and its record, also for a rebuild", async (t) => {
      const desk = await office(t);
      const { proxy } = desk.runner;
      const pay = (amount) =>
        proxy.check(desk.sessionId, {
          agentName: "bot",
          skillRef: "pay@1",
          input: { amount },
          callRef: `pay-${amount}`,
        });
      async function approvedCall(amount) {
        const { approvalId } = await pay(amount);
        await desk.as("first").approvals.decide(approvalId, "approved");
        return (await pay(amount)).checkId;
      }
      await approvedCall(5);
      const checkId = await approvedCall(6);
      await proxy.record(desk.sessionId, { checkId, output: "paid" });
      desk.clock.now += 2 * DAY;
      await rollOver(desk.gate);
      await proxy.record(desk.sessionId, { checkId, output: "a repeat" });
      const shown = async ({ admin }) => ({
        calls: (await admin.gate.calls()).items.filter(
          ({ outcome }) => outcome !== "asked",
        ),
        approvals: (await admin.gate.approvals()).items,
      });
      const before = await shown(desk);
      assert.deepEqual(
        before.calls.map(({ outcome, approvers }) => [
          outcome,
          approvers.length,
        ]),
        [
          ["succeeded", 1],
          ["unrecorded", 1],
        ],
      );
      await pruneAll(desk.gate);
      assert.deepEqual(await shown(desk), before);

      await desk.gate.close();
      await desk.query("DELETE FROM governed_links");
      assert.deepEqual(await shown(await desk.another()), before);
    });

    test("a row that was erased under a key in between can still be read", async (t) => {
      const desk = await office(t);
      const sessionId = await work(desk, "to-erase");
      await rollOver(desk.gate, { signingKey: newSigningKey() });
      await desk.admin.gate.erase({ sessionId }, "they asked");
      await rollOver(desk.gate, { signingKey: newSigningKey() });
      const { auditEvents } = await desk.admin.proxy.getSession(sessionId);
      assert.equal(auditEvents.at(-1).event_type, "proxy.session.erased");
      assert.equal((await pruneAll(desk.gate)).chains, 2);
    });

    test("two at once delete each event once, while others read", async (t) => {
      const desk = await office(t);
      const other = await desk.another();
      for (let count = 0; count < 40; count++) await work(desk, "old");
      await rollOver(desk.gate);
      let isPruning = true;
      const reading = (async () => {
        while (isPruning) {
          await other.admin.gate.calls({ limit: 5 });
          await new Promise(setImmediate);
        }
      })();
      const reports = await Promise.all([
        pruneAll(desk.gate),
        pruneAll(other.gate),
      ]).finally(() => {
        isPruning = false;
      });
      await reading;
      assert.deepEqual(reports.map(({ chains }) => chains).sort(), [0, 1]);
      assert.equal(await holds(desk, '"old"'), false);
    });

    test("the snapshot is the state as of the last rollover, and no more", async (t) => {
      const desk = await office(t);
      const open = () => desk.runner.proxy.openSession({ label: "open" });
      const fill = () => Promise.all(Array.from({ length: 400 }, open));
      const hashesIn = async (table) =>
        (await desk.query(`SELECT hash FROM ${table} ORDER BY hash`)).map(
          ({ hash }) => hash,
        );
      await fill();
      await rollOver(desk.gate);
      await fill();
      await desk.check("spend@1", { amount: 60 });
      let pagesAtClose;
      await desk.gate.rollover({
        async archive(bundle) {
          pagesAtClose = await hashesIn("governed_pages");
          await new Response(bundle).text();
          await fill();
        },
      });
      assert.ok(pagesAtClose.length > 16, "it takes several slices");
      assert.deepEqual(await hashesIn("governed_snapshot"), pagesAtClose);

      await desk.gate.close();
      await desk.query("DELETE FROM governed_pages");
      const { check } = await desk.another();
      assert.equal((await check("spend@1", { amount: 41 })).allowed, false);
    });

    test("a rollover replaces a snapshot that is damaged", async (t) => {
      const desk = await office(t);
      await rollOver(desk.gate);
      await desk.query("UPDATE governed_snapshot SET page = page || ' '");
      await rollOver(desk.gate);
      await desk.gate.close();
      await desk.query("DELETE FROM governed_pages");
      const { check } = await desk.another();
      assert.equal((await check("read@1", { ticket: 7 })).allowed, true);
    });
  });
}
