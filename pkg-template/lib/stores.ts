// Each database as the one connection that the core's SQL runs on.
import { GovernedToolsError } from "./errors.js";

/** @internal */
interface Connection {
  transaction(work: () => boolean): void;
  run(statement: string, values: string[]): void;
  query(statement: string, values: string[]): string[];
}

/** Where a gate keeps its chain. Made by `sqliteStore` or `durableObjectStore`. */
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
  sql: { exec(statement: string, ...values: string[]): { toArray(): unknown[] } };
  transactionSync<T>(work: () => T): T;
}

const BUSY_TIMEOUT_MS = 5000;

const cellsOf = (rows: unknown[]): string[] =>
  rows.flatMap((row) => Object.values(row as object).map(String));

/** The gate does not close `db`. Its tables start with `governed_`. */
export function sqliteStore(db: SqliteDatabase): GateStore {
  if (typeof db?.prepare !== "function") {
    throw new GovernedToolsError(
      "invalid_option",
      "sqliteStore needs an open database, such as new DatabaseSync(path)",
    );
  }
  const statements = new Map<string, SqliteStatement>();
  const prepared = (text: string): SqliteStatement => {
    // Without a timeout, a second gate on the file would be refused whenever the first is writing.
    if (statements.size === 0 && cellsOf(db.prepare("PRAGMA busy_timeout").all())[0] === "0") {
      db.prepare(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`).all();
    }
    const statement = statements.get(text) ?? db.prepare(text);
    statements.set(text, statement);
    return statement;
  };
  const connection: Connection = {
    run: (text, values) => void prepared(text).run(...values),
    query: (text, values) => cellsOf(prepared(text).all(...values)),
    transaction(work) {
      prepared("BEGIN IMMEDIATE").run();
      try {
        prepared(work() ? "COMMIT" : "ROLLBACK").run();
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

/** The object's class must be listed under `new_sqlite_classes`. */
export function durableObjectStore(storage: DurableObjectSqlStorage): GateStore {
  if (typeof storage?.transactionSync !== "function") {
    throw new GovernedToolsError("invalid_option", "durableObjectStore needs a Durable Object's ctx.storage");
  }
  const query = (text: string, values: string[]) => cellsOf(storage.sql.exec(text, ...values).toArray());
  const transaction = (work: () => boolean) =>
    storage.transactionSync(() => {
      // Throwing is the only way to roll back. The core reports its own error, not this one.
      if (!work()) throw new Error("rolled back");
    });
  return { kind: "durable-object", connection: { run: query, query, transaction } };
}
