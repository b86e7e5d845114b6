// The command and its database: an old one, a long one, a changed one and a locked one.

import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  USERS,
  withKey,
} from "../support/command.mjs";
import { ON_CHAIN } from "../support/gate.mjs";

const SOON = { timeout: 60_000 };

/** A workspace whose chain is too long to be verified whole on opening. */
async function withLongChain(t) {
  const space = gateWorkspace(t);
  const database = new DatabaseSync(space.path("gate.db"));
  database.exec("PRAGMA synchronous = OFF");
  const store = sqliteStore(database);
  const gate = createGate({
    policy: POLICY,
    users: USERS,
    signingKey: space.privateKey,
    store,
    keep: ON_CHAIN,
  });
  const check = await checksBy(gate.client());
  for (let index = 0; index < 1500; index++)
    await check("read@1", { note: `call ${index}.` });
  const { count } = await gate.client().audit.verify();
  gate.close();
  database.close();
  return { ...space, count };
}

function changeDatabase({ path }, statement) {
  const database = new DatabaseSync(path("gate.db"));
  const { changes } = database.prepare(statement).run();
  database.close();
  assert.ok(changes > 0);
}

test("serve verifies the whole chain after it starts, and says so", async (t) => {
  const { serve, count } = await withLongChain(t);
  const { output, stop } = await serve();
  await t.waitFor(() => assert.match(output.stdout, /^Verified/m), SOON);
  assert.match(
    output.stdout,
    new RegExp(`^Verified the audit chain: ${count} events.$`, "m"),
  );
  assert.equal(exits(0, await stop()).stderr, "");
});

test("serve refuses every request once it finds an old event changed, and exits 1 when stopped", async (t) => {
  const space = await withLongChain(t);
  changeDatabase(
    space,
    "UPDATE governed_events SET event = replace(event, 'call 7.', 'call 8.') WHERE event LIKE '%call 7.%'",
  );
  const { url, output, client, stop } = await space.serve();
  await t.waitFor(
    () =>
      assert.match(
        output.stderr,
        /^error: gate.db: the audit chain is broken at event \d+/,
      ),
    SOON,
  );
  await assert.rejects(checksBy(client(KEYS.agent)), {
    status: 503,
    body: /chain is broken/,
  });
  assert.equal((await fetch(`${url}/readyz`)).status, 503);
  assert.equal((await fetch(`${url}/healthz`)).status, 200);
  assert.doesNotMatch(exits(1, await stop()).stdout, /Verified/);
});

test("a command shows the progress of building a database's state, on standard error and only once", async (t) => {
  const space = await withLongChain(t);
  changeDatabase(space, "DELETE FROM governed_pages");
  const list = async () =>
    exits(0, await space.run(["approvals", "list"], withKey(KEYS.approver)));
  const { stdout, stderr } = await list();
  assert.equal(stdout, "Nothing is waiting.\n");
  assert.match(
    stderr,
    new RegExp(`^Migrating gate.db.*\n( {2}\\d+ of ${space.count} events\n)+$`),
  );
  assert.equal((await list()).stderr, "");
});

test("while another process locks the database, health routes answer and a check waits its turn", async (t) => {
  const { serve, path } = gateWorkspace(t);
  const { url, client } = await serve();
  const check = await checksBy(client(KEYS.agent));
  const other = new DatabaseSync(path("gate.db"));
  t.after(() => other.close());
  other.exec("BEGIN IMMEDIATE");

  // A frozen server would answer the health route only after it had given up on these checks.
  const checks = Promise.all([check("read@1"), check("read@1")]);
  for (let probe = 0; probe < 20; probe++)
    assert.equal((await fetch(`${url}/healthz`)).status, 200);
  other.exec("ROLLBACK");
  assert.deepEqual(
    (await checks).map(({ allowed }) => allowed),
    [true, true],
  );
});

test("a restart says which run-time changes differ from the file", async (t) => {
  const { serve, run, write } = gateWorkspace(t);
  await (await serve()).stop();
  write("next.json", {
    ...POLICY,
    roles: { clerk: { grants: ["read@1", "pay@1", "delete@1"] } },
  });
  exits(0, await run(["policy", "apply", "next.json"], withKey(KEYS.admin)));
  assert.match(
    exits(0, await (await serve()).stop()).stderr,
    /delete@1.*clerk|clerk.*delete@1/,
  );

  exits(0, await run(["policy", "apply", "--prune"], withKey(KEYS.admin)));
  assert.equal(exits(0, await (await serve()).stop()).stderr, "");
});
