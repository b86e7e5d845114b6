// SQLite databases for the store's tests: on disk, watched, and read or written a table at a time.
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { sqliteStore } from "governed-tools";
import { newSigningKey, officePayments } from "./gate.mjs";
import { scratchFolder } from "./programs.mjs";

/** Opens a database that does not wait for the disk, which no test here depends on. */
export function openDatabase(path = ":memory:") {
  const db = new DatabaseSync(path);
  db.exec("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL");
  return db;
}

/** Where a database can be made that goes away with the test. */
export const scratchDatabasePath = (t) =>
  join(scratchFolder(t, tmpdir()), "gate.db");

const signingKey = newSigningKey();

/** The options of an office whose gate keeps its state in `db`. */
export const storedIn = (db, options = {}) => ({
  store: sqliteStore(db),
  signingKey,
  payments: officePayments(),
  ...options,
});

/** The same database, which runs each statement through `around(text, run)`. */
export const watched = (db, around) => ({
  prepare(text) {
    const statement = db.prepare(text);
    return {
      run: (...values) => around(text, () => statement.run(...values)),
      all: (...values) => around(text, () => statement.all(...values)),
    };
  },
});

export const tableNames = (db) =>
  db
    .prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'governed%' ORDER BY name",
    )
    .all()
    .map(({ name }) => name);

export const rowsOf = (db, table) =>
  db.prepare(`SELECT * FROM ${table} ORDER BY 1`).all();

/** Every row of the gate's tables, by table. */
export const contentsOf = (db) =>
  Object.fromEntries(tableNames(db).map((name) => [name, rowsOf(db, name)]));

/** Runs `change` as someone who can write the file would, whom no trigger holds back. */
export function tamperWith(db, change) {
  const triggers = db
    .prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
    .all();
  for (const { name } of triggers) db.exec(`DROP TRIGGER ${name}`);
  change();
  const tables = tableNames(db);
  for (const { sql } of triggers)
    if (tables.some((table) => sql.includes(`ON ${table}`))) db.exec(sql);
}

export function putRows(db, table, rows) {
  if (rows.length === 0) return;
  const columns = Object.keys(rows[0]);
  const put = db.prepare(
    `INSERT OR REPLACE INTO ${table} (${columns}) VALUES (${columns.map(() => "?")})`,
  );
  for (const row of rows) put.run(...Object.values(row));
}

/** Whether a statement changes the database or commits a change. */
export const isWrite = (text) =>
  !/^\s*(SELECT|PRAGMA|BEGIN|ROLLBACK)/i.test(text);
