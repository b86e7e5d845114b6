// Runs cargo-mutants on the code that decides and verifies. Further arguments go to cargo-mutants.
import { run, script, withPath } from "./process.mjs";
import { cargoMutants, modernNodeEnvironment, rustEnvironment, WASM_TARGET } from "./tools.mjs";

const FILES = [
  "src/audit/verify.rs",
  "src/gate/check.rs",
  "src/gate/payments/budgets.rs",
  "src/gate/routes/approvals.rs",
  "src/gate/state/approvals.rs",
  "src/gate/state/quotas.rs",
  "src/makerchecker/role_limits.rs",
  "src/sbo3l/receipt.rs",
];

await script(() => {
  const env = {
    ...withPath([cargoMutants()], modernNodeEnvironment(rustEnvironment())),
    // The tests that matter are JavaScript, so they take the place of the crate's test binary.
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER: "node scripts/mutants-runner.mjs",
    // Unoptimised code needs more stack for the deepest payloads.
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS: "-C link-arg=-zstack-size=8388608",
  };
  const cargo = ["--cargo-arg=--lib", `--cargo-arg=--target=${WASM_TARGET}`];
  const files = FILES.map((file) => `--file=${file}`);
  run("cargo", ["mutants", ...cargo, ...files, ...process.argv.slice(2)], { env });
});
