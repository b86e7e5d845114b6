/** Traces an error of the core back to its place in a file, by the error's fields. */

import { GovernedToolsError } from "../lib/index.js";
import type { Path, Setting } from "./settings.js";

/** An error that points at one place in a document or in options. */
export type Located = GovernedToolsError & { path: Path; problem: string };

export function isLocated(error: unknown): error is Located {
  return (
    error instanceof GovernedToolsError &&
    error.path !== undefined &&
    error.problem !== undefined
  );
}

/**
 * Returns the error as a mistake in `setting`, which is the value that it
 * points at.
 */
export function mistakeIn(
  setting: Setting,
  { problem, expected }: Located,
): Error {
  // YAML reads 10.00 and 0x1f as numbers.
  const needsQuotes =
    typeof setting.value === "number" && expected === "string";
  return setting.mistake(
    needsQuotes ? `${problem}; put it in quotes` : problem,
  );
}

/** Runs `read` on a document's value, and turns an error about a place in it into a `Mistake` there. */
export function tracing<Result>(document: Setting, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    throw isLocated(error)
      ? mistakeIn(document.at(...error.path), error)
      : error;
  }
}
