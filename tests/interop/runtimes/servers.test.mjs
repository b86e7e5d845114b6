import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { outputOf, scratchFolder } from "../../support/programs.mjs";
import { project, SMOKE_REPORT, startServer, tool } from "./harness.mjs";

const RUNTIMES = {
  Deno: ["deno", "run", "--allow-net=127.0.0.1", "--no-lock", "--no-prompt"],
  Bun: ["bun", "run", "--no-install"],
};

for (const [name, [program, ...flags]] of Object.entries(RUNTIMES)) {
  test(name, async (t) => {
    const { url } = await startServer(t);
    const cwd = project(t, {
      "package.json": '{ "dependencies": { "governed-tools": "*" } }',
    });
    assert.deepEqual(
      JSON.parse(
        await outputOf(tool(program), [...flags, "main.mjs", url], { cwd }),
      ),
      SMOKE_REPORT,
    );
  });
}

for (const [format, file] of [
  ["esm", "main.mjs"],
  ["cjs", "main.cjs"],
]) {
  test(`a minified ${format} bundle from esbuild runs far from any node_modules`, async (t) => {
    const { url } = await startServer(t);
    const cwd = scratchFolder(t, tmpdir());
    const entryPoints = [join(project(t), file)];
    await build({
      entryPoints,
      outfile: join(cwd, file),
      bundle: true,
      minify: true,
      platform: "node",
      format,
    });
    assert.deepEqual(
      JSON.parse(await outputOf(process.execPath, [file, url], { cwd })),
      SMOKE_REPORT,
    );
  });
}
