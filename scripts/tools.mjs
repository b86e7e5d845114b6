// Finds the pinned tools, and installs the missing ones in a cache outside the checkout.
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { root } from "./paths.mjs";
import { platform } from "./platform.mjs";
import {
  announced,
  CAPTURED,
  findOnPath,
  run,
  STDERR_ONLY,
  StepError,
  withPath,
} from "./process.mjs";

const RUST = "1.96.0";
// Must equal the library's version in Cargo.toml.
const WASM_BINDGEN = "0.2.130";
const SBO3L_SERVER = "1.2.2";
const POSTGRESQL = "17";
const CARGO_FUZZ = "0.13.2";
const CARGO_MUTANTS = "27.1.0";
// Without micromamba, these two come from crates.io and npm, whose versions differ from conda-forge's.
const CONDA_WASM_TOOLS = ["wasm-pack=0.14.0", "binaryen=121"];
const WASM_PACK_CRATE = "0.15.1";
const BINARYEN_PACKAGE = "132.0.0";

const CLAIM_PAUSE_MS = 500;

export const WASM_TARGET = "wasm32-unknown-unknown";

const cache = join(
  process.env.XDG_CACHE_HOME || join(homedir(), ".cache"),
  "governed-tools",
);
const install = (program, args, options) =>
  run(program, args, { cwd: cache, stdio: STDERR_ONLY, ...options });
const unfinishedMark = (folder) => `${folder}.unfinished`;
const isFilled = (folder) =>
  existsSync(folder) && !existsSync(unfinishedMark(folder));

function isRunning(pid) {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Puts this process's id in the mark, unless another process is filling the folder. */
function claim(mark) {
  try {
    writeFileSync(mark, String(process.pid), { flag: "wx" });
    return true;
  } catch (error) {
    if (error.code !== "EEXIST") throw error;
  }
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, CLAIM_PAUSE_MS);
  const holder = existsSync(mark)
    ? Number(readFileSync(mark, "utf8"))
    : undefined;
  if (holder === undefined || (holder !== process.pid && isRunning(holder)))
    return false;
  writeFileSync(mark, String(process.pid));
  return true;
}

/** The cache's folder `name`, filled by `fill` the first time and again after an interrupted try. */
function cached(name, estimate, fill, shelf = cache) {
  const folder = join(shelf, name);
  for (;;) {
    if (isFilled(folder)) return folder;
    for (const parent of [cache, shelf]) mkdirSync(parent, { recursive: true });
    if (claim(unfinishedMark(folder))) break;
  }
  rmSync(folder, { recursive: true, force: true });
  announced(`Installing ${name} in ${shelf}, once`, estimate, () =>
    fill(folder),
  );
  rmSync(unfinishedMark(folder));
  return folder;
}

const condaCanSupply = (name) =>
  isFilled(join(cache, name)) || findOnPath("micromamba") !== undefined;

/** Gives the folders that hold the programs of the packages. */
function fromConda(name, estimate, packages, shelf) {
  const create = (folder) =>
    install("micromamba", [
      "create",
      "-qy",
      "-p",
      folder,
      "--override-channels",
      "-c",
      "conda-forge",
      ...packages,
    ]);
  return platform.condaFolders.map((folder) =>
    join(cached(name, estimate, create, shelf), folder),
  );
}

function fromCrate(name, estimate, args) {
  const compile = (folder) => {
    const env = findOnPath("cargo") ? process.env : withPath(condaRust());
    install("cargo", ["install", "--quiet", "--root", folder, ...args], {
      env,
    });
  };
  return join(cached(name, estimate, compile), "bin");
}

const condaRust = () =>
  fromConda(`rust-${RUST}`, "30 s", [
    `rust=${RUST}`,
    `rust-std-${WASM_TARGET}=${RUST}`,
    ...CONDA_WASM_TOOLS,
  ]);

