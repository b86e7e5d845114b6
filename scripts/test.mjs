import { availableParallelism } from "node:os";
import { run, runAll, script } from "./process.mjs";
import { modernNodeEnvironment, rustEnvironment } from "./tools.mjs";

await script(() => {
  const env = modernNodeEnvironment(rustEnvironment());
  runAll({
    "Rust tests": () => run("cargo", ["test", "--quiet"], { env }),
    "wasm-bindgen tests": () =>
      run("wasm-pack", ["test", "--node", "--mode", "no-install"], { env }),
    "Package tests": () =>
      run(
        "node",
        [
          "--test",
          `--test-concurrency=${availableParallelism()}`,
          "tests/package/**/*.test.mjs",
        ],
        {
          env,
        },
      ),
  });
});
