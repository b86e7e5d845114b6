import { join } from "node:path";
import { root } from "./paths.mjs";
import { run, runAll, script } from "./process.mjs";
import { rustEnvironment, WASM_TARGET } from "./tools.mjs";

const FUZZ = ["--manifest-path", "fuzz/Cargo.toml"];

await script(() => {
  const env = rustEnvironment();
  const clippy = (...args) =>
    run(
      "cargo",
      ["clippy", "--quiet", "--all-targets", ...args, "--", "-D", "warnings"],
      { env },
    );
  const npmTool = (name, ...args) =>
    run(join(root, "node_modules/.bin", name), args);
  runAll({
    rustfmt: () => run("cargo", ["fmt", "--check"], { env }),
    Clippy: () => clippy(),
    "Clippy for wasm": () => clippy("--target", WASM_TARGET),
    "Clippy for the small module": () =>
      run(
        "cargo",
        [
          "clippy",
          "--quiet",
          "--no-default-features",
          "--target",
          WASM_TARGET,
          "--",
          "-D",
          "warnings",
        ],
        { env },
      ),
    "rustfmt for fuzz/": () =>
      run("cargo", ["fmt", "--check", ...FUZZ], { env }),
    "Clippy for fuzz/": () => clippy(...FUZZ, "--target-dir", "target"),
    Biome: () => npmTool("biome", "check", "--error-on-warnings"),
    tsc: () => npmTool("tsc"),
  });
});
