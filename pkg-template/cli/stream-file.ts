/** Reads a file of any size, or standard input, as a stream with a progress bar. */

import { open } from "node:fs/promises";
import { Readable } from "node:stream";
import type { VerifyBundleOptions } from "../lib/index.js";
import { unreadable } from "./failure.js";
import { progressBar } from "./progress.js";

type Consume<Result> = (
  source: ReadableStream<Uint8Array>,
  onProgress: VerifyBundleOptions["onProgress"],
) => Promise<Result>;

async function openInput(
  file: string,
): Promise<{ stream: Readable; size?: number }> {
  if (file === "-") return { stream: process.stdin };
  const handle = await open(file);
  const { size } = await handle.stat();
  return {
    stream: handle.createReadStream({ highWaterMark: 256 * 1024 }),
    size,
  };
}

async function consumeInput<Result>(
  file: string,
  showProgress: boolean,
  consume: Consume<Result>,
): Promise<Result> {
  const { stream, size } = await openInput(file);
  const progress = showProgress ? progressBar(size) : undefined;
  try {
    const source = Readable.toWeb(stream, {
      strategy: { highWaterMark: 1 },
    }) as ReadableStream<Uint8Array>;
    return await consume(source, progress?.update);
  } finally {
    progress?.clear();
    stream.destroy();
  }
}

/** `file` is "-" for standard input. */
export function streamFile<Result>(
  file: string,
  showProgress: boolean,
  consume: Consume<Result>,
): Promise<Result> {
  return consumeInput(file, showProgress, consume).catch((error) => {
    throw error instanceof Error && "syscall" in error
      ? unreadable(file, error)
      : error;
  });
}
