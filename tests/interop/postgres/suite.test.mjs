import { randomUUID } from "node:crypto";
import { after } from "node:test";
import { postgresStore } from "governed-tools";
import { behindPgBouncer, startPostgres } from "../../support/postgres.mjs";
import { inProcess, storeSuite } from "../../support/store-suite.mjs";

const server = await startPostgres();
// Nothing may depend on how the database sorts, folds case, tells the time or isolates by default.
const database = await server.newDatabase();
await database.query(`ALTER DATABASE ${database.name} SET timezone = 'Pacific/Chatham';
  ALTER DATABASE ${database.name} SET default_transaction_isolation = serializable;
  ALTER DATABASE ${database.name} SET standard_conforming_strings = off`);
const pooled = await behindPgBouncer(
  await server.newDatabase("LOCALE_PROVIDER icu ICU_LOCALE 'tr-TR'"),
);
after(async () => {
  await pooled.remove();
  await server.remove();
});

const placeIn = (where, poolOptions) => (t) => {
  const tenant = randomUUID();
  const place = inProcess(() =>
    postgresStore(where.pool(t, poolOptions), { tenant }),
  );
  t.after(place.close);
  return place;
};

storeSuite(
  "PostgreSQL, with a pool of one connection",
  placeIn(database, { max: 1 }),
);
storeSuite("PostgreSQL behind PgBouncer", placeIn(pooled));
