import { once } from "node:events";
import { asEscapes } from "../../common/escapes.js";
import type {
  CallOutcome,
  CallQuery,
  CallSummary,
  Client,
} from "../../lib/index.js";
import {
  CALLS_CSV_HEADER,
  callCsvRow,
  spellOutForeignLetters,
} from "../../lib/internal.js";
import { defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { codeOf, Exit, UsageError } from "../failure.js";
import { instant } from "../instant.js";
import { table } from "../table.js";
import { print, visible, warn } from "../terminal.js";

const TABLE_ROWS = 50;
const PAGE_ENTRIES = 200;
const CELL_CHARACTERS = 60;
/** The outcomes are keys, so that the compiler finds one that is missing. */
const OUTCOMES: Record<CallOutcome, true> = {
  succeeded: true,
  failed: true,
  unrecorded: true,
  paused: true,
  released: true,
  denied: true,
  asked: true,
};

const HELP = `Usage: governed-tools calls [--json | --csv] [options]

Lists tool calls, newest first, as the user whose key is in $${Variable.ApiKey}.
An administrator or an auditor sees all of them, and any other user those of their own sessions.

  --agent NAME
  --skill REF
  --outcome WORD     succeeded, failed, unrecorded, paused, released, denied or asked
  --rule ID          those that this rule denied, held or observed
  --session ID
  --from TIME        at this time or later: 2030-01-16T12:00:00Z, or a date in UTC
  --to TIME          before this time
  --limit NUMBER     default: ${TABLE_ROWS} for the table, and all for --json and --csv
  --json             print { calls }
  --csv              print CSV for a spreadsheet
${TARGET_HELP}`;

function readOutcome(text: string): CallOutcome {
  if (Object.hasOwn(OUTCOMES, text)) return text as CallOutcome;
  throw new UsageError(
    `--outcome must be one of ${Object.keys(OUTCOMES).join(", ")}`,
  );
}

function readLimit(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new UsageError("--limit must be a whole number from 1");
}

/** Yields at least one page, which may be empty. */
async function* pagesOf(
  client: Client,
  query: CallQuery,
  most: number,
): AsyncGenerator<CallSummary[]> {
  let [cursor, left]: [string | null, number] = [null, most];
  do {
    const { items, next } = await client.gate.calls({
      ...query,
      cursor,
      limit: Math.min(left, PAGE_ENTRIES),
    });
    yield items;
    cursor = next;
    left -= items.length;
  } while (cursor !== null && left > 0);
}

/** Waits for a slow reader, so that memory stays flat. */
async function write(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

async function printCsv(pages: AsyncIterable<CallSummary[]>): Promise<void> {
  let header = CALLS_CSV_HEADER;
  for await (const calls of pages) {
    await write(header + calls.map(callCsvRow).join(""));
    header = "";
  }
}

/** Prints one call on each line. */
async function printAsJson(pages: AsyncIterable<CallSummary[]>): Promise<void> {
  let count = 0;
  const opening = '{"calls":[';
  for await (const calls of pages) {
    await write(
      calls
        .map(
          (call) =>
            `${count++ ? "," : opening}\n${visible(JSON.stringify(call))}`,
        )
        .join(""),
    );
  }
  await write(`${count ? "\n" : opening}]}\n`);
}

const brief = (text: string): string =>
  text.length > CELL_CHARACTERS
    ? `${text.slice(0, CELL_CHARACTERS - 1)}…`
    : text;

async function printTable(
  pages: AsyncIterable<CallSummary[]>,
  most: number,
): Promise<void> {
  const rows: string[][] = [];
  for await (const calls of pages) {
    for (const {
      at,
      sessionId,
      agent,
      skill,
      outcome,
      code,
      ruleId,
      input,
      inputDiffers,
      standIns = [],
    } of calls) {
      const marks = [
        inputDiffers && "ran with other arguments",
        standIns.length > 0 && `stand-in for ${standIns.join(" and ")}`,
      ];
      const why = [code, ruleId, marks.filter(Boolean).join("; ")]
        .filter(Boolean)
        .join(" ");
      const shownInput = input
        ? spellOutForeignLetters(JSON.stringify(input), asEscapes)
        : "";
      rows.push(
        [at, sessionId, agent, skill, outcome, why, shownInput].map(brief),
      );
    }
  }
  if (rows.length === 0) return print("No call matches.");
  const heading = [
    "TIME",
    "SESSION",
    "AGENT",
    "SKILL",
    "OUTCOME",
    "WHY",
    "ARGUMENTS",
  ];
  for (const line of table([heading, ...rows.slice(0, most)])) print(line);
  if (rows.length > most)
    warn(
      `These are the newest ${most}. --limit shows more, and --csv or --json all.`,
    );
}

const text = { type: "string" } as const;

export const command = defineCommand({
  help: HELP,
  options: {
    agent: text,
    skill: text,
    outcome: text,
    rule: text,
    session: text,
    from: text,
    to: text,
    limit: text,
    json: { type: "boolean" },
    csv: { type: "boolean" },
    ...targetOptions,
  },
  async run({ flags }) {
    if (flags.json && flags.csv)
      throw new UsageError("give --json or --csv, not both");
    const {
      agent,
      skill,
      outcome,
      rule: ruleId,
      session: sessionId,
      from,
      to,
    } = flags;
    const query = {
      agent,
      skill,
      outcome: outcome && readOutcome(outcome),
      ruleId,
      sessionId,
      from: from && instant(from),
      to: to && instant(to),
    } as CallQuery;
    const limit =
      flags.limit === undefined ? undefined : readLimit(flags.limit);
    const listed = withClient(flags, (client) => {
      if (flags.csv) return printCsv(pagesOf(client, query, limit ?? Infinity));
      if (flags.json)
        return printAsJson(pagesOf(client, query, limit ?? Infinity));
      const rows = limit ?? TABLE_ROWS;
      // One call more than the table holds shows whether there are others.
      return printTable(pagesOf(client, query, rows + 1), rows);
    });
    await listed.catch((error) => {
      // A reader such as `head` has had enough.
      if (codeOf(error) !== "EPIPE") throw error;
    });
    return Exit.Ok;
  },
});
