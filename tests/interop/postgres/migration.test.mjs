// The fixtures of format 2 on PostgreSQL, whose tables hold the same rows as SQLite's.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { openGate, postgresStore } from "governed-tools";
import { contentsOf } from "../../support/databases.mjs";
import {
  assertAnswersAsBefore,
  copyOfFormat2,
  format2Options,
  format2Suite,
} from "../../support/format-2.mjs";
import { newSigningKey } from "../../support/gate.mjs";
import { startPostgres } from "../../support/postgres.mjs";

const FORMAT_2_TABLES = `
  CREATE TABLE governed_meta (tenant text COLLATE "C", key text COLLATE "C", value text NOT NULL,
    PRIMARY KEY (tenant, key));
  CREATE TABLE governed_events (tenant text COLLATE "C", seq bigint, session_id text NOT NULL, event text NOT NULL,
    private text NOT NULL, seal text NOT NULL, PRIMARY KEY (tenant, seq));
  CREATE TABLE governed_pages (tenant text COLLATE "C", hash text COLLATE "C", page text NOT NULL,
    PRIMARY KEY (tenant, hash));
  CREATE TABLE governed_snapshot (LIKE governed_pages INCLUDING INDEXES)`;

const server = await startPostgres();
after(() => server.remove());
const database = await server.newDatabase();
await database.query(FORMAT_2_TABLES);
const pool = database.pool({ after });
let tenants = 0;

/** Gives a new tenant that holds the fixture. */
async function tenantWith(t, name) {
  const tenant = `tenant-${++tenants}`;
  for (const [table, rows] of Object.entries(
    contentsOf(copyOfFormat2(t, name).db),
  )) {
    const insert = `INSERT INTO ${table} SELECT * FROM json_populate_recordset(null::${table}, $1)`;
    await pool.query(insert, [
      JSON.stringify(rows.map((row) => ({ tenant, ...row }))),
    ]);
  }
  return tenant;
}

async function open(t, tenant, changes) {
  const gate = await openGate({
    ...format2Options(postgresStore(pool, { tenant })),
    ...changes,
  });
  t.after(() => gate.close());
  return gate;
}

async function formatOf(tenant) {
  const text =
    "SELECT value FROM governed_meta WHERE tenant = $1 AND key = 'format_version'";
  return (await pool.query(text, [tenant])).rows[0].value;
}

format2Suite("PostgreSQL", async (t, name) =>
  open(t, await tenantWith(t, name)),
);

test("a tenant keeps its format until a gate with its key opens it", async (t) => {
  const [tenant, other] = [
    await tenantWith(t, "rolled-over"),
    await tenantWith(t, "whole"),
  ];
  await assert.rejects(open(t, tenant, { signingKey: newSigningKey() }), {
    code: "store_key_mismatch",
  });
  assert.equal(await formatOf(tenant), "2");
  await open(t, tenant);
  assert.deepEqual([await formatOf(tenant), await formatOf(other)], ["3", "2"]);
});

test("three replicas that start together migrate a snapshot once, and it can be rebuilt", async (t) => {
  const tenant = await tenantWith(t, "rolled-over");
  for (const gate of await Promise.all([1, 2, 3].map(() => open(t, tenant)))) {
    await assertAnswersAsBefore(gate, "rolled-over");
    await gate.close();
  }
  await pool.query("DELETE FROM governed_pages WHERE tenant = $1", [tenant]);
  await assertAnswersAsBefore(await open(t, tenant), "rolled-over");
});

for (const name of ["whole", "rolled-over"]) {
  test(`"${name}" is whole after a SIGKILL just before or just after any commit of its migration`, async (t) => {
    const program = fileURLToPath(
      new URL("migrate-until-killed.mjs", import.meta.url),
    );
    let point = 0;
    for (let signal = "SIGKILL"; signal; ) {
      const tenant = await tenantWith(t, name);
      const env = { ...process.env, ...database.env };
      const ended = spawnSync(process.execPath, [program, tenant, ++point], {
        env,
        encoding: "utf8",
      });
      signal = ended.signal;
      assert.ok(signal === "SIGKILL" || ended.status === 0, ended.stderr);
      await assertAnswersAsBefore(await open(t, tenant), name);
    }
    assert.ok(point > 4);
  });
}
