// `postgresStore` in process: its API, tenants, start-up and what it refuses.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { createGate, openGate, postgresStore } from "governed-tools";
import pg from "pg";
import { checksBy } from "../../support/command.mjs";
import { newSigningKey, officePolicy } from "../../support/gate.mjs";
import { behindRelay, startPostgres } from "../../support/postgres.mjs";

const server = await startPostgres();
after(server.remove);
const signingKey = newSigningKey();

const open = (pool, tenant, options) =>
  openGate({
    signingKey,
    policy: officePolicy(),
    store: postgresStore(pool, { tenant }),
    ...options,
  });
const eventsOf = async (gate) =>
  JSON.parse(await text(gate.exportStream())).events;

test("createGate refuses the store before it connects, and postgresStore refuses what is no pool", async (t) => {
  const pool = (await server.newDatabase()).pool(t);
  const refused = (message) => ({ code: "invalid_option", message });
  assert.throws(
    () => createGate({ signingKey, store: postgresStore(pool) }),
    refused(/openGate/),
  );
  for (const tenant of ["", "a\0b", "x".repeat(257), 7])
    await assert.rejects(open(pool, tenant), refused(/tenant/));
  await assert.rejects(
    openGate({ signingKey, store: postgresStore(pool, { tennant: "a" }) }),
    refused(/tennant/),
  );
  assert.equal(pool.totalCount, 0);
  for (const other of [undefined, "postgres://", new pg.Client()]) {
    assert.throws(() => postgresStore(other), refused(/needs a pool/));
  }
});

test("close is awaited and signs the head, and only exportStream exports", async (t) => {
  const database = await server.newDatabase();
  const gate = await open(database.pool(t));
  const check = await checksBy(gate.client());
  const underWay = check("read@1");
  assert.throws(() => gate.exportBundle(), { message: /exportStream\(\)/ });
  await gate.close();
  assert.equal((await underWay).allowed, true);
  await assert.rejects(check("read@1"), { code: "gate_closed" });
  const [head] = await database.query(
    "SELECT tenant, value FROM governed_meta WHERE key = 'head'",
  );
  assert.deepEqual(
    [head.tenant, JSON.parse(head.value).seq],
    ["default", (await eventsOf(gate)).length],
  );
  await gate.exportStream().cancel();
});

test("five gates each of two tenants, started at once on an empty database, make one chain a tenant", async (t) => {
  const database = await server.newDatabase();
  const tenants = ["a", "b"].flatMap((tenant) => Array(5).fill(tenant));
  await Promise.all(tenants.map((tenant) => open(database.pool(t), tenant)));
  const alone = (
    await eventsOf(await open((await server.newDatabase()).pool(t)))
  ).length;
  assert.deepEqual(
    await database.query(
      "SELECT tenant, count(*)::int FROM governed_events GROUP BY 1 ORDER BY 1",
    ),
    [
      { tenant: "a", count: alone },
      { tenant: "b", count: alone },
    ],
  );
});

test("tenants of any name keep their own totals and keys", async (t) => {
  const pool = (await server.newDatabase()).pool(t, { max: 2 });
  for (const tenant of [
    "acme",
    "ACME",
    "acme ",
    "o'brien\\",
    "TENANT $1",
    "🦀",
  ]) {
    const check = await checksBy(
      (await open(pool, tenant, { signingKey: newSigningKey() })).client(),
    );
    assert.equal(
      (await check("spend@1", { amount: 100 })).allowed,
      true,
      tenant,
    );
  }
  await assert.rejects(open(pool, "acme"), { code: "store_key_mismatch" });
});

test("while a commit is held up, other tenants go on, and so do its own tenant's reads", async (t) => {
  const database = await server.newDatabase();
  const relay = await behindRelay(database);
  const [slow, replica, other] = [
    await open(relay.pool(t), "a"),
    await open(database.pool(t), "a"),
    await open(database.pool(t), "b"),
  ].map((gate) => gate.client());
  t.after(relay.remove);
  const [slowCheck, replicaCheck, otherCheck] = await Promise.all(
    [slow, replica, other].map((each) => checksBy(each)),
  );
  const holding = relay.intercept(
    "INSERT INTO governed_events",
    (bytes, ends) => () => ends.server.write(bytes),
  );
  const held = slowCheck("spend@1", { amount: 60 });
  const letGo = await holding;
  const waiting = replicaCheck("spend@1", { amount: 60 });
  assert.equal((await otherCheck("spend@1", { amount: 60 })).allowed, true);
  assert.equal((await replica.agents.list()).agents.length, 2);
  letGo();
  assert.deepEqual(
    [(await held).allowed, (await waiting).code],
    [true, "limit_quota"],
  );
});

