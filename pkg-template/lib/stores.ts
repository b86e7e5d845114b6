// Each database as the one connection that the core's SQL runs on.
import { GovernedToolsError } from "./errors.js";

/** @internal */
interface Connection {
  /**
   * Returns false if another connection has the lock, and waiting for it is not
   * allowed or has not helped.
   */
  begin(mayBlock: boolean): boolean;
  /** Commits if `write` returns true, and rolls back otherwise. */
  finish(write: () => boolean): void;
  run(statement: string, values: string[]): void;
  query(statement: string, values: string[]): string[];
}

/**
 * A store that answers at once. It is made by `sqliteStore` or
 * `durableObjectStore`.
 */
export interface GateStore {
  readonly kind: "sqlite" | "durable-object";
  /** @internal */
  readonly connection: Connection;
}

interface SqliteStatement {
  run(...values: string[]): unknown;
  all(...values: string[]): unknown[];
}

/** What `node:sqlite`, better-sqlite3 and `bun:sqlite` have in common. */
export interface SqliteDatabase {
  prepare(statement: string): SqliteStatement;
}

/** The part of a SQLite-backed Durable Object's `ctx.storage` that is used. */
export interface DurableObjectSqlStorage {
  sql: {
    exec(statement: string, ...values: string[]): { toArray(): unknown[] };
  };
  transactionSync<T>(work: () => T): T;
}

const BUSY_TIMEOUT_MS = 5000;
const SQLITE_BUSY = 5;

/** `node:sqlite` gives the result code as a number; better-sqlite3 and `bun:sqlite` give its name. */
function isBusy(error: unknown): boolean {
  const { errcode = 0, code } = error as { errcode?: number; code?: unknown };
  return (
    (errcode & 0xff) === SQLITE_BUSY || String(code).startsWith("SQLITE_BUSY")
  );
}

const cellsOf = (rows: unknown[]): string[] =>
  rows.flatMap((row) => Object.values(row as object).map(String));

/**
 * Keeps a gate's chain in SQLite, in tables whose names start with `governed_`.
 * The gate does not close `db`.
 */
export function sqliteStore(db: SqliteDatabase): GateStore {
  if (typeof db?.prepare !== "function") {
    throw new GovernedToolsError(
      "invalid_option",
      "sqliteStore needs an open database, such as new DatabaseSync(path)",
    );
  }
  const statements = new Map<string, SqliteStatement>();
  const prepared = (text: string): SqliteStatement => {
    const statement = statements.get(text) ?? db.prepare(text);
    statements.set(text, statement);
    return statement;
  };
  let busyTimeoutMs: number | undefined;
  const connection: Connection = {
    run: (text, values) => void prepared(text).run(...values),
    query: (text, values) => cellsOf(prepared(text).all(...values)),
    begin(mayBlock) {
      busyTimeoutMs ??=
        Number(connection.query("PRAGMA busy_timeout", [])[0]) ||
        BUSY_TIMEOUT_MS;
      // SQLite waits for a lock by holding the thread. Where that must not be, the core waits and asks again.
      prepared(`PRAGMA busy_timeout = ${mayBlock ? busyTimeoutMs : 0}`).all();
      try {
        prepared("BEGIN IMMEDIATE").run();
        return true;
      } catch (error) {
        if (isBusy(error)) return false;
        throw error;
      } finally {
        prepared(`PRAGMA busy_timeout = ${busyTimeoutMs}`).all();
      }
    },
    finish(write) {
      try {
        prepared(write() ? "COMMIT" : "ROLLBACK").run();
      } catch (error) {
        try {
          prepared("ROLLBACK").run();
        } catch {
          // After a full disk or an I/O error, SQLite has rolled back by itself.
        }
        throw error;
      }
    },
  };
  return { kind: "sqlite", connection };
}

/**
 * Keeps a gate's chain in a Durable Object, whose class must be listed under
 * `new_sqlite_classes`.
 */
export function durableObjectStore(
  storage: DurableObjectSqlStorage,
): GateStore {
  if (typeof storage?.transactionSync !== "function") {
    throw new GovernedToolsError(
      "invalid_option",
      "durableObjectStore needs a Durable Object's ctx.storage",
    );
  }
  const query = (text: string, values: string[]) =>
    cellsOf(storage.sql.exec(text, ...values).toArray());
  const finish = (write: () => boolean) =>
    storage.transactionSync(() => {
      // Throwing is the only way to roll back. The core reports its own error, not this one.
      if (!write()) throw new Error("rolled back");
    });
  // An object runs on one thread, and the core does not wait between `begin` and `finish`, so no lock is needed.
  return {
    kind: "durable-object",
    connection: { run: query, query, begin: () => true, finish },
  };
}
