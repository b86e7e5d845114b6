// What stays off the chain: a skill's `keep`, a denied call's arguments, and erasing them.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { after, describe, test } from "node:test";
import { applyPolicy, createGate, sqliteStore } from "governed-tools";
import { openDatabase, watched } from "../support/databases.mjs";
import {
  copyOfFormat1,
  eventRows,
  format1Options,
} from "../support/format-1.mjs";
import {
  assertVerifies,
  eventsOf,
  newSigningKey,
  office,
  officePolicy,
  refusedWith,
} from "../support/gate.mjs";

const signingKey = newSigningKey();
const root = mkdtempSync(join(tmpdir(), "governed-privacy-"));
after(() => rmSync(root, { recursive: true }));

const on = (db, options) => ({
  store: sqliteStore(db),
  signingKey,
  ...options,
});
const rowsOf = (db) =>
  JSON.stringify(
    ["events", "pages"].map((name) =>
      db.prepare(`SELECT * FROM governed_${name}`).all(),
    ),
  );
const callsOf = async (client, filter) =>
  (await client.gate.calls(filter)).items.reverse();

function keeping(keep) {
  const policy = officePolicy();
  for (const skill of Object.values(policy.skills)) skill.keep = keep;
  policy.roles.clerk.limits.skills["read@1"] = {
    allowlist: { field: "to", values: ["us"] },
  };
  return policy;
}

/** One of everything that can hold a person's data, each with `secret` in it. */
async function work({ as, runner, check, sessionId }, secret, id = sessionId) {
  for (const result of [
    { output: `${secret} out` },
    { error: { message: `${secret} failed` } },
  ]) {
    const { checkId } = await check(
      "spend@1",
      { amount: 10, to: `${secret} in` },
      id,
    );
    await runner.proxy.record(id, { checkId, ...result });
  }
  assert.match(
    (await check("read@1", { to: `${secret} denied` }, id)).reason,
    new RegExp(secret),
  );
  for (const decision of ["approved", "rejected"]) {
    const input = { amount: 1, to: `${secret} ${decision}` };
    const { approvalId } = await check("pay@1", input, id);
    assert.deepEqual(
      (await as("first").approvals.get(approvalId)).approval.input,
      input,
    );
    await as("first").approvals.decide(
      approvalId,
      decision,
      `${secret} is known`,
    );
    assert.equal(
      (await check("pay@1", input, id)).allowed,
      decision === "approved",
    );
  }
}

