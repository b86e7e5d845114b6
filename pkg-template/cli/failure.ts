/** How a command ends, and how an error is put into words. */

import { ApiError } from "../lib/index.js";

export const Exit = {
  Ok: 0,
  /** The command ran, and the answer is no: a failed check, a refusal, a server out of reach. */
  Failed: 1,
  /** The command could not start: wrong arguments, or a file that cannot be used. */
  Usage: 2,
} as const;
export type Exit = (typeof Exit)[keyof typeof Exit];

/** An error whose message is written for the person at the terminal. */
export class Failure extends Error {
  readonly exit: Exit;
  /** Lines to show under the message, such as a file's line and a caret. */
  readonly excerpt: string[];

  constructor(exit: Exit, message: string, excerpt: string[] = []) {
    super(message);
    this.exit = exit;
    this.excerpt = excerpt;
  }
}

/** A mistake in the arguments. Its message points to the command's `--help`. */
export class UsageError extends Failure {
  constructor(message: string) {
    super(Exit.Usage, message);
  }
}

export function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined;
}

function serverSays(body: string): string {
  try {
    const { message, error } = JSON.parse(body);
    return String(message ?? error ?? body);
  } catch {
    return body;
  }
}

export function describe(error: unknown): string {
  if (error instanceof ApiError) {
    return `the server answered ${error.status}: ${serverSays(error.body).slice(0, 300)}`;
  }
  if (error instanceof AggregateError)
    return error.errors.map(describe).join("; ");
  if (!(error instanceof Error)) return String(error);
  // "fetch failed" says nothing without its cause.
  const cause = error.cause === undefined ? "" : describe(error.cause);
  return error.message.includes(cause)
    ? error.message
    : `${error.message}: ${cause}`;
}

export function unreadable(file: string, error: unknown): Failure {
  const why =
    codeOf(error) === "ENOENT" ? "there is no such file" : describe(error);
  return new Failure(Exit.Usage, `cannot read ${file}: ${why}`);
}
