import { type Command, defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withOperator } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print, printJson } from "../terminal.js";

const HELP = `Usage: governed-tools freeze --reason TEXT [options]
       governed-tools unfreeze --reason TEXT [options]
       governed-tools freeze --status [options]

A frozen gate denies every tool call and payment, approved ones too, and still takes the records of calls
under way. It binds every gate on the database. Needs an administrator's key in $${Variable.ApiKey},
unless the config's database has no users.

  --reason TEXT      kept in the audit chain, and shown to every user
  --status           change nothing, and say whether the gate is frozen; any user's key will do
  --json             print { frozen }
${TARGET_HELP}`;

function commandTo(action: "freeze" | "unfreeze"): Command {
  return defineCommand({
    help: HELP,
    options: {
      reason: { type: "string" },
      status: { type: "boolean" },
      json: { type: "boolean" },
      ...targetOptions,
    },
    operands: 1,
    async run({ flags, operands }) {
      // In an emergency the reason may well be typed without its flag.
      const reason = flags.reason ?? operands[0];
      if (flags.status && reason !== undefined)
        throw new UsageError("--status changes nothing, so it takes no reason");
      if (!flags.status && !reason)
        throw new UsageError("say why, with --reason TEXT");
      const { frozen } = await withOperator(flags, ({ gate }) =>
        reason ? gate[action](reason) : gate.status(),
      );
      if (flags.json) printJson({ frozen });
      else if (frozen)
        print(
          `The gate is frozen since ${frozen.at}, by ${frozen.by}: ${frozen.reason ?? "(redacted)"}`,
        );
      else print("The gate is not frozen.");
      return Exit.Ok;
    },
  });
}

export const freeze = commandTo("freeze");
export const unfreeze = commandTo("unfreeze");