describe("keep", () => {
  test("by default holds everything off the chain, and shows it to those who may see the session", async () => {
    const scene = await office({ policy: keeping({}) });
    await work(scene, "Zelda");
    assert.doesNotMatch(scene.gate.exportBundle(), /Zelda/);
    const [succeeded, failed, denied, , , , rejected] = await callsOf(
      scene.runner,
    );
    assert.deepEqual(
      [succeeded.input.to, succeeded.output],
      ["Zelda in", "Zelda out"],
    );
    assert.deepEqual(
      [failed.outcome, failed.error],
      ["failed", { message: "Zelda failed" }],
    );
    assert.match(denied.reason, /Zelda denied/);
    assert.match(rejected.reason, /Zelda is known/);
    const { auditEvents } = await scene.runner.proxy.getSession(
      scene.sessionId,
    );
    assert.equal(auditEvents[1].payload.input.to, "Zelda in");
    assert.deepEqual(await callsOf(scene.as("plain")), []);
    await assertVerifies(scene.gate);
  });

  /** Returns the payloads that a session's reader gets, without what differs from run to run. */
  async function payloadsUnder(keep) {
    const scene = await office({ policy: keeping({}), keep });
    const { session } = await scene.runner.proxy.openSession({
      label: "Zelda's ticket",
      externalRef: "Zelda-1",
    });
    await work(scene, "Zelda", session.id);
    await scene.runner.proxy.closeSession(session.id);
    const detail = await scene.runner.proxy.getSession(session.id);
    const text = JSON.stringify([
      detail.session.label,
      detail.session.external_ref,
      detail.auditEvents.map(({ payload }) => payload),
    ]);
    return {
      bundle: scene.gate.exportBundle(),
      read: JSON.parse(text.replace(/[0-9a-f][0-9a-f.-]{30,}/g, "random")),
    };
  }

  test("of the gate covers labels too, and a session reads the same whatever it is", async () => {
    const hidden = await payloadsUnder({});
    const shown = await payloadsUnder({ input: "chain", output: "chain" });
    assert.doesNotMatch(hidden.bundle, /Zelda/);
    for (const text of ["Zelda's ticket", "Zelda-1", "Zelda in", "Zelda out"])
      assert.ok(shown.bundle.includes(text), text);
    assert.deepEqual(hidden.read, shown.read);
  });

  test("of a skill outranks the gate's, one half at a time", async () => {
    const { gate, admin, runner, sessionId, check } = await office({
      policy: keeping({ input: "chain" }),
      keep: { input: "hash", output: "hash" },
    });
    const { checkId } = await check("spend@1", { amount: 1, to: "shown" });
    await runner.proxy.record(sessionId, { checkId, output: "Zelda" });
    assert.match(gate.exportBundle(), /shown/);
    assert.equal((await callsOf(admin))[0].output, undefined);
  });

  test("of chain ends as soon as a policy leaves it out", async () => {
    const { gate, admin, check } = await office({
      policy: keeping({ input: "chain" }),
    });
    await applyPolicy(admin, officePolicy());
    await check("spend@1", { amount: 1, to: "Zelda" });
    assert.doesNotMatch(gate.exportBundle(), /Zelda/);
  });

  test("refuses an unknown place", () => {
    assert.throws(() => createGate({ keep: { input: "privat" } }), {
      code: "invalid_option",
      message: /keep\.input/,
    });
  });

  test("hash stores nothing but a salted hash, once an approval has ended", async () => {
    const db = new DatabaseSync(":memory:");
    const options = on(db, {
      policy: keeping({ input: "hash", output: "hash" }),
    });
    const scene = await office(options);
    await work(scene, "Zelda");
    assert.doesNotMatch(rowsOf(db), /Zelda/);
    const [first, second] = eventsOf(scene.gate, "proxy.check.allowed");
    assert.notEqual(first.payload.inputSha256, second.payload.inputSha256);
    const { salt } = JSON.parse(
      db
        .prepare("SELECT private FROM governed_events WHERE seq = ?")
        .get(first.seq).private,
    );
    const known = createHash("sha256")
      .update(`${salt}{"amount":10,"to":"Zelda in"}`)
      .digest("hex");
    assert.equal(first.payload.inputSha256, known);

    scene.gate.close();
    db.exec("DELETE FROM governed_pages");
    const { check } = await office(options, scene.clock);
    const rejected = await check(
      "pay@1",
      { amount: 1, to: "Zelda rejected" },
      scene.sessionId,
    );
    assert.equal(rejected.code, "approval_rejected");
    assert.match((await check("spend@1", { amount: 81 })).reason, /used 20 /);
  });

  test("of the output alone leaves the arguments on the chain", async () => {
    const { gate, runner, sessionId, check } = await office({
      policy: keeping({ input: "chain", output: "private" }),
    });
    const { checkId } = await check("spend@1", { amount: 1, to: "shown" });
    await runner.proxy.record(sessionId, { checkId, output: "Zelda" });
    assert.match(gate.exportBundle(), /shown/);
    assert.doesNotMatch(gate.exportBundle(), /Zelda/);
  });

  test("loses neither half to a policy that names only the other", async () => {
    const { admin } = await office({ policy: keeping({ input: "private" }) });
    await applyPolicy(admin, keeping({ output: "hash" }));
    assert.deepEqual(
      (await admin.gate.policy()).policy.skills["spend@1"].keep,
      {
        input: "private",
        output: "hash",
      },
    );
  });

  test("still covers the calls that are under way when it is lifted", async () => {
    const { gate, admin, as, runner, sessionId, check } = await office({
      policy: keeping({ input: "private", output: "private" }),
      keep: { input: "chain", output: "chain" },
    });
    const { checkId } = await check("spend@1", { amount: 1 });
    const { approvalId } = await check("pay@1", { amount: 1, to: "Zelda" });
    await applyPolicy(admin, officePolicy(), { prune: true });
    await runner.proxy.record(sessionId, { checkId, output: "Zelda" });
    await as("first").approvals.decide(
      approvalId,
      "approved",
      "Zelda is known",
    );
    assert.equal(
      (await check("pay@1", { amount: 1, to: "Zelda" })).allowed,
      true,
    );
    await check("spend@1", { amount: 1, to: "a later call" });
    assert.deepEqual(gate.exportBundle().match(/Zelda|a later call/g), [
      "a later call",
    ]);
  });

  test("covers a call to a version that does not exist", async () => {
    const { gate, check } = await office({
      policy: keeping({ input: "private" }),
      deniedInput: "chain",
    });
    await check("spend@2", { to: "Zelda" });
    await check("spend-more@1", { to: "another skill" });
    assert.deepEqual(gate.exportBundle().match(/Zelda|another skill/g), [
      "another skill",
    ]);
  });

  test("can be set at run time, and is lifted only by pruning", async () => {
    const { admin } = await office();
    const kept = async () =>
      (await admin.gate.policy()).policy.skills["spend@1"].keep;
    await applyPolicy(admin, keeping({ input: "private" }));
    await applyPolicy(admin, officePolicy());
    assert.deepEqual(await kept(), { input: "private" });
    await applyPolicy(admin, officePolicy(), { prune: true });
    assert.equal(await kept(), undefined);
  });
});

