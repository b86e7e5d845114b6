import { spawnSync } from "node:child_process";
import { basename } from "node:path";
import { root } from "./paths.mjs";
import { platform } from "./platform.mjs";

/** A failure that the message explains, so a script prints no stack for it. */
export class StepError extends Error {}

// Progress goes to stderr, because `npm pack` prints the tarball's name on stdout.
export const say = (message) => console.error(`» ${message}`);

/** The environment with `folders` searched first. */
export const withPath = (folders, env = process.env) =>
  platform.withPath(folders, env);

export const findOnPath = (program) => platform.find(program, process.env);

/** Runs a program to its end, and gives what it printed if `stdio` pipes that. */
export function run(program, args, options) {
  const launch = platform.launch(program, args, options?.env ?? process.env);
  const { status, signal, error, stdout } = spawnSync(
    launch.program,
    launch.args,
    {
      cwd: root,
      stdio: "inherit",
      encoding: "utf8",
      shell: launch.shell,
      ...options,
    },
  );
  const command = [basename(program), ...args].join(" ");
  if (error) throw new StepError(`could not run ${command}: ${error.message}`);
  if (status !== 0)
    throw new StepError(
      `${command} failed (${signal ?? `exit code ${status}`})`,
    );
  return stdout?.trim();
}

export const STDERR_ONLY = ["ignore", process.stderr, "inherit"];
export const CAPTURED = ["ignore", "pipe", "inherit"];

/** Says what is about to happen and how long it usually takes, then how long it took. */
export function announced(what, estimate, work) {
  say(`${what} (about ${estimate})`);
  const started = performance.now();
  work();
  say(`done in ${Math.round((performance.now() - started) / 1000)} s`);
}

/** Runs every step even after one fails, so that one run reports everything. */
export function runAll(steps) {
  const failures = [];
  for (const [name, step] of Object.entries(steps)) {
    say(name);
    try {
      step();
    } catch (error) {
      if (!(error instanceof StepError)) throw error;
      failures.push(`${name}: ${error.message}`);
    }
  }
  if (failures.length > 0) throw new StepError(failures.join("\n"));
  say(`All passed: ${Object.keys(steps).join(", ")}`);
}

export async function script(main) {
  try {
    await main();
  } catch (error) {
    if (!(error instanceof StepError)) throw error;
    console.error(`error: ${error.message}`);
    process.exitCode = 1;
  }
}
