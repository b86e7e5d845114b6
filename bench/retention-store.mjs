// Usage: node --expose-gc retention-store.mjs STORE CALLS_IN_PERIOD. Prints what retention.mjs reports.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  governedTool,
  openGate,
  postgresStore,
  sqliteStore,
} from "governed-tools";
import {
  DAY,
  HOUR,
  newSigningKey,
  officePayments,
  paymentOf,
} from "../tests/support/gate.mjs";
import { startPostgres } from "../tests/support/postgres.mjs";
import { median } from "./measure.mjs";
import { inputOf } from "./workload.mjs";

const [storeName, size] = process.argv.slice(2);
const CALLS_IN_PERIOD = Number(size);
const PERIODS = 20;
const DAYS_IN_PERIOD = 7;
const CALLS_IN_SESSION = 10;
const SESSIONS_AT_ONCE = 32;
const INPUT = inputOf(200);

const cleanUps = [];
const after = (cleanUp) => cleanUps.unshift(cleanUp);

const STORES = {
  Memory: () => ({ store: "memory" }),
  SQLite() {
    const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
    after(() => rmSync(folder, { recursive: true }));
    const db = new DatabaseSync(join(folder, "gate.db"));
    after(() => db.close());
    db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    const pragma = (name) => db.prepare(`PRAGMA ${name}`).get()[name];
    return {
      store: sqliteStore(db),
      bytes: () =>
        (pragma("page_count") - pragma("freelist_count")) * pragma("page_size"),
    };
  },
  async PostgreSQL() {
    const server = await startPostgres();
    after(server.remove);
    const database = await server.newDatabase();
    return {
      store: postgresStore(database.pool({ after })),
      // A period here is seconds long, so autovacuum would not have run.
      async bytes() {
        await database.query("VACUUM FULL");
        const [{ sum }] = await database.query(
          "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname LIKE 'governed%'",
        );
        return Number(sum);
      },
    };
  },
};

const drain = (stream) => stream.pipeTo(new WritableStream());

async function measure({ store, bytes }) {
  let now = Date.parse("2030-01-16T12:00:00Z");
  const gate = await openGate({
    store,
    signingKey: newSigningKey(),
    now: () => now++,
    policy: {
      skills: { "read@1": {}, "held@1": { approval: {} } },
      roles: { clerk: { grants: ["read@1", "held@1"] } },
      agents: { bot: { role: "clerk" } },
    },
    users: [{ email: "approver", approver: true }],
    payments: officePayments({ budgets: [] }),
  });
  after(() => gate.close());
  const client = gate.client({ timeoutMs: Number.POSITIVE_INFINITY });
  const approver = gate.client({ as: "approver" });
  const { proxy } = client;
  const open = async (more) =>
    (await proxy.openSession({ label: "work", ...more })).session.id;
  const toolIn = (id) => governedTool(client, id, "bot", "read@1", () => "ok");
  const check = (id, skillRef) =>
    proxy.check(id, { agentName: "bot", skillRef, input: INPUT });
  const prune = () => gate.prune({ before: new Date(now + 1).toISOString() });

  /** One session in ten also has a rejected request and a payment. */
  async function session(number) {
    const id = await open({ subject: `customer-${number}` });
    const tool = toolIn(id);
    for (let call = 0; call < CALLS_IN_SESSION; call++) await tool(INPUT);
    if (number % 10 === 0) {
      const { approvalId } = await check(id, "held@1");
      await approver.approvals.decide(approvalId, "rejected");
      // A nonce is kept until its request has expired.
      const expiry = new Date(now + HOUR).toISOString();
      await gate.paymentClient().submit(paymentOf("1", { expiry }));
    }
    await proxy.closeSession(id);
  }

  async function inParallel(count, work) {
    let begun = 0;
    const worker = async () => {
      while (begun < count) await work(begun++);
    };
    await Promise.all(Array.from({ length: SESSIONS_AT_ONCE }, worker));
  }

  let sessions = 0;
  async function fillPeriod() {
    const inDay = CALLS_IN_PERIOD / CALLS_IN_SESSION / DAYS_IN_PERIOD;
    for (let day = 0; day < DAYS_IN_PERIOD; day++) {
      await inParallel(inDay, () => session(sessions++));
      now += DAY;
    }
  }

  /** The time to the archive's call is the pause and the slices around it, so it bounds the pause. */
  async function timeRollover() {
    const began = performance.now();
    let pauseMs;
    await gate.rollover({
      archive(bundle) {
        pauseMs = performance.now() - began;
        return drain(bundle);
      },
    });
    return pauseMs;
  }

  const periods = [];
  while (periods.length < PERIODS) {
    await fillPeriod();
    // One timing of a few milliseconds is mostly noise, so the same state is rolled over again.
    const pauses = [];
    while (pauses.length < 5) pauses.push(await timeRollover());
    await prune();
    globalThis.gc();
    periods.push({
      memory: process.memoryUsage.rss(),
      ...(bytes && { bytes: await bytes(), pauseMs: median(pauses) }),
    });
  }
  if (!bytes) return { periods, slowest: {} };

  /** Makes one check after another until `work` ends. A check's time includes its wait for the thread. */
  async function slowestDuring(work) {
    const id = await open();
    const times = [];
    let isWorking = true;
    const working = work(times).finally(() => {
      isWorking = false;
    });
    while (isWorking) {
      const began = performance.now();
      await nextTurn();
      assert.equal((await check(id, "read@1")).allowed, true);
      times.push(performance.now() - began);
    }
    await working;
    return times.sort((a, b) => a - b)[Math.floor(times.length * 0.99)];
  }

  const slowest = {};
  slowest.idle = await slowestDuring(async (times) => {
    while (times.length < 2_000) await new Promise((go) => setTimeout(go, 50));
  });
  await fillPeriod();
  const long = await open();
  await inParallel(CALLS_IN_PERIOD, () => toolIn(long)(INPUT));
  const works = {
    "a long read": () => proxy.getSession(long),
    "an export": () => drain(gate.exportStream()),
    "an erase": () => client.gate.erase({ sessionId: long }, "they asked"),
    "a rollover": () => gate.rollover({ archive: drain }),
    "a prune": prune,
  };
  for (const [name, work] of Object.entries(works))
    slowest[name] = await slowestDuring(work);
  return { periods, slowest };
}

try {
  console.log(JSON.stringify(await measure(await STORES[storeName]())));
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
