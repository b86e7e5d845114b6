/** The files in which the command keeps each database's newest signed head. */

import {
  closeSync,
  constants,
  mkdirSync,
  openSync,
  readFileSync,
  writeSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type HeadShelf, keptFolderName } from "../lib/internal.js";
import type { Config } from "./config.js";
import { codeOf } from "./failure.js";
import { userState } from "./kept/place.js";

/**
 * A head is padded to one sector and written over the last. A crash then leaves
 * one of the two whole, with no sync to wait for.
 */
const HEAD_BYTES = 512;

function shelfIn(folder: string): HeadShelf {
  const fileOf = (storeId: string) =>
    join(folder, `${encodeURIComponent(storeId)}.json`);
  return {
    name: folder,
    read(storeId) {
      try {
        // The file is empty for a moment after another process has made it.
        return readFileSync(fileOf(storeId), "utf8") || undefined;
      } catch (error) {
        if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR")
          return undefined;
        throw error;
      }
    },
    write(storeId, head) {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      const flags = constants.O_WRONLY | constants.O_CREAT;
      const file = openSync(fileOf(storeId), flags, 0o600);
      try {
        writeSync(file, `${head.padEnd(HEAD_BYTES - 1)}\n`);
      } finally {
        closeSync(file);
      }
    },
  };
}

/**
 * There are two places, because each is lost in its own way: a container's home
 * does not last, and a database's folder may be restored whole.
 */
export function headShelves({ postgres, sqliteFile, path, name }: Config) {
  const folder = dirname(resolve((!postgres && sqliteFile) || path));
  const beside = shelfIn(join(folder, ".governed-tools-heads"));
  const state = userState();
  if (state === undefined) return { beside };
  // Each config has its own, so that a copy for staging leaves the original's alone.
  const own = keptFolderName(name, "heads");
  return { beside, home: shelfIn(join(state, "governed-tools", "heads", own)) };
}
