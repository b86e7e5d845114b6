// The signed state holds only what a decision can still read. `tests/support/ended-work.mjs` has what callers see
// of that on every store.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { claimingOffice, policyWith } from "../support/claims.mjs";
import { openDatabase, rowsOf, storedIn } from "../support/databases.mjs";
import {
  archivedBundle,
  copyOfFormat2,
  format2Options,
} from "../support/format-2.mjs";
import { DAY, HOUR, officeUsers, paymentOf } from "../support/gate.mjs";
import { post } from "../support/gate-requests.mjs";
import { receiver } from "../support/receiver.mjs";
import { rollOverAndPrune } from "../support/rollover.mjs";

const policy = policyWith((policy) => {
  policy.rules = ["session", "day", "1h"].map((window) => ({
    id: `customer-${window}`,
    skills: ["read@1"],
    over: { per: "args.customer", max: 2, window },
    effect: "deny",
  }));
});

async function storedOffice(options) {
  const db = openDatabase();
  const scene = await claimingOffice(storedIn(db, { policy, ...options }));
  const tick = () =>
    scene.admin.gate
      .freeze("tick")
      .then(() => scene.admin.gate.unfreeze("tock"));
  return {
    ...scene,
    db,
    /** Returns the rows of the state, each as `KEY VALUE`. A rollover writes them all. */
    async rows() {
      await rollOverAndPrune(scene.gate);
      return rowsIn(db);
    },
    async live(steps, step = DAY) {
      for (let done = 0; done < steps; done++) {
        scene.clock.now += step;
        await tick();
      }
    },
    pay: (request, key) =>
      post(
        scene.gate,
        "runner",
        "/v1/payment-requests",
        request,
        key && { "idempotency-key": key },
      ),
  };
}

const rowsIn = (db) =>
  rowsOf(db, "governed_pages")
    .map(({ page }) => page.trimEnd().split("\n"))
    .flatMap(([heading, ...lines]) => (heading === "rows" ? lines : []))
    .sort();

/** Counts the rows by their kind. */
function kindsOf(rows) {
  const counts = {};
  for (const row of rows) {
    const kind = Number.parseInt(row, 16);
    counts[kind] = (counts[kind] ?? 0) + 1;
  }
  return counts;
}

let serial = 0;

/** Ends calls and approvals in every way, in a session of their own. */
async function work(scene, customers) {
  const { runner, as } = scene;
  const { session } = await runner.proxy.openSession({
    label: "work",
    externalRef: `job-${++serial}`,
  });
  const send = async (route, body, claim) => {
    const path = `/api/proxy/sessions/${session.id}/${route}`;
    const headers = claim && { "idempotency-key": claim };
    return (await post(scene.gate, "runner", path, body, headers)).json();
  };
  async function check(skillRef, input, more) {
    const claim = `claim-${++serial}`.padEnd(16, "-");
    const body = { agentName: "bot", skillRef, input, ...more };
    return { claim, ...(await send("check", body, claim)) };
  }
  const record = ({ checkId }) =>
    runner.proxy.record(session.id, { checkId, output: "done" });
  const read = (more) => check("read@1", { customer: ++serial }, more);
  const ask = async (amount) => (await check("pay@1", { amount })).approvalId;

  for (let done = 0; done < customers; done++) await record(await read());
  await read();
  await send("pause", { claim: (await read({ callRef: "paused" })).claim });
  await send("release", { claim: (await read()).claim });
  await send("release", { claim: "never-arrived---" });
  assert.equal((await check("wipe@1", {})).allowed, false);

  await as("first").approvals.decide(await ask(1), "approved");
  await record(await check("pay@1", { amount: 1 }));
  await as("first").approvals.decide(await ask(2), "rejected");
  await runner.approvals.withdraw(await ask(3));
  await ask(4);
  await runner.proxy.closeSession(session.id);

  const expiry = new Date(scene.clock.now + HOUR).toISOString();
  for (const value of ["0.01", "3.00"]) {
    const answer = await scene.pay(
      paymentOf(value, { expiry }),
      `key-${++serial}`.padEnd(16, "-"),
    );
    assert.equal(answer.status, 200);
  }
  const [asked] = (await as("first").gate.approvals({ status: "pending" }))
    .items;
  await as("first").approvals.decide(asked.id, "rejected");
}

