/** Keeps a gateway's undelivered records in files while it runs, and delivers those that others have left. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../lib/index.js";
import { describe } from "../failure.js";
import { warn } from "../terminal.js";
import type { Keeping } from "./place.js";

const FOLLOW_EVERY_MS = 500;
const DELIVER_EVERY_MS = 30_000;
const DELIVERY_MS = 5_000;

/**
 * Returns a function that stops this, and takes the session that the gateway
 * could not close. It never throws.
 */
export function keepRecords(
  client: Client,
  { records, folder }: Keeping,
): (unclosedSession: string | undefined) => Promise<void> {
  const mirror = records.mirror(client);
  const following = setInterval(mirror.follow, FOLLOW_EVERY_MS).unref();
  const stop = new AbortController();
  const delivering = (async () => {
    while (!stop.signal.aborted) {
      for (const trouble of await records.deliver(client, DELIVERY_MS))
        warn(`warning: ${trouble}`);
      await sleep(DELIVER_EVERY_MS, undefined, {
        signal: stop.signal,
        ref: false,
      }).catch(() => {});
    }
  })();

  return (unclosedSession) => {
    clearInterval(following);
    stop.abort();
    try {
      const kept = mirror.leave(unclosedSession);
      if (kept > 0)
        warn(
          `What the gate has not had yet is kept in ${folder}, for the next start.`,
        );
    } catch (error) {
      warn(
        `warning: what the gate has not had yet could not all be kept in ${folder}: ${describe(error)}`,
      );
    }
    return delivering;
  };
}
