import { defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, loadConfig } from "../config.js";
import { codeOf, describe, Exit, Failure, UsageError } from "../failure.js";
import { instant } from "../instant.js";
import { visitGate } from "../open-gate.js";
import { counted, print } from "../terminal.js";

const HELP = `Usage: governed-tools store prune --before TIME [options]

Deletes the archived chains that closed before then from the config's database, with their private values.
What is still live stays. Gates may keep running. If this is interrupted, run it again.

  --before TIME      a date, which is its first instant in UTC, or an RFC 3339 time
${CONFIG_HELP}`;

const BEFORE = "give --before as 2030-01-16 or 2030-01-16T12:00:00Z";

export const command = defineCommand({
  help: HELP,
  options: { before: { type: "string" }, ...configOption },
  async run({ flags: { before, config } }) {
    if (before === undefined) throw new UsageError(BEFORE);
    const { gate, close } = await visitGate(
      loadConfig(config),
      "prune the gate in its own process",
    );
    try {
      const { chains, events, prunedBefore } = await gate.prune({
        before: instant(before),
      });
      print(
        chains + events > 0
          ? `Pruned ${counted(chains, "chain")}, and deleted ${counted(events, "event")}.`
          : 'Nothing was pruned: the database holds no archived chain that closed before then. "store rollover" closes one.',
        prunedBefore === null
          ? []
          : `What ended before ${prunedBefore} is only in the archives.`,
      );
      return Exit.Ok;
    } catch (error) {
      if (codeOf(error) === "invalid_option") throw new UsageError(BEFORE);
      throw new Failure(Exit.Failed, describe(error));
    } finally {
      await close();
    }
  },
});
