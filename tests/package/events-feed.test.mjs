// The feed of all events: across rollovers, past a prune, after a restore, and from the command.
import assert from "node:assert/strict";
import { once } from "node:events";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { sqliteStore } from "governed-tools";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
} from "../support/command.mjs";
import {
  eventsOf,
  newSigningKey,
  office,
  officeUsers,
  refusedWith,
} from "../support/gate.mjs";
import { readFeed } from "../support/operating.mjs";
import { pruneAll, rollOver } from "../support/rollover.mjs";

const stored = () => ({
  store: sqliteStore(new DatabaseSync(":memory:")),
  signingKey: newSigningKey(),
});
const linesOf = (text) => text.split("\n").filter(Boolean).map(JSON.parse);

test("the feed reaches across rollovers and a change of key, and says what a prune took", async () => {
  const { gate, admin, check } = await office(stored());
  const early = await admin.gate.events({ limit: 2 });
  assert.deepEqual([early.missed, early.prunedBefore], [0, null]);
  await check("read@1", {});
  const first = await rollOver(gate, { signingKey: newSigningKey() });
  await check("read@1", {});
  const archived = JSON.parse(first).events;
  const whole = await readFeed(admin);
  assert.deepEqual(whole.items, [...archived, ...eventsOf(gate)]);

  await pruneAll(gate);
  const late = await admin.gate.events({ cursor: early.next });
  assert.equal(late.missed, archived.length - 2);
  assert.equal(late.prunedBefore, late.items[0].occurred_at);
  assert.deepEqual(late.items, eventsOf(gate));
  assert.equal((await admin.gate.events()).missed, archived.length);
  assert.equal((await admin.gate.events({ cursor: whole.cursor })).missed, 0);
});

test("a cursor from another chain is refused, and a seq is taken as it is", async () => {
  const [one, other] = [await office(), await office()];
  const { cursor, items } = await readFeed(one.admin);
  await other.check("read@1", {});
  for (const foreign of [cursor, "1000"])
    await assert.rejects(
      other.admin.gate.events({ cursor: foreign }),
      refusedWith(409, /restored or replaced/),
    );
  const page = await other.admin.gate.events({ cursor: items.at(-1).seq });
  assert.deepEqual(page.items, eventsOf(other.gate).slice(-1));
  for (const bad of ["x", "-1", "1-", "1-zz", "99999999999999999999"])
    await assert.rejects(
      one.admin.gate.events({ cursor: bad }),
      refusedWith(400, /cursor must be/),
    );
  await assert.rejects(one.admin.gate.events({ after: "1" }), /after/);
});

test("only an administrator or an auditor reads it", async () => {
  const auditor = { email: "auditor@example.test", auditor: true, apiKey: "a" };
  const { as } = await office({ users: [...officeUsers(), auditor] });
  assert.ok((await as("auditor").gate.events()).items.length > 0);
  for (const name of ["runner", "first", "plain"])
    await assert.rejects(as(name).gate.events(), refusedWith(403));
});

test("an event that is missing from the store is an error, not a gap", async () => {
  const db = new DatabaseSync(":memory:");
  const { admin } = await office({ ...stored(), store: sqliteStore(db) });
  db.exec("DELETE FROM governed_events WHERE seq = 2");
  await assert.rejects(admin.gate.events(), { code: "store_corrupt" });
});

test("events prints lines of JSON, and goes on from its cursor file", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent), "\x1b[2J\u202e");
  await check("read@1");
  const events = async (...args) =>
    exits(0, await space.run(["events", ...args], withKey(KEYS.admin)));
  const all = await events();
  assert.doesNotMatch(all.stdout.replaceAll("\n", ""), /\p{C}/u);
  assert.equal(linesOf(all.stdout).at(-1).payload.agentName, "\x1b[2J\u202e");
  assert.equal((await events("--cursor-file", "at")).stdout, all.stdout);

  await server.client(KEYS.admin).gate.freeze("a drill");
  const [, cursor] = /--cursor (\S+)/.exec(all.stderr);
  for (const from of [
    ["--cursor", cursor],
    ["--cursor-file", "at", "--url", server.url],
  ])
    assert.deepEqual(
      linesOf((await events(...from)).stdout).map((it) => it.event_type),
      ["gate.frozen"],
    );
  assert.equal((await events("--cursor-file", "at")).stdout, "");
  exits(1, await space.run(["events", "--follow"], withKey(KEYS.agent)));
});

test("events --follow outlasts a restart of the gate, and misses nothing", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const { child, output, ended } = space.start(
    ["events", "--follow", "--url", server.url],
    withKey(KEYS.admin),
  );
  const until = async (name, pattern) => {
    while (!pattern.test(output[name])) await once(child[name], "data");
  };
  await until("stdout", /policy\.applied/);
  await server.stop();
  await until("stderr", /trying again/);
  const again = await space.serve(["--port", new URL(server.url).port]);
  await again.client(KEYS.admin).gate.freeze("a drill");
  await until("stdout", /gate\.frozen.*\n/);
  child.kill("SIGTERM");
  const { items } = await readFeed(again.client(KEYS.admin));
  assert.deepEqual(linesOf(exits(0, await ended).stdout), items);
});
