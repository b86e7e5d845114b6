// Verifies files off the page's thread. It makes no request.

import { type Evidence, verifyEvidence } from "../lib/index.js";
import { verifySeries } from "../lib/internal.js";
import type { Job, Report } from "./verify/messages.js";

const PROGRESS_EVERY_MS = 50;
/** Verifying streams, but quoting an event parses the whole file. Past this size the page gives its number only. */
const MAX_QUOTED_FILE_BYTES = 32 << 20;

const UNREADABLE = ["not_a_bundle", "invalid_json", "too_deep", "too_large"];
/** Names that a bundle, a receipt or a capsule has near its start, and that other files lack. */
const MARKS_OF_EVIDENCE =
  /"(bundleKind|prev_hash|receipt_type|sbo3l\.passport_capsule)/;
const MARKED_WITHIN_BYTES = 1 << 20;

const report = (message: Report): void => postMessage(message);

async function firstBadEvent(
  file: File,
  { kind, verdict }: Evidence,
): Promise<unknown> {
  if (
    kind !== "bundle" ||
    verdict.ok ||
    !verdict.failedSeq ||
    // That event belongs to the other file.
    verdict.code === "earlier_invalid" ||
    file.size > MAX_QUOTED_FILE_BYTES
  )
    return undefined;
  try {
    const events: { seq?: unknown }[] = JSON.parse(await file.text()).events;
    const matches = events.filter(
      (event) => String(event?.seq) === verdict.failedSeq,
    );
    // Of two events with one number, the wrong one might be blamed.
    return matches.length === 1 ? matches[0] : undefined;
  } catch {
    // The verdict stands without the quotation.
    return undefined;
  }
}

/** Evidence that was cut short or damaged is unreadable too, and that must still show as a failure. */
async function isNoEvidence(
  file: File,
  { kind, verdict }: Evidence,
): Promise<boolean> {
  if (kind !== "bundle" || verdict.ok || !UNREADABLE.includes(verdict.code))
    return false;
  return !MARKS_OF_EVIDENCE.test(
    await file.slice(0, MARKED_WITHIN_BYTES).text(),
  );
}

addEventListener(
  "message",
  async ({ data: { files, earlier, keys } }: MessageEvent<Job>) => {
    let reportedAt = Number.NEGATIVE_INFINITY;
    function onProgress({ bytes, events }: { bytes: number; events: number }) {
      if (performance.now() - reportedAt < PROGRESS_EVERY_MS) return;
      reportedAt = performance.now();
      report({ state: "reading", bytes, events });
    }
    const fileAt = (place: number) => files[place] as File;
    try {
      if (files.length > 1) {
        const options = { publicKey: keys.publicKey, onProgress };
        const verdict = await verifySeries(files.length, fileAt, options);
        return report({ state: "series", verdict });
      }
      const file = fileAt(0);
      const evidence = await verifyEvidence(file, {
        ...keys,
        earlier,
        onProgress,
      });
      if (await isNoEvidence(file, evidence))
        return report({ state: "no_evidence" });
      report({
        state: "done",
        evidence,
        badEvent: await firstBadEvent(file, evidence),
      });
    } catch (error) {
      report({
        state: "failed",
        message: error instanceof Error ? error.message : String(error),
      });
    }
  },
);
