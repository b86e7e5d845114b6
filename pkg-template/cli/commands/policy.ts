import {
  applyPolicy,
  type Client,
  hashPolicy,
  type Policy,
  type PolicyChange,
} from "../../lib/index.js";
import { hashPaymentPolicy } from "../../lib/internal.js";
import { commandGroup, defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, type GateSettings } from "../config.js";
import { TARGET_HELP, targetOptions, withClient } from "../connect.js";
import { Variable } from "../environment.js";
import { describe, Exit, Failure } from "../failure.js";
import { readAnyKind, readToolPolicy } from "../file-kind.js";
import { checkHookSettings } from "../hook/settings.js";
import { checkMcpSettings } from "../mcp/settings.js";
import { checkSettings, type Findings, withoutSchema } from "../open-gate.js";
import { Mistake, type Setting } from "../settings.js";
import { counted, print, printJson, warn } from "../terminal.js";
import { isLocated, mistakeIn } from "../trace.js";
import { REPLAY_HELP, replay } from "./policy-replay.js";
import { TEST_HELP, test } from "./policy-test.js";

const CHECK_HELP = `Usage: governed-tools policy check [FILE...] [options]

Checks configs, tool policies and payment policies, without keys or a database.
With no FILE it checks the config and the files that it names.
It prints each policy's hash, which the calls and payments decided under it show.

  --json             print { ok, problems, warnings, hashes }
${CONFIG_HELP}

Exit codes: 0 no problem (there may be warnings), 1 a problem, 2 wrong usage or an unreadable file.`;

const APPLY_HELP = `Usage: governed-tools policy apply [FILE] [options]

Brings a gate or a MakerChecker server in line with a tool policy; with no FILE, the config's.
Needs an administrator's key in $${Variable.ApiKey}. For --dry-run an auditor's is enough.

  --dry-run          list the changes, and make none
  --prune            also remove the grants, limits, approval rules, conflicts and agents that it leaves out
  --json             print { dryRun, changes, skipped }
${TARGET_HELP}`;

interface PolicyHash {
  file: string;
  kind: "policy" | "payments";
  hash: string;
}

/** `excerpt` goes under the last problem. */
type FileFindings = Findings & { excerpt?: string[]; hashes?: PolicyHash[] };

function hashesOf({ policy, payments }: GateSettings): PolicyHash[] {
  const hashes: PolicyHash[] = [];
  if (policy) {
    const hash = hashPolicy(policy.value as Policy);
    hashes.push({ file: policy.file, kind: "policy", hash });
  }
  if (payments) {
    const hash = hashPaymentPolicy(withoutSchema(payments.value));
    hashes.push({ file: payments.file, kind: "payments", hash });
  }
  return hashes;
}

function describeHash({ file, kind, hash }: PolicyHash): string {
  const what = kind === "policy" ? "Policy" : "Payment policy";
  return `${what} hash of ${file}: ${hash}`;
}

async function findingsIn(
  file: string | undefined,
  configFlag: string | undefined,
): Promise<FileFindings> {
  try {
    const { gate, config } = readAnyKind(file, configFlag);
    const { problems, advice } = await checkSettings(gate);
    const inMcp = config?.at("mcp").given
      ? checkMcpSettings(config, gate.policy)
      : [];
    const inHook = config?.at("hook").given
      ? checkHookSettings(config, gate.policy)
      : [];
    return {
      problems: [...problems, ...inMcp, ...inHook],
      advice,
      hashes: hashesOf(gate),
    };
  } catch (error) {
    if (error instanceof Mistake)
      return { problems: [error.message], advice: [], excerpt: error.excerpt };
    throw error;
  }
}

const asWarning = (advice: string) => `warning: ${advice}`;

