// Builds pkg/, after any set-up that is due. With --skip-core it reuses the last build's wasm module,
// and with --quick it does not optimise the module.
import { mkdirSync, rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { buildCore } from "./build/core.mjs";
import { writeNotices } from "./build/notices.mjs";
import { installDependencies } from "./dependencies.mjs";
import { pkg, root } from "./paths.mjs";
import { StepError, script } from "./process.mjs";

/** esbuild has printed its errors by the time it throws. */
function asStepError(error) {
  throw error.errors ? new StepError("the TypeScript did not bundle") : error;
}

await script(async () => {
  const { values } = parseArgs({
    options: { "skip-core": { type: "boolean" }, quick: { type: "boolean" } },
  });
  // npm would otherwise run `prepare`, which is this script.
  installDependencies(root, { flags: ["--ignore-scripts"] });
  if (!values["skip-core"]) buildCore({ quick: values.quick });

  // These import esbuild and TypeScript, which may only just have been installed.
  const javascript = await import("./build/javascript.mjs");
  const { buildTypes } = await import("./build/types.mjs");
  const { describeRoutes } = await import("./build/openapi.mjs");
  const openApi = describeRoutes();
  rmSync(pkg, { recursive: true, force: true });
  mkdirSync(pkg);
  await javascript.buildLibrary(openApi).catch(asStepError);
  javascript.writeSchemas(openApi);
  javascript.copyStarterPolicy();
  buildTypes();
  // These run side by side, so one broken part leaves the others usable.
  const parts = [
    javascript.buildCommand(),
    javascript.buildConsole(),
    javascript.buildAdapters(),
  ];
  writeNotices((await Promise.all(parts).catch(asStepError)).filter(Boolean));
});