describe("a denied call's arguments", () => {
  const redact = (payload) => payload;
  for (const [name, options, isListed, isOnChain] of [
    ["are private by default", {}, true, false],
    ["are dropped by default under redact", { redact }, false, false],
    [
      "can be private under redact",
      { redact, deniedInput: "private" },
      true,
      false,
    ],
    ["can go on the chain", { deniedInput: "chain" }, true, true],
    [
      "can be dropped",
      { deniedInput: "none", policy: keeping({ input: "private" }) },
      false,
      false,
    ],
    [
      "follow a stricter keep",
      { deniedInput: "chain", policy: keeping({ input: "private" }) },
      true,
      false,
    ],
    [
      "follow a keep of hash",
      { policy: keeping({ input: "hash" }) },
      false,
      false,
    ],
  ]) {
    test(name, async () => {
      const db = new DatabaseSync(":memory:");
      const { gate, admin, check } = await office(on(db, options));
      await check("wipe@1", { who: "Zelda" });
      assert.deepEqual(
        (await callsOf(admin))[0].input,
        isListed ? { who: "Zelda" } : null,
      );
      assert.equal(rowsOf(db).includes("Zelda"), isListed);
      assert.equal(gate.exportBundle().includes("Zelda"), isOnChain);
    });
  }

  for (const change of ["''", "replace(private, 'Zelda', 'Other')"]) {
    test(`cannot be set to ${change} in the store unnoticed`, async () => {
      const db = new DatabaseSync(":memory:");
      const { admin, check } = await office(on(db));
      await check("wipe@1", { who: "Zelda" });
      db.exec(`UPDATE governed_events SET private = ${change}`);
      await assert.rejects(admin.gate.calls(), { code: "store_corrupt" });
    });
  }
});

