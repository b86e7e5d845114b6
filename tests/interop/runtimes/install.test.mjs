// Installs the package as the README says to, in a folder outside the checkout.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { root } from "../../../scripts/paths.mjs";
import { withPath } from "../../../scripts/process.mjs";
import { node } from "../../../scripts/tools.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";
import { SMOKE_FILES, SMOKE_REPORT, startServer, tarball } from "./harness.mjs";

const BOTH_FORMATS = `
  import { createRequire } from "node:module";
  import { GovernanceDeniedError } from "governed-tools";
  import { SBO3LError } from "governed-tools/sbo3l";
  const require = createRequire(import.meta.url);
  console.log(
    require("governed-tools").GovernanceDeniedError === GovernanceDeniedError,
    require("governed-tools/sbo3l").SBO3LError === SBO3LError,
  );`;

// The git install builds the last commit, with the oldest Node that is supported.
const SOURCES = { "a tarball": tarball, "a git URL": `git+${pathToFileURL(root).href.replace(/\/$/, "")}` };

for (const [source, specifier] of Object.entries(SOURCES)) {
  test(`installed from ${source}`, async (t) => {
    const cwd = scratchFolder(t, tmpdir(), {
      ...SMOKE_FILES,
      "package.json": "{}",
      "both.mjs": BOTH_FORMATS,
    });
    // So that a second run need not compile the core's dependencies again.
    const env = { ...withPath([dirname(node(20))]), CARGO_TARGET_DIR: join(root, "target/git-install") };
    await outputOf("npm", ["install", "--no-audit", "--no-fund", specifier], {
      cwd,
      env,
      timeout: 1_200_000,
    });
    const installed = readdirSync(join(cwd, "node_modules")).filter((name) => !name.startsWith("."));
    assert.deepEqual(installed, ["governed-tools"]);
    const { url } = await startServer(t);

    for (const major of [20, 24]) {
      for (const program of ["main.mjs", "main.cjs"]) {
        await t.test(`Node ${major} runs ${program}`, async () => {
          assert.deepEqual(JSON.parse(await outputOf(node(major), [program, url], { cwd })), SMOKE_REPORT);
        });
      }
      await t.test(`Node ${major} has one copy of each error class`, async () => {
        assert.equal(await outputOf(node(major), ["both.mjs"], { cwd }), "true true\n");
      });
      await t.test(`Node ${major} runs the command`, async () => {
        const options = { cwd, env: withPath([dirname(node(major))]) };
        assert.match(
          await outputOf(join(cwd, "node_modules/.bin/governed-tools"), ["--help"], options),
          /verify/,
        );
      });
    }
  });
}
