// Puts a mutated module in pkg/, and runs package tests on it until one fails.
import { readFileSync } from "node:fs";
import { buildLibrary } from "./build/javascript.mjs";
import { TESTS_BY_FILE } from "./mutants-plan.mjs";
import { generated } from "./paths.mjs";
import { run } from "./process.mjs";
import { WASM_TARGET } from "./tools.mjs";

const isMutated = (file) =>
  readFileSync(file, "utf8").includes("~ changed by cargo-mutants ~");
// The first run has no mutant, and shows that every test passes without one.
const tests =
  TESTS_BY_FILE[Object.keys(TESTS_BY_FILE).find(isMutated)] ??
  Object.values(TESTS_BY_FILE).flat();

// The test binary that Cargo hands over would start its own harness, so the module is linked here.
run("cargo", [
  "build",
  "--package=governed-tools-wasm",
  `--target=${WASM_TARGET}`,
]);
run("wasm-bindgen", [
  `target/${WASM_TARGET}/debug/governed_tools_wasm.wasm`,
  "--target=web",
  "--out-name=core",
  `--out-dir=${generated}`,
  "--omit-default-module-path",
]);
// None of these tests reads the OpenAPI document, which is slow to make.
await buildLibrary({});
for (const name of new Set(tests))
  run("node", [`tests/package/${name}.test.mjs`]);
