import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

test("a tool's own types survive each adapter", () => {
  const options =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node".split(
      " ",
    );
  const compiler = path("../../../node_modules/typescript/bin/tsc");
  const { status, stdout } = spawnSync(
    process.execPath,
    [compiler, ...options, path("types.ts")],
    {
      encoding: "utf8",
    },
  );
  assert.equal(status, 0, stdout);
});

test("each adapter can be required, and shares the package's error class", () => {
  const require = createRequire(import.meta.url);
  for (const name of [
    "ai",
    "claude",
    "langchain",
    "mastra",
    "mcp",
    "openai-agents",
  ]) {
    const {
      governTool,
      governTools,
      paymentTool,
      GovernanceDeniedError,
    } = require(`governed-tools/${name}`);
    assert.deepEqual(
      [governTool, governTools, paymentTool].map((member) => typeof member),
      Array(3).fill("function"),
    );
    assert.equal(
      GovernanceDeniedError,
      require("governed-tools").GovernanceDeniedError,
    );
  }
});
