// What the scripts would ask of Windows. Nothing here runs on it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { windows } from "../../scripts/platform.mjs";

const FILES = [
  "C:\\Program Files\\nodejs\\npm",
  "C:\\Program Files\\nodejs\\npm.cmd",
  "C:\\rust\\cargo.exe",
  "C:\\code\\node_modules\\.bin\\tsc.cmd",
];
const { find, launch, withPath } = windows((file) => FILES.includes(file));
const env = { Path: "C:\\Program Files\\nodejs;C:\\rust" };

test("a program is found by its extension, on a path that is spelt Path", () => {
  assert.equal(find("cargo", env), "C:\\rust\\cargo.exe");
  assert.equal(find("micromamba", env), undefined);
  assert.deepEqual(withPath(["D:\\tools"], env), {
    Path: `D:\\tools;${env.Path}`,
  });
});

test("an .exe is started with no shell", () => {
  assert.deepEqual(launch("cargo", ["a b"], env), {
    program: "C:\\rust\\cargo.exe",
    args: ["a b"],
    shell: false,
  });
});

test("a .cmd file is started by the shell, and its arguments stay text", () => {
  assert.deepEqual(launch("npm", ["--prefix", "C:\\R&D files\\"], env), {
    program:
      '"C:\\Program Files\\nodejs\\npm.cmd" "--prefix" "C:\\R&D files\\\\"',
    args: [],
    shell: true,
  });
  assert.equal(
    launch("C:\\code\\node_modules\\.bin\\tsc", [], env).program,
    '"C:\\code\\node_modules\\.bin\\tsc.cmd"',
  );
  for (const word of ["%HOME%", 'a"b'])
    assert.throws(() => launch("npm", [word], env), /cannot be given/);
});
