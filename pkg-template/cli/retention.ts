/** The config's `retention`, under `serve`. The core says what is due. */

import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Gate } from "../lib/index.js";
import { applyRetention } from "../lib/internal.js";
import { archiveInFile } from "./archive-file.js";
import type { Config } from "./config.js";
import { describe } from "./failure.js";
import { syncFolderOf } from "./new-file.js";
import { counted, warn } from "./terminal.js";

const LOOK_EVERY_MS = 60_000;
const CLOCK_JUMPED =
  "the clock is far ahead of the chain's earlier events, so for a day only what was already old is closed or pruned";

/** Returns what to say of the round, or `undefined` if nothing was due. */
async function round(
  gate: Gate,
  { retention, root }: Config,
): Promise<string | undefined> {
  if (!retention) return undefined;
  const folder = root.fileNamed(retention.archiveTo);
  const steps: string[] = [];
  const hasFile = (name: string) => existsSync(join(folder, name));
  const report = await applyRetention(
    gate,
    retention.keepFor,
    async (name, bundle) => {
      const made = await mkdir(folder, { recursive: true, mode: 0o700 });
      if (made !== undefined) await syncFolderOf(resolve(made));
      const file = join(folder, name);
      // A chain is offered again before it is pruned.
      const isNew = !hasFile(name);
      const count = await archiveInFile(bundle, file, false);
      if (isNew) steps.push(`archived ${counted(count, "event")} in ${file}`);
    },
    hasFile,
  );
  if (report === null) return undefined;
  const { closedSessions, pruned, doubtsClock } = report;
  if (closedSessions > 0)
    steps.unshift(`closed ${counted(closedSessions, "idle session")}`);
  if (pruned.chains + pruned.events > 0)
    steps.push(
      `pruned ${counted(pruned.events, "event")} from before ${pruned.prunedBefore}`,
    );
  else
    steps.push(doubtsClock ? CLOCK_JUMPED : "nothing was old enough to prune");
  return steps.join("; ");
}

/**
 * Applies the retention of the config that `current` returns, until `signal`
 * is aborted. A round that is under way ends when its gate is closed.
 */
export function keepApplyingRetention(
  gate: Gate,
  current: () => Config,
  signal: AbortSignal,
): void {
  const look = async () => {
    if (signal.aborted) return;
    try {
      const done = await round(gate, current());
      if (done !== undefined) warn(`retention: ${done}`);
    } catch (error) {
      if (!signal.aborted)
        warn(
          `error: retention: ${describe(error)}`,
          "It is tried again within an hour.",
        );
    }
    setTimeout(look, LOOK_EVERY_MS).unref();
  };
  void look();
}
