import { after } from "node:test";
import { postgresStore } from "governed-tools";
import { historySuite } from "../../support/history.mjs";
import { startPostgres } from "../../support/postgres.mjs";

const server = await startPostgres();
after(() => server.remove());

historySuite("on PostgreSQL", async (t) => {
  const database = await server.newDatabase();
  return {
    newStore: () => postgresStore(database.pool(t)),
    query: database.query,
  };
});
