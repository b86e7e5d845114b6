import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
} from "../support/command.mjs";
import { officePayments, paymentOf } from "../support/gate.mjs";

test("serve --log json writes a line for each decision and fault, with ids and no arguments", async (t) => {
  const limits = {
    skills: { "read@1": { allowlist: { field: "to", values: ["personal"] } } },
  };
  const policy = {
    ...POLICY,
    roles: { clerk: { ...POLICY.roles.clerk, limits } },
  };
  const space = gateWorkspace(t, { policy, payments: officePayments() });
  const server = await space.serve(["--log", "json"]);
  const check = await checksBy(server.client(KEYS.agent));
  const { checkId } = await check("read@1", { to: "personal" });
  await check("read@1", { to: "personal too" });
  await server.reload();
  const { approvalId } = await check("pay@1", { to: "personal" });
  const payer = new SBO3LClient({
    endpoint: server.url,
    auth: { kind: "bearer", token: KEYS.admin },
  });
  const { request_hash } = await payer.submit(
    paymentOf("1", { task_id: "personal" }),
  );
  const odd = "\x1b[2J\u202e\n";
  await (await checksBy(server.client(KEYS.admin), odd.repeat(1_000)))(
    "read@1",
  );
  space.write("governed-tools.json", "{");
  await server.reload();

  const database = new DatabaseSync(space.path("gate.db"), { timeout: 60_000 });
  const { name } = database
    .prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '%events'",
    )
    .get();
  database.exec(
    `CREATE TRIGGER full BEFORE INSERT ON ${name} BEGIN SELECT RAISE(ABORT, 'disk full'); END`,
  );
  database.close();
  await assert.rejects(check("read@1", { to: "personal" }), { status: 500 });

  const { stderr } = await server.stop();
  assert.doesNotMatch(stderr.replaceAll("\n", ""), /personal|mk_|\p{C}/u);
  const lines = stderr.trimEnd().split("\n").map(JSON.parse);
  for (const { time } of lines)
    assert.equal(new Date(time).toISOString(), time);
  const of = (wanted) => lines.filter(({ event }) => event === wanted);
  const [allowed, denied, asked, paid, stranger, ...more] = of("decision");
  const { time: _, micros, ...rest } = allowed;
  assert.ok(micros > 0);
  assert.deepEqual(rest, {
    level: "info",
    event: "decision",
    kind: "tool",
    outcome: "allowed",
    user: "agent@example.com",
    agent: "bot",
    skill: "read@1",
    checkId,
    sessionId: check.sessionId,
  });
  assert.deepEqual(
    [denied.outcome, denied.code],
    ["denied", "limit_allowlist"],
  );
  assert.deepEqual([asked.outcome, asked.approvalId], ["asked", approvalId]);
  assert.deepEqual(
    [paid.kind, paid.ruleId, paid.requestHash],
    ["payment", "small", request_hash],
  );
  assert.deepEqual(
    [stranger.agent, more],
    [odd.repeat(1_000).slice(0, 200), []],
  );
  assert.deepEqual(
    of("message").map(({ level }) => level),
    ["info", "error"],
  );
  // The client releases the failed check, and tries that again for as long as the store fails.
  const release = `/api/proxy/sessions/${check.sessionId}/release`;
  assert.deepEqual(
    of("fault")
      .filter(({ path }) => path !== release)
      .map(({ level, code, path }) => [level, code, path]),
    [["error", "store_failed", `/api/proxy/sessions/${check.sessionId}/check`]],
  );
});

test("serve logs no decision by default, and refuses an unknown format", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  await (await checksBy(server.client(KEYS.agent)))("read@1");
  assert.equal(exits(0, await server.stop()).stderr, "");
  assert.match(
    exits(2, await space.run(["serve", "--log", "xml"])).stderr,
    /--log must be text or json/,
  );
});
