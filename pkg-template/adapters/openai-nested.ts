// Learns whether the agent behind `asTool()` has stopped for an approval. The tool then returns as if it had finished,
// and is called again when the run is resumed. The SDK tells only its own runner, so `Runner.run` is watched.
// What it is given and what it returns stays the same.
import { getCurrentSpan, Runner, type Span } from "@openai/agents";

/**
 * The runs are keyed by the span under which a run began, since each governed
 * call has its own.
 */
const runs = new WeakMap<Span, ReturnType<Runner["run"]>>();
let watching = false;

export function watchNestedRuns(): void {
  if (watching) return;
  watching = true;
  const { run } = Runner.prototype;
  Runner.prototype.run = function (...given) {
    const span = getCurrentSpan();
    const result = run.apply(this, given);
    if (span) runs.set(span, result);
    return result;
  };
}

/**
 * Returns whether the last run that began under `span` waits for an approval.
 */
export async function isWaitingForApproval(span: Span): Promise<boolean> {
  const result = await runs.get(span)?.catch(() => undefined);
  return Boolean(result?.interruptions?.length);
}
