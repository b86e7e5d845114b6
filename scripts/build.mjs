// Builds pkg/, after any set-up that is due. With --skip-core it reuses the last build's wasm module.
import { mkdirSync, rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { buildCore } from "./build/core.mjs";
import { installDependencies } from "./dependencies.mjs";
import { pkg, root } from "./paths.mjs";
import { StepError, script } from "./process.mjs";

/** esbuild has printed its errors by the time it throws. */
async function succeeds(part) {
  try {
    await part();
    return true;
  } catch (error) {
    if (!error.errors) throw error;
    return false;
  }
}

await script(async () => {
  const { values } = parseArgs({ options: { "skip-core": { type: "boolean" } } });
  // npm would otherwise run `prepare`, which is this script.
  installDependencies(root, { flags: ["--ignore-scripts"] });
  if (!values["skip-core"]) buildCore();

  // These import esbuild, which may only just have been installed.
  const javascript = await import("./build/javascript.mjs");
  const { buildTypes } = await import("./build/types.mjs");
  rmSync(pkg, { recursive: true, force: true });
  mkdirSync(pkg);
  if (!(await succeeds(javascript.buildLibrary))) throw new StepError("the library did not build");
  // One broken part leaves the others usable.
  const parts = [javascript.buildAdapters, javascript.buildCommand, javascript.buildConsole];
  const results = await Promise.all(parts.map(succeeds));
  javascript.copySchemas();
  buildTypes();
  if (results.includes(false)) throw new StepError("a part of the package did not build");
});
