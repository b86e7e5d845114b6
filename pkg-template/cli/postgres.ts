/** The PostgreSQL database behind a gate. Only a command that needs the driver loads this. */

import pg from "pg";
import {
  type PostgresPool,
  type PostgresStore,
  postgresStore,
} from "../lib/index.js";
import { codeOf, describe, Exit, Failure } from "./failure.js";
import type { Database } from "./gate-database.js";
import { clientClass } from "./postgres-login.js";
import { type Parameters, withVariables } from "./postgres-parameters.js";
import {
  isVerifiedByDefault,
  tlsAttempts,
  WAYS_PAST_THE_DEFAULT,
} from "./postgres-tls.js";
import type { PostgresUrl } from "./postgres-url.js";

/**
 * One connection is for the transaction, and the rest are for reads beside it.
 */
const CONNECTIONS = 4;
const CONNECT_TIMEOUT_SECONDS = 9;
const UNDEFINED_TABLE = "42P01";

/** Each new connection tries the pools in turn, as libpq tries with TLS and without. */
async function connectToAny(pools: pg.Pool[]): Promise<pg.PoolClient> {
  const ready = pools.find((pool) => pool.idleCount > 0);
  const problems = new Map<string, unknown>();
  for (const pool of ready ? [ready] : pools) {
    try {
      return await pool.connect();
    } catch (error) {
      problems.set(describe(error), error);
    }
  }
  throw problems.size === 1
    ? [...problems.values()][0]
    : new Error([...problems.keys()].join("; then: "));
}

/** What a new connection must give for each `target_session_attrs`. */
const IS_WANTED_SERVER: Record<string, string> = {
  "read-write":
    "SELECT current_setting('transaction_read_only') = 'off' AS is_wanted",
  primary: "SELECT NOT pg_is_in_recovery() AS is_wanted",
};

function serverCheck({
  target_session_attrs: wanted = "any",
}: Parameters): pg.PoolConfig {
  const question = IS_WANTED_SERVER[wanted];
  if (question === undefined) return {};
  async function onConnect(client: pg.ClientBase): Promise<void> {
    const { rows } = await client.query(question as string);
    if (!rows[0].is_wanted)
      throw new Error(
        `target_session_attrs=${wanted}, but the server only reads`,
      );
  }
  return { onConnect };
}

function poolsFor(parameters: Parameters, host: string): pg.Pool[] {
  const {
    port,
    connection_limit,
    connect_timeout,
    keepalives_idle,
    channel_binding,
  } = parameters;
  const settings = {
    host,
    user: parameters.user,
    password: parameters.password,
    port: port === undefined ? undefined : Number(port),
    database: parameters.dbname,
    options: parameters.options,
    application_name: parameters.application_name,
    fallback_application_name:
      parameters.fallback_application_name ?? "governed-tools",
    max: Math.min(CONNECTIONS, Number(connection_limit ?? CONNECTIONS)),
    connectionTimeoutMillis:
      1000 * Number(connect_timeout ?? CONNECT_TIMEOUT_SECONDS),
    keepAlive: parameters.keepalives !== "0",
    keepAliveInitialDelayMillis: 1000 * Number(keepalives_idle ?? 0),
    Client: clientClass(parameters),
    ...serverCheck(parameters),
  };
  const wantsBinding =
    channel_binding === "prefer" || channel_binding === "require";
  return tlsAttempts(parameters, host).map((ssl) => {
    const sslnegotiation =
      ssl && parameters.sslnegotiation === "direct" ? "direct" : "postgres";
    return new pg.Pool({
      ...settings,
      ssl,
      sslnegotiation,
      enableChannelBinding: wantsBinding && !!ssl,
    });
  });
}

/**
 * Returns whether the server was not reached, or has refused after the
 * handshake. Then no TLS setting would help.
 */
const isBesideTls = (error: unknown): boolean =>
  error instanceof pg.DatabaseError ||
  error instanceof AggregateError ||
  "syscall" in Object(error);

function adviceOn(
  error: unknown,
  parameters: Parameters,
  host: string,
): string[] {
  // The driver has only these words for a missing password.
  if (describe(error).includes("client password must be"))
    return [
      "The server asks for a password. Put it in PGPASSWORD, or in GOVERNED_TOOLS_DATABASE_URL.",
    ];
  return isVerifiedByDefault(parameters, host) && !isBesideTls(error)
    ? WAYS_PAST_THE_DEFAULT
    : [];
}

/** What the URL leaves out comes from libpq's variables, such as PGPASSWORD. */
export async function openPostgres(
  url: PostgresUrl,
): Promise<Database<PostgresStore>> {
  const parameters = withVariables(
    url.parameters,
    (problem) => new Failure(Exit.Usage, problem),
  );
  const { schema, tenant = "default" } = parameters;
  const host = (parameters.host ?? "localhost").replace(/^\[(.*)\]$/, "$1");
  const pools = poolsFor(parameters, host);
  const pool: PostgresPool = {
    get totalCount() {
      return pools.reduce((sum, { totalCount }) => sum + totalCount, 0);
    },
    connect: () => connectToAny(pools),
    on: (event, listener) => pools.map((each) => each.on(event, listener)),
  };
  const store = postgresStore(pool, { tenant, ...(schema && { schema }) });
  const close = async () =>
    void (await Promise.all(pools.map((each) => each.end())));
  try {
    (await pool.connect()).release();
  } catch (error) {
    await close();
    const advice = adviceOn(error, parameters, host);
    throw new Failure(
      Exit.Failed,
      `cannot connect to ${url.name}: ${describe(error)}`,
      advice,
    );
  }

  async function hasChain(): Promise<boolean> {
    const client = await connectToAny(pools);
    // A broken connection fails the query too. With no listener it would end the process first.
    client.once("error", () => {});
    try {
      const table = `${schema ? `${pg.escapeIdentifier(schema)}.` : ""}governed_meta`;
      const { rows } = await client.query(
        `SELECT FROM ${table} WHERE tenant = $1 AND key = 'head'`,
        [tenant],
      );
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
