/** Where this package is installed. */

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/**
 * Returns the path of a file in pkg/, where every chunk of the command lies.
 */
export function packageFile(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}

export function packageVersion(): string {
  return JSON.parse(readFileSync(packageFile("../package.json"), "utf8"))
    .version;
}
