// tests/interop runs the same suite on a Durable Object and on PostgreSQL.
import { DatabaseSync } from "node:sqlite";
import { sqliteStore } from "governed-tools";
import { inProcess, storeSuite } from "../support/store-suite.mjs";

storeSuite("memory", () => inProcess());

storeSuite("SQLite", () => {
  const db = new DatabaseSync(":memory:");
  return inProcess(() => sqliteStore(db));
});
