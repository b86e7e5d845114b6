import type { Approval, PendingApproval } from "../../lib/index.js";
import { commandGroup, defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print, printJson } from "../terminal.js";

const HELP = `Usage: governed-tools approvals list [--json] [options]
       governed-tools approvals approve ID [--reason TEXT] [options]
       governed-tools approvals reject ID [--reason TEXT] [options]

Shows and decides what waits for a person, as the user whose key is in $${Variable.ApiKey}.

  --json             print { approvals }
  --reason TEXT      kept with the vote in the audit chain
${TARGET_HELP}`;

/** A MakerChecker server sends only the fields of `PendingApproval`. */
function entry(approval: PendingApproval | Approval): string[] {
  const { agent, input, requested_by, expires_at, cannot_decide } = approval as Partial<Approval>;
  const rows = {
    agent,
    arguments: JSON.stringify(input),
    requested: requested_by ? `${approval.requested_at} by ${requested_by}` : approval.requested_at,
    expires: expires_at,
    approvals: `${approval.approved_count ?? 0} of ${approval.required_approvals ?? 1}`,
    "not yours": cannot_decide,
  };
  const details = Object.entries(rows).flatMap(([label, text]) =>
    text ? [`  ${label.padEnd(10)} ${text}`] : [],
  );
  return [`${approval.id}  ${approval.flow} ${approval.step_key}`, ...details];
}

const list = defineCommand({
  help: HELP,
  options: { json: { type: "boolean" }, ...targetOptions },
  async run({ flags }) {
    const { approvals } = await withClient(flags, (client) => client.approvals.list());
    if (flags.json) printJson({ approvals });
    else if (approvals.length === 0) print("Nothing is waiting.");
    else print(...approvals.flatMap((approval) => ["", ...entry(approval)]).slice(1));
    return Exit.Ok;
  },
});

function vote(decision: "approved" | "rejected", done: string) {
  return defineCommand({
    help: HELP,
    options: { reason: { type: "string" }, ...targetOptions },
    operands: 1,
    async run({ flags, operands: [id] }) {
      if (id === undefined) throw new UsageError('give the approval\'s id, which "approvals list" shows');
      await withClient(flags, (client) => client.approvals.decide(id, decision, flags.reason));
      print(`Recorded your ${done} of ${id}.`);
      return Exit.Ok;
    },
  });
}

export const command = commandGroup(HELP, {
  list,
  approve: vote("approved", "approval"),
  reject: vote("rejected", "rejection"),
});
