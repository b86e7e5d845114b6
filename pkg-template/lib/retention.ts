import type { Gate, PruneReport } from "./gate.js";
import { handleOf, streamOf } from "./gate-http.js";

export interface RetentionReport {
  closedSessions: number;
  pruned: PruneReport;
  doubtsClock: boolean;
}

/**
 * Closes idle sessions, rolls over and prunes, as far as each is due. Resolves
 * to `null` if nothing is, or if it is another gate's turn. A chain is always
 * offered to `archive` under the same name: again if `hasFile` says that it is
 * missing, and once more before it is pruned.
 */
export async function applyRetention(
  gate: Gate,
  keepForMs: number,
  archive: (name: string, bundle: ReadableStream<Uint8Array>) => Promise<void>,
  hasFile: (name: string) => boolean,
): Promise<RetentionReport | null> {
  return handleOf(gate)?.applyRetention(
    keepForMs,
    async (name: string, bundle: Parameters<typeof streamOf>[0]) =>
      archive(name, streamOf(bundle)),
    hasFile,
  );
}
