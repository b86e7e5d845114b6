import { sqliteStore } from "governed-tools";
import { openDatabase } from "../support/databases.mjs";
import { historySuite } from "../support/history.mjs";

historySuite("in memory");
historySuite("on SQLite", () => {
  const db = openDatabase();
  return {
    newStore: () => sqliteStore(db),
    query: (statement) => db.prepare(statement).all(),
  };
});
