import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { root } from "./paths.mjs";
import { announced, run, STDERR_ONLY } from "./process.mjs";

const manifestOf = (folder) =>
  JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

/** Installs a folder's npm packages, unless each is there in the exact version that its manifest names. */
export function installDependencies(folder, { flags = [], env } = {}) {
  const { dependencies, devDependencies } = manifestOf(folder);
  const isInstalled = ([name, wanted]) => {
    const installed = join(folder, "node_modules", name);
    // An alias reads `npm:name@version`.
    return (
      existsSync(join(installed, "package.json")) &&
      manifestOf(installed).version === wanted.split("@").at(-1)
    );
  };
  if (
    Object.entries({ ...dependencies, ...devDependencies }).every(isInstalled)
  )
    return;
  announced(
    `Installing the npm packages of ${join(relative(root, folder), "package.json")}`,
    "30 s",
    () =>
      run("npm", ["ci", "--include=dev", "--no-audit", "--no-fund", ...flags], {
        cwd: folder,
        stdio: STDERR_ONLY,
        env,
      }),
  );
}
