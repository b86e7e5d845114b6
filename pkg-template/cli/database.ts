/** The SQLite file behind a gate. */

import { existsSync, writeFileSync } from "node:fs";
import type { DatabaseSync } from "node:sqlite";
import { describe, Exit, Failure } from "./failure.js";

/** How long to wait for another process's write. */
const BUSY_TIMEOUT_MS = 5_000;

export async function openDatabase(file: string, withoutSqlite: string): Promise<DatabaseSync> {
  const sqlite = await import("node:sqlite").catch(() => {
    const need = `a database needs Node 22.13 or later, and this is ${process.version}`;
    throw new Failure(Exit.Usage, `${need}; upgrade, or ${withoutSqlite}`);
  });
  try {
    // It holds tools' arguments and results. SQLite gives its side files the same mode.
    if (!existsSync(file)) writeFileSync(file, "", { flag: "a", mode: 0o600 });
    const database = new sqlite.DatabaseSync(file);
    // FULL, because an answered call must outlive a power cut as well as a crash.
    database.exec(
      `PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL`,
    );
    return database;
  } catch (error) {
    throw new Failure(Exit.Usage, `cannot open the database ${file}: ${describe(error)}`);
  }
}
