// A `pg` Pool as the connections that the core's SQL runs on. src/gate/store/postgres.rs has the SQL.
import { GovernedToolsError } from "./errors.js";
import type { GateStore } from "./stores.js";
import { core } from "./wasm.js";

interface PostgresClient {
  query(query: { text: string }): Promise<unknown>;
  release(destroy?: boolean): void;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

/** The part of a `pg` Pool that is used. */
export interface PostgresPool {
  readonly totalCount: number;
  connect(): Promise<PostgresClient>;
  on(event: "error", listener: (error: Error) => void): unknown;
}

export interface PostgresStoreOptions {
  /** Each tenant has a chain of its own. The default is "default". */
  tenant?: string;
  /**
   * The schema that holds the tables, which must exist. By default, the
   * connection's `search_path` decides.
   */
  schema?: string;
}

/** A store that answers asynchronously, so only `openGate` takes it. */
export interface PostgresStore {
  readonly kind: "postgres";
  /** @internal */
  readonly options: PostgresStoreOptions | undefined;
  /** @internal Each gate has transactions of its own, even where several share this store. */
  connect(): Connections;
}

/** A server that has gone silent would otherwise be waited for until TCP gives up. */
const DEADLINE_MS = 10_000;
const LOCK_NOT_AVAILABLE = "55P03";
/** Values stay the text that the server sent, whatever parsers the pool's owner has set. */
const AS_TEXT = { rowMode: "array", types: { getTypeParser: () => String } };

function withDeadline<T>(work: Promise<T>, waitingFor: string): Promise<T> {
  return new Promise((resolve, reject) => {
    const late = () =>
      reject(
        new Error(
          `PostgreSQL gave no ${waitingFor} within ${DEADLINE_MS / 1000} s`,
        ),
      );
    const timer = setTimeout(late, DEADLINE_MS);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

function arraysOf(cells: string[], columns: number): string[][] {
  return Array.from({ length: columns }, (_, column) =>
    cells.filter((_, index) => index % columns === column),
  );
}

/** One text crosses into the core far faster than many. Each cell ends in NUL, which no text of PostgreSQL's holds. */
type Cells = string;

function cellsOf(results: unknown): Cells {
  let cells = "";
  for (const { rows } of [results].flat() as { rows: (string | null)[][] }[]) {
    for (const row of rows) cells += `${row.join("\0")}\0`;
  }
  return cells;
}

/** A client that is out of the pool. It runs one query at a time, and none after a failure. */
class Lease {
  #client: PostgresClient;
  #last: Promise<unknown> = Promise.resolve();
  #failure: Error | undefined;
  /** With no listener, a connection that breaks between two queries would end the process. */
  #fail = (error: Error): void => {
    this.#failure ??= error;
  };

  static async from(pool: PostgresPool): Promise<Lease> {
    const connecting = pool.connect();
    try {
      return new Lease(await withDeadline(connecting, "connection"));
    } catch (error) {
      connecting.then((late) => late.release(), ignore);
      throw error;
    }
  }

  constructor(client: PostgresClient) {
    this.#client = client;
    client.on("error", this.#fail);
  }

  query(text: string, values: string[][] = []): Promise<Cells> {
    const answer = this.#last.then(() => this.#send(text, values));
    this.#last = answer.catch(this.#fail);
    return answer;
  }

  async #send(text: string, values: string[][]): Promise<Cells> {
    if (this.#failure) throw this.#failure;
    const query = { text, values, ...AS_TEXT };
    return cellsOf(await withDeadline(this.#client.query(query), "answer"));
  }

  /** A lock that timed out says nothing against the connection, so it is kept. */
  async rollBack(): Promise<void> {
    await this.#last;
    this.#failure = undefined;
    await this.end("ROLLBACK");
  }

  /** Runs a last query, and gives the client back. */
  end(text: string, values?: string[][]): Promise<Cells> {
    return this.query(text, values).finally(() => this.release());
  }

  /** After a failure the connection is closed: it may be in a transaction, or lead to a former primary. */
  release(): void {
    if (!this.#failure) this.#client.off("error", this.#fail);
    this.#client.release(this.#failure !== undefined);
  }
}

/** @internal `Pool` in src/gate/store/postgres.rs says what each method must do. */
export class Connections {
  #pool: PostgresPool;
  #transaction: Lease | undefined;

  constructor(pool: PostgresPool) {
    this.#pool = pool;
  }

  async begin(script: string): Promise<Cells | undefined> {
    const lease = await Lease.from(this.#pool);
    try {
      const cells = await lease.query(script);
      this.#transaction = lease;
      return cells;
    } catch (error) {
      if ((error as { code?: unknown }).code === LOCK_NOT_AVAILABLE)
        return void (await lease.rollBack());
      lease.release();
      throw error;
    }
  }

  /** Reads share the transaction's connection, so that a pool of one is enough. */
  async query(text: string, cells: string[], columns: number): Promise<Cells> {
    const values = arraysOf(cells, columns);
    if (this.#transaction) return this.#transaction.query(text, values);
    return (await Lease.from(this.#pool)).end(text, values);
  }

  async finish(statement: string): Promise<void> {
    const lease = this.#transaction as Lease;
    this.#transaction = undefined;
    await lease.end(statement);
  }
}

function ignore(): void {}

const watchedPools = new WeakSet<PostgresPool>();

/**
 * Keeps a gate's chain in PostgreSQL, in tables whose names start with
 * `governed_`. The gate does not end `pool`.
 */
export function postgresStore(
  pool: PostgresPool,
  options?: PostgresStoreOptions,
): PostgresStore {
  // A `pg` Client has `connect` too.
  if (
    typeof pool?.connect !== "function" ||
    typeof pool.totalCount !== "number"
  ) {
    throw new GovernedToolsError(
      "invalid_option",
      "postgresStore needs a pool, such as new pg.Pool()",
    );
  }
  // The pool drops an idle connection that breaks, and ends the process unless somebody listens.
  if (!watchedPools.has(pool)) pool.on("error", ignore);
  watchedPools.add(pool);
  return { kind: "postgres", options, connect: () => new Connections(pool) };
}

/** @internal Retires `source` and copies its chain. `destination` names `target`, without a password. */
export async function moveChain(
  source: GateStore,
  target: PostgresStore,
  destination: string,
): Promise<void> {
  await core().moveChain(source, target, destination);
}
