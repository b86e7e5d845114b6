// Builds pkg/. With --skip-core it reuses the wasm module of the last build.
import { mkdirSync, rmSync } from "node:fs";
import { buildAdapters, buildCommand, buildConsole, buildLibrary, copySchemas } from "./build/javascript.mjs";
import { buildTypes } from "./build/types.mjs";
import { pkg } from "./paths.mjs";

rmSync(pkg, { recursive: true, force: true });
mkdirSync(pkg);
await buildLibrary().catch(() => process.exit(1));
// One broken part leaves the others usable. esbuild and tsc have already said what is wrong.
for (const part of [buildAdapters, buildCommand, buildConsole, copySchemas, buildTypes]) {
  try {
    await part();
  } catch (error) {
    console.error(`${part.name} failed${error.errors ? "" : `: ${error.message}`}`);
    process.exitCode = 1;
  }
}
