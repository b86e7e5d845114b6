// Each runtime and bundle that has a disk finds the symbolic links in a call's paths.
import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { linkedProject } from "../../support/linked-project.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";
import { project, tool } from "./harness.mjs";

const PROGRAM = `
import { createGate, governedTool } from "governed-tools";

const prefix = process.argv[2];
const limits = { skills: { "read@1": { pathScope: { field: "path", prefix } } } };
const roles = { coder: { grants: ["read@1"], limits } };
const client = createGate({ policy: { skills: { "read@1": {} }, roles, agents: { bot: { role: "coder" } } } }).client();
const { session } = await client.proxy.openSession({ label: "work" });
const read = governedTool(client, session.id, "bot", "read@1", () => "ran");
for (const name of ["lib/main.js", "lib/new", "vendor/secret.txt"])
  console.log(await read({ path: prefix + "/" + name }).catch(({ code }) => code));
`;
const FILES = {
  "package.json": '{ "dependencies": { "governed-tools": "*" } }',
  "links.mjs": PROGRAM,
};
const SEEN = ["ran", "ran", "limit_path"];

async function outcomes(t, program, args, cwd) {
  const { alias } = linkedProject(scratchFolder(t, tmpdir()));
  return (await outputOf(program, [...args, alias], { cwd }))
    .trim()
    .split("\n");
}

const DENO = ["deno", "run", "--no-lock", "--no-prompt"];
const RUNTIMES = {
  Deno: [[...DENO, "--allow-read"], SEEN],
  "Deno with no right to read": [DENO, Array(3).fill("limit_path")],
  Bun: [["bun", "run", "--no-install"], SEEN],
};

for (const [name, [[program, ...flags], expected]] of Object.entries(
  RUNTIMES,
)) {
  test(name, async (t) => {
    assert.deepEqual(
      await outcomes(
        t,
        tool(program),
        [...flags, "links.mjs"],
        project(t, FILES),
      ),
      expected,
    );
  });
}

for (const platform of ["node", "browser"]) {
  test(`a bundle for the platform ${platform}, on Node`, async (t) => {
    const cwd = project(t, FILES);
    const [entry, outfile] = ["links.mjs", "bundle.mjs"].map((file) =>
      join(cwd, file),
    );
    await build({
      entryPoints: [entry],
      outfile,
      bundle: true,
      platform,
      format: "esm",
    });
    assert.deepEqual(await outcomes(t, process.execPath, [outfile], cwd), SEEN);
  });
}
