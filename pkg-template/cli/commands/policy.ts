import { applyPolicy, type Policy } from "../../lib/index.js";
import { commandGroup, defineCommand } from "../command.js";
import { CONFIG_HELP, configOption } from "../config.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { readAnyKind } from "../file-kind.js";
import { readMcpSettings } from "../mcp/settings.js";
import { checkSettings, traced } from "../open-gate.js";
import { Mistake, type Setting } from "../settings.js";
import { counted, print, printJson } from "../terminal.js";

const CHECK_HELP = `Usage: governed-tools policy check [FILE...] [options]

Checks configs, tool policies and payment policies, without keys or a database.
With no FILE it checks the config and the files that it names.

  --json             print { ok, problems }
${CONFIG_HELP}

Exit codes: 0 no problem, 1 a mistake or a warning, 2 wrong usage or an unreadable file.`;

const APPLY_HELP = `Usage: governed-tools policy apply [FILE] [options]

Brings a gate or a MakerChecker server in line with a tool policy; with no FILE, the config's.
Needs an administrator's key in $${Variable.ApiKey}.

  --dry-run          list the changes, and make none
  --prune            also remove the grants, limits, approval rules, conflicts and agents that it leaves out
  --json             print { dryRun, changes }
${TARGET_HELP}`;

function problemsIn(file: string | undefined, configFlag: string | undefined): string[] {
  try {
    const { gate, mcp } = readAnyKind(file, configFlag);
    return [...checkSettings(gate), ...(mcp?.given ? mcpProblems(mcp, gate.policy) : [])];
  } catch (error) {
    if (error instanceof Mistake) return [error.message];
    throw error;
  }
}

/** Names that the policy lacks, each of which would deny every call that uses it. */
function mcpProblems(mcp: Setting, policy: Setting | undefined): string[] {
  const { agentName, skillRefs } = readMcpSettings(mcp);
  const undeclared = (use: Setting, list: string, name: string) =>
    policy && !policy.at(list, name).given
      ? [use.mistake(`"${name}" is not declared in the policy's ${list}`).message]
      : [];
  return [
    ...undeclared(mcp.at("agent"), "agents", agentName),
    ...[...skillRefs].flatMap(([tool, skillRef]) => undeclared(mcp.at("tools", tool), "skills", skillRef)),
  ];
}

const check = defineCommand({
  help: CHECK_HELP,
  options: { json: { type: "boolean" }, ...configOption },
  operands: Number.POSITIVE_INFINITY,
  async run({ flags, operands }) {
    const files = operands.length > 0 ? operands : [undefined];
    const problems = files.flatMap((file) => problemsIn(file, flags.config));
    const ok = problems.length === 0;
    if (flags.json) printJson({ ok, problems });
    else print(...(ok ? ["No problems found."] : problems));
    return ok ? Exit.Ok : Exit.Failed;
  },
});

const apply = defineCommand({
  help: APPLY_HELP,
  options: {
    "dry-run": { type: "boolean" },
    prune: { type: "boolean" },
    json: { type: "boolean" },
    ...targetOptions,
  },
  operands: 1,
  async run({ flags, operands: [file] }) {
    const { policy } = readAnyKind(file, flags.config).gate;
    if (!policy) {
      throw new UsageError(
        `${file ?? "the config"} holds no tool policy; a payment policy takes effect when a gate starts`,
      );
    }
    checkSettings({ policy });
    const { "dry-run": dryRun = false, prune = false } = flags;
    const changes = await withClient(flags, (client) =>
      applyPolicy(client, policy.value as Policy, { dryRun, prune }).catch((error) => {
        // The file is sound by now, so this is the target's refusal.
        const refusal = traced(error, policy);
        throw refusal instanceof Mistake ? new Failure(Exit.Failed, refusal.message) : error;
      }),
    );
    const total = counted(changes.length, "change");
    if (flags.json) printJson({ dryRun, changes });
    else if (changes.length === 0) print("Nothing to change.");
    else
      print(
        ...changes.map(({ summary }) => summary),
        dryRun ? `Dry run: ${total} not made.` : `Made ${total}.`,
      );
    return Exit.Ok;
  },
});

export const command = commandGroup(`${CHECK_HELP}\n\n${APPLY_HELP}`, { check, apply });
