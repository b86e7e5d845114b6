// Rollover, which is how events are let go of and how the signing key changes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate, governedTool, sqliteStore } from "governed-tools";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
  workspace,
} from "../support/command.mjs";
import {
  isWrite,
  openDatabase,
  rowsOf,
  storedIn,
  watched,
} from "../support/databases.mjs";
import { DAY, newSigningKey, office } from "../support/gate.mjs";
import {
  eventsInSequence,
  rollOver,
  rollOverAndPrune,
  rolloverSuite,
} from "../support/rollover.mjs";

rolloverSuite("in memory");
rolloverSuite("on SQLite", () => {
  const db = openDatabase();
  return {
    newStore: () => sqliteStore(db),
    query: (text) => db.prepare(text).all(),
  };
});

test("a gate whose memory is full has room again", async () => {
  const desk = await office({ memoryLimit: 200_000 });
  const fill = async () => {
    let calls = 0;
    await assert.rejects(async () => {
      for (; ; calls++) await desk.check("read@1", {});
    }, /memoryLimit/);
    return calls;
  };
  const first = await fill();
  await rollOver(desk.gate);
  assert.ok((await fill()) > first / 3);
});

test("a call that waits for a request which a rollover drops is told that it expired", async () => {
  const { clock, gate, runner, sessionId } = await office();
  async function onRequest() {
    clock.now += 2 * DAY;
    await rollOver(gate);
  }
  const pay = governedTool(runner, sessionId, "bot", "pay@1", assert.fail, {
    approval: { waitMs: 60_000, onRequest },
  });
  await assert.rejects(pay({ amount: 5 }), { code: "approval_expired" });
});

test("what a receiver has not had yet outlasts a rollover by another gate", async () => {
  const [db, { promise: heard, resolve }] = [
    openDatabase(),
    Promise.withResolvers(),
  ];
  const receiver = (fetch) => ({
    notify: [{ url: "http://receiver.invalid/", on: ["gate.frozen"], fetch }],
  });
  const first = createGate(
    storedIn(
      db,
      receiver(() => new Response(null, { status: 503 })),
    ),
  );
  first.close();
  const other = createGate(storedIn(db));
  await other.client().gate.freeze("before the rollover");
  await rollOverAndPrune(other);

  const accept = (_, { body }) => {
    resolve(JSON.parse(body));
    return new Response();
  };
  const next = createGate(storedIn(db, receiver(accept)));
  assert.equal((await heard).data.reason, "before the rollover");
  next.close();
});

test("a crash at any commit loses nothing", async () => {
  for (let [lastCommit, hasCrashed] = [0, true]; hasCrashed; lastCommit++) {
    const [db, signingKey, bundles] = [openDatabase(), newSigningKey(), []];
    let commitsLeft = Number.POSITIVE_INFINITY;
    const dying = watched(db, (text, run) => {
      if (isWrite(text) && commitsLeft <= 0)
        throw new Error("the power is off");
      if (text === "COMMIT") commitsLeft--;
      return run();
    });
    const desk = await office(storedIn(dying));
    await desk.check("spend@1", { amount: 60 });
    const archive = async (bundle) => {
      bundles[0] = await new Response(bundle).text();
    };
    commitsLeft = lastCommit;
    hasCrashed = await desk.gate.rollover({ signingKey, archive }).then(
      () => false,
      () => true,
    );

    const isClosed = rowsOf(db, "governed_events").some(({ event }) =>
      event.includes("audit.closed"),
    );
    const gate = createGate(
      storedIn(db, {
        now: () => desk.clock.now,
        ...(isClosed && { signingKey }),
      }),
    );
    // A bundle that is handed over twice is the same one, and one that is known to be archived is not handed over.
    const closed = (await rollOver(gate)) ?? bundles[0];
    await eventsInSequence([
      ...new Set([...bundles, closed]),
      gate.exportBundle(),
    ]);
    const call = {
      agentName: "bot",
      skillRef: "spend@1",
      input: { amount: 41 },
    };
    assert.match(
      (await gate.client().proxy.check(desk.sessionId, call)).reason,
      /quota/,
    );
  }
});

