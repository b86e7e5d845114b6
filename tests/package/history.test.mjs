import assert from "node:assert/strict";
import { test } from "node:test";
import { sqliteStore } from "governed-tools";
import { openDatabase, watched } from "../support/databases.mjs";
import { historySuite, useEveryStatement } from "../support/history.mjs";
import { officeOn } from "../support/rollover.mjs";

historySuite("in memory");
historySuite("on SQLite", () => {
  const db = openDatabase();
  return {
    newStore: () => sqliteStore(db),
    query: (statement) => db.prepare(statement).all(),
  };
});

test("no statement reads a whole table of history", async (t) => {
  const db = openDatabase();
  const statements = new Set();
  const noted = watched(db, (text, run) => {
    if (text.includes("AS stored")) statements.add(text);
    return run();
  });
  await useEveryStatement(
    await officeOn(() => ({ newStore: () => sqliteStore(noted) }))(t),
  );
  assert.ok(statements.size > 30);
  for (const text of statements) {
    const plan = db.prepare(`EXPLAIN QUERY PLAN ${text}`).all();
    assert.doesNotMatch(JSON.stringify(plan), /SCAN (stored|other)/, text);
  }
});
