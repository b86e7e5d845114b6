import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { outputOf } from "../../support/programs.mjs";
import { here, project, SMOKE_REPORT, startServer, tool } from "./harness.mjs";

const route = (runtime) => `
  import { smoke } from "../../smoke.mjs";
  export const runtime = "${runtime}";
  export const POST = async (request) => Response.json(await smoke(await request.text()));`;

test("Next.js", async (t) => {
  const cwd = project(t, {
    // Only says where node_modules is, which Next.js would guess from the checkout's lock files.
    "next.config.mjs": `export default { turbopack: { root: ${JSON.stringify(here)} } };`,
    "app/nodejs/route.js": route("nodejs"),
    "app/edge/route.js": route("edge"),
  });
  await outputOf(tool("next"), ["build"], { cwd, timeout: 900_000 });

  const next = spawn(
    tool("next"),
    ["start", "--hostname", "127.0.0.1", "--port", "0"],
    {
      cwd,
      stdio: ["ignore", "pipe", "inherit"],
    },
  );
  const exited = once(next, "exit");
  try {
    let printed = "";
    next.stdout.on("data", (chunk) => {
      printed += chunk;
    });
    await t.waitFor(() => assert.match(printed, /Ready/), { timeout: 60_000 });
    const [origin] = /http:\/\/127\.0\.0\.1:\d+/.exec(printed);
    const { url } = await startServer(t);
    for (const runtime of ["nodejs", "edge"]) {
      await t.test(`a route on the ${runtime} runtime`, async () => {
        const response = await fetch(`${origin}/${runtime}`, {
          method: "POST",
          body: url,
        });
        assert.deepEqual(await response.json(), SMOKE_REPORT);
      });
    }
  } finally {
    next.kill("SIGKILL");
    await exited;
  }
});
