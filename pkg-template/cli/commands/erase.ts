import { defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withNamedGate } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print } from "../terminal.js";

const HELP = `Usage: governed-tools erase --session ID --reason TEXT [options]

Deletes a closed session's private data for good, as the administrator whose key is in $${Variable.ApiKey}.
The audit chain, the session's label and every total stay.

  --session ID       the session
  --reason TEXT      why; kept in the audit chain, so name no person in it
${TARGET_HELP}`;

export const command = defineCommand({
  help: HELP,
  options: {
    session: { type: "string" },
    reason: { type: "string" },
    ...targetOptions,
  },
  async run({ flags }) {
    const { session: sessionId, reason } = flags;
    if (sessionId === undefined) throw new UsageError("give --session ID");
    if (reason === undefined)
      throw new UsageError("give --reason TEXT, to say why");
    await withNamedGate(flags, (client) =>
      client.gate.erase({ sessionId }, reason),
    );
    print(`Erased the private data of session ${sessionId}.`);
    return Exit.Ok;
  },
});
