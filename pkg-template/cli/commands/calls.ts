import type { CallOutcome, CallQuery, CallSummary } from "../../lib/index.js";
import { CALLS_CSV_HEADER, callCsvRow } from "../../lib/internal.js";
import { defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { instant } from "../instant.js";
import {
  type Column,
  type Listing,
  printAsJson,
  printStream,
  printTable,
  readLimit,
  TABLE_ROWS,
} from "../listing.js";

/** This many digits tell one policy from another. --json and --csv have all. */
const POLICY_HASH_DIGITS = 12;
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

  --subject TEXT     those of sessions about this subject, such as a customer's id
  --on-behalf-of EMAIL
                     those of sessions that act for this person
  --user EMAIL       those that this user's key made
  --agent NAME
  --skill REF
  --outcome WORD     succeeded, failed, unrecorded, paused, released, denied or asked
  --rule ID          those that this rule denied, held or observed
  --session ID
  --from TIME        at this time or later: 2030-01-16T12:00:00Z, or a date in UTC
  --to TIME          before this time
  --limit NUMBER     default: ${TABLE_ROWS} for the table, and all for --json and --csv
  --json             print { calls, prunedBefore }
  --csv              print CSV for a spreadsheet
${TARGET_HELP}`;

function readOutcome(text: string): CallOutcome {
  if (Object.hasOwn(OUTCOMES, text)) return text as CallOutcome;
  throw new UsageError(
    `--outcome must be one of ${Object.keys(OUTCOMES).join(", ")}`,
  );
}

function why({ code, ruleId, inputDiffers, standIns = [] }: CallSummary) {
  const marks = [
    inputDiffers && "ran with other arguments",
    standIns.length > 0 && `stand-in for ${standIns.join(" and ")}`,
  ];
  return [code, ruleId, marks.filter(Boolean).join("; ")]
    .filter(Boolean)
    .join(" ");
}

const COLUMNS: Column<CallSummary>[] = [
  { heading: "TIME", cell: (call) => call.at },
  { heading: "SESSION", cell: (call) => call.sessionId },
  { heading: "USER", cell: (call) => call.user },
  { heading: "SUBJECT", cell: (call) => call.subject, isOptional: true },
  {
    heading: "ON BEHALF OF",
    cell: (call) => call.onBehalfOf,
    isOptional: true,
  },
  { heading: "AGENT", cell: (call) => call.agent },
  { heading: "SKILL", cell: (call) => call.skill },
  { heading: "OUTCOME", cell: (call) => call.outcome },
  { heading: "WHY", cell: why },
  {
    heading: "APPROVERS",
    cell: (call) => call.approvers?.join(", "),
    isOptional: true,
  },
  {
    heading: "POLICY",
    cell: (call) => call.policyHash?.slice(0, POLICY_HASH_DIGITS),
    isOptional: true,
  },
  { heading: "ARGUMENTS", cell: ({ input }) => input && JSON.stringify(input) },
];

const text = { type: "string" } as const;

export const command = defineCommand({
  help: HELP,
  options: {
    subject: text,
    "on-behalf-of": text,
    user: text,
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
    const query = {
      subject: flags.subject,
      onBehalfOf: flags["on-behalf-of"],
      user: flags.user,
      agent: flags.agent,
      skill: flags.skill,
      outcome: flags.outcome && readOutcome(flags.outcome),
      ruleId: flags.rule,
      sessionId: flags.session,
      from: flags.from && instant(flags.from),
      to: flags.to && instant(flags.to),
    } as CallQuery;
    const limit = readLimit(flags.limit);
    await withClient(flags, (client) => {
      const calls: Listing<CallSummary> = {
        noun: "call",
        read: (page) => client.gate.calls({ ...query, ...page }),
        limit,
        span: query,
      };
      if (flags.csv) return printStream(calls, CALLS_CSV_HEADER, callCsvRow);
      if (flags.json) return printAsJson(calls);
      return printTable(calls, COLUMNS, "--csv or --json");
    });
    return Exit.Ok;
  },
});
