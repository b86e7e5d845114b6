import assert from "node:assert/strict";
import { after, test } from "node:test";
import { postgresStore } from "governed-tools";
import { historySuite, useEveryStatement } from "../../support/history.mjs";
import { startPostgres } from "../../support/postgres.mjs";
import { officeOn } from "../../support/rollover.mjs";

const server = await startPostgres();
after(() => server.remove());

historySuite("on PostgreSQL", async (t) => {
  const database = await server.newDatabase();
  return {
    newStore: () => postgresStore(database.pool(t)),
    query: database.query,
  };
});

const ROWS = 20_000;

/** Gives a tenant many rows in each large table, none of which `useEveryStatement` asks for. */
const fill = (database, tenant) =>
  database.query(
    [
      ["calls", "session_seq, agent, skill, outcome", "n, 'x', 'x', 'denied'"],
      ["sessions", "status", "'closed'"],
      ["approvals", "status, session_seq", "'expired', n"],
      ["payments", "request_hash, agent", "'hash' || n, 'x'"],
      ["links", "list", "'session:' || n"],
      ["events", "session_id, event, private, seal", "'', '', '', ''"],
    ]
      .map(
        ([table, columns, values]) => `
          ALTER TABLE governed_${table} SET (autovacuum_enabled = false);
          INSERT INTO governed_${table} (tenant, seq, ${columns})
          SELECT '${tenant}', n, ${values} FROM generate_series(5000, ${5000 + ROWS}) AS n`,
      )
      .join(";"),
  );

test("no statement reads all the rows of a tenant that the statistics lack", async (t) => {
  const database = await server.newDatabase();
  const pool = database.pool(t);
  const statements = new Map();
  pool.on("connect", (client) => {
    const query = client.query.bind(client);
    client.query = (given, ...rest) => {
      if (given.text?.includes("AS stored"))
        statements.set(given.text, given.values);
      return query(given, ...rest);
    };
  });
  const desk = await officeOn(() => ({ newStore: () => postgresStore(pool) }))(
    t,
  );
  await useEveryStatement(desk);
  await desk.gate.close();
  await fill(database, "another");
  for (const table of [
    "events",
    "calls",
    "sessions",
    "approvals",
    "payments",
    "links",
  ])
    await database.query(
      `DELETE FROM governed_${table} WHERE tenant = 'default'`,
    );
  await database.query("ANALYZE");
  await fill(database, "default");

  assert.ok(statements.size > 30);
  for (const [text, values] of [...statements]) {
    const [{ "QUERY PLAN": plan }] = (
      await pool.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${text}`, values)
    ).rows;
    const counts = JSON.stringify(plan).matchAll(
      /"(?:Actual Rows|Rows Removed by Filter)":(\d+)/g,
    );
    const most = Math.max(...[...counts].map(([, count]) => Number(count)));
    assert.ok(
      most < ROWS / 10,
      `${most} rows: ${text} ${JSON.stringify(values)}`,
    );
  }
});
