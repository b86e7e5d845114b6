// Runs cargo-mutants on the code that decides and verifies. Further arguments go to cargo-mutants.
import { TESTS_BY_FILE } from "./mutants-plan.mjs";
import { run, script, withPath } from "./process.mjs";
import {
  cargoMutants,
  modernNodeEnvironment,
  rustEnvironment,
  WASM_TARGET,
} from "./tools.mjs";

await script(() => {
  const env = {
    ...withPath([cargoMutants()], modernNodeEnvironment(rustEnvironment())),
    // The tests that matter are JavaScript, so they take the place of one of the crate's test binaries.
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER:
      "node scripts/mutants-runner.mjs",
    // Unoptimised code needs more stack for the deepest payloads.
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS:
      "-C link-arg=-zstack-size=8388608",
  };
  const cargo = [
    "--cargo-arg=--test=boundary",
    `--cargo-arg=--target=${WASM_TARGET}`,
  ];
  const files = Object.keys(TESTS_BY_FILE).map((file) => `--file=${file}`);
  run("cargo", ["mutants", ...cargo, ...files, ...process.argv.slice(2)], {
    env,
  });
});