describe("the signed state", () => {
  test("keeps no row of a period's work, however much there was", async (t) => {
    const { url } = await receiver(t);
    const scene = await storedOffice({
      notify: [{ url }],
    });
    t.after(() => scene.gate.close());
    const left = [];
    for (const customers of [1, 60]) {
      await work(scene, customers);
      await scene.live(70);
      left.push(kindsOf(await scene.rows()));
    }
    assert.deepEqual(left[1], left[0]);
  });

  test("lets go of a closed session's calls at once, and of more than one event takes at a rollover", async () => {
    const scene = await storedOffice();
    const before = (await scene.rows()).length;
    for (let done = 0; done < 600; done++) {
      const { checkId } = await scene.claim(`call-${done}`, "spend@1", {
        amount: 0,
      });
      await scene.record(checkId);
    }
    await scene.runner.proxy.closeSession(scene.sessionId);
    const after = (await scene.rows()).length;
    assert.ok(after < before + 15, `${before} rows grew to ${after}`);
  });

  test("does not grow with the calls of a session that stays open", async () => {
    const scene = await storedOffice();
    const counts = [];
    for (let hour = 0; hour < 6; hour++) {
      for (let done = 0; done < 20; done++) {
        scene.clock.now += HOUR / 20;
        const { checkId } = await scene.claim(
          `call-${hour}-${done}`,
          "spend@1",
          { amount: 0 },
        );
        await scene.record(checkId);
      }
      counts.push((await scene.rows()).length);
    }
    assert.equal(counts[5], counts[1]);
  });

  test("is the same when it is rebuilt from the events", async () => {
    const scene = await storedOffice();
    for (const days of [1, 2, 5]) {
      await work(scene, 10);
      await scene.live(days);
      if (days === 2) await scene.rows();
    }
    await scene.gate.close();
    const stored = rowsIn(scene.db);
    scene.db.exec("DELETE FROM governed_pages");
    const options = {
      policy,
      users: officeUsers(),
      now: () => scene.clock.now,
    };
    await createGate(storedIn(scene.db, options)).close();
    assert.deepEqual(rowsIn(scene.db), stored);
  });
});