test("the options are checked before anything changes", async () => {
  const { gate } = await office();
  const before = JSON.parse(gate.exportBundle()).manifest.headHash;
  for (const options of [
    undefined,
    { archive() {}, signingKey: "no" },
    { archive() {}, signingkey: "" },
  ]) {
    await assert.rejects(gate.rollover(options), { code: "invalid_option" });
  }
  assert.equal(JSON.parse(gate.exportBundle()).manifest.headHash, before);
});

test("verify takes the chains of one gate only whole and in order", async (t) => {
  const [{ gate, sessionId, check }, stranger] = [
    await office(),
    await office(),
  ];
  const files = {
    "first.pem": gate.publicKeyPem,
    "stranger.pem": stranger.gate.publicKeyPem,
  };
  files.early = gate.exportBundle();
  files.a = await rollOver(gate, { signingKey: newSigningKey() });
  files.b = await rollOver(gate);
  await check("read@1", {});
  Object.assign(files, {
    c: gate.exportBundle(),
    run: gate.exportBundle({ sessionId }),
    changed: files.b.replace("audit.archived", "audit.dropped"),
    "last.pem": gate.publicKeyPem,
  });
  const space = workspace(t, files);
  const verify = (line) =>
    space.run([
      "verify",
      ...line.split(" "),
      ...(line.includes("--key") ? [] : ["--unpinned"]),
    ]);

  for (const key of ["first.pem", "last.pem"]) {
    assert.match(
      exits(0, await verify(`a b c --key ${key}`)).stdout,
      /3 audit bundles with no gap.*pinned and/s,
    );
  }
  assert.match(
    exits(0, await verify("b c")).stdout,
    /follows a chain that is not here.*not pinned/s,
  );
  assert.match(
    exits(0, await verify("a")).stdout,
    /the next chain is not here/,
  );
  const wrong = {
    "a c": /c: it does not follow/,
    "b a": /a: it does not follow/,
    "early b": /b: it does not follow/,
    "a changed c": /changed: .*hash mismatch/,
    "b run": /run: it holds one session/,
    "a b c --key stranger.pem": /pinned key/,
  };
  for (const [line, reason] of Object.entries(wrong))
    assert.match(exits(1, await verify(line)).stdout, reason);
  assert.deepEqual(
    JSON.parse(exits(1, await verify("a c --json")).stdout).file,
    "c",
  );
});

test("store rollover writes the bundle and a new key, and serve takes that up when reloaded", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent));
  assert.match(
    exits(2, await space.run(["store", "rollover", "--out", "key.pem"])).stderr,
    /exists/,
  );
  exits(
    0,
    await space.run([
      "store",
      "rollover",
      "--out",
      "a.json",
      "--new-key",
      "next.pem",
    ]),
  );
  await assert.rejects(check("read@1"), { status: 500 });
  assert.match(server.output.stderr, /store_key_mismatch/);
  const again = await space.run([
    "store",
    "rollover",
    "--out",
    "again.json",
    "--new-key",
    "next.pem",
  ]);
  assert.match(
    exits(1, again).stderr,
    /also an interrupted one, give that key as signingKeyFile/,
  );

  space.write("governed-tools.json", {
    ...space.config,
    signingKeyFile: "next.pem",
  });
  assert.match(await server.reload(), /Reloaded/);
  assert.equal((await check("read@1")).allowed, true);
  exits(
    0,
    await space.run(
      ["export", "--url", server.url, "--out", "b.json"],
      withKey(KEYS.admin),
    ),
  );
  exits(
    0,
    await space.run(["verify", "a.json", "b.json", "--key", "public.pem"]),
  );
});
