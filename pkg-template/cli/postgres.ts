/** The PostgreSQL database behind a gate. Only a command that needs the driver loads this. */

import pg from "pg";
import { type PostgresPool, type PostgresStore, postgresStore } from "../lib/index.js";
import type { Database } from "./database.js";
import { codeOf, describe, Exit, Failure } from "./failure.js";
import { tlsAttempts } from "./postgres-tls.js";
import type { PostgresUrl } from "./postgres-url.js";

/** One for the transaction, and the rest for reads beside it. */
const CONNECTIONS = 4;
const CONNECT_TIMEOUT_MS = 9_000;
const UNDEFINED_TABLE = "42P01";

/** Each new connection tries the pools in turn, as libpq tries with TLS and without. */
async function connectToAny(pools: pg.Pool[]): Promise<pg.PoolClient> {
  const ready = pools.find((pool) => pool.idleCount > 0);
  const problems = new Set<string>();
  for (const pool of ready ? [ready] : pools) {
    try {
      return await pool.connect();
    } catch (error) {
      problems.add(describe(error));
    }
  }
  throw new Error([...problems].join("; then: "));
}

/** What the URL leaves out comes from libpq's variables, such as PGPASSWORD. */
export async function openPostgres(url: PostgresUrl): Promise<Database<PostgresStore>> {
  const { user, password, port, dbname, options, application_name, tenant = "default" } = url.parameters;
  const host = (url.parameters.host ?? (process.env.PGHOST || "localhost")).replace(/^\[(.*)\]$/, "$1");
  const settings: pg.PoolConfig = {
    host,
    user,
    password,
    port: port === undefined ? undefined : Number(port),
    database: dbname,
    options,
    application_name,
    fallback_application_name: "governed-tools",
    max: CONNECTIONS,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
  };
  const pools = tlsAttempts(url, host).map((ssl) => new pg.Pool({ ...settings, ssl }));
  const pool: PostgresPool = {
    get totalCount() {
      return pools.reduce((sum, { totalCount }) => sum + totalCount, 0);
    },
    connect: () => connectToAny(pools),
    on: (event, listener) => pools.map((each) => each.on(event, listener)),
  };
  const store = postgresStore(pool, { tenant });
  const close = async () => void (await Promise.all(pools.map((each) => each.end())));
  try {
    (await pool.connect()).release();
  } catch (error) {
    await close();
    throw new Failure(Exit.Failed, `cannot connect to ${url.name}: ${describe(error)}`);
  }

  async function hasChain(): Promise<boolean> {
    const client = await connectToAny(pools);
    // A broken connection fails the query too. With no listener it would end the process first.
    client.once("error", () => {});
    try {
      const { rows } = await client.query("SELECT FROM governed_meta WHERE tenant = $1 AND key = 'head'", [
        tenant,
      ]);
      return rows.length > 0;
    } catch (error) {
      if (codeOf(error) === UNDEFINED_TABLE) return false;
      throw error;
    } finally {
      client.release();
    }
  }
  return { store, hasChain, movedTo: () => undefined, close };
}
