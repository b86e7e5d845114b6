// Runs tests/interop/AREA/*.test.mjs against the packed tarball: the named areas, or all of them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { root } from "./paths.mjs";
import { CAPTURED, run, StepError, say, script } from "./process.mjs";
import { modernNodeEnvironment } from "./tools.mjs";

const interop = join(root, "tests/interop");
/** An area spends much of its time waiting, for downloads and for timers. */
const AREAS_AT_ONCE = 3;
/** These start first, so that none of them runs alone at the end. */
const SLOWEST = ["runtimes", "daemon", "console"];
const NO_TELEMETRY = {
  DO_NOT_TRACK: "1",
  DENO_NO_UPDATE_CHECK: "1",
  MASTRA_TELEMETRY_DISABLED: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  WRANGLER_SEND_METRICS: "false",
};

function chosenAreas() {
  const all = readdirSync(interop, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? entry.name : [],
  );
  const chosen = process.argv.slice(2);
  const unknown = chosen.find((area) => !all.includes(area));
  if (unknown)
    throw new StepError(
      `there is no area "${unknown}"; choose from ${all.join(", ")}`,
    );
  return chosen.length > 0 ? chosen : all;
}

/** Gives whether it passed. Its output comes all at once, so that two areas' lines do not mix. */
async function testArea(area, env) {
  const started = performance.now();
  const child = spawn(
    process.execPath,
    [join(root, "scripts/interop-area.mjs"), join(interop, area)],
    {
      env,
      stdio: ["ignore", "pipe", "pipe"],
    },
  );
  const output = [];
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (chunk) => output.push(chunk));
  const [code] = await once(child, "close");
  process.stdout.write(Buffer.concat(output));
  say(
    `${area} ${code === 0 ? "passed" : "FAILED"} in ${Math.round((performance.now() - started) / 1000)} s`,
  );
  return code === 0;
}

async function testAreas(areas, env) {
  const waiting = [
    ...SLOWEST.filter((area) => areas.includes(area)),
    ...areas.filter((area) => !SLOWEST.includes(area)),
  ];
  const failed = [];
  async function work() {
    for (
      let area = waiting.shift();
      area !== undefined;
      area = waiting.shift()
    ) {
      say(area);
      if (!(await testArea(area, env))) failed.push(area);
    }
  }
  await Promise.all(Array.from({ length: AREAS_AT_ONCE }, work));
  if (failed.length > 0)
    throw new StepError(`these areas failed: ${failed.join(", ")}`);
}

await script(async () => {
  const areas = chosenAreas();
  const packed = mkdtempSync(join(tmpdir(), "governed-tools-pack-"));
  try {
    const env = { ...modernNodeEnvironment(), ...NO_TELEMETRY };
    const pack = [
      "pack",
      "--silent",
      "--ignore-scripts",
      "--pack-destination",
      packed,
    ];
    const tarball = join(packed, run("npm", pack, { env, stdio: CAPTURED }));
    env.GOVERNED_TOOLS_TARBALL = tarball;
    await testAreas(areas, env);
  } finally {
    rmSync(packed, { recursive: true });
  }
});
