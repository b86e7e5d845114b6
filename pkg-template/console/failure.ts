// Turns what the client throws into a sentence for a person.

import { ApiError } from "../lib/index.js";

export const isKeyRefused = (error: unknown): boolean => error instanceof ApiError && error.status === 401;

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
  if (error instanceof ApiError) return gateMessage(error);
  // This is how fetch reports every network failure.
  if (error instanceof TypeError) return "The gate cannot be reached.";
  return error instanceof Error ? error.message : String(error);
}
