// Verifies one file off the page's thread. It makes no request.

import { type Evidence, verifyEvidence } from "../lib/index.js";
import type { Job, Report } from "./verify/messages.js";

const PROGRESS_EVERY_MS = 50;
/** Verifying streams, but quoting an event parses the whole file. Past this size the page gives its number only. */
const MAX_QUOTED_FILE_BYTES = 32 << 20;

const report = (message: Report): void => postMessage(message);

async function firstBadEvent(file: File, { kind, verdict }: Evidence): Promise<unknown> {
  if (kind !== "bundle" || verdict.ok || !verdict.failedSeq || file.size > MAX_QUOTED_FILE_BYTES)
    return undefined;
  try {
    const events: { seq?: unknown }[] = JSON.parse(await file.text()).events;
    const matches = events.filter((event) => String(event?.seq) === verdict.failedSeq);
    // Of two events with one number, the wrong one might be blamed.
    return matches.length === 1 ? matches[0] : undefined;
  } catch {
    // The verdict stands without the quotation.
    return undefined;
  }
}

addEventListener("message", async ({ data: { file, keys } }: MessageEvent<Job>) => {
  let reportedAt = Number.NEGATIVE_INFINITY;
  function onProgress({ bytes, events }: { bytes: number; events: number }) {
    if (performance.now() - reportedAt < PROGRESS_EVERY_MS) return;
    reportedAt = performance.now();
    report({ state: "reading", bytes, events });
  }
  try {
    const evidence = await verifyEvidence(file, { ...keys, onProgress });
    report({ state: "done", evidence, badEvent: await firstBadEvent(file, evidence) });
  } catch (error) {
    report({ state: "failed", message: error instanceof Error ? error.message : String(error) });
  }
});