/** Completes the machine's own Rust, and gives the folders of the tools that it lacks. */
function ownRust() {
  if (!findOnPath("cargo")) {
    throw new StepError(
      "Rust is needed: install rustup, or install micromamba and this script fetches Rust",
    );
  }
  const library = run(
    "rustc",
    ["--print", "target-libdir", "--target", WASM_TARGET],
    { stdio: CAPTURED },
  );
  if (!existsSync(library)) {
    announced(`Adding Rust's ${WASM_TARGET} target`, "10 s", () =>
      run("rustup", ["target", "add", WASM_TARGET], { stdio: STDERR_ONLY }),
    );
  }
  const wasmPack = [
    "wasm-pack",
    "--version",
    WASM_PACK_CRATE,
    "--locked",
    "--debug",
  ];
  const binaryen = cached(`binaryen-${BINARYEN_PACKAGE}`, "10 s", (folder) =>
    install("npm", [
      "install",
      "--no-audit",
      "--no-fund",
      "--prefix",
      folder,
      `binaryen@${BINARYEN_PACKAGE}`,
    ]),
  );
  return [
    fromCrate(`wasm-pack-${WASM_PACK_CRATE}`, "1 min", wasmPack),
    join(binaryen, "node_modules/.bin"),
  ];
}

/** An environment whose PATH has cargo with the wasm target, wasm-pack, wasm-bindgen and wasm-opt. */
export function rustEnvironment() {
  const toolchain = condaCanSupply(`rust-${RUST}`) ? condaRust() : ownRust();
  // A release build of the CLI takes long to install. With these crates optimised it runs four times as fast.
  const optimised = [
    "walrus",
    "wasmparser",
    "wasm-encoder",
    "wasm-bindgen-cli-support",
  ];
  const bindgen = [
    "wasm-bindgen-cli",
    "--version",
    WASM_BINDGEN,
    "--debug",
    "--config=profile.dev.debug=false",
    ...optimised.map(
      (name) => `--config=profile.dev.package.${name}.opt-level=1`,
    ),
  ];
  return withPath([
    ...toolchain,
    fromCrate(`wasm-bindgen-${WASM_BINDGEN}`, "4 min", bindgen),
  ]);
}

/** The path of a Node of this major version. */
export function node(major) {
  if (Number.parseInt(process.versions.node, 10) === major)
    return process.execPath;
  if (process.env[`NODE_${major}`]) return process.env[`NODE_${major}`];
  if (!condaCanSupply(`node-${major}`)) {
    throw new StepError(
      `Node ${major} is needed: run this with it, set NODE_${major} to its path, or install micromamba and this script fetches it`,
    );
  }
  return join(
    fromConda(`node-${major}`, "10 s", [`nodejs=${major}`])[0],
    platform.executable("node"),
  );
}

/**
 * An environment whose `node` is 24 or later, which the tests need for `node:sqlite` and the frameworks.
 * The heads and records that the command saves stay out of the developer's home folder.
 */
export function modernNodeEnvironment(env = process.env) {
  const program =
    Number.parseInt(process.versions.node, 10) >= 24
      ? process.execPath
      : node(24);
  return {
    ...withPath([dirname(program)], env),
    XDG_STATE_HOME: join(root, "target", "state"),
  };
}

/** The path of the published SBO3L daemon. */
export function sbo3lServer() {
  const crate = ["sbo3l-server", "--version", SBO3L_SERVER];
  return join(
    fromCrate(`sbo3l-server-${SBO3L_SERVER}`, "3 min", crate),
    platform.executable("sbo3l-server"),
  );
}

/** The folder that holds cargo-fuzz. */
export const cargoFuzz = () =>
  fromCrate(`cargo-fuzz-${CARGO_FUZZ}`, "1 min", [
    "cargo-fuzz",
    "--version",
    CARGO_FUZZ,
    "--locked",
    "--debug",
  ]);

/** The folder that holds cargo-mutants. */
export const cargoMutants = () =>
  fromCrate(`cargo-mutants-${CARGO_MUTANTS}`, "2 min", [
    "cargo-mutants",
    "--version",
    CARGO_MUTANTS,
    "--locked",
    "--debug",
  ]);

/** The path of the system's Chromium. */
export function chromium() {
  const program =
    process.env.CHROMIUM ||
    findOnPath("chromium") ||
    findOnPath("chromium-browser");
  if (program) return program;
  throw new StepError(
    "Chromium is needed: install it (apt-get install chromium), or set CHROMIUM to its path",
  );
}

export function firefox() {
  const program =
    process.env.FIREFOX || findOnPath("firefox-esr") || findOnPath("firefox");
  if (program) return program;
  throw new StepError(
    "Firefox is needed: install it (apt-get install firefox-esr), or set FIREFOX to its path",
  );
}

