/** When a stdio server should stop. */

import { setTimeout as sleep } from "node:timers/promises";

/** How long the requests under way may take once the client has closed standard input. */
const GRACE_MS = 10_000;
const SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"] as const;

export class Lifetime {
  readonly #underWay = new Set<Promise<unknown>>();
  /** Resolves once the client has closed standard input, or stopped reading. */
  readonly clientLeft = new Promise<void>((resolve) => {
    process.stdin.once("end", resolve).once("error", resolve);
    process.stdout.once("error", resolve);
  });
  readonly signalled = new Promise<void>((resolve) => {
    for (const signal of SIGNALS) process.once(signal, () => resolve());
  });

  track<Result>(work: Promise<Result>): Promise<Result> {
    const forget = () => this.#underWay.delete(work);
    this.#underWay.add(work);
    work.then(forget, forget);
    return work;
  }

  async idle(): Promise<void> {
    while (this.#underWay.size > 0) await Promise.allSettled(this.#underWay);
  }

  /** Resolves on a signal, or once the client has left and its last requests are answered. */
  over(): Promise<void> {
    const answered = async () => {
      await this.clientLeft;
      // Requests that came with the end of the input start in a later microtask.
      await sleep(0);
      await Promise.race([
        this.idle(),
        sleep(GRACE_MS, undefined, { ref: false }),
      ]);
    };
    return Promise.race([this.signalled, answered()]);
  }
}
