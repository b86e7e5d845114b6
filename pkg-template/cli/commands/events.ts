import { once } from "node:events";
import { existsSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ApiError,
  type Client,
  type EventPage,
  GovernedToolsError,
} from "../../lib/index.js";
import { defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { describe, Exit, UsageError } from "../failure.js";
import { counted, visible, warn } from "../terminal.js";
import { readText } from "../text-file.js";

const HELP = `Usage: governed-tools events [--follow] [options]

Prints every event of the chain, oldest first and one JSON object to a line, with no private value.
Needs an administrator's or an auditor's key in $${Variable.ApiKey}.

  -f, --follow       go on printing new events, until it is stopped
  --cursor CURSOR    begin after this cursor, or after the event with this seq
  --cursor-file FILE begin after the cursor in this file, if there is one, and keep it up to date
${TARGET_HELP}`;

const PAGE_ENTRIES = 200;
const POLL_MS = 1_000;

/** Resolves to whether the reader has taken the lines. */
function printed({ items }: EventPage): Promise<boolean> {
  const text = items.map((event) => `${visible(JSON.stringify(event))}\n`);
  return new Promise((resolve) =>
    process.stdout.write(text.join(""), (error) => resolve(!error)),
  );
}

/** A crash leaves the earlier cursor, so events may repeat but are never skipped. */
async function saveCursor(file: string, cursor: string): Promise<void> {
  await writeFile(`${file}.partial`, `${cursor}\n`, { flush: true });
  await rename(`${file}.partial`, file);
}

/** A gate that restarts or is busy comes back. One that refuses would refuse again. */
function isPassing(error: unknown): boolean {
  if (error instanceof ApiError)
    return error.status === 429 || error.status >= 500;
  return !(error instanceof GovernedToolsError) || error.code === "timeout";
}

/** Yields pages until the feed is at its end, or with `stop` until that is aborted. */
async function* pages(
  client: Client,
  from: string | undefined,
  stop: AbortSignal | undefined,
): AsyncGenerator<EventPage> {
  let cursor = from ?? null;
  let isReached: boolean | undefined;
  while (!stop?.aborted) {
    const page = await client.gate
      .events({ cursor, limit: PAGE_ENTRIES }, stop && { signal: stop })
      .catch((error) => {
        if (stop?.aborted) return undefined;
        if (!stop || isReached === undefined || !isPassing(error)) throw error;
        if (isReached) warn(`warning: ${describe(error)}; trying again`);
        return undefined;
      });
    isReached = page !== undefined;
    if (page && page.next !== cursor) {
      cursor = page.next;
      yield page;
    }
    if (page?.hasMore) continue;
    if (!stop) return;
    await sleep(POLL_MS, undefined, { signal: stop }).catch(() => {});
  }
}

function untilSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"])
    void once(process, name).then(() => stop.abort());
  return stop.signal;
}

export const command = defineCommand({
  help: HELP,
  options: {
    follow: { type: "boolean", short: "f" },
    cursor: { type: "string" },
    "cursor-file": { type: "string" },
    ...targetOptions,
  },
  async run({ flags }) {
    const file = flags["cursor-file"];
    if (file !== undefined && flags.cursor !== undefined)
      throw new UsageError("give --cursor or --cursor-file, not both");
    let cursor =
      file && existsSync(file) ? readText(file).trim() : flags.cursor;
    const stop = flags.follow ? untilSignal() : undefined;
    await withClient(flags, async (client) => {
      for await (const page of pages(client, cursor, stop)) {
        if (page.missed > 0)
          warn(
            `warning: skipping ${counted(page.missed, "event")} that a prune has deleted, from before ${page.prunedBefore}; see the archives`,
          );
        if (!(await printed(page))) return;
        cursor = page.next;
        if (file) await saveCursor(file, cursor);
      }
    });
    if (!file && cursor) warn(`To go on from here: --cursor ${cursor}`);
    return Exit.Ok;
  },
});
