// An erasure goes in slices, is finished after a crash, and leaves nothing to test a guess against.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "governed-tools";
import {
  contentsOf,
  openDatabase,
  scratchDatabasePath,
  storedIn,
  watched,
} from "../support/databases.mjs";
import { eventsOf, office, refusedWith } from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";

const isOverwrite = (text) => /^\s*UPDATE governed_events/i.test(text);
const textOf = (db) => JSON.stringify(contentsOf(db));
const open = async ({ runner }, more) =>
  (await runner.proxy.openSession({ label: "work", subject: "Zelda", ...more }))
    .session.id;

async function longSession(scene, calls, padding = "") {
  const id = await open(scene);
  const check = () => scene.check("read@1", { who: "Zelda", padding }, id);
  await Promise.all(Array.from({ length: calls }, check));
  return id;
}

for (const [name, options] of [
  ["memory", () => ({})],
  ["SQLite", () => storedIn(openDatabase())],
]) {
  test(`checks are answered during an erasure in ${name}`, async () => {
    const scene = await office(options());
    await longSession(scene, 400);
    let isErased = false;
    const erased = scene.admin.gate
      .erase({ subject: "Zelda" }, "asked")
      .then(() => {
        isErased = true;
      });
    const { seq: before } = eventsOf(scene.gate).at(-1);
    while (!isErased) {
      await scene.check("read@1", {});
      await new Promise(setImmediate);
    }
    await erased;
    const types = eventsOf(scene.gate)
      .filter(({ seq }) => Number(seq) >= Number(before))
      .map((event) => event.event_type);
    const during = types.slice(0, types.indexOf("proxy.session.erased"));
    assert.ok(during.filter((type) => type.endsWith("allowed")).length > 3);
  });
}

test("a commit overwrites few rows where they are large, and the log is emptied once", async (t) => {
  const db = openDatabase(scratchDatabasePath(t));
  const commits = [0];
  let scrubs = 0;
  const counting = (text, run) => {
    if (/wal_checkpoint\(TRUNCATE/i.test(text)) scrubs++;
    if (isOverwrite(text)) commits[0]++;
    if (/^COMMIT/i.test(text)) commits.unshift(0);
    return run();
  };
  const scene = await office(storedIn(watched(db, counting)));
  const sessionId = await longSession(scene, 20, "x".repeat(50_000));
  await scene.admin.gate.erase({ sessionId }, "asked");
  assert.deepEqual([Math.max(...commits), scrubs], [2, 1]);
  assert.doesNotMatch(textOf(db), /Zelda/);
});

/** Gives a gate whose store failed part-way through erasing Zelda, and works again. */
async function interrupted(db) {
  let overwritesLeft = 50;
  const failing = (text, run) => {
    if (isOverwrite(text) && overwritesLeft-- === 0)
      throw new Error("disk I/O error");
    return run();
  };
  const scene = await office(storedIn(watched(db, failing)));
  await longSession(scene, 40);
  await longSession(scene, 40);
  await assert.rejects(scene.admin.gate.erase({ subject: "Zelda" }, "asked"));
  assert.match(textOf(db), /Zelda/);
  assert.equal(eventsOf(scene.gate, "proxy.session.erased").length, 1);
  return scene;
}

test("the next gate to open finishes an erasure that was cut short", async () => {
  const db = openDatabase();
  const scene = await interrupted(db);
  await rollOver(scene.gate);
  await scene.gate.close();

  const { gate, admin } = await office(storedIn(db), scene.clock);
  while (eventsOf(gate, "erasure.finished").length === 0) await sleep(20);
  assert.doesNotMatch(textOf(db), /Zelda/);
  assert.equal(
    eventsOf(gate, "proxy.session.erased")[0].payload.reason,
    "asked",
  );
  assert.equal((await admin.audit.verify()).ok, true);
});

test("a session that opens during an erasure gets a new tag, and a retry erases both", async () => {
  const db = openDatabase();
  const scene = await interrupted(db);
  await open(scene);
  const [begun] = eventsOf(scene.gate, "erasure.begun");
  assert.notEqual(
    eventsOf(scene.gate).at(-1).payload.subjectTag,
    begun.payload.subjectTag,
  );
  await scene.admin.gate.erase({ subject: "Zelda" }, "asked again");
  assert.doesNotMatch(textOf(db), /Zelda/);
  assert.equal(eventsOf(scene.gate, "erasure.finished").length, 2);
});

test("no hash that is left can be worked out from the store and a right guess", async () => {
  const db = openDatabase();
  const scene = await office(storedIn(db));
  const id = await open(scene, { externalRef: "4711" });
  const input = { amount: 1, pin: "4711" };
  await scene.check("pay@1", input, id);
  await rollOver(scene.gate);
  const rows = contentsOf(db).governed_events;
  const opening = rows.find(({ event }) => JSON.parse(event).id === id);
  const { kept, salt } = JSON.parse(opening.private);
  const digest = createHash("sha256");
  for (const part of [id, "bot", "pay@1", JSON.stringify(input)]) {
    const length = Buffer.alloc(4);
    length.writeUInt32BE(part.length);
    digest.update(length).update(part);
  }
  const unsalted = digest.digest("hex").slice(4, 32);
  assert.ok(textOf(db).includes(kept.secret));

  await scene.admin.gate.erase({ sessionId: id }, "asked");
  for (const gone of [unsalted, kept.secret, kept.subjectSalt, salt])
    assert.ok(!textOf(db).includes(gone), gone);
  assert.doesNotMatch(textOf(db), /Zelda|"4711|Lookup/);
});

test("erase takes one target, from an administrator", async () => {
  const { admin, runner, sessionId } = await office();
  for (const target of [{}, { sessionId, subject: "Zelda" }, { subject: "" }])
    await assert.rejects(
      admin.gate.erase(target, "asked"),
      refusedWith(400, /subject/),
    );
  await assert.rejects(
    runner.gate.erase({ subject: "Zelda" }, "asked"),
    refusedWith(403),
  );
});

test("an erasure may take longer than the default timeout", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const answer = { ok: true, sessions: 1 };
  const fetch = async () => {
    await new Promise(setImmediate);
    t.mock.timers.tick(60_000);
    await new Promise(setImmediate);
    return Response.json(answer);
  };
  const baseUrl = "http://gate.invalid";
  const { gate } = createClient({ baseUrl, fetch, retries: 0 });
  assert.deepEqual(await gate.erase({ subject: "Zelda" }, "asked"), answer);
  await assert.rejects(gate.policy(), { code: "timeout" });
});
