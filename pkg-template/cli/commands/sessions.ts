import type { SessionQuery, SessionSummary } from "../../lib/index.js";
import { commandGroup, defineCommand } from "../command.js";
import {
  TARGET_HELP,
  targetOptions,
  withClient,
  withNamedGate,
} from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import {
  type Column,
  type Listing,
  printAsJson,
  printTable,
  readLimit,
  TABLE_ROWS,
} from "../listing.js";
import { print } from "../terminal.js";

const HELP = `Usage: governed-tools sessions list [--json] [options]
       governed-tools sessions close ID [options]

Lists sessions, newest first, or closes one, as the user whose key is in $${Variable.ApiKey}.
An administrator or an auditor sees all of them, and any other user their own.
A closed session takes no more calls, and its unused approvals end.

  --subject TEXT     those about this subject, such as a customer's id
  --on-behalf-of EMAIL
                     those that act for this person
  --user EMAIL       those that this user opened
  --agent NAME       those in which this agent made a call
  --status WORD      open or closed
  --limit NUMBER     default: ${TABLE_ROWS} for the table, and all for --json
  --json             print { sessions, prunedBefore }
${TARGET_HELP}`;

const COLUMNS: Column<SessionSummary>[] = [
  { heading: "OPENED", cell: ({ session }) => session.created_at },
  { heading: "SESSION", cell: ({ session }) => session.id },
  { heading: "STATUS", cell: ({ session }) => session.status },
  { heading: "USER", cell: ({ user }) => user },
  {
    heading: "SUBJECT",
    cell: ({ session }) => session.subject,
    isOptional: true,
  },
  {
    heading: "ON BEHALF OF",
    cell: ({ session }) => session.on_behalf_of,
    isOptional: true,
  },
  { heading: "AGENTS", cell: ({ agents }) => agents.join(", ") },
  { heading: "ALLOWED", cell: ({ allowed }) => `${allowed}` },
  { heading: "DENIED", cell: ({ denied }) => `${denied}` },
  { heading: "LABEL", cell: ({ session }) => session.label },
];

const text = { type: "string" } as const;

const list = defineCommand({
  help: HELP,
  options: {
    subject: text,
    "on-behalf-of": text,
    user: text,
    agent: text,
    status: text,
    limit: text,
    json: { type: "boolean" },
    ...targetOptions,
  },
  async run({ flags }) {
    const { subject, "on-behalf-of": onBehalfOf, user, agent, status } = flags;
    if (status !== undefined && status !== "open" && status !== "closed")
      throw new UsageError("--status must be open or closed");
    const query = { subject, onBehalfOf, user, agent, status } as SessionQuery;
    const limit = readLimit(flags.limit);
    await withClient(flags, (client) => {
      const sessions: Listing<SessionSummary> = {
        noun: "session",
        read: (page) => client.gate.sessions({ ...query, ...page }),
        limit,
      };
      return flags.json
        ? printAsJson(sessions)
        : printTable(sessions, COLUMNS, "--json");
    });
    return Exit.Ok;
  },
});

const close = defineCommand({
  help: HELP,
  options: targetOptions,
  operands: 1,
  async run({ flags, operands: [id] }) {
    if (!id)
      throw new UsageError(
        'give the session\'s id, which "sessions list" shows',
      );
    await withNamedGate(flags, (client) => client.proxy.closeSession(id));
    print(`Closed session ${id}.`);
    return Exit.Ok;
  },
});

export const command = commandGroup(HELP, { list, close });
