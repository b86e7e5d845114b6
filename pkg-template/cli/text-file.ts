import { readFileSync } from "node:fs";
import { codeOf, Exit, Failure, unreadable } from "./failure.js";

/** Reads a text file, without its byte-order mark. */
export function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (codeOf(error) !== "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw unreadable(file, error);
    throw new Failure(
      Exit.Usage,
      `cannot read ${file}: it is not UTF-8 text; save it as UTF-8`,
    );
  }
}
