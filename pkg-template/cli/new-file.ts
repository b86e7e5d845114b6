/** Writes a file that must be whole and on the disk before anything relies on it. */

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf, UsageError } from "./failure.js";

const exists = (file: string) =>
  new UsageError(`${file} exists, and is not overwritten`);

/** An earlier bundle is the only evidence of a rollback, so none is overwritten. */
export function requireNewFile(file: string): void {
  if (existsSync(file)) throw exists(file);
  if (!existsSync(dirname(file)))
    throw new UsageError(`there is no folder ${dirname(file)}`);
}

/** Half a bundle under the real name would look like tampering, so the name comes last. */
export async function writeNewFile(
  file: string,
  content: AsyncIterable<Uint8Array> | string,
): Promise<void> {
  const partial = `${file}.${randomUUID()}.partial`;
  try {
    await writeFile(partial, content, { flag: "wx", mode: 0o600, flush: true });
    // A rename would replace a file that has appeared meanwhile, so the name is taken first.
    await writeFile(file, "", { flag: "wx", mode: 0o600 }).catch((error) => {
      throw codeOf(error) === "EEXIST" ? exists(file) : error;
    });
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
  await syncFolderOf(file);
}

/** A file's name is part of its folder. Windows cannot sync one. */
export async function syncFolderOf(file: string): Promise<void> {
  if (process.platform === "win32") return;
  const folder = await open(dirname(file));
  await folder.sync().finally(() => folder.close());
}
