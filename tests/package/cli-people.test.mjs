// The commands `users`, `freeze` and `unfreeze`, on a running gate and on its database.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
} from "../support/command.mjs";

const NEW = "new@example.com";

for (const way of ["--url", "the database"]) {
  test(`users and the freeze, through ${way}`, async (t) => {
    const space = gateWorkspace(t);
    const server = await space.serve();
    const target = way === "--url" ? ["--url", server.url] : [];
    const run = (args, key = KEYS.admin) =>
      space.run([...args, ...target], withKey(key));
    const out = async (...args) => exits(0, await run(args)).stdout;

    const first = (
      await out("users", "create", NEW, "--agent", "bot", "--agent", "other")
    )
      .trim()
      .split("\n")
      .at(-1);
    const check = await checksBy(server.client(first));
    const second = JSON.parse(
      await out("users", "issue-key", NEW, "--expires", "2999-01-01", "--json"),
    );
    const list = await out("users", "list");
    assert.match(
      list,
      /new@example.com {2}only as: bot, other\n.*by admin@example.com\n.*until 2999-01-01T00:00:00.000Z\n/,
    );
    assert.ok(!list.includes(first) && !list.includes(second.apiKey));
    await out("users", "revoke-key", NEW, /other\n {2}key (\S+)/.exec(list)[1]);
    await assert.rejects(check("read@1"), { status: 401 });
    assert.match(
      await out("users", "update", NEW, "--any-agent", "--approver"),
      /approver; as no agent/,
    );
    assert.match(
      await out("users", "update", NEW, "--caller"),
      /approver; as any agent/,
    );

    const read = () => check("read@1", {}, server.client(second.apiKey));
    assert.match(
      await out("freeze", "--reason", "leak \u001b[2J"),
      /frozen since .*, by admin@example.com: leak \\u001b\[2J\n/,
    );
    assert.equal((await read()).code, "gate_frozen");
    assert.match(
      exits(0, await run(["freeze", "--status"], KEYS.agent)).stdout,
      /is frozen/,
    );
    assert.equal(await out("unfreeze", "mended"), "The gate is not frozen.\n");
    assert.equal((await read()).allowed, true);

    await out("users", "remove", NEW);
    await assert.rejects(read(), { status: 401 });
    assert.match(
      exits(1, await run(["users", "remove", "admin@example.com"])).stderr,
      /no administrator/,
    );
  });
}

test("a mistake in the arguments is explained before any gate is asked", async (t) => {
  const space = gateWorkspace(t);
  for (const [args, message] of [
    [["freeze"], /say why/],
    [["freeze", "--status", "--reason", "x"], /takes no reason/],
    [["users", "create"], /email/],
    [["users", "update", NEW], /name a right/],
    [["users", "update", NEW, "--admin", "--no-admin"], /not both/],
    [["users", "revoke-key", NEW], /key's id/],
    [["users", "revoke-key", NEW, "mk_0123"], /the key itself; give its id/],
    [["calls", "--json", "--csv"], /not both/],
    [["calls", "--limit", "0"], /whole number/],
  ]) {
    assert.match(
      exits(2, await space.run(args, withKey(KEYS.admin))).stderr,
      message,
    );
  }
});

test("a change names the database that it opened, and warns of an agent that the policy lacks", async (t) => {
  const space = gateWorkspace(t);
  await (await space.serve()).stop();
  const said = async (...args) =>
    exits(0, await space.run(args, withKey(KEYS.admin))).stderr;
  assert.match(await said("freeze", "leak"), /^Using the database .*\.db\.\n$/);
  const both = await space.run(
    ["users", "create", NEW, "--approver", "--agent", "bot"],
    withKey(KEYS.admin),
  );
  assert.match(exits(2, both).stderr, /--approver or --agent, not both/);
  const created = await said(
    "users",
    "create",
    NEW,
    "--agent",
    "bot",
    "--agent",
    "bto",
  );
  const later = await space.run(
    ["users", "update", NEW, "--approver"],
    withKey(KEYS.admin),
  );
  assert.notEqual(later.code, 0);
  assert.match(later.stderr, /approver cannot go with agents/);
  assert.match(created, /\.db\.\nwarning: the policy has no agent "bto"\n$/);
  assert.doesNotMatch(
    await said("users", "update", NEW, "--any-agent"),
    /warning/,
  );
  assert.match(await said("users", "remove", NEW), /^Using the database /);
});

test("a command with an old config brings back no user whom the gate has dropped", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const { users } = space.config;
  const { email } = users.find(({ approver }) => approver);
  const { apiKey } = await server.client(KEYS.admin).users.issueKey(email);
  space.write("old.json", space.config);
  space.write("governed-tools.json", {
    ...space.config,
    users: users.filter((user) => user.email !== email),
  });
  await server.reload();
  for (const command of ["calls", "export"]) {
    exits(
      0,
      await space.run([command, "--config", "old.json"], withKey(KEYS.admin)),
    );
    await assert.rejects(server.client(apiKey).gate.me(), { status: 401 });
  }
});
