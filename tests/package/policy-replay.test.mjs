import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { createGate, replayPolicy, sqliteStore } from "governed-tools";
import {
  checksBy,
  exits,
  gateWorkspace,
  signingKeys,
} from "../support/command.mjs";
import { rollOver } from "../support/rollover.mjs";

const LEAD = "lead@example.com";
const BASE = {
  skills: { "pay@1": {}, "read@1": {}, "delete@1": {} },
  roles: { clerk: { grants: ["pay@1", "read@1"] } },
  agents: { bot: { role: "clerk" } },
};
const onPay = (id, effect, more) => ({ id, skills: ["pay"], effect, ...more });
const LARGE = onPay("large", "ask", { when: "args.amount > 100" });
const HUGE = onPay("huge", "deny", { when: "args.amount > 1000" });
const withRules = (...rules) => ({ ...BASE, rules });
const RECORDED = withRules(LARGE, HUGE);

/**
 * Six calls: 10 and 60 on one day; then 60, an approved 200, a denied 5000 and an ungranted skill.
 * The arguments of all but the denied ones are on the chain.
 */
async function history(options = {}) {
  let now = Date.UTC(2026, 2, 2);
  const gate = createGate({
    policy: RECORDED,
    users: [{ email: LEAD, approver: true }],
    now: () => now,
    keep: { input: "chain", output: "chain" },
    ...options,
  });
  const { proxy } = gate.client();
  const { session } = await proxy.openSession({
    label: "history",
    context: { limit: 50 },
  });
  const check = (skillRef, input) =>
    proxy.check(session.id, { agentName: "bot", skillRef, input });
  for (const amount of [10, 60]) await check("pay@1", { amount });
  now += 864e5;
  await check("pay@1", { amount: 60 });
  await check("pay@1", { amount: 200 });
  const { approvalId } = await check("pay@1", { amount: 200 });
  await gate.client({ as: LEAD }).approvals.decide(approvalId, "approved");
  assert.equal((await check("pay@1", { amount: 200 })).allowed, true);
  await check("pay@1", { amount: 5000 });
  await check("delete@1", {});
  return { gate, sessionId: session.id };
}

const changesOf = ({ changes }) =>
  changes.map(
    ({ recorded, replayed, ruleId, code, calls }) =>
      `${recorded} > ${replayed} ${ruleId ?? code} ${calls}`,
  );

