// What an erasure cannot reach, and what it says of that.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";
import { openDatabase, scratchDatabasePath } from "../support/databases.mjs";
import { newSigningKey } from "../support/gate.mjs";
import { before } from "../support/hook.mjs";

const over = { per: "args.pin", max: 1, window: "lifetime" };
const policy = {
  skills: { "unlock@1": {} },
  roles: { clerk: { grants: ["unlock@1"] } },
  agents: { bot: { role: "clerk" } },
  rules: [{ id: "once", skills: ["unlock"], over, effect: "deny" }],
};

async function opened(options) {
  const client = createGate({ policy, ...options }).client();
  const { session } = await client.proxy.openSession({ label: "a label" });
  const call = { agentName: "bot", skillRef: "unlock@1" };
  const check = () =>
    client.proxy.check(session.id, { ...call, input: { pin: "4711" } });
  const erase = () => client.gate.erase({ sessionId: session.id }, "asked");
  async function charges() {
    const { auditEvents } = await client.proxy.getSession(session.id);
    return auditEvents.flatMap(({ payload }) => payload.charges ?? []);
  }
  return { client, session, check, erase, charges };
}

test("nothing in the database is the key of a total's name", async (t) => {
  const db = openDatabase(scratchDatabasePath(t));
  const store = sqliteStore(db);
  const { check, erase } = await opened({ store, signingKey: newSigningKey() });
  await check();
  assert.equal((await check()).allowed, false);
  await erase();
  const stored = JSON.stringify(
    db.prepare("SELECT * FROM governed_events").all(),
  );
  const [, total] = /total\W+([0-9a-f]{32})/.exec(stored);
  for (const key of ["", ...stored.match(/[0-9a-f]{64}/g)]) {
    const guess = createHmac("sha256", key)
      .update('once"lifetime""""args.pin"4711')
      .digest("hex");
    assert.notEqual(guess.slice(0, 32), total);
  }
});

test("a reader gets an allow's charges only with its arguments", async () => {
  const { check, erase, charges } = await opened();
  await check();
  assert.deepEqual(
    (await charges()).map(({ ruleId, amount }) => [ruleId, Number(amount)]),
    [["once", 1]],
  );
  await erase();
  assert.deepEqual(await charges(), []);
  for (const options of [{ keep: { input: "hash" } }, { redact: (it) => it }]) {
    const hidden = await opened(options);
    await hidden.check();
    assert.deepEqual(await hidden.charges(), []);
  }
});

for (const [keep, counted] of [
  [{}, {}],
  [{ input: "hash", output: "hash" }, {}],
  [{ output: "chain" }, { eventsOnChain: 1 }],
  // The opening and the closing have the label. The denial's arguments are private.
  [{ input: "chain", output: "chain" }, { eventsOnChain: 4 }],
]) {
  test(`erase counts the events with values on the chain under ${JSON.stringify(keep)}`, async () => {
    const { client, session, check, erase } = await opened({ keep });
    const { checkId } = await check();
    await client.proxy.record(session.id, { checkId, output: "open" });
    await check();
    assert.deepEqual(await erase(), { ok: true, sessions: 1, ...counted });
  });
}

test("the command says what stays on the chain, and how to remove it", async (t) => {
  const { run } = gateWorkspace(t, {
    keep: { input: "chain" },
    hook: { agent: "bot", tools: { Read: "read@1" } },
  });
  const input = JSON.stringify(before("Read", { file_path: "/a" }));
  exits(0, await run(["hook"], { input }));
  const print = async (...args) =>
    exits(0, await run(args, withKey(KEYS.admin))).stdout;
  const [{ sessionId }] = JSON.parse(await print("calls", "--json")).calls;
  assert.match(
    await print("erase", "--session", sessionId, "--reason", "asked"),
    /Not erased: 3 events have values on the audit chain.*rollover.*prune/,
  );
});
