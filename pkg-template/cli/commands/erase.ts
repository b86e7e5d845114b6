import { defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withNamedGate } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print } from "../terminal.js";

const HELP = `Usage: governed-tools erase (--session ID | --subject TEXT) --reason TEXT [options]

Deletes private data for good, as the administrator whose key is in $${Variable.ApiKey}.
Sessions that are still open are closed first. The audit chain and every total stay.

  --session ID       one session
  --subject TEXT     every session that was opened with exactly this subject
  --reason TEXT      why; kept in the audit chain, so name no person in it
${TARGET_HELP}`;

function targetOf(sessionId?: string, subject?: string) {
  if (subject === undefined && sessionId !== undefined) return { sessionId };
  if (sessionId === undefined && subject !== undefined) return { subject };
  throw new UsageError("give --session ID or --subject TEXT, but not both");
}

export const command = defineCommand({
  help: HELP,
  options: {
    session: { type: "string" },
    subject: { type: "string" },
    reason: { type: "string" },
    ...targetOptions,
  },
  async run({ flags }) {
    const target = targetOf(flags.session, flags.subject);
    const { reason } = flags;
    if (reason === undefined)
      throw new UsageError("give --reason TEXT, to say why");
    const { sessions, eventsOnChain } = await withNamedGate(flags, (client) =>
      client.gate.erase(target, reason),
    );
    if ("sessionId" in target) {
      print(`Erased the private data of session ${target.sessionId}.`);
    } else if (sessions === 0) {
      print(
        "Nothing to erase: no session has exactly that subject, or each is already erased or pruned.",
      );
    } else {
      const noun = sessions === 1 ? "session" : "sessions";
      print(`Erased the private data of ${sessions} ${noun}.`);
    }
    if (eventsOnChain !== undefined) {
      const events = eventsOnChain === 1 ? "event has" : "events have";
      print(
        `Not erased: ${eventsOnChain} ${events} values on the audit chain. A rollover and then a prune remove them from the store. Archives and exports keep them.`,
      );
    }
    return Exit.Ok;
  },
});