describe("replayPolicy", () => {
  test("finds no change under the recorded policy, and leaves the gate as it was", async () => {
    const { gate } = await history();
    const before = gate.exportBundle();
    const none = { wouldDeny: 0, wouldHold: 0, wouldAllow: 0, changes: [] };
    const unseen = (count) => ({
      unchanged: 6 - count,
      unseen: { arguments: count, context: 0 },
    });
    assert.deepEqual(await replayPolicy(RECORDED, gate), {
      calls: 6,
      ...unseen(0),
      ...none,
    });
    assert.deepEqual(await replayPolicy(RECORDED, before), {
      calls: 6,
      ...unseen(1),
      ...none,
      plainBundles: 1,
    });
    assert.equal(gate.exportBundle(), before);
  });

  test("reports by rule what would be denied, held and allowed", async () => {
    const { gate, sessionId } = await history();
    const policy = {
      ...withRules(
        onPay("medium", "ask", { when: "args.amount == 60" }),
        onPay("tiny", "deny", { when: "args.amount < 20" }),
      ),
      roles: { clerk: { grants: ["pay@1", "delete@1"] } },
    };
    const report = await replayPolicy(policy, gate);
    assert.deepEqual(changesOf(report), [
      "allow > deny tiny 1",
      "allow > ask medium 2",
      "ask > allow large 1",
      "deny > allow huge 1",
      "deny > allow skill_not_granted 1",
    ]);
    assert.deepEqual(
      [report.unchanged, report.wouldDeny, report.wouldHold, report.wouldAllow],
      [0, 1, 2, 3],
    );
    const { seq } = JSON.parse(gate.exportBundle()).events.find(
      ({ payload }) => payload.input?.amount === 10,
    );
    assert.deepEqual(report.changes[0].examples, [
      {
        seq,
        at: "2026-03-02T00:00:00.000Z",
        sessionId,
        agent: "bot",
        skill: "pay@1",
      },
    ]);
  });

  test("keeps totals on the recorded clock, and charges an approved call once", async () => {
    const { gate } = await history();
    const total = (max, window) =>
      onPay("total", "deny", { over: { sum: "args.amount", max, window } });
    const replayed = async (...rules) =>
      changesOf(await replayPolicy(withRules(...rules), gate));
    assert.deepEqual(await replayed(LARGE, total(260, "day")), []);
    assert.deepEqual(await replayed(LARGE, total(260, "week")), [
      "ask > deny total 1",
    ]);
    const calls = onPay("calls", "deny", { over: { max: 3, window: "day" } });
    for (const rules of [[calls], [calls, LARGE]]) {
      assert.equal(
        (await replayed(...rules)).filter((change) =>
          change.startsWith("deny >"),
        ).length,
        1,
      );
    }
  });

  test("counts apart the calls whose context it cannot see, unless another rule denies them", async () => {
    const { gate, sessionId } = await history();
    const policy = withRules(
      onPay("own-limit", "deny", { when: "args.amount > context.limit" }),
      onPay("tiny", "deny", { when: "args.amount < 20" }),
    );
    assert.deepEqual(changesOf(await replayPolicy(policy, gate)), [
      "allow > deny tiny 1",
      "allow > deny own-limit 2",
      "ask > deny own-limit 1",
    ]);
    const fromBundle = await replayPolicy(policy, gate.exportStream());
    assert.deepEqual(
      [changesOf(fromBundle), fromBundle.unseen],
      [["allow > deny tiny 1"], { arguments: 1, context: 3 }],
    );
    await gate.client().proxy.closeSession(sessionId);
    await gate.client().gate.erase({ sessionId }, "asked to");
    const { plainBundles, ...found } = fromBundle;
    assert.equal(plainBundles, 1);
    assert.deepEqual(await replayPolicy(policy, gate), found);
  });

  test("counts apart the calls of a session that was opened before a rollover, if a rule reads it", async () => {
    const { gate, sessionId } = await history();
    await rollOver(gate);
    await gate.client().proxy.check(sessionId, {
      agentName: "bot",
      skillRef: "pay@1",
      input: { amount: 1 },
    });
    for (const [unless, context] of [
      ["session.openedBy != ''", 1],
      ["size(session.ran) > 0", 1],
      ["args.amount == 1", 0],
    ]) {
      const { wouldDeny, unseen } = await replayPolicy(
        withRules(onPay("known", "deny", { unless })),
        gate,
      );
      assert.deepEqual(
        [wouldDeny, unseen],
        [0, { arguments: 0, context }],
        unless,
      );
    }
  });

  test("counts apart hidden arguments that a limit, a threshold or a rule reads, and no others", async () => {
    const skills = { ...BASE.skills, "pay@1": { keep: { input: "private" } } };
    const { gate } = await history({ policy: { ...RECORDED, skills } });
    const bundle = gate.exportBundle();
    const quotas = [
      { key: "spend", field: "amount", max: 9000, window: "day" },
    ];
    for (const policy of [
      RECORDED,
      {
        ...BASE,
        roles: {
          clerk: {
            grants: ["pay@1"],
            limits: { skills: { "pay@1": { quotas } } },
          },
        },
      },
      {
        ...BASE,
        skills: {
          ...BASE.skills,
          "pay@1": { approval: { above: { field: "amount", value: 100 } } },
        },
      },
    ]) {
      assert.deepEqual((await replayPolicy(policy, bundle)).unseen, {
        arguments: 5,
        context: 0,
      });
    }
    assert.deepEqual(
      changesOf(await replayPolicy(withRules(onPay("never", "deny")), bundle)),
      ["allow > deny never 3", "ask > deny never 1"],
    );
    assert.equal((await replayPolicy(RECORDED, gate)).unchanged, 6);
  });

  test("gives each session its own history", async () => {
    const gate = createGate({ policy: BASE });
    const [reads, onlyPays] = [
      await checksBy(gate.client()),
      await checksBy(gate.client()),
    ];
    for (const [check, skill] of [
      [reads, "read@1"],
      [onlyPays, "pay@1"],
      [reads, "pay@1"],
    ])
      await check(skill);
    const { changes } = await replayPolicy(
      withRules(
        onPay("after-read", "ask", { when: '"read@1" in session.ran' }),
      ),
      gate,
    );
    assert.deepEqual(
      changes.flatMap(({ examples }) =>
        examples.map(({ sessionId }) => sessionId),
      ),
      [reads.sessionId],
    );
  });

  test("reads a MakerChecker server's bundle", async () => {
    const bundle = createReadStream(
      new URL("../recordings/makerchecker/bundles/full.json", import.meta.url),
    );
    const report = await replayPolicy({}, bundle);
    assert.ok(report.wouldDeny > 0);
    assert.deepEqual(changesOf(report), [
      `allow > deny agent_not_found ${report.wouldDeny}`,
    ]);
  });

  test("reads in pieces, tells its progress, and refuses a bundle that does not verify", async () => {
    const { gate } = await history();
    const bundle = gate.exportBundle();
    async function* inPieces() {
      for (let at = 0; at < bundle.length; at += 100)
        yield bundle.slice(at, at + 100);
    }
    for (const source of [inPieces(), gate]) {
      const told = [];
      assert.equal(
        (
          await replayPolicy(BASE, source, {
            onProgress: ({ events }) => told.push(events),
          })
        ).calls,
        6,
      );
      assert.ok(new Set(told).size > 1);
    }
    const refused = { code: "invalid_argument", message: /does not verify/ };
    for (const bad of [
      bundle.replace('"amount":60', '"amount":6'),
      bundle.slice(0, -9),
      "{}",
      undefined,
    ]) {
      await assert.rejects(replayPolicy(BASE, bad), refused);
    }
    await assert.rejects(
      replayPolicy(BASE, bundle, {
        expectedPublicKeyPem: signingKeys().publicKey,
      }),
      refused,
    );
    await assert.rejects(replayPolicy(undefined, bundle), {
      code: "invalid_policy",
    });
  });
});