describe("what has left by time", () => {
  const codeOf = async (answer) => (await (await answer).json()).code;

  test("a nonce stays spent after a prune, for as long as its request would be accepted", async () => {
    const scene = await storedOffice();
    const request = paymentOf("1.00");
    assert.equal((await scene.pay(request)).status, 200);
    await scene.live(5);
    await scene.rows();
    await scene.live(5);
    assert.equal(await codeOf(scene.pay(request)), "protocol.nonce_replay");
  });

  test("a request whose nonce has left is refused though the clock is set back", async () => {
    const scene = await storedOffice();
    const paidAt = scene.clock.now;
    const expiry = (ms) => new Date(paidAt + ms).toISOString();
    const request = paymentOf("1.00", { expiry: expiry(HOUR) });
    assert.equal((await scene.pay(request)).status, 200);
    await scene.live(5);
    assert.equal(kindsOf(await scene.rows())[33], undefined);

    scene.clock.now = paidAt;
    assert.equal(await codeOf(scene.pay(request)), "protocol.nonce_replay");
    const later = paymentOf("1.00", { expiry: expiry(2 * HOUR) });
    assert.equal((await scene.pay(later)).status, 200);
  });

  test("a clock that was a year ahead blocks only the expiries whose nonces have left", async () => {
    const scene = await storedOffice();
    const start = scene.clock.now;
    const request = () =>
      paymentOf("1.00", {
        expiry: new Date(scene.clock.now + HOUR).toISOString(),
      });
    scene.clock.now += 365 * DAY;
    const early = request();
    assert.equal((await scene.pay(early)).status, 200);
    await scene.live(4);
    await scene.rows();

    scene.clock.now = start + 4 * DAY;
    assert.equal((await (await scene.pay(request())).json()).decision, "allow");
    const { code, detail } = await (await scene.pay(early)).json();
    assert.equal(code, "protocol.nonce_replay");
    assert.match(detail, /clock was once past/);
  });

  test("a clock that jumps three times and is put back frees no quota, budget or rule's total", async () => {
    const scene = await storedOffice({
      policy: policyWith((policy) => {
        policy.rules = [
          ["day", "read@1"],
          ["1h", "pay@1"],
        ].map(([window, skill]) => ({
          id: `per-${window}`,
          skills: [skill],
          over: { max: 1, window },
          effect: "deny",
        }));
      }),
    });
    const start = scene.clock.now;
    const calls = [
      ["spend@1", { amount: 100 }],
      ["read@1", {}],
      ["pay@1", { amount: 1 }],
    ];
    const pay = async () =>
      (await (await scene.pay(paymentOf("2.00"))).json()).decision;
    await scene.approve(...calls[2]);
    for (const call of calls)
      assert.equal((await scene.check(...call)).allowed, true);
    assert.equal(await pay(), "allow");
    await scene.live(3, 2 * DAY);

    scene.clock.now = start + 60_000;
    for (const call of calls)
      assert.match((await scene.check(...call)).reason, /is forgotten/);
    assert.equal(await pay(), "deny");

    scene.clock.now = start + DAY;
    await scene.approve(...calls[2]);
    for (const call of calls)
      assert.equal((await scene.check(...call)).allowed, true);
    assert.equal(await pay(), "allow");
  });

  test("a prune leaves a closed session for as long as a call of it has a row", async () => {
    const scene = await storedOffice();
    const late = await scene.claim("late", "spend@1", { amount: 10 });
    const released = await scene.claim("back", "spend@1", { amount: 20 });
    await scene.release("back");
    await scene.runner.proxy.closeSession(scene.sessionId);
    await scene.rows();
    await scene.record(late.checkId);
    await scene.live(2, HOUR);
    await scene.rows();
    await scene.record(released.checkId);
    assert.equal(await scene.used("spend@1"), 30);
    assert.equal((await scene.admin.audit.verify()).ok, true);
    await scene.rows();
    await assert.rejects(scene.record(late.checkId), { status: 409 });
  });

  test("a call whose session was closed and rolled over in format 2 can be recorded by its owner", async (t) => {
    const { db } = copyOfFormat2(t, "rolled-over");
    const gate = createGate(format2Options(sqliteStore(db)));
    t.after(() => gate.close());
    const { sessionId, checkId } = JSON.parse(archivedBundle()).events.find(
      ({ event_type, payload }) =>
        event_type === "proxy.check.allowed" && payload.input.amount === 100,
    ).payload;
    const recordAs = (user) =>
      gate
        .client({ as: `${user}@example.test` })
        .proxy.record(sessionId, { checkId, output: "late" });
    await assert.rejects(recordAs("first"));
    await recordAs("runner");
    const { events } = JSON.parse(gate.exportBundle());
    assert.equal(events.at(-1).payload.checkId, checkId);
    assert.equal((await gate.client().audit.verify()).ok, true);
  });

  test("a repeat gets its receipt until a prune, and no prune takes that within a day", async () => {
    const scene = await storedOffice();
    const expiry = new Date(scene.clock.now + HOUR).toISOString();
    const request = paymentOf("1.00", { expiry });
    const repeat = async () =>
      (await scene.pay(request, "the-payment's-key")).json();
    const first = await repeat();
    await scene.live(23, HOUR);
    await scene.rows();
    assert.deepEqual(await repeat(), first);
    await scene.live(30);
    assert.deepEqual(await repeat(), first);
    await scene.rows();
    assert.equal((await repeat()).code, "protocol.aprp_expired");
  });

  test("a clock that is set back into a day whose total has left opens no fresh day", async () => {
    const scene = await storedOffice();
    const start = scene.clock.now;
    await scene.check("spend@1", { amount: 100 });
    await scene.live(10);
    await scene.check("spend@1", { amount: 100 });
    scene.clock.now = start;
    assert.equal(
      (await scene.check("spend@1", { amount: 1 })).code,
      "limit_quota",
    );
  });

  test("a rolling total stays for as long as calls add to it", async () => {
    const scene = await storedOffice({
      policy: policyWith((policy) => {
        const over = { max: 3, window: "7d" };
        policy.rules = [
          { id: "week", skills: ["read@1"], over, effect: "deny" },
        ];
      }),
    });
    const allowedOn = [];
    for (let day = 0; day < 21; day++) {
      if ((await scene.check("read@1", {})).allowed) allowedOn.push(day);
      scene.clock.now += DAY;
    }
    assert.deepEqual(allowedOn, [0, 1, 2, 7, 8, 9, 14, 15, 16]);
  });

  test("a rejection stands for as long as its session is open", async () => {
    const scene = await storedOffice();
    const { approvalId } = await scene.check("pay@1", { amount: 1 });
    await scene.as("first").approvals.decide(approvalId, "rejected");
    await scene.live(70);
    await scene.rows();
    assert.equal(
      (await scene.check("pay@1", { amount: 1 })).code,
      "approval_rejected",
    );
  });
});
