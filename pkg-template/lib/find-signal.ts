interface Carrier {
  signal?: unknown;
  abortSignal?: unknown;
  mcpReq?: { signal?: unknown };
}

/** Goes by shape, since a signal may come from another realm or a polyfill. */
function isSignal(value: unknown): value is AbortSignal {
  const candidate = value as AbortSignal | undefined;
  return (
    typeof candidate?.aborted === "boolean" &&
    typeof candidate.addEventListener === "function"
  );
}

/**
 * Finds the abort signal among a tool's further arguments, in the places where
 * frameworks put it.
 */
export function findSignal(rest: unknown[]): AbortSignal | undefined {
  for (const argument of rest as (Carrier | undefined)[]) {
    try {
      const signal = [
        argument,
        argument?.signal,
        argument?.abortSignal,
        argument?.mcpReq?.signal,
      ].find(isSignal);
      if (signal) return signal;
    } catch {
      // A further argument may be anything, such as a proxy that refuses to be read.
    }
  }
  return undefined;
}