describe("policy replay", () => {
  async function recordedWorkspace(t) {
    const space = gateWorkspace(t, { policy: RECORDED });
    const database = new DatabaseSync(space.path("gate.db"));
    t.after(() => database.close());
    const { gate } = await history({
      store: sqliteStore(database),
      signingKey: space.privateKey,
    });
    space.write("bundle.json", gate.exportBundle());
    space.write(
      "next.json",
      withRules(LARGE, onPay("tiny", "deny", { when: "args.amount < 20" })),
    );
    gate.close();
    return {
      ...space,
      events: () => database.prepare("SELECT * FROM governed_events").all(),
    };
  }

  test("reports on a bundle, from a file or from standard input", async (t) => {
    const { run, read } = await recordedWorkspace(t);
    const { stdout } = exits(
      0,
      await run([
        "policy",
        "replay",
        "next.json",
        "--from",
        "bundle.json",
        "--key",
        "public.pem",
      ]),
    );
    assert.equal(
      stdout.replace(/event \d+/, "event N"),
      `Allowed calls that this policy would deny:
  rule tiny (rule_denied): 1 call
      2026-03-02T00:00:00.000Z  event N  bot  pay@1

6 calls: 4 unchanged, 1 would be denied, 0 held and 0 allowed.
Not decided, since the record does not show the arguments: 1 call.
`,
    );
    const piped = (input) =>
      run(["policy", "replay", "next.json", "--from", "-"], { input });
    assert.equal(exits(0, await piped(read("bundle.json"))).stdout, stdout);
    assert.match(
      exits(
        1,
        await piped(read("bundle.json").replace('"amount":10', '"amount":90')),
      ).stderr,
      /does not verify/,
    );
    assert.match(
      exits(
        2,
        await run(["policy", "replay", "next.json", "--from", "none.json"]),
      ).stderr,
      /no such file/,
    );
  });

  test("sees private arguments in the config's database, and adds nothing to it", async (t) => {
    const { run, events } = await recordedWorkspace(t);
    const before = events();
    const report = JSON.parse(
      exits(0, await run(["policy", "replay", "next.json", "--json"])).stdout,
    );
    assert.deepEqual(changesOf(report), [
      "allow > deny tiny 1",
      "deny > ask large 1",
    ]);
    assert.deepEqual(events(), before);
  });
});
