// Puts a mutated module in pkg/, and runs package tests on it until one fails.
import { buildLibrary } from "./build/javascript.mjs";
import { generated } from "./paths.mjs";
import { run } from "./process.mjs";

const TESTS = [
  "gate-decisions",
  "approvals",
  "recordings-gate",
  "gate-options",
  "gate-reads",
  "sbo3l-recordings",
  "sbo3l-client",
  "verify-capsule",
  "verify-bundle",
  "verify-differential",
];

run("wasm-bindgen", [
  process.argv[2],
  "--target=web",
  "--out-name=core",
  `--out-dir=${generated}`,
  "--omit-default-module-path",
]);
await buildLibrary();
for (const name of TESTS) run("node", [`tests/package/${name}.test.mjs`]);
