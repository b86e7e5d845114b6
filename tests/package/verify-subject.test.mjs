// An export for one subject shows no other's values, and a verifier says if any of its own are held back.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { describe, test } from "node:test";
import {
  createGate,
  replayPolicy,
  sqliteStore,
  verifyBundle,
} from "governed-tools";
import { ChainWriter, eventHash, resigned } from "../support/bundles.mjs";
import { exits, workspace } from "../support/command.mjs";
import { openDatabase, storedIn } from "../support/databases.mjs";
import { copyOfFormat2, format2Options } from "../support/format-2.mjs";
import { DAY, office, officePolicy } from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";

const ADA = { reveal: { subject: "customer Ada" } };

async function desk(options) {
  const opened = await office(options);
  /** Opens a session about a customer, and gives a function that makes and records a call in it. */
  async function about(name) {
    const { session } = await opened.runner.proxy.openSession({
      label: `ticket of ${name}`,
      subject: `customer ${name}`,
      onBehalfOf: `clerk-for-${name}@example.test`,
    });
    async function call() {
      const input = { to: `mail of ${name}` };
      const { checkId } = await opened.check("read@1", input, session.id);
      const output = `file of ${name}`;
      await opened.runner.proxy.record(session.id, { checkId, output });
    }
    await call();
    return Object.assign(call, { id: session.id });
  }
  return { ...opened, about };
}

/** The bundle without the revealed rows of the events that `drops` picks. */
function without(text, drops) {
  const bundle = JSON.parse(text);
  const dropped = bundle.events.filter(drops).map(({ seq }) => seq);
  bundle.revealed = bundle.revealed.filter(({ seq }) => !dropped.includes(seq));
  return JSON.stringify(bundle);
}

const reportOf = (changes) => ({
  incomplete: Boolean(changes?.unrevealed || changes?.missing),
  names: ["customer Ada"],
  count: 1,
  sessions: 2,
  erased: 0,
  pruned: 0,
  unrevealed: 0,
  unrevealedIds: [],
  unattributed: 0,
  missing: [],
  ...changes,
});
const subjectsOf = async (text) => (await verifyBundle(text)).subjects;

describe("one bundle", () => {
  test("has the whole chain, and only that subject's values", async () => {
    const { gate, about, check, as } = await desk();
    const first = await about("Ada");
    await about("Adam");
    await about("Ada");
    const { approvalId } = await check("pay@1", { amount: 5 }, first.id);
    await as("first").approvals.decide(approvalId, "rejected", "not for Ada");
    await check("wipe@1", { what: "all of Ada" }, first.id);
    await check("read@1", { to: "nobody's" });

    const text = gate.exportBundle(ADA);
    for (const value of [
      "ticket of",
      "mail of",
      "file of",
      "not for",
      "all of",
    ])
      assert.ok(text.includes(`${value} Ada`), value);
    assert.doesNotMatch(text, /Adam|nobody/);
    assert.deepEqual(
      JSON.parse(text).events,
      JSON.parse(gate.exportBundle()).events,
    );
    assert.deepEqual(await subjectsOf(text), reportOf());
    const all = await subjectsOf(gate.exportBundle({ reveal: "all" }));
    assert.deepEqual([all.count, all.sessions, all.unrevealed], [2, 3, 0]);
  });

  test("tells of a session that is held back, wholly or by any one row", async () => {
    const { gate, about } = await desk();
    const sessions = [await about("Ada"), await about("Ada")];
    const text = gate.exportBundle(ADA);
    for (const { id } of sessions) {
      const own = JSON.parse(text).events.filter((e) => e.run_id === id);
      for (const hidden of [own, ...own.map((event) => [event])])
        assert.deepEqual(
          await subjectsOf(
            without(text, ({ seq }) => hidden.some((e) => e.seq === seq)),
          ),
          reportOf({ unrevealed: 1, unrevealedIds: [id] }),
        );
    }
  });

  test("tells of a session that is shown in part, even with its subject held back", async () => {
    const { gate, about } = await desk();
    const { id } = await about("Ada");
    await about("Bea");
    assert.deepEqual(
      await subjectsOf(
        without(gate.exportBundle(ADA), (event) => event.id === id),
      ),
      reportOf({
        names: [],
        count: 0,
        sessions: 1,
        unrevealed: 1,
        unrevealedIds: [id],
      }),
    );
  });

  test("counts an erased session as erased, and not as a subject of that name", async () => {
    const { gate, about, admin } = await desk();
    const { id } = await about("Ada");
    await about("Ada");
    await admin.gate.erase({ sessionId: id }, "asked for");
    assert.deepEqual(
      await subjectsOf(gate.exportBundle(ADA)),
      reportOf({ erased: 1 }),
    );
    await admin.gate.erase({ subject: "customer Ada" }, "asked for");
    for (const subject of ["customer Ada", "erased"]) {
      const text = gate.exportBundle({ reveal: { subject } });
      assert.deepEqual(JSON.parse(text).revealed, []);
    }
  });

  test("fails if a signer's tag is not that of the subject which it reveals", async () => {
    const subjectSalt = "0".repeat(32);
    const row = JSON.stringify({ kept: { subject: "Ada", subjectSalt } });
    const sha256 = hash("sha256", row);
    async function codeWithTagOf(subject) {
      const subjectTag = hash("sha256", subjectSalt + subject);
      const chain = new ChainWriter();
      const event = chain.append({ subjectTag, privateSha256: sha256 });
      event.event_type = "proxy.session.opened";
      event.hash = eventHash(event);
      const manifest = resigned(chain.manifest(), {
        headHash: event.hash,
        eventHashesDigest: hash("sha256", event.hash),
      });
      const revealed = [{ seq: "1", sha256, row }];
      return (await verifyBundle({ manifest, revealed, events: [event] })).code;
    }
    assert.equal(await codeWithTagOf("Ada"), undefined);
    assert.equal(await codeWithTagOf("Bea"), "subject_mismatch");
  });

  test("does not miss a request whose arguments the gate has forgotten", async () => {
    const keep = { input: "hash", output: "hash" };
    const redact = ({ forgetsInput, ...payload }) => payload;
    for (const options of [{ keep }, { keep, redact }]) {
      const { gate, about, check, as } = await desk(options);
      const { id } = await about("Ada");
      const { approvalId } = await check("pay@1", { amount: 5 }, id);
      await as("first").approvals.decide(approvalId, "rejected");
      assert.deepEqual(
        await subjectsOf(gate.exportBundle(ADA)),
        reportOf({ sessions: 1 }),
      );
    }
  });

  test("lets a replay read the subject", async () => {
    const { gate, about } = await desk();
    await about("Ada");
    await about("Bea");
    const when = 'session.subject == "customer Ada"';
    const rules = [{ id: "ada", skills: ["read@1"], when, effect: "deny" }];
    const { wouldDeny, unseen } = await replayPolicy(
      { ...officePolicy(), rules },
      gate.exportStream(ADA),
    );
    assert.deepEqual([wouldDeny, unseen.context], [1, 1]);
  });
});

