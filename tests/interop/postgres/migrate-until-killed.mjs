// `node migrate-until-killed.mjs TENANT N` opens a tenant of format 2, and kills itself at its Nth chance.
// Each commit gives two: one just before it, and one just after.
import { openGate, postgresStore } from "governed-tools";
import pg from "pg";
import { format2Options } from "../../support/format-2.mjs";

const [tenant, point] = process.argv.slice(2);
let chancesLeft = Number(point);

class Client extends pg.Client {
  async query(query) {
    const chance = () => {
      if (query.text === "COMMIT" && --chancesLeft === 0)
        process.kill(process.pid, "SIGKILL");
    };
    chance();
    const result = await super.query(query);
    chance();
    return result;
  }
}

const pool = new pg.Pool({
  connectionString: process.env.GOVERNED_TOOLS_DATABASE_URL,
  Client,
});
await openGate(format2Options(postgresStore(pool, { tenant })));
process.exit(0);
