interface Carrier {
  signal?: unknown;
  abortSignal?: unknown;
  mcpReq?: { signal?: unknown };
}

const isSignal = (value: unknown) => typeof (value as AbortSignal | undefined)?.aborted === "boolean";

/** The abort signal among a tool's further arguments, in the places where frameworks put it. */
export function findSignal(rest: unknown[]): unknown {
  return (rest as (Carrier | undefined)[])
    .flatMap((argument) => [argument, argument?.signal, argument?.abortSignal, argument?.mcpReq?.signal])
    .find(isSignal);
}
