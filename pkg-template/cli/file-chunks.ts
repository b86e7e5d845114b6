/** Reads one of several bundles, which is opened only when its turn comes. */

import { createReadStream } from "node:fs";
import { UsageError, unreadable } from "./failure.js";

/** `file` is "-" for standard input. */
export async function* chunksOf(file: string): AsyncGenerator<Uint8Array> {
  if (file === "-" && process.stdin.readableEnded)
    throw new UsageError(
      "these bundles must be read twice, so give files and not standard input",
    );
  try {
    yield* file === "-" ? process.stdin : createReadStream(file);
  } catch (error) {
    throw unreadable(file, error);
  }
}
