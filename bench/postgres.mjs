// `serve` on a real PostgreSQL with fsync on, under 64 callers: one replica, three, a distant database, and tenants.
import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { gateWorkspace, KEYS } from "../tests/support/command.mjs";
import { startPostgres } from "../tests/support/postgres.mjs";
import { interleave, timesAsFast } from "./measure.mjs";
import { AMPLE_RATE_LIMIT } from "./serve-rate-limit.mjs";
import { policyOf } from "./workload.mjs";

const CALLERS = 64;
const CALLS_IN_ROUND = 6_400;
const TENANTS = 16;
const ROUNDS = 5;

export async function run() {
  const cleanUps = [];
  const after = (cleanUp) => cleanUps.unshift(cleanUp);
  const forked = (name, args, env) => {
    const file = fileURLToPath(new URL(name, import.meta.url));
    const child = fork(file, args, {
      execArgv: [],
      env,
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    after(() => child.kill());
    return child;
  };
  try {
    const server = await startPostgres();
    after(server.remove);
    const space = gateWorkspace(
      { after },
      { policy: policyOf(), rateLimit: AMPLE_RATE_LIMIT },
    );
    const callers = forked("serve-callers.mjs", []);

    /** Times one round, with the callers dealt out among the URLs. */
    const roundOn =
      (urls, calls = CALLS_IN_ROUND) =>
      async () => {
        callers.send({ urls, apiKey: KEYS.admin, callers: CALLERS, calls });
        const [{ microseconds, error }] = await once(callers, "message");
        if (error) throw new Error(error);
        return microseconds;
      };
    const replicas = (count, { env }) =>
      Promise.all(
        Array.from(
          { length: count },
          async () => (await space.serve([], { env })).url,
        ),
      );
    async function delayed() {
      const database = await server.newDatabase();
      const [port] = await once(
        forked("postgres-delay.mjs", [database.port]),
        "message",
      );
      return database.with({ port });
    }
    async function tenants(count, { env }) {
      const gates = forked("postgres-tenants.mjs", [count], env);
      gates.send({ signingKey: space.privateKey, users: space.config.users });
      return (await once(gates, "message"))[0];
    }

    const sides = {
      memory: roundOn([(await space.serve(["--memory"])).url]),
      one: roundOn(await replicas(1, await server.newDatabase())),
      three: roundOn(await replicas(3, await server.newDatabase())),
      distant: roundOn(await replicas(1, await delayed())),
      tenant: roundOn(await tenants(1, await server.newDatabase())),
      tenants: roundOn(await tenants(TENANTS, await server.newDatabase())),
    };
    const rounds = await interleave(sides, ROUNDS);
    const row = (work, ours, beside, theirs, atLeast) =>
      timesAsFast(rounds, { work, ours, beside, theirs }, atLeast);
    return [
      row(
        "`serve` on PostgreSQL, 64 callers",
        "one",
        "`serve --memory`",
        "memory",
        0.5,
      ),
      row(
        "Three replicas on one chain, 64 callers",
        "three",
        "one replica",
        "one",
        0.8,
      ),
      row(
        "`serve` on PostgreSQL 2 ms away, 64 callers",
        "distant",
        "no delay",
        "one",
      ),
      row(
        "16 tenants in one process, 4 callers each",
        "tenants",
        "1 tenant, 64 callers",
        "tenant",
      ),
    ];
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}
