/** A folder that only this user can read or write. It is made when the first file is. */

import {
  closeSync,
  constants,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { Folder } from "../../lib/internal.js";

export class PrivateFolder implements Folder {
  constructor(readonly path: string) {}

  /** Whoever else could write here could have records sent with our key. Windows has no such modes. */
  #requirePrivate(): void {
    const folder = lstatSync(this.path);
    const isShared =
      process.getuid &&
      (folder.uid !== process.getuid() || (folder.mode & 0o077) !== 0);
    if (isShared || !folder.isDirectory())
      throw new Error(
        `${this.path} must be a folder of this user's own, with mode 700`,
      );
  }

  names(): string[] {
    this.#requirePrivate();
    return readdirSync(this.path);
  }

  size(name: string): number {
    return lstatSync(join(this.path, name)).size;
  }

  read(name: string): string {
    return readFileSync(join(this.path, name), "utf8");
  }

  write(name: string, text: string): void {
    mkdirSync(this.path, { recursive: true, mode: 0o700 });
    this.#requirePrivate();
    const bytes = Buffer.from(text);
    // Truncating first would give up the file's block, which on a full disk is the only one to be had.
    const file = openSync(
      join(this.path, name),
      constants.O_WRONLY | constants.O_CREAT,
      0o600,
    );
    try {
      writeFileSync(file, bytes);
      ftruncateSync(file, bytes.length);
      fsyncSync(file);
    } finally {
      closeSync(file);
    }
  }

  rename(from: string, to: string): void {
    renameSync(join(this.path, from), join(this.path, to));
  }

  remove(name: string): void {
    unlinkSync(join(this.path, name));
  }
}
