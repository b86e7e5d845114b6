/** Verifies a gate's whole chain while the gate serves. Opening a long chain checks only its end. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Gate } from "../lib/index.js";
import { describe } from "./failure.js";
import { counted, print, warn } from "./terminal.js";

const RETRY_MS = 10_000;

/**
 * Resolves to what is broken, or to `undefined` if the chain is intact or
 * `signal` ends the check.
 */
export async function findBreak(
  gate: Gate,
  signal: AbortSignal,
): Promise<string | undefined> {
  while (!signal.aborted) {
    try {
      const client = gate.client({
        retries: 0,
        timeoutMs: Number.POSITIVE_INFINITY,
      });
      const verdict = await client.audit.verify({ signal });
      if (!verdict.ok)
        return `the audit chain is broken at event ${verdict.failedSeq}: ${verdict.reason}`;
      print(`Verified the audit chain: ${counted(verdict.count, "event")}.`);
      return undefined;
    } catch (error) {
      if (signal.aborted) return undefined;
      // A store that cannot be read just now, such as a locked one, says nothing about its chain.
      warn(
        `warning: the audit chain is not verified yet, and will be tried again: ${describe(error)}`,
      );
      await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
    }
  }
  return undefined;
}
