/** Who is calling /mcp, and whether they still may. */

import type { Admission } from "../../lib/internal.js";

/** How often the key of an open request is looked at again. */
const RECHECK_MS = 2_000;

export type User = Admission["user"];

/** A key is `unknown` while the gate cannot answer. */
export type Standing = "admitted" | "refused" | "unknown";

/** Looks at each key once, however many requests came with it. */
export class KeyWatch {
  readonly #listeners = new Map<string, Set<() => void>>();

  /**
   * Calls `onRefused` if the key stops working. Returns a function that ends
   * the watch.
   */
  watch(
    key: string,
    standing: () => Promise<Standing>,
    onRefused: () => void,
  ): () => void {
    const listeners = this.#listeners.get(key) ?? this.#begin(key, standing);
    listeners.add(onRefused);
    return () => listeners.delete(onRefused);
  }

  #begin(key: string, standing: () => Promise<Standing>): Set<() => void> {
    const listeners = new Set<() => void>();
    this.#listeners.set(key, listeners);
    const timer = setTimeout(async () => {
      const asked = [...listeners];
      if (asked.length > 0 && (await standing()) === "refused") {
        for (const listener of asked)
          if (listeners.delete(listener)) listener();
      }
      if (listeners.size > 0) timer.refresh();
      else this.#listeners.delete(key);
    }, RECHECK_MS).unref();
    return listeners;
  }
}
