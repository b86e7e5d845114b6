// The licences of the libraries that are compiled or bundled into the package, which must travel with it.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { generated, pkg, root } from "../paths.mjs";
import { CAPTURED, run } from "../process.mjs";
import { WASM_TARGET } from "../tools.mjs";

const LICENCE_FILE = /^(licen[cs]e|copying|notice)/i;
const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const crateNotices = join(generated, "notices.txt");

function notice({ name, version, license }, folder) {
  const files = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && LICENCE_FILE.test(entry.name))
    .map((entry) => entry.name);
  // Where a library offers MIT among others, that is the one taken.
  const mit = / OR |\//.test(license)
    ? files.filter((file) => /MIT/.test(file))
    : [];
  const texts = (mit.length > 0 ? mit : files).map((file) =>
    readFileSync(join(folder, file), "utf8"),
  );
  return `===== ${name} ${version} (${license}) =====\n\n${texts.join("\n")}\n`;
}

export function collectCrateNotices(env) {
  const cargo = (...args) =>
    run("cargo", [...args, "--quiet"], {
      env,
      stdio: CAPTURED,
      maxBuffer: 2 ** 26,
    });
  const tree = cargo(
    "tree",
    "--target",
    WASM_TARGET,
    "--edges",
    "normal,no-proc-macro",
    "--prefix",
    "none",
  );
  const linked = new Set(
    tree.split("\n").map((line) => line.split(" ", 2).join(" ")),
  );
  const { packages } = JSON.parse(
    cargo(
      "metadata",
      "--format-version",
      "1",
      "--filter-platform",
      WASM_TARGET,
    ),
  );
  const crates = packages.filter(
    ({ name, version, source }) => source && linked.has(`${name} v${version}`),
  );
  writeFileSync(
    crateNotices,
    crates.map((crate) => notice(crate, dirname(crate.manifest_path))).join(""),
  );
}

/** `metafiles` are esbuild's accounts of what went into each bundle. */
export function writeNotices(metafiles) {
  const inputs = metafiles.flatMap(({ inputs }) => Object.keys(inputs));
  const folders = new Set(
    inputs.flatMap((input) => PACKAGE_FOLDER.exec(input) ?? []),
  );
  const bundled = [...folders].sort().map((path) => {
    const folder = join(root, path);
    return notice(
      JSON.parse(readFileSync(join(folder, "package.json"), "utf8")),
      folder,
    );
  });
  const compiled = existsSync(crateNotices)
    ? readFileSync(crateNotices, "utf8")
    : "";
  writeFileSync(
    join(pkg, "THIRD-PARTY-NOTICES.txt"),
    compiled + bundled.join(""),
  );
}
