import { useEffect, useState } from "preact/hooks";

/** Neither field is set while loading. Both are set when a refresh has failed. */
export interface Load<T> {
  value?: T | undefined;
  error?: unknown;
  reload(): void;
}

/** Reads again when `subject` changes, and `refreshMs` after each answer. */
export function useLoad<T>(
  read: (options: { signal: AbortSignal }) => Promise<T>,
  subject: unknown[],
  refreshMs?: number,
): Load<T> {
  const key = JSON.stringify(subject);
  const [result, setResult] = useState<{
    key: string;
    value?: T | undefined;
    error?: unknown;
  }>();
  const [attempt, setAttempt] = useState(0);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: ReturnType<typeof setTimeout> | undefined;
    async function run() {
      try {
        const value = await read({ signal });
        if (signal.aborted) return;
        setResult({ key, value });
      } catch (error) {
        if (signal.aborted) return;
        setResult((last) => ({
          key,
          value: last?.key === key ? last.value : undefined,
          error,
        }));
      }
      if (refreshMs) timer = setTimeout(run, refreshMs);
    }
    void run();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [key, attempt, refreshMs]);

  return {
    ...(result?.key === key ? result : {}),
    reload: () => setAttempt((count) => count + 1),
  };
}
