// Whom a call concerns, as `sessions`, `calls` and `approvals` show it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";
import { parseCsv } from "../support/csv.mjs";

const ANN = { subject: "customer 17", onBehalfOf: "ann@example.com" };
const BO = { subject: "customer 18", onBehalfOf: "bo@example.com" };

async function running(t) {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const run = (args, key = KEYS.admin) =>
    space.run([...args, "--url", server.url], withKey(key));
  const printed = async (...args) => exits(0, await run(args)).stdout;
  async function open(parties, key = KEYS.agent) {
    const { proxy } = server.client(key);
    const { session } = await proxy.openSession({ label: "Desk", ...parties });
    const check = (skillRef) =>
      proxy.check(session.id, { agentName: "bot", skillRef, input: {} });
    return { id: session.id, check };
  }
  return { space, server, run, printed, open };
}

test("sessions are listed, filtered and closed", async (t) => {
  const { space, run, printed, open } = await running(t);
  assert.equal(await printed("sessions", "list"), "No session matches.\n");
  const ann = await open(ANN);
  const bo = await open(BO);
  const own = await open({}, KEYS.admin);
  await ann.check("read@1");
  await ann.check("delete@1");
  const { approvalId } = await bo.check("pay@1");
  assert.match(
    await printed("sessions", "list", "--subject", ANN.subject),
    /^OPENED +SESSION +STATUS +USER +SUBJECT +ON BEHALF OF +AGENTS +ALLOWED +DENIED +LABEL\n\S+ +\S+ +open +agent@example.com +customer 17 +ann@example.com +bot +1 +1 +Desk\n$/,
  );

  exits(1, await run(["sessions", "close", bo.id], KEYS.approver));
  // Without --url the command opens the database.
  const closed = await space.run(
    ["sessions", "close", bo.id],
    withKey(KEYS.admin),
  );
  assert.equal(exits(0, closed).stdout, `Closed session ${bo.id}.\n`);
  await assert.rejects(bo.check("read@1"), { status: 409 });
  assert.match(
    await printed("approvals", "show", approvalId),
    /session was closed/,
  );

  for (const [filter, wanted] of [
    [[], [own, bo, ann]],
    [["--on-behalf-of", BO.onBehalfOf], [bo]],
    [["--user", "admin@example.com"], [own]],
    [["--status", "closed"], [bo]],
    [["--status", "open", "--agent", "bot"], [ann]],
    [["--subject", "customer 1"], []],
    [["--limit", "1"], [own]],
  ]) {
    const json = await printed("sessions", "list", "--json", ...filter);
    assert.deepEqual(
      JSON.parse(json).sessions.map(({ session }) => session.id),
      wanted.map(({ id }) => id),
      filter.join(" "),
    );
  }
  assert.equal(
    exits(
      0,
      await run(["sessions", "list", "--subject", ANN.subject], KEYS.approver),
    ).stdout,
    "No session matches.\n",
  );
  for (const [args, message] of [
    [["close"], /give the session's id/],
    [["list", "--status", "idle"], /--status must be open or closed/],
    [["list", "--subject", ""], /--subject needs a value/],
  ])
    assert.match(exits(2, await run(["sessions", ...args])).stderr, message);
});

test("a call shows its user, its subject, on whose behalf it ran, who approved and the policy", async (t) => {
  const { space, run, printed, open } = await running(t);
  const ann = await open(ANN);
  await (await open(BO, KEYS.admin)).check("read@1");
  const { approvalId } = await ann.check("pay@1");
  assert.match(
    exits(0, await run(["approvals", "list"], KEYS.approver)).stdout,
    /\n {2}acts for +ann@example.com\n/,
  );
  exits(0, await run(["approvals", "approve", approvalId], KEYS.approver));
  await ann.check("pay@1");
  const checked = exits(0, await space.run(["policy", "check", "--json"]));
  const [{ hash }] = JSON.parse(checked.stdout).hashes;

  const [row] = parseCsv(await printed("calls", "--csv"));
  assert.deepEqual(
    [row.user, row.subject, row.onBehalfOf, row.approvers, row.policyHash],
    [
      "agent@example.com",
      ANN.subject,
      ANN.onBehalfOf,
      '["approver@example.com"]',
      hash,
    ],
  );
  assert.match(
    await printed("calls"),
    new RegExp(
      `agent@example.com +customer 17 +ann@example.com +bot +pay@1 +unrecorded +approver@example.com +${hash.slice(0, 12)}`,
    ),
  );
  for (const filter of [
    ["--subject", BO.subject],
    ["--on-behalf-of", BO.onBehalfOf],
    ["--user", "admin@example.com"],
  ]) {
    const { calls } = JSON.parse(await printed("calls", "--json", ...filter));
    assert.deepEqual(
      calls.map(({ skill }) => skill),
      ["read@1"],
    );
  }
});

test("a subject or a person's name makes no formula and no terminal command, and cannot pass for another", async (t) => {
  const { printed, open } = await running(t);
  const { check } = await open({
    subject: "=1+1\u001b[2J",
    onBehalfOf: "\u0430nn@example.com",
  });
  await check("pay@1");
  const [row] = parseCsv(await printed("calls", "--csv"));
  assert.equal(row.subject, "'=1+1\\u001b[2J");
  for (const args of [["calls"], ["sessions", "list"], ["approvals", "list"]]) {
    const text = await printed(...args);
    assert.doesNotMatch(text.replaceAll("\n", ""), /\p{C}/u);
    assert.match(text, /\\u0430nn@example.com/);
  }
});

test("a pruned period never reads as an empty one", async (t) => {
  const { space, server, run, printed, open } = await running(t);
  const local = async (...args) => exits(0, await space.run(args));
  const old = await open(ANN);
  const { checkId } = await old.check("read@1");
  const { proxy } = server.client(KEYS.agent);
  await proxy.record(old.id, { checkId, output: "done" });
  await proxy.closeSession(old.id);
  await local("store", "rollover", "--out", "old.json");
  assert.match(await printed("calls"), /read@1/);
  await sleep(5);
  await local("store", "prune", "--before", new Date().toISOString());

  const { calls, prunedBefore } = JSON.parse(await printed("calls", "--json"));
  assert.deepEqual(calls, []);
  const lack = `History before ${prunedBefore} was pruned.`;
  assert.equal(
    await printed("calls"),
    `${lack} Look for its calls in the archived bundles.\nNo later call matches.\n`,
  );
  assert.match(
    await printed("sessions", "list"),
    /^History before .* was pruned/,
  );
  assert.match(
    await printed("calls", "--from", "2020-03-01", "--to", "2020-04-01"),
    /^This period was pruned[^\n]*\n$/,
  );

  await (await open(ANN)).check("read@1");
  const later = new Date(Date.parse(prunedBefore) + 1).toISOString();
  for (const form of [[], ["--csv"], ["--json"]]) {
    const whole = exits(0, await run(["calls", ...form]));
    assert.match(whole.stdout, /read@1/);
    assert.ok(whole.stderr.startsWith(lack), whole.stderr);
    const since = exits(0, await run(["calls", ...form, "--from", later]));
    assert.deepEqual([since.stdout, since.stderr], [whole.stdout, ""]);
  }
});
