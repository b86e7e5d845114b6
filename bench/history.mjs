// Whether history costs nothing: opening, memory, checks beside long work, and pages, at a million sessions.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createGate, governedTool } from "governed-tools";
import { inParallel } from "../tests/support/gate-requests.mjs";
import { INPUT, openStore, PAGE, STARTED_AT } from "./history-store.mjs";
import { interleave, timeCalls, timesAsLong } from "./measure.mjs";

const [SMALL, MEDIUM, LARGE] = [10_000, 100_000, 1_000_000];
const CHECK = { agentName: "common", skillRef: "common@1", input: INPUT };
const UNHURRIED = { timeoutMs: 3_600_000 };
const counted = (count) => count.toLocaleString("en");

/** Fills the stores in a process of their own, so that its memory is only that of the gate which wrote them. */
function memoryToFill(folder, sizes, contextBytes, together) {
  const program = `import { fill } from ${JSON.stringify(import.meta.resolve("./history-store.mjs"))};
    console.log(JSON.stringify(await fill(...${JSON.stringify([folder, sizes, contextBytes, together])})))`;
  const flags = ["--expose-gc", "--input-type=module", "-e", program];
  const [theirs, ours] = JSON.parse(
    execFileSync(process.execPath, flags, { encoding: "utf8" }),
  ).slice(-2);
  return {
    work: `The process's memory after ${counted(sizes.at(-1))} sessions ${contextBytes ? `with contexts of ${counted(contextBytes)} bytes` : "with no context"}`,
    beside: `after ${counted(sizes.at(-2))}`,
    ours: `${(ours / 1e6).toFixed(0)} MB`,
    theirs: `${(theirs / 1e6).toFixed(0)} MB`,
    ratio: ours / theirs,
    target: "at most 1.3 times as much",
    met: ours / theirs <= 1.3,
  };
}

const onBothSizes = (folder, time) =>
  interleave({
    ours: () => time(join(folder, `${LARGE}`)),
    theirs: () => time(join(folder, `${SMALL}`)),
  });

async function opening(folder) {
  const rounds = await onBothSizes(folder, async (path) => {
    let store;
    const time = await timeCalls(1, async () => {
      store = openStore(path);
      const client = store.gate.client();
      const { session } = await client.proxy.openSession({ label: "first" });
      assert.equal(
        await governedTool(
          client,
          session.id,
          "common",
          "common@1",
          () => "done",
        )(INPUT),
        "done",
      );
    });
    store.close();
    return time;
  });
  const work = `Open, then the first governed call, at ${counted(LARGE)} sessions`;
  return timesAsLong(rounds, { work, beside: `at ${counted(SMALL)}` }, 2);
}

const earlyOn = new Date(STARTED_AT + 2_000).toISOString();
const FILTERS = {
  sessions: [
    {},
    { agent: "rare" },
    { skill: "rare@1" },
    { outcome: "denied" },
    { agent: "common", outcome: "allowed" },
    { as: "rare" },
  ],
  calls: [
    {},
    { agent: "rare" },
    { skill: "rare@1" },
    { outcome: "failed" },
    { outcome: "denied" },
    { agent: "rare", outcome: "asked" },
    { to: earlyOn },
    { as: "rare" },
  ],
  approvals: [
    {},
    { status: "pending" },
    { status: "rejected" },
    { agent: "rare" },
    { skill: "rarely-held@1" },
    { as: "rare" },
  ],
  payments: [{}, { agent: "rare" }, { outcome: "denied" }, { as: "rare" }],
};

/** On a gate that has just opened, so nothing is cached. A short page is followed until there is a full one. */
async function timePage(path, list, { as, ...filter }) {
  const { gate, close } = openStore(path);
  const read = gate.client({ as }).gate[list];
  const time = await timeCalls(1, async () => {
    for (let cursor, found = 0; found < PAGE; ) {
      const { items, next } = await read({ ...filter, cursor, limit: PAGE });
      [cursor, found] = [next, found + items.length];
      assert.ok(
        next || found >= PAGE,
        `only ${found} ${list} by ${JSON.stringify(filter)}`,
      );
    }
  });
  close();
  return time;
}

