import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pkg, root } from "../../scripts/paths.mjs";

const require = createRequire(import.meta.url);
const manifest = require("governed-tools/package.json");
const LIBRARY = [
  "",
  "/client",
  "/sbo3l",
  "/sbo3l/auth",
  "/sbo3l/cross-agent",
  "/sbo3l/passport",
  "/sbo3l/types",
];

test("installing the package installs nothing else", () => {
  assert.equal(manifest.dependencies, undefined);
  for (const peer of Object.keys(manifest.peerDependencies)) {
    assert.deepEqual(
      manifest.peerDependenciesMeta[peer],
      { optional: true },
      peer,
    );
  }
});

for (const subpath of LIBRARY) {
  test(`import and require of governed-tools${subpath} give the very same values`, async () => {
    const imported = await import(`governed-tools${subpath}`);
    const required = require(`governed-tools${subpath}`);
    assert.notEqual(Object.keys(imported).length, 0);
    assert.deepEqual(
      Object.keys(required).sort(),
      Object.keys(imported).sort(),
    );
    for (const [name, value] of Object.entries(imported))
      assert.equal(required[name], value, name);
  });
}

test("bundling renames no class", async () => {
  const exported = {
    ...(await import("governed-tools")),
    ...(await import("governed-tools/sbo3l")),
  };
  const classes = Object.entries(exported).filter(
    ([name, value]) => /^[A-Z]/.test(name) && value?.prototype,
  );
  assert.ok(classes.length >= 6);
  for (const [name, value] of classes) assert.equal(value.name, name);
});

test("the public types show none of wasm-bindgen's glue", () => {
  const files = globSync("types/**/*.d.ts", { cwd: pkg });
  assert.notEqual(files.length, 0);
  for (const file of files) {
    assert.doesNotMatch(
      readFileSync(join(pkg, file), "utf8"),
      /\bfree\(\)|initSync|__wbg|WebAssembly\./,
      file,
    );
  }
});

test("the crate and the package have one version", () => {
  const [, version] = /^version = "(.*)"$/m.exec(
    readFileSync(join(root, "Cargo.toml"), "utf8"),
  );
  assert.equal(version, manifest.version);
});
