import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../../../scripts/paths.mjs";
import { outputOf } from "../../support/programs.mjs";
import { here, project, tarball, tool } from "./harness.mjs";

test("publint has no complaint", async () => {
  assert.match(
    await outputOf(tool("publint"), ["run", tarball, "--strict"]),
    /All good/,
  );
});

test("the types are right for every way of resolving them", async () => {
  assert.match(
    await outputOf(tool("attw"), [
      tarball,
      "--no-color",
      "--no-definitely-typed",
    ]),
    /No problems found/,
  );
});

const source = readFileSync(join(here, "wrapping.types.ts"), "utf8");
const inNode = { lib: ["es2022"], types: ["node"] };
const SETUPS = {
  "ESM in Node, without the DOM": [
    "main.mts",
    { ...inNode, module: "nodenext" },
  ],
  "CommonJS in Node, without the DOM": [
    "main.cts",
    { ...inNode, module: "node16" },
  ],
  "a bundler, without Node's types": [
    "main.ts",
    { lib: ["es2022", "dom"], types: [], module: "preserve" },
  ],
};
const COMPILERS = {
  "TypeScript 5": tool("tsc"),
  "TypeScript 7": join(root, "node_modules/.bin/tsc"),
};

for (const [compiler, program] of Object.entries(COMPILERS)) {
  for (const [setup, [file, options]] of Object.entries(SETUPS)) {
    test(`${compiler} keeps a tool's types through wrapping: ${setup}`, async (t) => {
      const compilerOptions = {
        ...options,
        target: "es2022",
        strict: true,
        skipLibCheck: false,
        noEmit: true,
      };
      const cwd = project(t, {
        [file]: source,
        "tsconfig.json": JSON.stringify({ compilerOptions, files: [file] }),
      });
      assert.equal(await outputOf(program, [], { cwd }), "");
    });
  }
}
