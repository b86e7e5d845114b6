import type { PaymentSettlement } from "../../lib/index.js";
import { commandGroup, defineCommand } from "../command.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { print } from "../terminal.js";

const HELP = `Usage: governed-tools payments settle REQUEST_HASH --execution-ref REF --reason TEXT [options]
       governed-tools payments settle REQUEST_HASH --not-executed --reason TEXT [options]

Ends a payment whose outcome is unknown, as the administrator whose key is in $${Variable.ApiKey}.
First look in KeeperHub for a run whose input has this sbo3l_request_hash.

  --execution-ref REF
                     the run that made the payment, as kh-ID or its bare id
  --not-executed     no run made it, so its budget is given back
  --reason TEXT      how you know; kept in the audit chain
${TARGET_HELP}`;

function settlementOf(
  executionRef: string | undefined,
  notExecuted: boolean | undefined,
): PaymentSettlement {
  if (executionRef !== undefined && !notExecuted) return { executionRef };
  if (executionRef === undefined && notExecuted) return { executed: false };
  throw new UsageError("give either --execution-ref REF or --not-executed");
}

const settle = defineCommand({
  help: HELP,
  options: {
    "execution-ref": { type: "string" },
    "not-executed": { type: "boolean" },
    reason: { type: "string" },
    ...targetOptions,
  },
  operands: 1,
  async run({ flags, operands: [requestHash] }) {
    if (requestHash === undefined)
      throw new UsageError(
        "give the payment's request hash, which its error shows",
      );
    const settlement = settlementOf(
      flags["execution-ref"],
      flags["not-executed"],
    );
    const { reason } = flags;
    if (reason === undefined)
      throw new UsageError("give --reason TEXT, to say how you know");
    await withClient(flags, (client) =>
      client.gate.settlePayment(requestHash, settlement, reason),
    );
    const outcome =
      "executionRef" in settlement
        ? "executed"
        : "not executed, and gave its budget back";
    print(`Settled ${requestHash} as ${outcome}.`);
    return Exit.Ok;
  },
});

export const command = commandGroup(HELP, { settle });
