// Whether cost follows the job: events, agents, rebuilding the state, and a million calls' memory.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { fileURLToPath } from "node:url";
import { createGate, sqliteStore } from "governed-tools";
import { newSigningKey } from "../tests/support/gate.mjs";
import { inParallel } from "../tests/support/gate-requests.mjs";
import { interleave, timeCalls, timesAsFast, timesAsLong } from "./measure.mjs";
import { createPeer } from "./ours.mjs";
import { GRANTED, inputOf, policyOf } from "./workload.mjs";

const signingKey = newSigningKey();
const input = inputOf(200);

function database(folder, name, synchronous = "OFF") {
  const db = new DatabaseSync(join(folder, name));
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = ${synchronous}`);
  return db;
}

/** Gives a function that times `count` checks, spread over all the policy's agents. */
async function checksOn(gate, policy) {
  const { proxy } = gate.client();
  const { session } = await proxy.openSession({ label: "bench" });
  const calls = Object.entries(policy.agents).map(([agentName, { role }]) => ({
    agentName,
    skillRef: policy.roles[role].grants[0],
    input,
  }));
  let next = 0;
  return (count) =>
    timeCalls(count, async () =>
      assert.ok(
        (await proxy.check(session.id, calls[(next++ * 7919) % calls.length]))
          .allowed,
      ),
    );
}

async function withEvents(folder) {
  const [policy, sizes] = [
    policyOf(),
    { small: 10_000, medium: 100_000, large: 1_000_000 },
  ];
  const stores = {};
  for (const [name, events] of Object.entries(sizes)) {
    const db = database(folder, name);
    const gate = createGate({ policy, store: sqliteStore(db), signingKey });
    const time = await checksOn(gate, policy);
    // Checks that arrive together share a commit, which fills the store sooner.
    await inParallel(500, () => time(events / 500));
    stores[name] = { db, gate, time, events };
  }
  const { small, medium, large } = stores;
  const checked = await interleave({
    ours: () => large.time(500),
    theirs: () => small.time(500),
  });
  async function rebuild({ db, gate, events }) {
    gate.close();
    db.exec("DELETE FROM governed_pages");
    return (
      (await timeCalls(1, () =>
        createGate({ store: sqliteStore(db), signingKey }).close(),
      )) / events
    );
  }
  await rebuild(small);
  const rebuilt = [
    { theirs: await rebuild(medium), ours: await rebuild(large) },
  ];
  return [
    timesAsLong(
      checked,
      {
        work: "A check after 1,000,000 events, SQLite",
        beside: "after 10,000",
      },
      1.3,
    ),
    timesAsLong(
      rebuilt,
      {
        work: "Rebuilding the state from 1,000,000 events, per event",
        beside: "100,000 events",
      },
      1.3,
    ),
  ];
}

async function withAgents() {
  const few = policyOf();
  few.agents = Object.fromEntries(Object.entries(few.agents).slice(0, 10));
  const [ours, theirs] = await Promise.all(
    [policyOf(9_980), few].map((policy) =>
      checksOn(createGate({ policy }), policy),
    ),
  );
  const rounds = await interleave({
    ours: () => ours(10_000),
    theirs: () => theirs(10_000),
  });
  return timesAsLong(
    rounds,
    { work: "A check with 10,000 agents", beside: "with 10" },
    1.3,
  );
}

async function onSqlite(folder) {
  const stored = (synchronous) =>
    createPeer({
      signingKey,
      store: sqliteStore(database(folder, synchronous, synchronous)),
    });
  const peers = {
    NORMAL: await stored("NORMAL"),
    FULL: await stored("FULL"),
    theirs: await createPeer(),
  };
  const timeOf = (call) => () =>
    timeCalls(500, async (index) => assert.ok(await call(...GRANTED[index])));
  const rounds = await interleave(
    Object.fromEntries(
      Object.entries(peers).map(([name, call]) => [name, timeOf(call)]),
    ),
  );
  return ["NORMAL", "FULL"].map((ours) =>
    timesAsFast(rounds, {
      work: `A governed call, SQLite (WAL, synchronous=${ours})`,
      beside: "in memory",
      ours,
    }),
  );
}

function memory() {
  const script = fileURLToPath(new URL("million-calls.mjs", import.meta.url));
  const [early, late] = JSON.parse(
    execFileSync(process.execPath, ["--expose-gc", script], {
      encoding: "utf8",
    }),
  );
  return {
    work: "Memory after 1,000,000 remote calls, no FinalizationRegistry",
    beside: "after 100,000",
    ours: `${(late / 1e6).toFixed(1)} MB`,
    theirs: `${(early / 1e6).toFixed(1)} MB`,
    ratio: late / early,
    target: "at most 1.1 times as much",
    met: late / early <= 1.1,
  };
}

export async function run() {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
  try {
    return [
      await withAgents(),
      ...(await onSqlite(folder)),
      ...(await withEvents(folder)),
      memory(),
    ];
  } finally {
    rmSync(folder, { recursive: true });
  }
}
