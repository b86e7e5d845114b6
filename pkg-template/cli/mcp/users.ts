/** Who is calling /mcp, and whether they still may. */

import type { GateIdentity } from "../../lib/index.js";

/** How often the key of an open request is looked at again. */
const RECHECK_MS = 2_000;

export interface User {
  email: string;
  /** It differs for a user who is removed and made again, who must get nothing of the first. */
  id: string;
}

/** The gate would refuse each call of anyone else. This keeps them from starting servers and reading lists too. */
export function userActingAs(agentName: string, identity: GateIdentity): User | undefined {
  const { email, agents, caller, createdSeq } = identity;
  if (!caller || (agents && !agents.includes(agentName))) return undefined;
  return { email: email.toLowerCase(), id: JSON.stringify([email.toLowerCase(), createdSeq]) };
}

/** A key is `unknown` while the gate cannot answer. */
export type Standing = "admitted" | "refused" | "unknown";

/** Looks at each key once, however many requests came with it. */
export class KeyWatch {
  readonly #listeners = new Map<string, Set<() => void>>();

  /** Calls `onRefused` if the key stops working. Gives what ends the watch. */
  watch(key: string, standing: () => Promise<Standing>, onRefused: () => void): () => void {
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
        for (const listener of asked) if (listeners.delete(listener)) listener();
      }
      if (listeners.size > 0) timer.refresh();
      else this.#listeners.delete(key);
    }, RECHECK_MS).unref();
    return listeners;
  }
}
