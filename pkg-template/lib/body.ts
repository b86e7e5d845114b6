// Reads a body as text, up to a limit.
import type { Pending } from "./host.js";

/** A `Response` or a `Request`, or as much of one as a mock has. */
interface Message {
  body?: { getReader?(): ReadableStreamDefaultReader<Uint8Array> } | null;
  text?(): unknown;
  json?(): unknown;
}

async function readStream(reader: ReadableStreamDefaultReader<Uint8Array>, maxBytes: number) {
  const decoder = new TextDecoder();
  let text = "";
  let bytes = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    bytes += chunk.value.byteLength;
    if (bytes > maxBytes) return undefined;
    text += decoder.decode(chunk.value, { stream: true });
  }
  return text + decoder.decode();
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
export function readBody(message: Message, maxBytes: number): Pending<string | undefined> {
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  const read = async () => {
    reader = message.body?.getReader?.();
    return reader ? readStream(reader, maxBytes) : readWhole(message);
  };
  // Cancelling a stream that has failed repeats the failure, which the reader already has.
  return { promise: read(), end: () => void reader?.cancel().catch(() => {}) };
}
