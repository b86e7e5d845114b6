// Reads a body, up to a limit.
import type { Pending } from "./pending.js";

/** A `Response` or a `Request`, or as much of one as a mock has. */
interface Message {
  body?: { getReader?(): ReadableStreamDefaultReader<Uint8Array> } | null;
  text?(): unknown;
  json?(): unknown;
}

const decoder = new TextDecoder();

/**
 * @internal Reads the first `maxBytes` of a stream, or all of a shorter one.
 */
export async function readAtMost(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  maxBytes: number,
): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  while (size < maxBytes) {
    const { done, value } = await reader.read();
    if (done) break;
    const kept = value.subarray(0, maxBytes - size);
    chunks.push(kept);
    size += kept.length;
  }
  const bytes = new Uint8Array(size);
  let at = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, at);
    at += chunk.length;
  }
  return bytes;
}

/** Mocks written for the official SDKs often fill in only the method that those call. */
async function readWhole(message: Message): Promise<string> {
  const text = await message.text?.();
  if (text) return String(text);
  try {
    return JSON.stringify(await message.json?.()) ?? "";
  } catch (error) {
    // A real body that was empty cannot be read a second time.
    if (text === "") return text;
    throw error;
  }
}

/** @internal Resolves to `undefined` once a stream passes `maxBytes`. */
export function readBody(
  message: Message,
  maxBytes: number,
): Pending<string | undefined> {
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  const read = async () => {
    reader = message.body?.getReader?.();
    if (!reader) return readWhole(message);
    const bytes = await readAtMost(reader, maxBytes + 1);
    if (bytes.length > maxBytes) return undefined;
    // The stream has ended, so `end` has nothing to cancel.
    reader = undefined;
    return decoder.decode(bytes);
  };
  // Cancelling a stream that has failed repeats the failure, which the reader already has.
  return { promise: read(), end: () => void reader?.cancel().catch(() => {}) };
}
