// What history must do on every store: its lists, and its tables where a test can reach them.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DAY, newSigningKey, paymentOf, refusedWith } from "./gate.mjs";
import { everyPage, inParallel, post } from "./gate-requests.mjs";
import { officeOn, pruneAll, rollOver } from "./rollover.mjs";

const TABLES = ["sessions", "calls", "approvals", "payments", "hours", "links"];
const LISTS = ["sessions", "calls", "approvals", "payments"];

async function openFor(client, subject, onBehalfOf) {
  const { session } = await client.proxy.openSession({
    label: "Secret label",
    externalRef: "Secret ref",
    context: { ticket: 7 },
    subject,
    onBehalfOf,
  });
  const { id } = session;
  const check = (skillRef, input, agentName = "bot") =>
    client.proxy.check(id, { agentName, skillRef, input });
  return { id, check, close: () => client.proxy.closeSession(id) };
}

const amountsOf = async (client, filters) =>
  (await client.gate.calls(filters)).items.map(({ input }) => input.amount);

/** `office(t)` is the store suite's, which reaches a gate only through `fetch`. */
export function listTests(office) {
  test("calls and sessions are found by subject, person and user", async (t) => {
    const { runner, admin } = await office(t);
    const ann = "ann@example.test";
    const sessions = [
      await openFor(runner, "Zelda", ann),
      await openFor(runner, "Yves", ann),
      await openFor(admin, "Zelda"),
    ];
    for (const amount of [0, 1, 2, 3, 4, 5])
      await sessions[amount % 3].check("spend@1", { amount });
    await sessions[1].close();

    for (const [reader, filters, amounts] of [
      [admin, { subject: "Zelda" }, [5, 3, 2, 0]],
      [admin, { subject: "zelda" }, []],
      [admin, { onBehalfOf: ann }, [4, 3, 1, 0]],
      [admin, { subject: "Zelda", onBehalfOf: ann }, [3, 0]],
      [admin, { subject: "Zelda", user: "Runner@example.test" }, [3, 0]],
      [admin, { subject: "Yves", from: "2000-01-01T00:00:00Z" }, [4, 1]],
      [admin, { subject: "Yves", to: "2000-01-01T00:00:00Z" }, []],
      [runner, { subject: "Zelda" }, [3, 0]],
    ])
      assert.deepEqual(
        [filters, await amountsOf(reader, filters)],
        [filters, amounts],
      );
    for (const [filters, places] of [
      [{ subject: "Zelda" }, [2, 0]],
      [{ subject: "Zelda", user: "runner@example.test" }, [0]],
      [{ onBehalfOf: ann, status: "open" }, [0]],
      [{ status: "closed", skill: "spend@1", agent: "bot" }, [1]],
    ]) {
      const { items } = await admin.gate.sessions(filters);
      assert.deepEqual(
        items.map(({ session }) => session.id),
        places.map((place) => sessions[place].id),
      );
    }

    await admin.gate.erase({ subject: "Zelda" }, "they asked");
    for (const subject of ["Zelda", "erased"])
      assert.deepEqual(await amountsOf(admin, { subject }), []);
    assert.deepEqual(await amountsOf(admin, { onBehalfOf: ann }), [4, 1]);
    assert.equal((await admin.audit.verify()).ok, true);
  });

  test("a long or odd name is listed and found as it was sent", async (t) => {
    const { admin } = await office(t);
    const session = await openFor(admin);
    const long = "漢".repeat(250);
    const names = [
      long,
      "a\x01\nb",
      `'"\\ TENANT governed_ [$1] ?`,
      "sha256:0",
    ];
    for (const name of names) await session.check("read@1", {}, name);
    for (const name of names) {
      const { items } = await admin.gate.calls({ agent: name });
      assert.deepEqual(
        items.map(({ agent }) => agent),
        [name],
      );
    }
    assert.equal((await admin.audit.verify()).ok, true);
  });
}

/** Leaves a row in every table, and a call that people approved. */
async function work(desk) {
  const session = await openFor(
    desk.runner,
    "Secret subject",
    "secret@example.test",
  );
  const input = { amount: 5, to: "Secret payee" };
  const { approvalId } = await session.check("wire@1", input);
  for (const voter of ["first", "second"])
    await desk.as(voter).approvals.decide(approvalId, "approved");
  const { checkId } = await session.check("wire@1", input);
  await desk.runner.proxy.record(session.id, {
    checkId,
    output: "Secret result",
  });
  await session.check("wipe@1", input);
  const unanswered = await session.check("pay@1", input);
  for (const value of ["1.00", "3.00"])
    await desk.gate.paymentClient().submit(paymentOf(value));
  await session.close();
  return { session, checkId, approvalId, unansweredId: unanswered.approvalId };
}

