// Prune, which is the only way in which events are deleted.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import * as unfinished from "../fixtures/unfinished-rollovers/options.mjs";
import { checksBy, exits, gateWorkspace, KEYS } from "../support/command.mjs";
import {
  isWrite,
  openDatabase,
  rowsOf,
  scratchDatabasePath,
  storedIn,
  watched,
} from "../support/databases.mjs";
import {
  copyOfFormat2,
  format2Options,
  notesOf,
} from "../support/format-2.mjs";
import { DAY, newSigningKey, office } from "../support/gate.mjs";
import { pruneSuite } from "../support/prune.mjs";
import { eventsInSequence, pruneAll, rollOver } from "../support/rollover.mjs";

pruneSuite("on SQLite", () => {
  const db = openDatabase();
  return {
    newStore: () => sqliteStore(db),
    query: (text) => db.prepare(text).all(),
  };
});

const typesIn = (db) =>
  rowsOf(db, "governed_events").map(
    ({ event }) => JSON.parse(event).event_type,
  );

/** Wraps a database whose writes can be made to fail after some commits. */
function withPower(db) {
  let commitsLeft = Number.POSITIVE_INFINITY;
  return {
    db: watched(db, (text, run) => {
      if (isWrite(text) && commitsLeft <= 0)
        throw new Error("the power is off");
      if (text === "COMMIT") commitsLeft--;
      return run();
    }),
    failsDuring(commits, work) {
      commitsLeft = commits;
      return work().then(
        () => false,
        () => true,
      );
    },
  };
}

test("a crash at any commit leaves a prune that the next one finishes", async () => {
  let wasWarned = false;
  for (let [lastCommit, hasCrashed] = [0, true]; hasCrashed; lastCommit++) {
    const [db, signingKey] = [openDatabase(), newSigningKey()];
    const power = withPower(db);
    const desk = await office(storedIn(power.db));
    await desk.check("spend@1", { amount: 60 });
    const closed = await rollOver(desk.gate, { signingKey });
    hasCrashed = await power.failsDuring(lastCommit, () => pruneAll(desk.gate));

    const gate = createGate(
      storedIn(db, { signingKey, now: () => desk.clock.now }),
    );
    wasWarned ||= /a prune is unfinished/.test(gate.warnings.join());
    await pruneAll(gate);
    assert.deepEqual(typesIn(db).slice(0, 2), [
      "proxy.session.opened",
      "audit.genesis",
    ]);
    const events = await eventsInSequence([closed, gate.exportBundle()]);
    assert.deepEqual(
      events.slice(-2).map(({ event_type }) => event_type),
      ["audit.pruned", "audit.dropped"],
    );
    const { reason } = await gate.client().proxy.check(desk.sessionId, {
      agentName: "bot",
      skillRef: "spend@1",
      input: { amount: 41 },
    });
    assert.match(reason, /quota/);
  }
  assert.ok(wasWarned);
});

test("an erase leaves nothing that an interrupted prune had still to delete", async () => {
  for (let [lastCommit, hasCrashed] = [0, true]; hasCrashed; lastCommit++) {
    const db = openDatabase();
    const power = withPower(db);
    const desk = await office(storedIn(power.db));
    const opening = { label: "ticket", subject: "customer-1" };
    const { session } = await desk.runner.proxy.openSession(opening);
    for (let count = 0; count < 40; count++)
      await desk.check("read@1", { note: "a secret" }, session.id);
    await desk.runner.proxy.closeSession(session.id);
    await rollOver(desk.gate);
    hasCrashed = await power.failsDuring(lastCommit, () => pruneAll(desk.gate));

    const gate = createGate(storedIn(db, { now: () => desk.clock.now }));
    await gate.client().gate.erase({ subject: "customer-1" }, "asked to");
    assert.doesNotMatch(
      JSON.stringify(rowsOf(db, "governed_events")),
      /a secret/,
    );
  }
});

test("a prune by another gate at any point of a read is not taken for damage", async (t) => {
  const [before, after] = [openDatabase(), scratchDatabasePath(t)];
  const desk = await office(storedIn(before));
  await desk.check("read@1", {});
  await desk.runner.proxy.closeSession(desk.sessionId);
  await rollOver(desk.gate);
  desk.gate.close();
  before.prepare("VACUUM INTO ?").run(after);
  const pruned = openDatabase(after);
  const options = { now: () => desk.clock.now };
  await pruneAll(createGate(storedIn(pruned, options)));

  for (const read of [
    ({ gate }) => gate.calls(),
    ({ gate }) => gate.sessions(),
    ({ gate }) => gate.events(),
    ({ proxy }) => proxy.getSession(desk.sessionId),
    async ({ audit }) => assert.equal((await audit.verify()).ok, true),
  ]) {
    for (let [point, wasReached] = [0, true]; wasReached; point++) {
      let readsLeft = Number.POSITIVE_INFINITY;
      const statement = (text) =>
        (readsLeft-- > 0 ? before : pruned).prepare(text);
      const switching = {
        prepare: (text) => ({
          run: (...values) => statement(text).run(...values),
          all: (...values) => statement(text).all(...values),
        }),
      };
      const client = createGate(storedIn(switching, options)).client({
        retries: 0,
      });
      readsLeft = point;
      // A gate that has not seen the prune yet finds only that the session is gone.
      await read(client).catch(({ status, message }) =>
        assert.ok([404, 410].includes(status), `at read ${point}: ${message}`),
      );
      wasReached = readsLeft < 0;
    }
  }
});

