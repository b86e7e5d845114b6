/** Puts a closed chain's bundle in a file, which may become its only copy. */

import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { verifyBundle } from "../lib/index.js";
import { Exit, Failure } from "./failure.js";
import { syncFolderOf, writeNewFile } from "./new-file.js";
import { streamFile } from "./stream-file.js";

async function digestOf(bytes: AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of bytes) hash.update(chunk);
  return hash.digest("hex");
}

async function write(
  bundle: ReadableStream<Uint8Array>,
  file: string,
): Promise<void> {
  const found = statSync(file, { throwIfNoEntry: false });
  // A run that was killed just after it took the name has left an empty file.
  const isLeftOver = found?.isFile() && found.size === 0;
  if (isLeftOver) await rm(file);
  if (!found || isLeftOver) return writeNewFile(file, bundle);
  if ((await digestOf(bundle)) !== (await digestOf(createReadStream(file))))
    throw new Error(`${file} exists and is not this chain's bundle`);
  await syncFolderOf(file);
}

/**
 * Resolves to the number of events, once the file is on the disk and has been
 * read back and verified. It accepts a file that holds this very bundle.
 */
export async function archiveInFile(
  bundle: ReadableStream<Uint8Array>,
  file: string,
  showsProgress: boolean,
): Promise<number> {
  await write(bundle, file);
  const verdict = await streamFile(file, showsProgress, (source, onProgress) =>
    verifyBundle(source, { onProgress }),
  );
  if (verdict.ok) return verdict.count;
  throw new Failure(Exit.Failed, `${file} does not verify: ${verdict.reason}`);
}
