// The config's `retention`. Each `serve` here runs some days ahead of the real clock.
import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { applyRetention } from "../../pkg/internal.js";
import { checksBy, exits, gateWorkspace, KEYS } from "../support/command.mjs";
import { DAY, office } from "../support/gate.mjs";

const retention = { keepFor: "10d", archiveTo: "archive/chains" };

/** Also has the gate look twenty times a second, and not once a minute. */
function onDay(day) {
  const preload = `const [now, timer] = [Date.now, setTimeout];
    Date.now = () => now() + ${day * DAY};
    globalThis.setTimeout = (work, ms, ...rest) => timer(work, ms === 60000 ? 50 : ms, ...rest);`;
  const url = `data:text/javascript,${encodeURIComponent(preload)}`;
  return { env: { NODE_OPTIONS: `--import=${url}` } };
}

async function said(t, ...servers) {
  for (;;) {
    const text = servers.map(({ output }) => output.stderr).join("");
    const line = /.*retention: .*/.exec(text)?.[0];
    if (line) return line;
    await sleep(20, undefined, { signal: t.signal });
  }
}

function scene(t, changes = { retention }) {
  const space = gateWorkspace(t, changes);
  return {
    space,
    archives: () =>
      readdirSync(space.path(retention.archiveTo))
        .sort()
        .map((name) => `${retention.archiveTo}/${name}`),
    /** Serves until a round has ended, and returns what was said of it. */
    async roundOn(day) {
      const server = await space.serve([], onDay(day));
      const line = await said(t, server);
      exits(0, await server.stop());
      return line;
    },
    async workOn(day, work) {
      const server = await space.serve([], onDay(day));
      const result = await work(server.client(KEYS.admin));
      await server.stop();
      return result;
    },
  };
}

const call = async (client) => {
  const check = await checksBy(client);
  await check("read@1");
  return check.sessionId;
};

test("serve archives weekly, closes idle sessions and prunes by age", async (t) => {
  const { space, archives, roundOn, workOn } = scene(t);
  const idle = await workOn(0, call);
  const busy = await workOn(6, call);
  assert.match(
    await roundOn(8),
    /^retention: archived \d+ events in .*chain-000000000001-.*nothing was old enough/,
  );
  assert.match(await roundOn(12), /closed 1 idle session;/);
  const statusOf = (id) =>
    workOn(
      12,
      async ({ proxy }) => (await proxy.getSession(id)).session.status,
    );
  assert.deepEqual(
    [await statusOf(idle), await statusOf(busy)],
    ["closed", "open"],
  );
  assert.match(await roundOn(19), /archived .*; pruned \d+ events from before/);

  const page = await workOn(19, (admin) => admin.gate.calls());
  assert.deepEqual(page.items, []);
  assert.notEqual(page.prunedBefore, null);
  exits(0, await space.run(["export", "--out", "now.json"]));
  assert.equal(archives().length, 2);
  exits(
    0,
    await space.run([
      "verify",
      ...archives(),
      "now.json",
      "--key",
      "public.pem",
    ]),
  );
});

test("of several replicas one does the round", async (t) => {
  const { space, archives, workOn } = scene(t);
  await workOn(0, call);
  const servers = await Promise.all(
    [1, 2, 3].map(() => space.serve([], onDay(8))),
  );
  await said(t, ...servers);
  for (const server of servers) await call(server.client(KEYS.admin));
  await Promise.all(servers.map((server) => server.stop()));
  assert.equal(archives().length, 1);
  const { events } = JSON.parse(space.read(archives()[0]));
  const current = JSON.parse(exits(0, await space.run(["export"])).stdout);
  const leases = [...events, ...current.events].filter(
    ({ event_type }) => event_type === "retention.claimed",
  );
  assert.equal(leases.length, 1);
});

test("a failed archive is said and prunes nothing, and a later round makes up for it", async (t) => {
  const { space, archives, roundOn, workOn } = scene(t);
  await workOn(0, call);
  await roundOn(8);
  const first = space.read(archives()[0]);
  rmSync(space.path("archive"), { recursive: true });
  space.write("archive", "a file is in the folder's way");
  assert.match(await roundOn(30), /^error: retention: .*did not archive/);
  const { items } = await workOn(30, (admin) => admin.gate.calls());
  assert.equal(items.length, 1);

  rmSync(space.path("archive"));
  assert.match(await roundOn(31), /archived .*; pruned/);
  assert.equal(space.read(archives()[0]), first);
  exits(0, await space.run(["verify", ...archives(), "--unpinned"]));
});

