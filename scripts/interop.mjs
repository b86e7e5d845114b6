// Runs tests/interop/AREA/*.test.mjs against the packed tarball: the named areas, or all of them.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installDependencies } from "./dependencies.mjs";
import { root } from "./paths.mjs";
import { CAPTURED, run, runAll, StepError, script } from "./process.mjs";
import { modernNodeEnvironment } from "./tools.mjs";

const interop = join(root, "tests/interop");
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
  if (unknown) throw new StepError(`there is no area "${unknown}"; choose from ${all.join(", ")}`);
  return chosen.length > 0 ? chosen : all;
}

function testArea(area, tarball, env) {
  const folder = join(interop, area);
  // In an area with no manifest, "governed-tools" is the checkout's own pkg/.
  if (existsSync(join(folder, "package.json"))) {
    installDependencies(folder, { env });
    const installed = join(folder, "node_modules/governed-tools");
    rmSync(installed, { recursive: true, force: true });
    mkdirSync(installed, { recursive: true });
    // Through standard input, because Git for Windows' tar takes the `C:` of a path for a host.
    const input = readFileSync(tarball);
    run("tar", ["-xzf", "-", "--strip-components=1"], {
      cwd: installed,
      input,
      stdio: ["pipe", "inherit", "inherit"],
    });
  }
  // One file at a time: they start compilers and browsers, and may install the same tool.
  run("node", ["--test", "--test-concurrency=1", "*.test.mjs"], { cwd: folder, env });
}

await script(() => {
  const areas = chosenAreas();
  const packed = mkdtempSync(join(tmpdir(), "governed-tools-pack-"));
  try {
    const env = { ...modernNodeEnvironment(), ...NO_TELEMETRY };
    const pack = ["pack", "--silent", "--ignore-scripts", "--pack-destination", packed];
    const tarball = join(packed, run("npm", pack, { env, stdio: CAPTURED }));
    env.GOVERNED_TOOLS_TARBALL = tarball;
    runAll(Object.fromEntries(areas.map((area) => [area, () => testArea(area, tarball, env)])));
  } finally {
    rmSync(packed, { recursive: true });
  }
});