/** For each list, the filter that history slows the most. */
async function pages(folder) {
  const worst = [];
  for (const [list, filters] of Object.entries(FILTERS)) {
    const rows = [];
    for (const filter of filters) {
      const by =
        Object.keys(filter).join(" and ").replace(/^as$/, "owner") ||
        "no filter";
      const work = `A page of ${list} at ${counted(LARGE)} sessions, the worst of ${filters.length} filters (${by})`;
      const rounds = await onBothSizes(folder, (path) =>
        timePage(path, list, filter),
      );
      rows.push(
        timesAsLong(rounds, { work, beside: `at ${counted(SMALL)}` }, 2),
      );
    }
    worst.push(rows.sort((a, b) => b.ratio - a.ratio)[0]);
  }
  return worst;
}

async function besideLongWork(folder) {
  const { gate, close } = openStore(join(folder, `${LARGE}`));
  const { proxy, audit } = gate.client();
  const [short, long] = await inParallel(
    2,
    async () => (await proxy.openSession({ label: "busy" })).session.id,
  );
  for (let batch = 0; batch < 50; batch++)
    await inParallel(1_000, () => proxy.check(long, CHECK));

  /** A check is timed from before a turn of the event loop, which a request from outside has to wait for. */
  async function slowestPercent(goesOn) {
    const times = [];
    do
      times.push(
        await timeCalls(1, async () =>
          assert.ok(
            (await nextTurn().then(() => proxy.check(short, CHECK))).allowed,
          ),
        ),
      );
    while (goesOn(times.length));
    return times.sort((a, b) => a - b)[Math.floor(times.length * 0.99)];
  }
  const idle = () => slowestPercent((count) => count < 10_000);
  await idle();
  const rows = [];
  for (const [name, work] of Object.entries({
    "audit.verify": async () => assert.ok((await audit.verify(UNHURRIED)).ok),
    "an export": () => gate.exportStream().pipeTo(new WritableStream()),
    "getSession of 50,000 checks": async () =>
      assert.equal(
        (await proxy.getSession(long, UNHURRIED)).actions.length,
        50_000,
      ),
  })) {
    const theirs = await idle();
    let isRunning = true;
    const [ours] = await Promise.all([
      slowestPercent(() => isRunning),
      work().finally(() => (isRunning = false)),
    ]);
    const names = {
      work: `A check's slowest 1% during ${name}, at ${counted(LARGE)} sessions`,
      beside: "idle",
    };
    rows.push(timesAsLong([{ ours, theirs }], names, 10));
  }
  close();
  return rows;
}

async function largePolicy() {
  const timeOf = (roleCount) => {
    const grants = Array.from(
      { length: 100 },
      (_, index) => `skill-${index}@1`,
    );
    const policy = {
      skills: Object.fromEntries(grants.map((skill) => [skill, {}])),
      roles: Object.fromEntries(
        Array.from({ length: roleCount }, (_, index) => [
          `role-${index}`,
          { grants },
        ]),
      ),
      agents: { bot: { role: `role-${roleCount - 1}` } },
    };
    return () =>
      timeCalls(1, async () => {
        const gate = createGate({ policy });
        const { proxy } = gate.client();
        const { session } = await proxy.openSession({ label: "first" });
        assert.ok(
          (
            await proxy.check(session.id, {
              agentName: "bot",
              skillRef: "skill-99@1",
            })
          ).allowed,
        );
        gate.close();
      });
  };
  const rounds = await interleave(
    { ours: timeOf(1_000), theirs: timeOf(100) },
    3,
  );
  return timesAsLong(
    rounds,
    { work: "To the first check with 100,000 grants", beside: "with 10,000" },
    13,
  );
}

export async function run() {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
  try {
    const memory = [
      memoryToFill(folder, [SMALL, MEDIUM, LARGE], 0, 1_000),
      memoryToFill(folder, [400, 4_000], 250_000, 16),
    ];
    return [
      await opening(folder),
      ...memory,
      ...(await pages(folder)),
      ...(await besideLongWork(folder)),
      await largePolicy(),
    ];
  } finally {
    rmSync(folder, { recursive: true });
  }
}
