// Compiles the Rust core into pkg-template/generated/, twice: whole, and without the gate.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { generated, generatedClient, root, symbols } from "../paths.mjs";
import { announced, run, STDERR_ONLY } from "../process.mjs";
import { rustEnvironment, WASM_TARGET } from "../tools.mjs";
import { collectCrateNotices } from "./notices.mjs";
import { rankedForGzip, withoutImportHashes, withoutPanicMessages } from "./shrink.mjs";
import { withUniformCode } from "./uniform-code.mjs";

const SETTINGS = [
  "Cargo.toml",
  "Cargo.lock",
  ".cargo/config.toml",
  "scripts/tools.mjs",
  "scripts/build/core.mjs",
  "scripts/build/shrink.mjs",
  "scripts/build/uniform-code.mjs",
  "scripts/build/wasm-format.mjs",
  "wasm/Cargo.toml",
];
const WASM_PACK = ["build", "wasm", "--mode", "no-install", "--release", "--target", "web", "--no-pack"];
// Little inlining, here and in wasm-opt, because gzip finds more repeats in small functions. LLVM inlines any
// function that has one caller, unless instructions are made to look this dear.
const LLVM = [
  "inline-instr-cost=250",
  "inline-call-penalty=1250",
  "inline-max-stacksize=16",
  "jump-threading-threshold=12",
];
// The data lies after the stack, and an address under 1 MiB takes a byte less.
const RUSTFLAGS = [...LLVM.map((flag) => `-Cllvm-args=-${flag}`), "-Clink-arg=-zstack-size=786432"];
const CARGO = ["--config", `target.${WASM_TARGET}.rustflags=${JSON.stringify(RUSTFLAGS)}`];
const PASSES_THAT_HIDE_REPEATS = ["code-folding", "code-pushing", "local-cse", "merge-similar-functions"];
// `-g` keeps the functions' names. Only a stack that is about to overflow reaches the lowest memory.
const WASM_OPT = [
  "-g",
  "--low-memory-unused",
  "--zero-filled-memory",
  "--one-caller-inline-max-function-size=10",
  ...PASSES_THAT_HIDE_REPEATS.map((pass) => `--skip-pass=${pass}`),
  "-Oz",
  "-Oz",
  "--dealign",
];
const REORDER = ["--reorder-functions-by-name", "--strip-producers"];
const SMALL_MODULE = ["--no-default-features"];
// What rustc emits by default, and SIMD from .cargo/config.toml.
const FEATURES = [
  "simd",
  "bulk-memory",
  "nontrapping-float-to-int",
  "sign-ext",
  "reference-types",
  "multivalue",
];

function hashOfInputs() {
  const sources = readdirSync(join(root, "src"), { recursive: true }).map((path) => join("src", path));
  const hash = createHash("sha256");
  for (const path of [...SETTINGS, ...sources.sort()]) {
    if (statSync(join(root, path)).isFile()) hash.update(`${path}\0`).update(readFileSync(join(root, path)));
  }
  return hash.digest("hex");
}

function compile(folder, options, { cargoFlags = [], optFlags = [] }) {
  const wasm = join(folder, "core_bg.wasm");
  const features = FEATURES.map((feature) => `--enable-${feature}`);
  run(
    "wasm-pack",
    ["--quiet", ...WASM_PACK, "--out-name", "core", "--out-dir", folder, "--", ...CARGO, ...cargoFlags],
    options,
  );
  // wasm-pack would skip a missing wasm-opt and still succeed.
  for (const [prepare, flags] of [
    [withoutPanicMessages, WASM_OPT],
    [(module) => rankedForGzip(withUniformCode(module)), [...REORDER, ...optFlags]],
  ]) {
    writeFileSync(wasm, prepare(readFileSync(wasm)));
    run("wasm-opt", [...flags, ...features, wasm, "-o", wasm], options);
  }
  const files = [wasm, join(folder, "core.js")];
  withoutImportHashes(files.map((file) => readFileSync(file))).forEach((bytes, place) => {
    writeFileSync(files[place], bytes);
  });
}

export function buildCore() {
  const stamp = join(generated, "inputs.sha256");
  const inputs = hashOfInputs();
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === inputs) return;

  const options = { env: rustEnvironment(), stdio: STDERR_ONLY };
  rmSync(generated, { recursive: true, force: true });
  announced("Compiling the core to WebAssembly", "2 min the first time", () => {
    compile(generated, options, { optFlags: [`--symbolmap=${symbols}`] });
    // Both use the same dependencies, so only this crate is compiled again.
    compile(generatedClient, options, { cargoFlags: SMALL_MODULE });
  });
  collectCrateNotices(options.env);
  writeFileSync(stamp, inputs);
}
