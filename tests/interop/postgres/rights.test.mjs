// Who else can reach the gate's tables.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { openGate, postgresStore } from "governed-tools";
import { newSigningKey } from "../../support/gate.mjs";
import { startPostgres } from "../../support/postgres.mjs";

const server = await startPostgres();
after(server.remove);
const first = await server.newDatabase();
for (const role of [
  "migrator",
  "anon",
  '"TENANT governed_""x"',
  "runtime",
  "auditor",
]) {
  await first.query(`CREATE ROLE ${role} LOGIN PASSWORD '${first.password}'`);
}
const TABLES =
  "governed_meta, governed_events, governed_pages, governed_snapshot, governed_sessions, governed_calls, governed_approvals, governed_payments, governed_hours, governed_links";
const signingKey = newSigningKey();

/** A database whose tables an ordinary role makes, under these default privileges. */
async function hosted(t, ...defaults) {
  const database = await server.newDatabase();
  await database.query("GRANT ALL ON SCHEMA public TO migrator");
  const as = (user) => database.with({ user });
  for (const clause of defaults)
    await as("migrator").query(`ALTER DEFAULT PRIVILEGES ${clause}`);
  async function start(user, options) {
    const gate = await openGate({
      signingKey,
      store: postgresStore(as(user).pool(t), options),
    });
    await gate.client().proxy.openSession({ label: "work" });
    await gate.close();
  }
  const others = async () => {
    const held =
      await database.query(`SELECT DISTINCT grantee::regrole::text AS role
      FROM pg_class, aclexplode(relacl) WHERE relname LIKE 'governed%' AND grantee <> relowner ORDER BY 1`);
    return held.map(({ role }) => role);
  };
  return { as, start, others, owner: as("migrator") };
}

const LIKE_SUPABASE = "IN SCHEMA public GRANT ALL ON TABLES TO anon";

test("default privileges give nobody the new tables, and stay as they are for others", async (t) => {
  const everywhere = 'GRANT SELECT ON TABLES TO PUBLIC, "TENANT governed_""x"';
  const { as, start, others, owner } = await hosted(
    t,
    LIKE_SUPABASE,
    everywhere,
  );
  await start("migrator");
  assert.deepEqual(await others(), []);
  for (const statement of [
    "SELECT * FROM governed_events",
    "TRUNCATE governed_events",
  ]) {
    await assert.rejects(as("anon").query(statement), /permission denied/);
  }
  await owner.query("CREATE TABLE orders (id int)");
  assert.deepEqual(await as("anon").query("SELECT * FROM orders"), []);
});

test("tables that exist lose such grants, and keep the operator's own", async (t) => {
  const { start, others, owner } = await hosted(t, LIKE_SUPABASE);
  await start("migrator");
  await owner.query(`GRANT ALL ON ${TABLES} TO anon; GRANT SELECT ON governed_events TO auditor;
    GRANT SELECT, INSERT, UPDATE, DELETE ON ${TABLES} TO runtime`);
  await Promise.all(
    ["a", "b", "c"].map((tenant) => start("migrator", { tenant })),
  );
  assert.deepEqual(await others(), ["auditor", "runtime"]);
  await start("runtime");
});

test("a gate that cannot revoke them refuses to start, and gives the statements", async (t) => {
  const { start, owner } = await hosted(
    t,
    LIKE_SUPABASE,
    "GRANT ALL ON TABLES TO runtime",
  );
  await start("migrator");
  await owner.query(`GRANT ALL ON ${TABLES} TO anon, runtime`);
  const { code, message } = await start("runtime").catch((error) => error);
  assert.equal(code, "store_failed");
  await owner.query(message.match(/run: (REVOKE .* FROM anon CASCADE;)$/)[1]);
  await start("runtime");
});

test("a role that default privileges name keeps what it has through a group", async (t) => {
  const { start, others, owner } = await hosted(
    t,
    "GRANT ALL ON TABLES TO auditor",
  );
  await start("migrator");
  await first.query("CREATE ROLE gate_users; GRANT gate_users TO auditor");
  await owner.query(
    `GRANT SELECT, INSERT, UPDATE, DELETE ON ${TABLES} TO gate_users`,
  );
  await start("migrator");
  await start("auditor");
  assert.deepEqual(await others(), ["gate_users"]);
});
