import { asEscapes } from "../../common/escapes.js";
import { EXPIRIES } from "../../common/expiries.js";
import {
  type Approval,
  type Client,
  GovernedToolsError,
  type PendingApproval,
} from "../../lib/index.js";
import { spellOutForeignLetters } from "../../lib/internal.js";
import { commandGroup, defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print } from "../terminal.js";

const HELP = `Usage: governed-tools approvals list [--json] [options]
       governed-tools approvals show ID [--json] [options]
       governed-tools approvals approve ID [--reason TEXT] [options]
       governed-tools approvals reject ID [--reason TEXT] [options]
       governed-tools approvals withdraw ID [--reason TEXT] [options]

Shows and decides what waits for a person, as the user whose key is in $${Variable.ApiKey}.
"show" gives one request in any state, and says why it has expired if it has.
"withdraw" ends a request that is waiting, or one that is approved and not yet used.

  --json             print { approvals }, or with "show" { approval }
  --reason TEXT      kept in the audit chain
${TARGET_HELP}`;

const PAGE_ROWS = 200;

const linkInWords = ([path, target]: [string, string | null]): string =>
  `${JSON.stringify(path)} ${target === null ? "could not be read, and may be a link" : `is a link to ${JSON.stringify(target)}`}`;

/** A MakerChecker server sends only the fields of `PendingApproval`. */
function entry(approval: PendingApproval | Approval): string[] {
  const { agent, input, links, requested_by, expires_at, cannot_decide } =
    approval as Partial<Approval>;
  const { status = "pending", expiry_cause } = approval as Partial<Approval>;
  const { on_behalf_of, subject } = approval as Partial<Approval>;
  const exact = [
    JSON.stringify(input) ?? "",
    Object.entries(links ?? {})
      .map(linkInWords)
      .join("; "),
    on_behalf_of ?? "",
    subject ?? "",
  ];
  const marked = exact.map((text) => spellOutForeignLetters(text, asEscapes));
  const rows = {
    status:
      status !== "pending" &&
      (expiry_cause ? `${status}. ${EXPIRIES[expiry_cause]}.` : status),
    agent,
    "acts for": marked[2],
    subject: marked[3],
    arguments: marked[0],
    links: marked[1],
    careful:
      marked.join() !== exact.join() &&
      "a word mixes scripts, and may pass for another; its odd letters are spelled out",
    requested: requested_by
      ? `${approval.requested_at} by ${requested_by}`
      : approval.requested_at,
    expires: expires_at,
    approvals: `${approval.approved_count ?? 0} of ${approval.required_approvals ?? 1}`,
    "not yours": status === "pending" && cannot_decide,
  };
  const details = Object.entries(rows).flatMap(([label, text]) =>
    text ? [`  ${label.padEnd(10)} ${text}`] : [],
  );
  return [
    `${approval.id}  ${approval.flow} ${spellOutForeignLetters(approval.step_key, asEscapes)}`,
    ...details,
  ];
}

/** Yields every pending approval, oldest first, a page at a time. */
async function* pendingPages(
  client: Client,
): AsyncGenerator<(PendingApproval | Approval)[]> {
  let cursor: string | undefined;
  try {
    do {
      const { items, next } = await client.gate.approvals({
        status: "pending",
        cursor,
        limit: PAGE_ROWS,
      });
      yield items;
      cursor = next ?? undefined;
    } while (cursor !== undefined);
  } catch (error) {
    if (
      !(error instanceof GovernedToolsError && error.code === "gate_required")
    )
      throw error;
    // A MakerChecker server has no paged list.
    yield (await client.approvals.list()).approvals;
  }
}

async function printPending(client: Client): Promise<void> {
  let printed = 0;
  for await (const page of pendingPages(client)) {
    for (const approval of page)
      print(printed++ === 0 ? [] : "", entry(approval));
  }
  if (printed === 0) print("Nothing is waiting.");
}

/** The escapes leave the parsed value as it was. */
function printAsJson(value: object): void {
  print(
    spellOutForeignLetters(JSON.stringify(value, null, 2), asEscapes).split(
      "\n",
    ),
  );
}

async function printPendingAsJson(client: Client): Promise<void> {
  const approvals = [];
  for await (const page of pendingPages(client)) approvals.push(...page);
  printAsJson({ approvals });
}

const list = defineCommand({
  help: HELP,
  options: { json: { type: "boolean" }, ...targetOptions },
  async run({ flags }) {
    await withClient(flags, flags.json ? printPendingAsJson : printPending);
    return Exit.Ok;
  },
});

const NO_ID = 'give the approval\'s id, which "approvals list" shows';

const show = defineCommand({
  help: HELP,
  options: { json: { type: "boolean" }, ...targetOptions },
  operands: 1,
  async run({ flags, operands: [id] }) {
    if (id === undefined) throw new UsageError(NO_ID);
    const { approval } = await withClient(flags, (client) =>
      client.approvals.get(id),
    );
    if (flags.json) printAsJson({ approval });
    else print(entry(approval));
    return Exit.Ok;
  },
});

/** Makes a command that does one thing, called `noun`, to one approval. */
function action(
  noun: string,
  act: (client: Client, id: string, reason?: string) => Promise<unknown>,
) {
  return defineCommand({
    help: HELP,
    options: { reason: { type: "string" }, ...targetOptions },
    operands: 1,
    async run({ flags, operands: [id] }) {
      if (id === undefined) throw new UsageError(NO_ID);
      await withClient(flags, (client) => act(client, id, flags.reason));
      print(`Recorded your ${noun} of ${id}.`);
      return Exit.Ok;
    },
  });
}

export const command = commandGroup(HELP, {
  list,
  show,
  approve: action("approval", ({ approvals }, id, reason) =>
    approvals.decide(id, "approved", reason),
  ),
  reject: action("rejection", ({ approvals }, id, reason) =>
    approvals.decide(id, "rejected", reason),
  ),
  withdraw: action("withdrawal", ({ approvals }, id, reason) =>
    approvals.withdraw(id, reason),
  ),
});