const listsOf = ({ admin }) =>
  Promise.all([...LISTS, "stats"].map((list) => admin.gate[list]()));

async function tablesOf({ query }) {
  const tables = {};
  for (const table of TABLES)
    tables[table] = await query(
      `SELECT * FROM governed_${table} ORDER BY seq${table === "links" ? ", list" : ""}`,
    );
  return tables;
}

/** Makes each kind of read and write that history has, for a test of the statements' plans. */
export async function useEveryStatement(desk) {
  const { session, approvalId } = await work(desk);
  const from = "2020-01-01T00:00:00Z";
  for (const reader of [desk.admin, desk.runner]) {
    for (const filters of [
      {},
      { agent: "bot" },
      { subject: "Secret subject", skill: "wire@1" },
    ]) {
      await reader.gate.calls(filters);
      await reader.gate.sessions(filters);
    }
    for (const filters of [
      { outcome: "failed" },
      { ruleId: "none" },
      { from },
      { sessionId: session.id },
    ])
      await reader.gate.calls(filters);
    await reader.gate.approvals({ status: "used" });
  }
  const { items } = await desk.admin.gate.payments({ agent: "payer" });
  await desk.admin.gate.paymentEvents(items[0].request_hash);
  await desk.admin.gate.review(approvalId);
  await desk.admin.gate.stats();
  await desk.admin.audit.verify();
  await desk.admin.gate.erase({ subject: "Secret subject" }, "they asked");
  await rollOver(desk.gate);
  desk.clock.now += 9 * DAY;
  await pruneAll(desk.gate);
}

/** Stops the gate, and opens one that has to build history again. */
async function rebuilt(desk, options) {
  await desk.gate.close();
  await desk.query("DELETE FROM governed_links");
  return desk.another(options);
}

