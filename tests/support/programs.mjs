import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

/** Resolves to what a program printed. A failure's message holds all of its output. */
export async function outputOf(program, args, options) {
  try {
    return (
      await promisify(execFile)(program, args, { timeout: 300_000, ...options })
    ).stdout;
  } catch (error) {
    error.message += `\n${error.stdout ?? ""}`;
    throw error;
  }
}

/** A new folder in `parent` that holds `files` (path to text) and goes away with the test. */
export function scratchFolder(t, parent, files = {}) {
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, "governed-tools-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}