describe("erase", () => {
  const policy = keeping({ input: "private", output: "private" });

  async function erasedAmongOthers(scene) {
    const ids = [];
    for (let place = 0; place < 4; place++) {
      const context = { note: `Person${place} ${"x".repeat(3000 * place)}` };
      ids.push(
        (await scene.runner.proxy.openSession({ label: "ticket", context }))
          .session.id,
      );
      await work(scene, `Person${place}`, ids[place]);
    }
    for (const id of [ids[0], ids[2]]) {
      await scene.runner.proxy.closeSession(id);
      assert.deepEqual(
        await scene.admin.gate.erase({ sessionId: id }, "they asked"),
        { ok: true, sessions: 1 },
      );
    }
    return ids;
  }

  async function assertErased({ gate, admin, check }, [erased, kept]) {
    const calls = await callsOf(admin, { sessionId: erased });
    assert.deepEqual(
      [calls[0].input, calls[0].output, calls[1].error],
      ["erased", "erased", "erased"],
    );
    assert.deepEqual(
      calls.map((call) => call.outcome),
      (await callsOf(admin, { sessionId: kept })).map((call) => call.outcome),
    );
    const detail = await admin.proxy.getSession(erased);
    assert.equal(detail.session.context, "erased");
    const { approval } = await admin.approvals.get(calls[3].approvalId);
    assert.deepEqual([approval.input, approval.status], ["erased", "used"]);
    const everything = JSON.stringify([
      detail,
      await admin.gate.calls(),
      await admin.gate.approvals(),
    ]);
    assert.doesNotMatch(everything, /Person[02]/);
    assert.match(everything, /Person1 in/);
    assert.match((await check("spend@1", { amount: 21 })).reason, /used 80 /);
    assert.equal((await admin.audit.verify()).ok, true);
    await assertVerifies(gate);
  }

  test("in memory drops a session's private data, keeps its totals, and says who did it", async () => {
    const scene = await office({ policy });
    await assertErased(scene, await erasedAmongOthers(scene));
    const [{ actor, payload }] = eventsOf(scene.gate, "proxy.session.erased");
    assert.deepEqual(
      [actor.name, payload.reason],
      ["administrator", "they asked"],
    );
  });

  for (const mode of ["WAL", "DELETE"]) {
    test(`leaves nothing in the bytes of a SQLite file in ${mode} mode, also for a rebuilt state`, async () => {
      const folder = mkdtempSync(join(root, "gate-"));
      const db = new DatabaseSync(join(folder, "gate.db"));
      db.exec(`PRAGMA journal_mode = ${mode}; PRAGMA synchronous = OFF`);
      const scene = await office(on(db, { policy }));
      const ids = await erasedAmongOthers(scene);
      const bytes = readdirSync(folder).map((name) =>
        readFileSync(join(folder, name), "latin1"),
      );
      assert.deepEqual([...new Set(bytes.join().match(/Person\d/g))].sort(), [
        "Person1",
        "Person3",
      ]);
      await assertErased(scene, ids);

      scene.gate.close();
      db.exec("DELETE FROM governed_pages");
      await assertErased(await office(on(db, { policy }), scene.clock), ids);
      db.close();
    });
  }

  test("outlasts another connection's checkpoint before it answers", async () => {
    let refusals = 3;
    const checkpointing = (text, run) =>
      text.includes("wal_checkpoint") && refusals-- > 0
        ? [{ busy: 1, log: -1, checkpointed: -1 }]
        : run();
    const scene = await office(
      on(watched(openDatabase(), checkpointing), { policy }),
    );
    await scene.check("spend@1", { amount: 1 });
    await scene.runner.proxy.closeSession(scene.sessionId);
    await scene.admin.gate.erase({ sessionId: scene.sessionId }, "they asked");
    assert.equal(refusals, -1);
  });

  test("also reaches a record that arrives afterwards", async () => {
    const db = new DatabaseSync(":memory:");
    const { admin, runner, sessionId, check } = await office(
      on(db, { policy }),
    );
    const { checkId } = await check("spend@1", { amount: 1 });
    await runner.proxy.closeSession(sessionId);
    await admin.gate.erase({ sessionId }, "they asked");
    await runner.proxy.record(sessionId, { checkId, output: "Zelda" });
    assert.doesNotMatch(rowsOf(db), /Zelda/);
    assert.equal((await callsOf(admin))[0].output, "erased");
  });

  test("needs an administrator and a reason", async () => {
    const { admin, runner, sessionId } = await office();
    await assert.rejects(
      runner.gate.erase({ sessionId }, "asked"),
      refusedWith(403),
    );
    await assert.rejects(
      admin.gate.erase({ sessionId }, ""),
      refusedWith(400, /reason/),
    );
    await assert.rejects(
      admin.gate.erase({ sessionId, all: true }, "asked"),
      /all/,
    );
  });
});

test("erase reaches the private rows of format 1, and their totals survive a rebuild", async (t) => {
  const { db } = copyOfFormat1(t, "emptied");
  const open = () => createGate(format1Options(db, "emptied"));
  const [gate, sessionIds] = [
    open(),
    new Set(eventRows(db).map((row) => row.session_id)),
  ];
  const admin = gate.client();
  const quotas = await admin.gate.quotas();
  sessionIds.delete("");
  for (const sessionId of sessionIds) {
    assert.throws(
      () => gate.exportBundle({ sessionId }),
      refusedWith(409, /run_id/),
    );
    if ((await admin.proxy.getSession(sessionId)).session.status === "open")
      await admin.proxy.closeSession(sessionId);
    await admin.gate.erase({ sessionId }, "retention");
  }
  const approvals = await admin.gate.approvals();
  const inputs = approvals.items
    .filter(({ flow }) => flow === "tool")
    .map(({ input }) => input);
  assert.deepEqual(new Set(inputs), new Set(["erased"]));

  gate.close();
  db.exec("DELETE FROM governed_pages");
  const rebuilt = open().client();
  assert.deepEqual(await rebuilt.gate.quotas(), quotas);
  const statuses = ({ items }) => items.map(({ status }) => status);
  assert.deepEqual(
    statuses(await rebuilt.gate.approvals()),
    statuses(approvals),
  );
  assert.equal((await rebuilt.audit.verify()).ok, true);
});
