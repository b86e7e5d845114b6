/** Everything that the command prints goes through here, so that no text can steer the terminal or hide in it. */

import { asEscapes } from "../common/escapes.js";

// Controls, format characters (direction marks among them), unassigned code points, and all that draws as nothing or as a space.
const HIDDEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/**
 * Returns the text as one line, with each hidden character written as JSON
 * would escape it.
 */
export function visible(text: string): string {
  return text.replace(HIDDEN, asEscapes);
}

/** A list stands for its lines. A long one could not be spread into arguments. */
type Lines = (string | string[])[];

function asText(lines: Lines): string {
  return lines
    .flat()
    .map((line) => `${visible(line)}\n`)
    .join("");
}

/** Writes lines to standard output. A line break inside one is escaped. */
export function print(...lines: Lines): void {
  process.stdout.write(asText(lines));
}

let writeWarning = (lines: string[]): void =>
  void process.stderr.write(asText(lines));

/** Works like `print`, but writes to standard error. */
export function warn(...lines: Lines): void {
  writeWarning(lines.flat());
}

/**
 * Sends the lines of each later warning to `write`, which must make them
 * `visible` itself.
 */
export function redirectWarnings(write: (lines: string[]) => void): void {
  writeWarning = write;
}

/** The escapes leave the parsed value as it was. */
export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2).split("\n"));
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
