// Compiles the Rust core into pkg-template/generated/, twice: whole, and without the gate.
import { createHash } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { generated, generatedClient, root, symbols } from "../paths.mjs";
import { announced, run, STDERR_ONLY } from "../process.mjs";
import { rustEnvironment, WASM_TARGET } from "../tools.mjs";
import { collectCrateNotices } from "./notices.mjs";

const SETTINGS = [
  "Cargo.toml",
  "Cargo.lock",
  ".cargo/config.toml",
  "scripts/tools.mjs",
  "scripts/build/core.mjs",
  "wasm/Cargo.toml",
];
const WASM_PACK = [
  "--quiet",
  "build",
  "wasm",
  "--mode",
  "no-install",
  "--target",
  "web",
  "--no-pack",
];
// A panic's location would otherwise name the folders of whoever built the module.
const CRATES = join(
  process.env.CARGO_HOME || join(homedir(), ".cargo"),
  "registry",
  "src",
);
// The small module is for pages and workers, which wait for the network and count their bytes.
const SMALL_MODULE = [
  "--no-default-features",
  "--config",
  'profile.release.opt-level="z"',
];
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
  const sources = readdirSync(join(root, "src"), { recursive: true }).map(
    (path) => join("src", path),
  );
  const hash = createHash("sha256");
  for (const path of [...SETTINGS, ...sources.sort()]) {
    if (statSync(join(root, path)).isFile())
      hash.update(`${path}\0`).update(readFileSync(join(root, path)));
  }
  return hash.digest("hex");
}

function wasmPack(profile, folder, cargoFlags, options) {
  run(
    "wasm-pack",
    [
      ...WASM_PACK,
      profile,
      "--out-name",
      "core",
      "--out-dir",
      folder,
      "--",
      ...cargoFlags,
    ],
    options,
  );
}

function compileRelease(folder, options, { cargoFlags = [], optFlags }) {
  const rustFlags = readdirSync(CRATES).map(
    (index) => `--remap-path-prefix=${join(CRATES, index)}=crates`,
  );
  const config = [
    "--config",
    `target.${WASM_TARGET}.rustflags=${JSON.stringify(rustFlags)}`,
  ];
  wasmPack("--release", folder, [...config, ...cargoFlags], options);
  // wasm-pack would skip a missing wasm-opt and still succeed.
  const wasm = join(folder, "core_bg.wasm");
  const features = FEATURES.map((feature) => `--enable-${feature}`);
  run(
    "wasm-opt",
    [...optFlags, "--strip-producers", ...features, wasm, "-o", wasm],
    options,
  );
}

function buildRelease(options) {
  // This fetches the crates too, so that their folders are known.
  collectCrateNotices(options.env);
  compileRelease(generated, options, {
    optFlags: ["-O3", `--symbolmap=${symbols}`],
  });
  compileRelease(generatedClient, options, {
    cargoFlags: SMALL_MODULE,
    optFlags: ["-Oz"],
  });
}

/** The full module stands in for the small one, which saves a second compilation. */
function buildQuick(options) {
  wasmPack("--dev", generated, [], options);
  for (const file of readdirSync(generated))
    cpSync(join(generated, file), join(generatedClient, file));
}

/** A `quick` build is not optimised. It is for trying a change, and the next plain build replaces it. */
export function buildCore({ quick = false } = {}) {
  const stamp = join(generated, "inputs.sha256");
  const inputs = `${hashOfInputs()}${quick ? " quick" : ""}`;
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === inputs) return;

  const options = { env: rustEnvironment(), stdio: STDERR_ONLY };
  rmSync(generated, { recursive: true, force: true });
  mkdirSync(generated);
  announced(
    "Compiling the core to WebAssembly",
    quick ? "1 min the first time" : "6 min",
    () => (quick ? buildQuick : buildRelease)(options),
  );
  writeFileSync(stamp, inputs);
}
