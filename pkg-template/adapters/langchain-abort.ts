// LangChain's `tool()` wraps your function. On an abort the wrapper rejects at once, lets the function run on,
// and throws its result away. The record must say how the function ended, so the adapter keeps the signal
// from the wrapper and does the rejecting itself.

/**
 * Returns whether `func` is that wrapper. It has no mark, but it alone calls
 * this method, whose name survives minifying.
 */
export function keepsRunningAfterAbort(func: unknown): boolean {
  return typeof func === "function" && String(func).includes(".runWithConfig(");
}

/**
 * Hides the signal from the wrapper, which reads `config.signal`. The function
 * gets a copy of the members, and that copy has the signal.
 */
export function withSignalForToolOnly<
  Config extends { signal?: AbortSignal } | undefined,
>(config: Config): Config {
  if (!config?.signal) return config;
  config.signal.throwIfAborted();
  let copying = false;
  return new Proxy(config, {
    ownKeys(target) {
      copying = true;
      return Reflect.ownKeys(target);
    },
    get(target, key) {
      if (key !== "signal") return Reflect.get(target, key);
      const signal = copying ? target.signal : undefined;
      copying = false;
      return signal;
    },
  });
}

/** Rejects on an abort, with the error that the wrapper would give. `call` goes on to its end and its record. */
export function untilAborted<Result>(
  call: Promise<Result>,
  signal: AbortSignal | undefined,
): Promise<Result> {
  if (!signal) return call;
  return new Promise((resolve, reject) => {
    const abort = () => {
      const { reason } = signal;
      reject(
        reason instanceof Error
          ? reason
          : new Error(typeof reason === "string" ? reason : "Aborted"),
      );
    };
    signal.addEventListener("abort", abort, { once: true });
    call
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  });
}
