// Turns what the client throws into a sentence for a person.

import { ApiError, GovernedToolsError } from "../lib/index.js";

export const isKeyRefused = (error: unknown): boolean =>
  error instanceof ApiError && error.status === 401;

/** Returns whether someone else got there first. */
export const isConflict = (error: unknown): boolean =>
  error instanceof ApiError && error.status === 409;

/** A 502 or a 504 comes from a proxy in front of the gate, and fetch reports a network failure as a TypeError. */
export function isUnreachable(error: unknown): boolean {
  if (error instanceof ApiError)
    return error.status === 502 || error.status === 504;
  return (
    error instanceof TypeError ||
    (error instanceof GovernedToolsError && error.code === "timeout")
  );
}

function gateMessage({ body, status }: ApiError): string {
  try {
    const { message, error } = JSON.parse(body);
    return `The gate answered: ${message ?? error ?? status}.`;
  } catch {
    return `The gate answered with status ${status}.`;
  }
}

export function explain(error: unknown): string {
  if (isKeyRefused(error)) return "The gate does not know this key.";
  if (isUnreachable(error)) return "The gate cannot be reached.";
  if (error instanceof ApiError) return gateMessage(error);
  return error instanceof Error ? error.message : String(error);
}
