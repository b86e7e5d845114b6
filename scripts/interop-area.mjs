// Runs one area's tests, for interop.mjs: `node scripts/interop-area.mjs FOLDER`.
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { installDependencies } from "./dependencies.mjs";
import { run, script } from "./process.mjs";

await script(() => {
  const folder = process.argv[2];
  // In an area with no manifest, "governed-tools" is the checkout's own pkg/.
  if (existsSync(join(folder, "package.json"))) {
    installDependencies(folder);
    const installed = join(folder, "node_modules/governed-tools");
    rmSync(installed, { recursive: true, force: true });
    mkdirSync(installed, { recursive: true });
    // Through standard input, because Git for Windows' tar takes the `C:` of a path for a host.
    const input = readFileSync(process.env.GOVERNED_TOOLS_TARBALL);
    run("tar", ["-xzf", "-", "--strip-components=1"], {
      cwd: installed,
      input,
      stdio: ["pipe", "inherit", "inherit"],
    });
  }
  // One file at a time: they start compilers and browsers.
  run("node", ["--test", "--test-concurrency=1", "*.test.mjs"], {
    cwd: folder,
  });
});