test("a chain whose archive is damaged is not pruned", async (t) => {
  const { space, archives, roundOn, workOn } = scene(t);
  await workOn(0, call);
  await roundOn(7.5);
  await roundOn(15);
  space.write(archives()[0], "{}");
  assert.match(await roundOn(18), /^error: retention: .*chain-000000000001-/);
  const { items } = await workOn(18, (admin) => admin.gate.calls());
  assert.equal(items.length, 1);
});

test("a change of key by hand leaves no gap in the folder", async (t) => {
  const { space, archives, roundOn, workOn } = scene(t);
  await workOn(0, call);
  const rollover = "store rollover --out hand.json --new-key next.pem";
  exits(0, await space.run(rollover.split(" ")));
  space.write("governed-tools.json", {
    ...space.config,
    signingKeyFile: "next.pem",
  });
  await roundOn(7.5);
  assert.equal(archives().length, 2);
  assert.equal(space.read(archives()[0]), space.read("hand.json"));
});

test("a clock that is far behind stops the round", async (t) => {
  const { archives, roundOn, workOn } = scene(t);
  await workOn(0, call);
  assert.match(
    await roundOn(-2000),
    /^error: retention: the clock is .* behind/,
  );
  assert.match(await roundOn(7.5), /nothing was old enough/);
  assert.equal(archives().length, 1);
});

test("a clock that jumps far ahead is believed only after a day", async (t) => {
  const { roundOn, workOn } = scene(t);
  await workOn(0, call);
  await roundOn(7.5);
  for (const day of [400, 400.5])
    assert.match(await roundOn(day), /only what was already old/);
  const { items } = await workOn(400.5, (admin) => admin.gate.sessions());
  assert.deepEqual(
    items.map(({ session }) => session.status),
    ["open"],
  );
  assert.match(await roundOn(401.1), /closed 1 idle session;.* pruned \d+/);
});

test("a gate that is started once a fortnight closes and prunes too", async (t) => {
  const { roundOn, workOn } = scene(t);
  await workOn(0, call);
  await roundOn(14);
  assert.match(await roundOn(28), /closed 1 idle session/);
  assert.match(await roundOn(42), /pruned \d+/);
});

test("a gate in memory closes an idle session, and not one in use", async () => {
  const { gate, clock, runner, admin, check, sessionId } = await office();
  const idle = (await runner.proxy.openSession({ label: "idle" })).session.id;
  const statusOf = async (id) =>
    (await admin.proxy.getSession(id)).session.status;
  const archive = (_name, bundle) => new Response(bundle).arrayBuffer();
  for (let week = 1; week <= 5; week++) {
    await check("read@1");
    clock.now += 7 * DAY;
    const round = await applyRetention(gate, 30 * DAY, archive, () => true);
    assert.equal(round.closedSessions, week === 5 ? 1 : 0);
  }
  assert.equal(await statusOf(sessionId), "open");
  await assert.rejects(statusOf(idle), { status: 410 });
});

test("a session whose last calls were pruned early is not taken for idle", async (t) => {
  const { space, roundOn, workOn } = scene(t);
  const id = await workOn(0, call);
  await workOn(6, ({ proxy }) =>
    proxy.check(id, { agentName: "bot", skillRef: "read@1", input: {} }),
  );
  for (const line of [
    "store rollover --out hand.json",
    "store prune --before 2999-01-01",
  ])
    exits(0, await space.run(line.split(" "), onDay(6)));
  const db = new DatabaseSync(space.path(space.config.database));
  db.exec("DELETE FROM governed_links");
  db.close();
  assert.doesNotMatch(await roundOn(13.5), /idle/);
  assert.match(await roundOn(17), /closed 1 idle session/);
});

test("a reload turns it on", async (t) => {
  const { space, workOn } = scene(t, {});
  await workOn(0, call);
  const server = await space.serve([], onDay(8));
  space.write("governed-tools.json", { ...space.config, retention });
  await server.reload();
  assert.match(await said(t, server), /archived/);
});

test("a mistake in it is refused with its place", async (t) => {
  for (const [given, problem] of [
    [{ ...retention, keepFor: "3m" }, /keepFor.*number of days/],
    [{ ...retention, keepFor: 90 }, /keepFor.*number of days/],
    [{ keepFor: "90d" }, /archiveTo/],
    [{ ...retention, archiveTo: "" }, /archiveTo.*empty/],
    [{ ...retention, archiveTo: "~/archive" }, /archiveTo.*not expanded/],
    [{ ...retention, every: "1d" }, /every.*unknown/],
  ]) {
    const space = gateWorkspace(t, { retention: given });
    assert.match(exits(2, await space.run(["serve"])).stderr, problem);
  }
});
