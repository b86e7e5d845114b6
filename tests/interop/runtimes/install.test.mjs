// Installs the package as the README says to, in a folder outside the checkout.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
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
const SOURCES = {
  "a tarball": tarball,
  "a git URL": `git+${pathToFileURL(root).href.replace(/\/$/, "")}`,
};

for (const [source, specifier] of Object.entries(SOURCES)) {
  test(`installed from ${source}`, async (t) => {
    const cwd = scratchFolder(t, tmpdir(), {
      ...SMOKE_FILES,
      "package.json": "{}",
      "both.mjs": BOTH_FORMATS,
    });
    // So that a second run need not compile the core's dependencies again.
    const env = {
      ...withPath([dirname(node(20))]),
      CARGO_TARGET_DIR: join(root, "target/git-install"),
    };
    await outputOf("npm", ["install", "--no-audit", "--no-fund", specifier], {
      cwd,
      env,
      timeout: 1_200_000,
    });
    const installed = readdirSync(join(cwd, "node_modules")).filter(
      (name) => !name.startsWith("."),
    );
    assert.deepEqual(installed, ["governed-tools"]);
    const { url } = await startServer(t);

    for (const major of [20, 24]) {
      for (const program of ["main.mjs", "main.cjs"]) {
        await t.test(`Node ${major} runs ${program}`, async () => {
          assert.deepEqual(
            JSON.parse(await outputOf(node(major), [program, url], { cwd })),
            SMOKE_REPORT,
          );
        });
      }
      await t.test(
        `Node ${major} has one copy of each error class`,
        async () => {
          assert.equal(
            await outputOf(node(major), ["both.mjs"], { cwd }),
            "true true\n",
          );
        },
      );
      await t.test(`Node ${major} runs the command`, async () => {
        const options = { cwd, env: withPath([dirname(node(major))]) };
        assert.match(
          await outputOf(
            join(cwd, "node_modules/.bin/governed-tools"),
            ["--help"],
            options,
          ),
          /verify/,
        );
      });
    }
  });
}

const { peerDependencies } = JSON.parse(
  readFileSync(join(root, "package.json"), "utf8"),
);
const everyPeerAt = (version) =>
  Object.fromEntries(
    Object.keys(peerDependencies).map((name) => [name, version]),
  );

const NEIGHBOURS = {
  "older frameworks": {
    ai: "5.0.299",
    "@anthropic-ai/claude-agent-sdk": "0.2.0",
    "@langchain/core": "0.3.0",
    "@openai/agents": "0.19.0",
  },
  "ai 6": { ai: "6.0.347" },
  "the first version of each peer": everyPeerAt("0.0.1"),
  "a later major version of each peer": everyPeerAt("99.0.0"),
  "a prerelease of each peer": everyPeerAt("8.0.0-beta.1"),
};

for (const [label, versions] of Object.entries(NEIGHBOURS)) {
  test(`installs beside ${label}`, async (t) => {
    // npm judges a peer by its name and version alone, so empty packages stand in for the real ones.
    const peers = Object.entries(versions).map(([name, version], index) => ({
      name,
      version,
      folder: `peer-${index}`,
    }));
    const dependencies = Object.fromEntries(
      peers.map(({ name, folder }) => [name, `file:${folder}`]),
    );
    const cwd = scratchFolder(t, tmpdir(), {
      "package.json": JSON.stringify({ dependencies }),
      ...Object.fromEntries(
        peers.map(({ folder, ...manifest }) => [
          `${folder}/package.json`,
          JSON.stringify(manifest),
        ]),
      ),
    });
    const install = [
      "install",
      "--offline",
      "--no-audit",
      "--no-fund",
      "--strict-peer-deps",
      "--install-links",
    ];
    await outputOf("npm", install, { cwd });
    await outputOf("npm", [...install, tarball], { cwd });
    // npm gets round some conflicts by dropping or replacing the user's package.
    const listed = JSON.parse(
      await outputOf("npm", ["ls", "--json", "--install-links"], { cwd }),
    ).dependencies;
    for (const { name, version } of peers)
      assert.equal(listed[name]?.version, version, name);
    const program = 'console.log(typeof require("governed-tools").createGate)';
    assert.equal(
      await outputOf(process.execPath, ["-e", program], { cwd }),
      "function\n",
    );
  });
}