/** `newPlace` is as for `officeOn`. */
export function historySuite(name, newPlace) {
  const office = officeOn(newPlace);
  const onStore = { skip: !newPlace && "it needs a store" };

  describe(`history ${name}`, () => {
    test("a call says for whom it was, who approved it and under which policy, after a change of key too", async (t) => {
      const desk = await office(t);
      const { checkId, approvalId, unansweredId } = await work(desk);
      const { events } = JSON.parse(await desk.bundle());
      if (desk.query)
        await rollOver(desk.gate, { signingKey: newSigningKey() });

      const page = await desk.admin.gate.calls({
        subject: "Secret subject",
        outcome: "succeeded",
      });
      const [{ id, user, subject, onBehalfOf, approvers, policyHash }] =
        page.items;
      assert.deepEqual(
        [id, user, subject, onBehalfOf, approvers, page.prunedBefore],
        [
          checkId,
          "runner@example.test",
          "Secret subject",
          "secret@example.test",
          ["first@example.test", "second@example.test"],
          null,
        ],
      );
      assert.match(policyHash, /^[0-9a-f]{64}$/);
      assert.equal(
        policyHash,
        events.find((event) => event.id === id).payload.policyHash,
      );
      const { approval } = await desk.as("third").approvals.get(approvalId);
      assert.deepEqual(
        [approval.status, approval.on_behalf_of, approval.decisions.length],
        ["used", "secret@example.test", 2],
      );
      const { items, total } = await desk.admin.gate.approvals({
        status: "expired",
      });
      assert.deepEqual(
        [total, items[0].id, items[0].expiry_cause],
        [1, unansweredId, "session_closed"],
      );
    });

    test("a prune is said, takes its rows, and spares what later calls need", async (t) => {
      const desk = await office(t);
      const gone = await work(desk);
      const lasting = await openFor(desk.runner, "Zelda");
      await lasting.check("spend@1", { amount: 1 });
      const { approvalId } = await lasting.check("pay@1", { amount: 2 });
      await desk.as("first").approvals.decide(approvalId, "approved");
      desk.clock.now += 1;
      const rolledAt = new Date(desk.clock.now).toISOString();
      await rollOver(desk.gate);
      await lasting.check("pay@1", { amount: 2 });
      await lasting.close();
      desk.clock.now += 9 * DAY;
      await pruneAll(desk.gate);

      for (const list of LISTS)
        assert.equal((await desk.admin.gate[list]()).prunedBefore, rolledAt);
      const { items } = await desk.runner.gate.calls({ subject: "Zelda" });
      assert.deepEqual(
        [items[0].input, items[0].approvers],
        [{ amount: 2 }, ["first@example.test"]],
      );
      assert.equal((await desk.admin.audit.verify()).ok, true);
      if (!desk.query) return;
      assert.equal(items.length, 1);
      for (const read of [
        () => desk.admin.proxy.getSession(gone.session.id),
        () => desk.admin.approvals.get(gone.approvalId),
      ])
        await assert.rejects(read, refusedWith(410, /event_archived/));
      const tables = await tablesOf(desk);
      assert.deepEqual([tables.calls.length, tables.hours.length], [1, 1]);
      const kept = new Set(
        (await desk.query("SELECT seq FROM governed_events")).map(
          ({ seq }) => seq,
        ),
      );
      assert.deepEqual(
        tables.links.filter(
          ({ list, seq }) => list !== "built" && !kept.has(seq),
        ),
        [],
      );
    });

    test("a rare call is found among thousands, and every page joins the next", async (t) => {
      const desk = await office(t);
      const rare = await openFor(desk.admin, "Zelda");
      await rare.check("spend@1", { amount: 1 });
      await inParallel(2_100, () => desk.check("spend@1", { amount: 0 }));
      await rare.check("spend@1", { amount: 2 });
      for (const filters of [
        {},
        { skill: "spend@1" },
        { agent: "bot", outcome: "unrecorded" },
      ])
        assert.deepEqual(
          await amountsOf(desk.admin, { ...filters, subject: "Zelda" }),
          [2, 1],
        );
      const pages = await everyPage((cursor) =>
        desk.runner.gate.calls({ skill: "spend@1", cursor, limit: 200 }),
      );
      const ids = pages.flat().map(({ id }) => id);
      assert.deepEqual([ids.length, new Set(ids).size], [2_100, 2_100]);
    });

    test("an approval that is given back as its session closes has expired", async (t) => {
      const desk = await office(t);
      const { approvalId } = await desk.check("pay@1", { amount: 1 });
      await desk.as("first").approvals.decide(approvalId, "approved");
      const claim = "the-claim-of-one-call";
      const send = (action, ...rest) =>
        post(
          desk.gate,
          "runner",
          `/api/proxy/sessions/${desk.sessionId}/${action}`,
          ...rest,
        );
      const call = {
        agentName: "bot",
        skillRef: "pay@1",
        input: { amount: 1 },
      };
      await send("check", call, { "idempotency-key": claim });
      await Promise.all([send("release", { claim }), send("close", {})]);
      const { items } = await desk.admin.gate.approvals({ status: "expired" });
      assert.deepEqual(
        items.map(({ id }) => id),
        [approvalId],
      );
      assert.equal((await desk.admin.audit.verify()).ok, true);
    });

    test(
      "the tables can be read with SQL, and hold no private value",
      onStore,
      async (t) => {
        const desk = await office(t);
        await work(desk);
        const calls = await desk.query(
          "SELECT skill, outcome, code FROM governed_calls ORDER BY seq",
        );
        assert.deepEqual(calls.map(Object.values), [
          ["wire@1", "asked", "approval_required"],
          ["wire@1", "succeeded", null],
          ["wipe@1", "denied", "high_risk_requires_gate"],
          ["pay@1", "asked", "approval_required"],
        ]);
        assert.doesNotMatch(JSON.stringify(await tablesOf(desk)), /secret/i);
      },
    );

    test(
      "the tables are built again as they were, across rollovers and in steps",
      onStore,
      async (t) => {
        const desk = await office(t);
        const signingKey = newSigningKey();
        const lasting = await openFor(desk.runner, "Zelda");
        await lasting.check("pay@1", { amount: 1 });
        await work(desk);
        await rollOver(desk.gate, { signingKey });
        await inParallel(2_500, () => desk.check("wipe@1", {}));
        await work(desk);
        await desk.admin.gate.erase({ subject: "Zelda" }, "they asked");
        const before = [await tablesOf(desk), await listsOf(desk)];
        const reports = [];
        const onProgress = (...report) => reports.push(report);
        const next = await rebuilt(desk, { signingKey, onProgress });
        assert.ok(reports.length > 1);
        assert.deepEqual([await tablesOf(desk), await listsOf(next)], before);
        assert.equal((await next.admin.audit.verify()).ok, true);
      },
    );

    test(
      "audit.verify finds a row that is missing, changed or made up, and a rebuild mends it",
      onStore,
      async (t) => {
        let desk = await office(t);
        await work(desk);
        await rollOver(desk.gate);
        const { query } = desk;
        const sound = await tablesOf(desk);
        for (const damage of [
          ...TABLES.map(
            (table) =>
              `DELETE FROM governed_${table} WHERE seq = ${sound[table][0].seq}`,
          ),
          "UPDATE governed_calls SET outcome = 'unrecorded', outcome_seq = seq, last_seq = seq, record_seq = NULL, record_id = NULL, records = 0 WHERE outcome = 'succeeded'",
          "UPDATE governed_calls SET agent = 'checker', last_seq = 999999",
          "UPDATE governed_calls SET seq = 1 WHERE outcome = 'denied'",
          "UPDATE governed_sessions SET denied = 0",
          "UPDATE governed_sessions SET subject_lookup = NULL",
          "UPDATE governed_approvals SET vote_seqs = NULL",
          "UPDATE governed_payments SET outcome = 'denied'",
          "UPDATE governed_hours SET allowed = allowed + 1",
        ]) {
          await query(damage);
          const { ok, reason } = await desk.admin.audit.verify();
          assert.equal(ok, false, damage);
          assert.ok(reason.includes(damage.match(/governed_\w+/)[0]), reason);
          desk = { query, ...(await rebuilt(desk)) };
          assert.deepEqual(await tablesOf(desk), sound, damage);
        }
        assert.equal((await desk.admin.audit.verify()).ok, true);
      },
    );

    test("audit.verify passes while calls go on", onStore, async (t) => {
      const desk = await office(t);
      const other = await desk.another();
      await inParallel(300, () => desk.check("wipe@1", {}));
      let isVerifying = true;
      const working = (async () => {
        while (isVerifying) await work(other);
      })();
      for (const _ of [1, 2, 3]) {
        const { ok, reason } = await desk.admin.audit.verify();
        assert.deepEqual([ok, reason], [true, undefined]);
      }
      isVerifying = false;
      await working;
    });

    test(
      "a changed row is never shown, and opens nobody else's session",
      onStore,
      async (t) => {
        let desk = await office(t);
        const { session } = await work(desk);
        const { query } = desk;
        for (const [list, damage] of [
          [
            "calls",
            "UPDATE governed_calls SET outcome = 'failed' WHERE outcome = 'succeeded'",
          ],
          ["calls", "UPDATE governed_calls SET policy_hash = 'another'"],
          ["calls", "UPDATE governed_calls SET approval_id = NULL"],
          ["sessions", "UPDATE governed_sessions SET status = 'open'"],
          ["payments", "UPDATE governed_payments SET outcome = 'executed'"],
          ["payments", "UPDATE governed_payments SET user_id = 'another'"],
        ]) {
          await query(damage);
          await assert.rejects(
            desk.admin.gate[list](),
            { code: "store_corrupt" },
            damage,
          );
          desk = { query, ...(await rebuilt(desk)) };
        }

        const plain = desk.as("plain");
        const own = (await plain.proxy.openSession({ label: "own" })).session;
        await query(
          `UPDATE governed_links SET list = 'user:${own.created_by_user_id}' WHERE list LIKE 'user:%'`,
        );
        assert.deepEqual((await plain.gate.calls()).items, []);
        assert.deepEqual(
          (await plain.gate.sessions()).items.map((item) => item.session.id),
          [own.id],
        );
        const seqOf = ({ id }) => Number.parseInt(id.slice(-12), 16);
        await query(
          `UPDATE governed_links SET list = 'session:${seqOf(own)}' WHERE list = 'session:${seqOf(session)}'`,
        );
        await assert.rejects(plain.proxy.getSession(own.id), {
          code: "store_corrupt",
        });

        await query("DELETE FROM governed_approvals");
        assert.equal(
          (await desk.as("first").approvals.list()).approvals.length,
          1,
        );
      },
    );
  });
}