/** The folder that holds `initdb` and `postgres`: Debian's if it is installed, else conda-forge's. */
export function postgresql() {
  if (process.env.POSTGRESQL_BIN) return process.env.POSTGRESQL_BIN;
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian)
    ? readdirSync(debian).sort((a, b) => b - a)
    : [];
  const folders = versions.map((version) => join(debian, version, "bin"));
  const installed = folders.find((folder) =>
    existsSync(join(folder, "initdb")),
  );
  if (installed) return installed;
  if (!findOnPath("micromamba")) {
    throw new StepError(
      "PostgreSQL is needed: install it (apt-get install postgresql), set POSTGRESQL_BIN to the folder of initdb, or install micromamba and this script fetches it",
    );
  }
  // The server refuses to run as root, and no other user may read root's home.
  const shelf = process.getuid?.() === 0 ? "/var/cache/governed-tools" : cache;
  return fromConda(
    `postgresql-${POSTGRESQL}`,
    "30 s",
    [`postgresql=${POSTGRESQL}`],
    shelf,
  )[0];
}

/** Unpacks a Debian package, and those that it needs and the system lacks. This needs no root, and starts no service. */
function unpackDebian(name, folder) {
  const [lists, archives] = ["lists", "archives"].map((part) =>
    join(folder, "apt", part),
  );
  for (const part of [lists, archives])
    mkdirSync(join(part, "partial"), { recursive: true });
  const settings = [
    `Dir::State::Lists=${lists}`,
    `Dir::Cache=${join(folder, "apt")}`,
    "Debug::NoLocking=1",
  ];
  const apt = (...args) =>
    install("apt-get", [
      "-qq",
      ...settings.flatMap((each) => ["-o", each]),
      ...args,
    ]);
  apt("update");
  apt("install", "--download-only", "--no-install-recommends", name);
  for (const file of readdirSync(archives).filter((each) =>
    each.endsWith(".deb"),
  )) {
    install("dpkg-deb", ["--extract", join(archives, file), folder]);
  }
  rmSync(join(folder, "apt"), { recursive: true });
}

/** PgBouncer's path, and the environment to run it in. conda-forge does not have it. */
export function pgbouncer() {
  const installed = platform.find("pgbouncer", withPath(["/usr/sbin"]));
  if (installed) return { program: installed, env: process.env };
  if (!findOnPath("apt-get"))
    throw new StepError(
      "PgBouncer is needed: install it, and put it on the PATH",
    );
  const folder = cached("pgbouncer", "20 s", (into) =>
    unpackDebian("pgbouncer", into),
  );
  const libraries = readdirSync(folder, { recursive: true }).filter((path) =>
    /lib\/[^/]+-linux-[^/]+$/.test(path),
  );
  const env = {
    ...process.env,
    LD_LIBRARY_PATH: libraries.map((path) => join(folder, path)).join(":"),
  };
  return { program: join(folder, "usr/sbin/pgbouncer"), env };
}

/** The path of Prometheus' `promtool`. conda-forge's package has only the server. */
export function promtool() {
  const installed = findOnPath("promtool");
  if (installed) return installed;
  if (!findOnPath("apt-get"))
    throw new StepError(
      "promtool is needed: install Prometheus, and put it on the PATH",
    );
  return join(
    cached("prometheus", "30 s", (into) => unpackDebian("prometheus", into)),
    "usr/bin/promtool",
  );
}

/** The path of `python` in a virtual environment that holds a requirements file's packages. */
export function pythonEnvironment(requirementsFile) {
  const requirements = readFileSync(requirementsFile);
  const name = `python-${createHash("sha256").update(requirements).digest("hex").slice(0, 12)}`;
  const folder = cached(name, "1 min", (venv) => {
    install(platform.python, ["-m", "venv", venv]);
    writeFileSync(join(venv, "requirements.txt"), requirements);
    install(join(venv, platform.venvFolder, platform.executable("pip")), [
      "install",
      "-q",
      "--disable-pip-version-check",
      "-r",
      join(venv, "requirements.txt"),
    ]);
  });
  return join(folder, platform.venvFolder, platform.executable("python"));
}