test("a reload that undoes an edit of the policy is applied", async (t) => {
  const gate = await open((await server.newDatabase()).pool(t));
  const [check, edited] = [await checksBy(gate.client()), officePolicy()];
  edited.roles.clerk.grants = edited.roles.clerk.grants.filter(
    (skill) => skill !== "read@1",
  );
  await gate.reload({ policy: edited });
  assert.equal((await check("read@1")).allowed, false);
  await gate.reload({ policy: officePolicy() });
  assert.equal((await check("read@1")).allowed, true);
});

test("in code the last gate to open wins, even with a policy that had been replaced", async (t) => {
  const pool = (await server.newDatabase()).pool(t);
  const newer = officePolicy();
  newer.roles.clerk.grants = newer.roles.clerk.grants.filter(
    (skill) => skill !== "read@1",
  );
  await open(pool);
  const check = await checksBy(
    (await open(pool, undefined, { policy: newer })).client(),
  );
  assert.equal((await check("read@1")).code, "skill_not_granted");
  await open(pool);
  assert.equal((await check("read@1")).allowed, true);
});

test("a changed event or page is found, and emptied pages are rebuilt", async (t) => {
  const database = await server.newDatabase();
  const pool = database.pool(t);
  const gate = await open(pool);
  await (await checksBy(gate.client()))("spend@1", { amount: 70 });
  await gate.close();

  await database.query("UPDATE governed_pages SET page = page || ' '");
  await assert.rejects(open(pool), { code: "store_corrupt", message: /page/ });
  await database.query("DELETE FROM governed_pages");
  const check = await checksBy((await open(pool)).client());
  assert.match((await check("spend@1", { amount: 31 })).reason, /used 70 /);
  await database.query(
    `UPDATE governed_events SET event = replace(event, 'spend@1', 'spend@2')`,
  );
  await assert.rejects(open(pool), {
    code: "store_corrupt",
    message: /does not match its hash/,
  });
  await database.query(
    "UPDATE governed_meta SET value = '4' WHERE key = 'format_version'",
  );
  await assert.rejects(open(pool), { code: "store_version" });
});

test("a checkpoint deletes the pages that it replaces", async (t) => {
  const database = await server.newDatabase();
  const pool = database.pool(t);
  for (let count = 0; count < 4; count++) {
    const gate = await open(pool);
    await (await checksBy(gate.client()))("read@1");
    await gate.close();
  }
  const roots = await database.query(`SELECT hash FROM governed_pages AS child
    WHERE NOT EXISTS (SELECT FROM governed_pages WHERE strpos(page, child.hash) > 0)`);
  assert.equal(roots.length, 1);
});

test("a database that cannot hold all of Unicode is refused", async (t) => {
  const pool = (await server.newDatabase("ENCODING 'LATIN1'")).pool(t);
  await assert.rejects(open(pool), {
    code: "store_failed",
    message: /LATIN1.*UTF8/,
  });
});

test("a role that may not create tables uses those that exist, and its commits wait for the disk", async (t) => {
  const database = await server.newDatabase();
  await open(database.pool(t));
  await database.query(`CREATE ROLE writer LOGIN PASSWORD '${database.password}';
    ALTER ROLE writer SET synchronous_commit = off; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    GRANT SELECT, INSERT, UPDATE, DELETE ON governed_meta, governed_events, governed_pages, governed_snapshot, governed_sessions, governed_calls, governed_approvals, governed_payments, governed_hours, governed_links TO writer;
    ALTER TABLE governed_events ADD CHECK (current_setting('synchronous_commit') = 'on')`);
  const pool = database.with({ user: "writer" }).pool(t, { max: 1 });
  const check = await checksBy((await open(pool, "other")).client());
  assert.equal((await check("read@1")).allowed, true);
  assert.deepEqual((await pool.query("SHOW synchronous_commit")).rows, [
    { synchronous_commit: "off" },
  ]);
});

test("a client that is made before its user works once the user exists, and ends with that user", async (t) => {
  const gate = await open((await server.newDatabase()).pool(t));
  const { users } = gate.client();
  const email = "worker@example.test";
  const worker = gate.client({ as: email });
  await assert.rejects(worker.gate.me(), { status: 401 });
  await users.create({ email });
  assert.equal((await worker.gate.me()).email, email);
  await users.remove(email);
  await users.create({ email });
  await assert.rejects(worker.gate.me(), { status: 401 });
});
