// Puts the end of a tool's call into words for the core. `finish` in src/js/govern.rs takes them.
import { messageOf } from "./errors.js";
import { bulkThrown, recordable } from "./recordable.js";

export type Ended =
  { ok: true; value: unknown } | { ok: false; error: unknown };

/** Overrides what is reported, never what the caller gets. A call that has `paused` comes back under its `callRef`. */
export type Classify = (
  ended: Ended,
) => { output: unknown } | { error: string } | { paused: true } | undefined;

export interface Recording {
  classify?: Classify;
  recordOutput?: (output: never) => unknown;
}

/**
 * How a call ended. At most one member is set; with none, the tool returned
 * `undefined`.
 */
export interface Outcome {
  /** The output as JSON text. */
  output?: string;
  /** The error's message. */
  failure?: string;
  /** Why a success has no output on record. */
  unstorable?: string;
  /** The tool has stopped to ask someone. */
  paused?: true;
}

function stored(output: unknown, stoppedEarly: boolean): Outcome {
  try {
    return {
      output: JSON.stringify(
        recordable(stoppedEarly ? { stoppedEarly, last: output } : output),
      ),
    };
  } catch (error) {
    return { unstorable: `it has no JSON form: ${messageOf(error)}` };
  }
}

export const failed = (error: unknown) => ({
  failure: messageOf(bulkThrown(error) ?? error),
});

/** The message is left out, since it may quote what `recordOutput` was there to hide. */
const HOOK_FAILED: Outcome = {
  unstorable: "the function that prepares it for the record threw",
};

/**
 * Describes how a call ended. It never throws or rejects, and returns a promise
 * only if `recordOutput` did.
 */
export function outcomeOf(
  ended: Ended,
  recording: Recording,
  stoppedEarly = false,
): Outcome | Promise<Outcome> {
  const { classify, recordOutput } = recording;
  try {
    const kept =
      classify?.(ended) ?? (ended.ok ? { output: ended.value } : ended);
    if ("paused" in kept) return kept;
    if ("error" in kept) return failed(kept.error);
    if (!recordOutput || (stoppedEarly && kept.output === undefined))
      return stored(kept.output, stoppedEarly);
    const output = recordOutput(kept.output as never);
    if (typeof (output as Promise<unknown> | undefined)?.then !== "function")
      return stored(output, stoppedEarly);
    return Promise.resolve(output).then(
      (value) => stored(value, stoppedEarly),
      () => HOOK_FAILED,
    );
  } catch {
    return ended.ok ? HOOK_FAILED : failed(ended.error);
  }
}
