// A project with symbolic links that lead out of it, to a secret, and harmlessly within it.
import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Fills `folder`. The project is `real/app`, and `alias/app` is the same project under a link. */
export function linkedProject(folder) {
  const root = realpathSync(folder);
  const at = (path) => join(root, path);
  for (const path of ["real/app/src", "real/outside"])
    mkdirSync(at(path), { recursive: true });
  for (const path of [
    "real/app/.env",
    "real/app/src/main.js",
    "real/outside/secret.txt",
  ])
    writeFileSync(at(path), "text");
  const links = {
    alias: "real",
    "real/app/vendor": "../outside",
    "real/app/notes.txt": ".env",
    "real/app/dangling": "../outside/new.txt",
    "real/app/chain": "vendor",
    "real/app/loop": "loop",
    "real/app/lib": "src",
  };
  for (const [path, target] of Object.entries(links))
    symlinkSync(target, at(path));
  return {
    root,
    project: at("real/app"),
    alias: at("alias/app"),
    outside: at("real/outside"),
  };
}
