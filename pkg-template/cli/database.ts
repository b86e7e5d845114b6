/** The database behind a gate: a SQLite file, or PostgreSQL. */

import { existsSync, writeFileSync } from "node:fs";
import type { DatabaseSync } from "node:sqlite";
import { type GateStore, sqliteStore } from "../lib/index.js";
import { describe, Exit, Failure } from "./failure.js";
import type { Database } from "./gate-database.js";
import type { PostgresUrl } from "./postgres-url.js";

export type { Database };

/** How long to wait for another process's write. */
const BUSY_TIMEOUT_MS = 5_000;
const SQLITE_BUSY = 5;

/** SQLite does not wait for the lock that this takes, so processes that make one database together try again. */
async function useWriteAheadLog(database: DatabaseSync): Promise<void> {
  const giveUpAt = Date.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      return database.exec("PRAGMA journal_mode = WAL");
    } catch (error) {
      if (Object(error).errcode !== SQLITE_BUSY || Date.now() > giveUpAt)
        throw error;
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }
}

async function openFile(
  file: string,
  withoutSqlite: string,
): Promise<DatabaseSync> {
  const sqlite = await import("node:sqlite").catch(() => {
    const need = `a database needs Node 22.13 or later, and this is ${process.version}`;
    throw new Failure(Exit.Usage, `${need}; upgrade, or ${withoutSqlite}`);
  });
  try {
    // The file is private because it holds tools' arguments and results. SQLite
    // gives its side files the same mode.
    if (!existsSync(file)) writeFileSync(file, "", { flag: "a", mode: 0o600 });
    const database = new sqlite.DatabaseSync(file);
    // FULL is needed because an answered call must outlive a power cut as well
    // as a crash.
    database.exec(
      `PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON`,
    );
    await useWriteAheadLog(database);
    return database;
  } catch (error) {
    throw new Failure(
      Exit.Usage,
      `cannot open the database ${file}: ${describe(error)}`,
    );
  }
}

export async function openSqlite(
  file: string,
  withoutSqlite: string,
): Promise<Database<GateStore>> {
  const database = await openFile(file, withoutSqlite);
  function meta(key: string): string | undefined {
    if (
      !database
        .prepare("SELECT 1 FROM sqlite_schema WHERE name = 'governed_meta'")
        .get()
    )
      return undefined;
    return database
      .prepare("SELECT value FROM governed_meta WHERE key = ?")
      .get(key)
      ?.value?.toString();
  }
  return {
    store: sqliteStore(database),
    hasChain: async () => meta("head") !== undefined,
    movedTo: () => meta("moved_to"),
    close: async () => database.close(),
  };
}

export async function openDatabase(
  where: string | PostgresUrl,
  withoutSqlite: string,
): Promise<Database> {
  if (typeof where === "string") return openSqlite(where, withoutSqlite);
  return (await import("./postgres.js")).openPostgres(where);
}
