// `serve` under 64 callers, beside a bare node:http server that parses each body and says yes.
// Each server and the callers have a process of their own.
import { execFileSync, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import { interleave, timesAsFast } from "./measure.mjs";
import { AMPLE_RATE_LIMIT } from "./serve-rate-limit.mjs";
import { policyOf } from "./workload.mjs";

const CALLERS = 64;
const CALLS_IN_ROUND = 6_400;
const file = (name) => fileURLToPath(new URL(name, import.meta.url));
const CLI = file("../pkg/cli.js");

/** Writes a starter config with the benchmarks' policy, and gives a key that may act as any agent. */
function setUp(folder) {
  const { users } = JSON.parse(
    execFileSync(process.execPath, [CLI, "init", folder, "--json"]),
  );
  const config = parse(
    readFileSync(join(folder, "governed-tools.yaml"), "utf8"),
  );
  const changes = { policy: policyOf(), rateLimit: AMPLE_RATE_LIMIT };
  writeFileSync(
    join(folder, "governed-tools.yaml"),
    JSON.stringify({ ...config, ...changes }),
  );
  return users.find(({ email }) => email.startsWith("admin")).apiKey;
}

export async function run() {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
  const children = [];
  const kept = (child) =>
    children.push({ child, ended: once(child, "exit") }) && child;
  try {
    const apiKey = setUp(folder);
    const callers = kept(fork(file("serve-callers.mjs"), { execArgv: [] }));

    /** Starts a server that prints its URL, and gives a function that times one round against it. */
    async function side(...args) {
      const server = kept(
        spawn(process.execPath, args, {
          cwd: folder,
          stdio: ["ignore", "pipe", "inherit"],
        }),
      );
      const [url] = /http:\S+/.exec(await once(server.stdout, "data"));
      return async () => {
        callers.send({
          urls: [url],
          apiKey,
          callers: CALLERS,
          calls: CALLS_IN_ROUND,
        });
        const [{ microseconds, error }] = await once(callers, "message");
        if (error) throw new Error(error);
        return microseconds;
      };
    }

    const rounds = await interleave({
      theirs: await side(file("serve-bare.mjs")),
      memory: await side(CLI, "serve", "--port", "0", "--memory"),
      sqlite: await side(CLI, "serve", "--port", "0"),
    });
    const beside = "bare node:http";
    return [
      timesAsFast(
        rounds,
        { work: "`serve --memory`, 64 callers", beside, ours: "memory" },
        0.7,
      ),
      timesAsFast(
        rounds,
        {
          work: "`serve` on SQLite, `synchronous = FULL`, 64 callers",
          beside,
          ours: "sqlite",
        },
        0.5,
      ),
    ];
  } finally {
    for (const { child } of children) child.kill();
    await Promise.all(children.map(({ ended }) => ended));
    rmSync(folder, { recursive: true });
  }
}
