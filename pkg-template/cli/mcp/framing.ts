/** Cuts a stream into messages, in bounded memory. */

import type { Readable } from "node:stream";
import { childTexts } from "../../lib/internal.js";
import {
  Code,
  MAX_MESSAGE_BYTES,
  type Message,
  messageOf,
  TOO_LARGE,
  unreadable,
} from "./wire.js";

const MAX_BATCH = 1_000;
const OUTLINE_CHARS = 4_096;
const OUTLINED_STRING_CHARS = 256;
const ID = /[{,]\s*"id"\s*:\s*(-?(?:0|[1-9]\d*)(?=\s*[,}])|"[ !#-[\]-~]*")/;

/** The top level of a message that cannot be parsed. It is enough to tell which request must fail. */
export class Outline {
  #text = "";
  #depth = 0;
  /** How much of the open string has been read, or -1 outside a string. */
  #stringChars = -1;
  #isEscaped = false;

  add(piece: string): this {
    for (let at = 0; at < piece.length; at++) {
      const letter = piece[at];
      let isKept = this.#depth <= 1;
      if (this.#stringChars < 0) {
        if (letter === '"') this.#stringChars = 0;
        else if (letter === "{" || letter === "[") this.#depth++;
        else if (letter === "}" || letter === "]") isKept = --this.#depth <= 1;
      } else if (letter === '"' && !this.#isEscaped) this.#stringChars = -1;
      else {
        this.#isEscaped = letter === "\\" && !this.#isEscaped;
        isKept &&= ++this.#stringChars <= OUTLINED_STRING_CHARS;
      }
      if (isKept && this.#text.length < OUTLINE_CHARS) this.#text += letter;
    }
    return this;
  }

  /** `problem` completes a sentence that begins with "the message". */
  asMessage(code: number, problem: string): Message {
    const id = /^\s*\{/.test(this.#text) ? ID.exec(this.#text)?.[1] : undefined;
    return id !== undefined && /"(?:result|error)"\s*:/.test(this.#text)
      ? { kind: "response", id, outcome: new Error(`the answer ${problem}`) }
      : unreadable(id, code, `the message ${problem}`);
  }
}

/** A line, or the outline of one that is over the limit. */
export type Line = string | Outline;

export function readMessage(line: Line): Message {
  if (line instanceof Outline)
    return line.asMessage(Code.InvalidRequest, TOO_LARGE);
  try {
    JSON.parse(line);
  } catch {
    return new Outline().add(line).asMessage(Code.Parse, "is not valid JSON");
  }
  return messageOf(line);
}

/**
 * Works like `readMessage`, but returns each message of a batch. Only protocol
 * 2025-03-26 has batches.
 */
export function readMessages(line: Line): Message | Message[] {
  const whole = readMessage(line);
  if (
    typeof line !== "string" ||
    whole.kind !== "unreadable" ||
    whole.error.code === Code.Parse
  )
    return whole;
  if (!/^\s*\[\s*[^\s\]]/.test(line)) return whole;
  const batch = childTexts(line);
  return batch.length <= MAX_BATCH
    ? batch.map(messageOf)
    : unreadable(
        undefined,
        Code.InvalidRequest,
        `a batch may have ${MAX_BATCH} messages`,
      );
}

/** Calls `take` with each line as it arrives, without its line break. */
export function readLines(stream: Readable, take: (line: Line) => void): void {
  let held: Line = "";
  let bytes = 0;
  const add = (piece: string) => {
    bytes += Buffer.byteLength(piece);
    if (held instanceof Outline) held.add(piece);
    else
      held =
        bytes > MAX_MESSAGE_BYTES
          ? new Outline().add(held).add(piece)
          : held + piece;
  };
  const finish = () => {
    const line =
      typeof held === "string" && held.endsWith("\r")
        ? held.slice(0, -1)
        : held;
    [held, bytes] = ["", 0];
    take(line);
  };
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    for (const [index, piece] of chunk.split("\n").entries()) {
      if (index > 0) finish();
      add(piece);
    }
  });
  stream.once("end", () => bytes > 0 && finish());
}
