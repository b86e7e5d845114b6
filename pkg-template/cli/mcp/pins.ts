/** The lock file, which holds what each mapped tool looked like when a person last reviewed it. */

import { readFileSync } from "node:fs";
import { isRecord } from "../../common/is-record.js";
import { isAsPinned } from "../../lib/internal.js";
import { codeOf, Exit, Failure, unreadable } from "../failure.js";
import { asRecord, type Fields } from "./wire.js";

/** The pins by server, then by tool. */
export type Lock = Record<string, unknown>;

export function pinIn(lock: Lock, server: string, tool: string): unknown {
  const own = (parent: unknown, key: string) =>
    Object.hasOwn(asRecord(parent), key) ? asRecord(parent)[key] : undefined;
  return own(own(lock, server), tool);
}

export function matchesLock(
  lock: Lock,
  server: string,
  name: string,
  tool: Fields | undefined,
): boolean {
  return isAsPinned(
    pinIn(lock, server, name),
    tool && JSON.parse(String(tool)),
  );
}

/** Returns `undefined` if there is no such file. */
export function readLock(file: string): Lock | undefined {
  let content: unknown;
  try {
    content = JSON.parse(readFileSync(file, "utf8"));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (!(error instanceof SyntaxError)) throw unreadable(file, error);
  }
  const { version, servers } = asRecord(content);
  if (version === 1 && isRecord(servers)) return servers;
  throw new Failure(
    Exit.Usage,
    `${file} is not a lock file; restore it, or delete it and run "governed-tools mcp pin"`,
  );
}

export const lockText = (servers: Lock): string =>
  `${JSON.stringify({ version: 1, servers }, null, 2)}\n`;

/**
 * Returns a function that reads the file anew, so that pinning again needs no
 * restart. Deleting the file unpins nothing until a restart.
 */
export function followLock(file: string): () => Lock | undefined {
  let last = readLock(file);
  return () => {
    last = readLock(file) ?? last;
    return last;
  };
}