test("a series is judged as one", async (t) => {
  const { gate, admin, about, clock } = await desk(storedIn(openDatabase()));
  const files = { "key.pem": gate.publicKeyPem };
  const long = await about("Ada");
  const other = await about("Bea");
  clock.now += DAY;
  files.archive = await rollOver(gate);
  await long();
  await other();
  const late = await about("Ada");
  const [first, second] = (await admin.gate.chains()).items;
  files.a = gate.exportBundle({ ...ADA, chain: first.id });
  files.b = gate.exportBundle({ ...ADA, chain: second.id });
  files.plain = gate.exportBundle();
  files.short = without(files.b, ({ run_id }) => run_id === long.id);
  assert.doesNotMatch(files.a + files.b, /Bea"|Bea\\|Bea@/);
  await gate.prune({ before: new Date(clock.now + 1).toISOString() });
  files.pruned = gate.exportBundle(ADA);
  const space = workspace(t, files);
  const verify = (line) =>
    space.run(["verify", ...line.split(" "), "--key", "key.pem"]);
  const reported = async (code, line) =>
    JSON.parse(exits(code, await verify(`${line} --json`)).stdout).subjects;
  const lacking = (...ids) =>
    reportOf({ unrevealed: ids.length, unrevealedIds: ids });

  assert.match(
    exits(0, await verify("a b")).stdout,
    /^PASS.*subject "customer Ada": 2 sessions, all revealed/s,
  );
  assert.deepEqual(await reported(0, "plain b archive a"), reportOf());
  const before = { firstSeq: "1", lastSeq: first.lastSeq };
  assert.deepEqual(await reported(1, "b"), reportOf({ missing: [before] }));
  assert.deepEqual(
    await reported(1, "a"),
    reportOf({ sessions: 1, missing: [{ firstSeq: second.firstSeq }] }),
  );
  assert.deepEqual(await reported(1, "a short"), lacking(long.id));
  assert.deepEqual(await reported(1, "archive b"), lacking(long.id));
  assert.deepEqual(await reported(1, "a plain"), lacking(long.id, late.id));
  assert.match(
    exits(1, await verify("a short")).stdout,
    new RegExp(`^INCOMPLETE.*left unrevealed: session ${long.id}`, "s"),
  );
  assert.match(
    exits(0, await verify("archive pruned")).stdout,
    /history before 2030-01-17T12:00:00.000Z was pruned.*2 sessions, 1 pruned/s,
  );
});

function verifierOf(t, gate, files) {
  const space = workspace(t, { ...files, "key.pem": gate.publicKeyPem });
  return async (code, line) =>
    exits(code, await space.run(`verify ${line} --key key.pem`.split(" ")))
      .stdout;
}

test("an answer without its oldest or newest chains is incomplete", async (t) => {
  const { gate, admin, about, clock } = await desk(storedIn(openDatabase()));
  for (let day = 0; day < 4; day++) {
    clock.now += DAY;
    await rollOver(gate);
    await about("Ada");
  }
  await gate.prune({ before: new Date(clock.now - 2.5 * DAY).toISOString() });
  const { items } = await admin.gate.chains();
  const [a, b, c, d] = items.map(({ id }) =>
    gate.exportBundle({ ...ADA, chain: id }),
  );
  const verify = verifierOf(t, gate, { a, b, c, d });

  assert.match(await verify(0, "a b c d"), /4 sessions, all revealed/);
  const lacksOldest = await verify(1, "b c d");
  assert.match(lacksOldest, /^INCOMPLETE/);
  assert.doesNotMatch(lacksOldest, /all revealed/);
  assert.ok(
    lacksOldest.includes(`seq ${items[0].firstSeq} to ${items[0].lastSeq};`),
  );
  assert.ok((await verify(1, "a b c")).includes(`seq ${items[3].firstSeq} on`));
  assert.ok(
    (await verify(1, "a c")).includes(
      `seq ${items[1].firstSeq} to ${items[1].lastSeq} are missing; add the archive`,
    ),
  );
});

describe("a session that outlives a prune", () => {
  async function outlived() {
    const opened = await desk(storedIn(openDatabase()));
    const { gate, about, clock, check } = opened;
    const long = await about("Ada");
    const other = await about("Bea");
    const { checkId } = await check("read@1", {}, other.id);
    clock.now += DAY;
    await rollOver(gate);
    await gate.prune({ before: new Date(clock.now + 1).toISOString() });
    await long();
    await check("read@1", { to: "nobody's" });
    return { ...opened, long, other, checkId };
  }

  test("is known by its subject, and cannot be thinned or left out", async () => {
    const { gate, long, other, check } = await outlived();
    await check("wipe@1", {}, other.id);
    const text = gate.exportBundle(ADA);
    assert.doesNotMatch(text, /customer Bea/);
    assert.deepEqual(await subjectsOf(text), reportOf({ sessions: 1 }));
    const isRecord = ({ event_type }) => event_type === "proxy.result.recorded";
    const thinned = { sessions: 1, unrevealed: 1, unrevealedIds: [long.id] };
    for (const drops of [isRecord, () => true])
      assert.deepEqual(
        await subjectsOf(without(text, drops)),
        reportOf(thinned),
      );

    const { revealedSubjects, ...unnamed } = JSON.parse(
      without(text, isRecord),
    );
    const renamed = [{ ...revealedSubjects[0], subject: "customer Bea" }];
    for (const bundle of [unnamed, { ...unnamed, revealedSubjects: renamed }])
      assert.deepEqual(
        await subjectsOf(bundle),
        reportOf({ ...thinned, names: [], count: 0 }),
      );
  });

  test("with no check since keeps the command from saying that all is revealed", async (t) => {
    const { gate, runner, other, checkId } = await outlived();
    await runner.proxy.record(other.id, { checkId, output: "late" });
    const verify = verifierOf(t, gate, { answer: gate.exportBundle(ADA) });
    assert.match(
      await verify(0, "answer"),
      /1 session, and there may be more.*subject unknown: 1 other session/s,
    );
  });

  test("is replayed with word of the prune", async () => {
    const { gate, clock } = await outlived();
    const when = 'session.subject == "customer Ada"';
    const rules = [{ id: "ada", skills: ["read@1"], when, effect: "deny" }];
    const replay = (options) =>
      replayPolicy({ ...officePolicy(), rules }, gate.exportBundle(options));
    const { prunedBefore, unseen, plainBundles } = await replay({
      reveal: "all",
    });
    assert.deepEqual(
      [prunedBefore, unseen.context, plainBundles],
      [new Date(clock.now).toISOString(), 2, undefined],
    );
    assert.equal((await replay()).plainBundles, 1);
  });
});

test("an earlier export answers only for its own events", async (t) => {
  const { gate, about } = await desk();
  const long = await about("Ada");
  await about("Bea");
  const files = { earlier: gate.exportBundle(ADA) };
  files.thinned = without(files.earlier, ({ id }) => id !== long.id);
  await long();
  await about("Ada");
  files.plain = gate.exportBundle();
  files.other = gate.exportBundle({ reveal: { subject: "customer Bea" } });
  files.short = without(gate.exportBundle(ADA), (e) => e.run_id === long.id);
  const verify = verifierOf(t, gate, files);

  const { lastSeq } = JSON.parse(files.earlier).manifest;
  for (const later of ["plain", "other"])
    assert.match(
      await verify(0, `earlier ${later}`),
      new RegExp(`^PASS.*judged up to seq ${lastSeq},`, "s"),
    );
  for (const line of ["thinned plain", "earlier short"])
    assert.ok((await verify(1, line)).includes(`session ${long.id}`));
});

test("the events that a rollover of store format 2 deleted are not missing", async (t) => {
  const { db } = copyOfFormat2(t, "rolled-over");
  const gate = createGate(format2Options(sqliteStore(db)));
  await gate.client().proxy.openSession({ label: "ticket", ...ADA.reveal });
  const text = gate.exportBundle(ADA);
  assert.notEqual(JSON.parse(text).manifest.firstSeq, "1");
  const { names, missing } = await subjectsOf(text);
  assert.deepEqual([names, missing], [["customer Ada"], []]);
});
