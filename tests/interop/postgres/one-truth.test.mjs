import { after } from "node:test";
import { oneTruthSuite } from "../../support/one-truth.mjs";
import { startPostgres } from "../../support/postgres.mjs";

const server = await startPostgres();
after(() => server.remove());

oneTruthSuite("on PostgreSQL", {
  newEnvironment: async () => (await server.newDatabase()).env,
  hasReplicas: true,
});
