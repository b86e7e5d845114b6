// Watches a generator that a tool returned, to learn how it ends.
import type { Ended, Outcome } from "./ending.js";
import { GovernedToolsError } from "./errors.js";

export const METHODS = ["next", "return", "throw"] as const;

type Step = IteratorResult<unknown, unknown>;
export type AnyGenerator = Record<
  (typeof METHODS)[number],
  (value?: unknown) => Step | Promise<Step>
>;

/** Goes by shape, so that a generator compiled for an older runtime counts too. */
export function isGenerator(value: unknown): value is AnyGenerator {
  if (typeof value !== "object" || value === null) return false;
  try {
    const candidate = value as Record<PropertyKey, (() => unknown) | undefined>;
    if (!METHODS.every((method) => typeof candidate[method] === "function"))
      return false;
    const iterate =
      candidate[Symbol.asyncIterator] ?? candidate[Symbol.iterator];
    return Object.isExtensible(value) && iterate?.call(value) === value;
  } catch {
    return false;
  }
}

/** @internal How the end of one call is put into words, and then recorded. */
export interface Recorder {
  describe(ended: Ended, stoppedEarly: boolean): Outcome | Promise<Outcome>;
  record(outcome: Outcome): unknown;
}

/**
 * @internal A generator that has no record yet. It does not hold the generator,
 * so that can still be collected.
 */
export class OpenStream {
  private last: unknown;
  private stoppedEarly = false;
  private stepsRunning = 0;
  private mustStop = false;
  /** It was recorded as stopped early without its caller's knowledge, so it may not go on. */
  wasStopped = false;

  constructor(
    readonly sessionId: string,
    private readonly recorder: Recorder,
    private readonly open: Set<OpenStream>,
  ) {
    open.add(this);
  }

  beginStep(): void {
    this.stepsRunning++;
  }

  /**
   * Returns what an async generator's step waits for: the record, if this step
   * was the last.
   */
  endStep(method: string, step: Step): unknown {
    this.stepsRunning--;
    this.stoppedEarly ||= method === "return";
    if (step.done) {
      const value =
        this.stoppedEarly || step.value === undefined ? this.last : step.value;
      return this.end({ ok: true, value });
    }
    this.last = step.value;
    return this.mustStop ? this.stop() : undefined;
  }

  failStep(error: unknown): unknown {
    this.stepsRunning--;
    return this.end({ ok: false, error });
  }

  /**
   * Records the generator as stopped early: now, or at its next yield if it is running. It is a promise
   * only while `recordOutput` is at work, and does not wait for the record's delivery.
   */
  stop(): Promise<void> | undefined {
    this.mustStop = true;
    if (this.stepsRunning > 0 || !this.open.delete(this)) return undefined;
    this.wasStopped = true;
    const outcome = this.recorder.describe(
      { ok: true, value: this.last },
      true,
    );
    const record = (described: Outcome) => void this.record(described);
    return outcome instanceof Promise ? outcome.then(record) : record(outcome);
  }

  private end(ended: Ended): unknown {
    if (!this.open.delete(this)) return undefined;
    const outcome = this.recorder.describe(ended, this.stoppedEarly);
    return outcome instanceof Promise
      ? outcome.then((later) => this.record(later))
      : this.record(outcome);
  }

  private record(outcome: Outcome): unknown {
    try {
      return this.recorder.record(outcome);
    } catch {
      // The caller's stack had no room for the core, and a promise callback's has.
      return Promise.resolve(outcome).then(this.recorder.record);
    }
  }
}

/** A generator that is collected was abandoned for certain. Not every runtime can tell. */
const collected =
  globalThis.FinalizationRegistry &&
  new FinalizationRegistry((stream: OpenStream) => stream.stop());

/** @internal Shadows the generator's methods in place, so the caller gets the very object that the tool returned. */
export function watch(generator: AnyGenerator, stream: OpenStream): void {
  collected?.register(generator, stream);
  const finish = generator.return.bind(generator);
  // Ending quietly would pass a part of the stream off as all of it.
  const stopped = () =>
    new GovernedToolsError(
      "client_closed",
      "this generator was stopped when its client or its session closed",
    );

  for (const method of METHODS) {
    const advance = generator[method].bind(generator);
    const asyncStep = async (value?: unknown) => {
      if (stream.wasStopped && method !== "return") {
        await finish();
        throw stopped();
      }
      stream.beginStep();
      try {
        const step = await advance(value);
        await stream.endStep(method, step);
        return step;
      } catch (error) {
        await stream.failStep(error);
        throw error;
      }
    };
    const syncStep = (value?: unknown) => {
      if (stream.wasStopped && method !== "return") {
        finish();
        throw stopped();
      }
      stream.beginStep();
      try {
        const step = advance(value) as Step;
        stream.endStep(method, step);
        return step;
      } catch (error) {
        stream.failStep(error);
        throw error;
      }
    };
    const value = Symbol.asyncIterator in generator ? asyncStep : syncStep;
    Object.defineProperty(generator, method, {
      value,
      configurable: true,
      writable: true,
    });
  }
}

/** @internal Calls `next` once each of the streams that is not running has its record in the outbox. */
export function afterStopping<T>(
  streams: OpenStream[],
  next: () => Promise<T>,
): Promise<T> {
  const describing = streams.map((stream) => stream.stop()).filter(Boolean);
  return describing.length === 0 ? next() : Promise.all(describing).then(next);
}