const check = defineCommand({
  help: CHECK_HELP,
  options: { json: { type: "boolean" }, ...configOption },
  operands: Number.POSITIVE_INFINITY,
  async run({ flags, operands }) {
    const files = operands.length > 0 ? operands : [undefined];
    const findings: FileFindings[] = [];
    for (const file of files)
      findings.push(await findingsIn(file, flags.config));
    const problems = findings.flatMap(({ problems }) => problems);
    const warnings = findings.flatMap(({ advice }) => advice);
    const ok = problems.length === 0;
    const shown = findings.flatMap(({ problems, excerpt = [] }) => [
      ...problems,
      ...excerpt,
    ]);
    const hashes = findings.flatMap(({ hashes = [] }) => hashes);
    if (flags.json) printJson({ ok, problems, warnings, hashes });
    else
      print(
        warnings.map(asWarning),
        ok ? [...hashes.map(describeHash), "No problems found."] : shown,
      );
    return ok ? Exit.Ok : Exit.Failed;
  },
});

/**
 * Returns what `--prune` would also do. `planned` holds the changes of a dry
 * run, which are still to be made.
 */
async function skippedRemovals(
  client: Client,
  policy: Policy,
  planned: PolicyChange[],
): Promise<PolicyChange[]> {
  const keyOf = ({ action, subject, removes }: PolicyChange) =>
    JSON.stringify([action, subject, removes]);
  const listed = new Set(planned.map(keyOf));
  try {
    const withPrune = await applyPolicy(client, policy, {
      dryRun: true,
      prune: true,
    });
    return withPrune.filter((change) => !listed.has(keyOf(change)));
  } catch (error) {
    // The policy is applied by now, so the command has not failed.
    warn(`warning: cannot list what --prune would remove: ${describe(error)}`);
    return [];
  }
}

function difference({ before, after }: PolicyChange): string[] {
  if (before === undefined) return [];
  return [`  - ${JSON.stringify(before)}`, `  + ${JSON.stringify(after)}`];
}

/** Prints the policy's warnings, or returns its first mistake. */
async function review(policy: Setting): Promise<Mistake | undefined> {
  try {
    warn((await checkSettings({ policy })).advice.map(asWarning));
    return undefined;
  } catch (error) {
    if (error instanceof Mistake) return error;
    throw error;
  }
}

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
    const policy = readToolPolicy(file, flags.config);
    // A rule may name an agent that only the target has, so a mistake stands only if there is no target to ask.
    let mistake = await review(policy);
    const { "dry-run": dryRun = false, prune = false } = flags;
    const { changes, skipped } = await withClient(flags, async (client) => {
      mistake = undefined;
      const wanted = policy.value as Policy;
      const changes = await applyPolicy(client, wanted, {
        dryRun,
        prune,
      }).catch((error) => {
        if (!isLocated(error)) throw error;
        if (error.code === "invalid_policy")
          throw mistakeIn(policy.at(...error.path), error);
        throw new Failure(
          Exit.Failed,
          policy.at(...error.path).mistake(error.problem).message,
        );
      });
      return {
        changes,
        skipped: prune
          ? []
          : await skippedRemovals(client, wanted, dryRun ? changes : []),
      };
    }).catch((error) => {
      throw mistake ?? error;
    });
    const total = counted(changes.length, "change");
    if (flags.json) printJson({ dryRun, changes, skipped });
    else if (changes.length === 0) print("Nothing to change.");
    else
      print(
        changes.flatMap((change) => [
          change.summary,
          ...(dryRun ? difference(change) : []),
        ]),
        dryRun ? `Dry run: ${total} not made.` : `Made ${total}.`,
      );
    if (skipped.length > 0) {
      const heading = `Skipped ${counted(skipped.length, "removal")} of what the policy leaves out. --prune would:`;
      warn(
        heading,
        skipped.map(({ summary }) => `  ${summary}`),
      );
    }
    return Exit.Ok;
  },
});

export const command = commandGroup(
  [CHECK_HELP, APPLY_HELP, TEST_HELP, REPLAY_HELP].join("\n\n"),
  {
    check,
    apply,
    test,
    replay,
  },
);
