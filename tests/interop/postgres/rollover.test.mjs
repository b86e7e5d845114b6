import { after } from "node:test";
import { postgresStore } from "governed-tools";
import { startPostgres } from "../../support/postgres.mjs";
import { pruneSuite } from "../../support/prune.mjs";
import { rolloverSuite } from "../../support/rollover.mjs";

const server = await startPostgres();
after(() => server.remove());

async function newPlace(t) {
  const database = await server.newDatabase();
  return {
    newStore: () => postgresStore(database.pool(t)),
    query: database.query,
  };
}

rolloverSuite("on PostgreSQL", newPlace);
pruneSuite("on PostgreSQL", newPlace);
