// Watches a generator that a tool returned, to learn how it ends.
import type { Ended } from "./ending.js";

const METHODS = ["next", "return", "throw"] as const;

type Step = IteratorResult<unknown, unknown>;
export type AnyGenerator = Record<(typeof METHODS)[number], (value?: unknown) => Step | Promise<Step>>;

/** Goes by shape, so that a generator compiled for an older runtime counts too. */
export function isGenerator(value: unknown): value is AnyGenerator {
  if (typeof value !== "object" || value === null) return false;
  try {
    const candidate = value as Record<PropertyKey, (() => unknown) | undefined>;
    if (!METHODS.every((method) => typeof candidate[method] === "function")) return false;
    const iterate = candidate[Symbol.asyncIterator] ?? candidate[Symbol.iterator];
    return Object.isExtensible(value) && iterate?.call(value) === value;
  } catch {
    return false;
  }
}

/**
 * Shadows the generator's methods in place, so the caller gets the very object that the tool returned.
 * `onEnd` is called once, and an async generator's last step waits for it.
 */
export function watch(
  generator: AnyGenerator,
  onEnd: (ended: Ended, stoppedEarly: boolean) => unknown,
): void {
  let last: unknown;
  let stoppedEarly = false;
  let open = true;
  const end = (ended: Ended) => {
    if (!open) return undefined;
    open = false;
    return onEnd(ended, stoppedEarly);
  };
  const see = (method: string, step: Step) => {
    stoppedEarly ||= method === "return";
    if (step.done)
      return end({ ok: true, value: stoppedEarly || step.value === undefined ? last : step.value });
    last = step.value;
    return undefined;
  };

  for (const method of METHODS) {
    const advance = generator[method].bind(generator);
    const asyncStep = async (value?: unknown) => {
      try {
        const step = await advance(value);
        await see(method, step);
        return step;
      } catch (error) {
        await end({ ok: false, error });
        throw error;
      }
    };
    const syncStep = (value?: unknown) => {
      try {
        const step = advance(value) as Step;
        see(method, step);
        return step;
      } catch (error) {
        end({ ok: false, error });
        throw error;
      }
    };
    const value = Symbol.asyncIterator in generator ? asyncStep : syncStep;
    Object.defineProperty(generator, method, { value, configurable: true, writable: true });
  }
}