test("the state is rebuilt from a snapshot of format 2 after its events are pruned", async (t) => {
  const name = "mid-rollover";
  const { db } = copyOfFormat2(t, name);
  const options = format2Options(sqliteStore(db));
  const later = { ...options, now: () => options.now() + 30 * DAY };
  const gate = createGate(later);
  await rollOver(gate);
  await gate.client().proxy.closeSession(notesOf(name).sessionId);
  assert.equal((await pruneAll(gate)).chains, 1);
  const quotas = await gate.client().gate.quotas();
  gate.close();
  db.exec("DELETE FROM governed_pages");
  const rebuilt = createGate(later).client();
  assert.deepEqual(await rebuilt.gate.quotas(), quotas);
  assert.equal((await rebuilt.audit.verify()).ok, true);
});

test("a gate in memory prunes as it rolls over", async () => {
  const { gate, clock } = await office();
  assert.equal((await pruneAll(gate)).prunedBefore, null);
  await rollOver(gate);
  assert.deepEqual(await pruneAll(gate), {
    chains: 0,
    events: 0,
    prunedBefore: new Date(clock.now).toISOString(),
  });
});

test("the options are checked, and a closed gate refuses", async () => {
  const { gate } = await office();
  for (const options of [
    undefined,
    {},
    { before: "2030-01-16" },
    { before: 0 },
    { before: new Date() },
    { before: "2030-01-16T12:00:00Z", dryRun: true },
  ])
    await assert.rejects(gate.prune(options), { code: "invalid_option" });
  gate.close();
  await assert.rejects(pruneAll(gate), { code: "gate_closed" });
});

for (const name of unfinished.names) {
  test(`a rollover that format 2 left ${name} is finished by the next`, async (t) => {
    const fixture = (ending) =>
      new URL(
        `../fixtures/unfinished-rollovers/${name}.${ending}`,
        import.meta.url,
      );
    const path = scratchDatabasePath(t);
    copyFileSync(fixture("sqlite"), path);
    const db = openDatabase(path);
    const gate = createGate({
      ...unfinished.options,
      store: sqliteStore(db),
      signingKey: unfinished.secondKey,
    });
    assert.match(gate.warnings.join(), /a rollover is unfinished/);

    const bundles = JSON.parse(readFileSync(fixture("bundles"), "utf8"));
    const closed = await rollOver(gate);
    const isHeld = name === "unarchived";
    assert.equal(closed !== undefined, isHeld);
    if (isHeld) bundles.push(closed);
    assert.equal(typesIn(db).includes("proxy.check.allowed"), isHeld);
    bundles.push(await rollOver(gate, { signingKey: newSigningKey() }));
    await eventsInSequence([...bundles, gate.exportBundle()]);

    const { gate: reads, proxy } = gate.client();
    const { items } = await reads.sessions();
    // The closed one stays in both, since its call may yet be recorded.
    assert.deepEqual(
      items.map(({ session }) => session.label),
      ["closed", "left open"],
    );
    await pruneAll(gate);
    const { reason } = await proxy.check(items.at(-1).session.id, {
      agentName: "bot",
      skillRef: "spend@1",
      input: { amount: 41 },
    });
    assert.match(reason, /used 60 /);
  });
}

test("store prune deletes beside a running gate, and says what is gone", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent));
  await check("read@1");
  const prune = (...flags) => space.run(["store", "prune", ...flags]);
  for (const flags of [[], ["--before", "last week"]])
    assert.match(exits(2, await prune(...flags)).stderr, /give --before/);
  assert.match(
    exits(0, await prune("--before", "9999-01-01")).stdout,
    /Nothing was pruned/,
  );
  exits(0, await space.run(["store", "rollover", "--out", "a.json"]));
  assert.match(
    exits(0, await prune("--before", "9999-01-01")).stdout,
    /Pruned 1 chain, and deleted \d+ events.*only in the archives/s,
  );
  assert.equal((await check("read@1")).allowed, true);
  const { items } = await server.client(KEYS.admin).gate.calls();
  assert.equal(items.length, 1);
});
