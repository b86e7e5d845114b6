import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import {
  type Policy,
  type ReplayChange,
  type ReplayReport,
  replayPolicy,
} from "../../lib/index.js";
import { defineCommand } from "../command.js";
import {
  CONFIG_HELP,
  configOption,
  findConfig,
  loadConfig,
} from "../config.js";
import { Exit, UsageError } from "../failure.js";
import { chunksOf } from "../file-chunks.js";
import { readToolPolicy } from "../file-kind.js";
import { checkSettings, visitGate } from "../open-gate.js";
import { progressBar } from "../progress.js";
import { counted, print, printJson, warn } from "../terminal.js";
import { readText } from "../text-file.js";

export const REPLAY_HELP = `Usage: governed-tools policy replay POLICY [--from BUNDLE]... [options]

Decides the recorded calls again under POLICY, each at its recorded time, and reports by rule what
would be decided differently. It changes nothing.

  --from BUNDLE      a bundle from "export --reveal", a folder from "export --reveal --out-dir",
                     or "-" for standard input; give several oldest first; default: the config's database
  --key FILE         the public key that must have signed one of the bundles
  --json             print { calls, unchanged, unseen, wouldDeny, wouldHold, wouldAllow, changes }
${CONFIG_HELP}

Exit codes: 0 replayed, 1 the record does not verify, 2 wrong usage or a mistake in a file.`;

const WAS = { allow: "Allowed calls", ask: "Held calls", deny: "Denied calls" };
const WOULD = { allow: "allow", ask: "hold for approval", deny: "deny" };

/** The names that the command gives to bundles sort oldest first. */
function bundlesAt(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => name.endsWith(".json"));
  if (names.length === 0) throw new UsageError(`${path} holds no bundle`);
  return names.sort().map((name) => join(path, name));
}

async function fromBundles(
  policy: Policy,
  paths: string[],
  keyFile: string | undefined,
): Promise<ReplayReport> {
  const expectedPublicKeyPem = keyFile && readText(keyFile).trim();
  const bundles = paths.flatMap(bundlesAt).map(chunksOf);
  const progress = process.stderr.isTTY ? progressBar(undefined) : undefined;
  const result = await replayPolicy(policy, bundles, {
    expectedPublicKeyPem,
    onProgress: progress?.update,
  }).finally(progress?.clear);
  if (result.plainBundles !== undefined)
    warn('A bundle shows private values only if it is from "export --reveal".');
  return result;
}

async function fromDatabase(
  policy: Policy,
  configFlag: string | undefined,
): Promise<ReplayReport> {
  if (findConfig(configFlag) === undefined) {
    throw new UsageError(
      "give --from BUNDLE, or --config FILE for a gate's database",
    );
  }
  // Given the config's users, the gate would put any change to them on the chain.
  const { gate, close } = await visitGate(
    { ...loadConfig(configFlag), gate: {} },
    "give --from BUNDLE",
  );
  const progress = process.stderr.isTTY ? progressBar(undefined) : undefined;
  try {
    return await replayPolicy(policy, gate, { onProgress: progress?.update });
  } finally {
    progress?.clear();
    await close();
  }
}

function linesFor({ ruleId, code, calls, examples }: ReplayChange): string[] {
  const cause = [
    ruleId && `rule ${ruleId}`,
    ruleId && code ? `(${code})` : code,
  ]
    .filter(Boolean)
    .join(" ");
  return [
    `  ${cause}: ${counted(calls, "call")}`,
    ...examples.map(
      ({ at, seq, agent, skill }) =>
        `      ${at}  event ${seq}  ${agent}  ${skill}`,
    ),
  ];
}

function report({
  calls,
  unchanged,
  unseen,
  wouldDeny,
  wouldHold,
  wouldAllow,
  changes,
  prunedBefore,
}: ReplayReport): void {
  for (const [recorded, was] of Object.entries(WAS)) {
    for (const [replayed, would] of Object.entries(WOULD)) {
      const found = changes.filter(
        (change) =>
          change.recorded === recorded && change.replayed === replayed,
      );
      if (found.length > 0)
        print(
          `${was} that this policy would ${would}:`,
          ...found.flatMap(linesFor),
          "",
        );
    }
  }
  print(
    `${counted(calls, "call")}: ${unchanged} unchanged, ${wouldDeny} would be denied, ${wouldHold} held and ${wouldAllow} allowed.`,
  );
  if (prunedBefore)
    print(`Not replayed: the calls before ${prunedBefore}, which were pruned.`);
  for (const [what, count] of Object.entries(unseen)) {
    if (count > 0)
      print(
        `Not decided, since the record does not show the ${what}: ${counted(count, "call")}.`,
      );
  }
}

export const replay = defineCommand({
  help: REPLAY_HELP,
  options: {
    from: { type: "string", multiple: true },
    key: { type: "string" },
    json: { type: "boolean" },
    ...configOption,
  },
  operands: 1,
  async run({ flags, operands: [file] }) {
    if (file === undefined) throw new UsageError("name the policy to try");
    if (flags.key !== undefined && flags.from === undefined)
      throw new UsageError("--key goes only with --from");
    const setting = readToolPolicy(file, flags.config);
    await checkSettings({ policy: setting });
    const policy = setting.value as Policy;
    const result = await (flags.from === undefined
      ? fromDatabase(policy, flags.config)
      : fromBundles(policy, flags.from, flags.key));
    if (flags.json) printJson(result);
    else report(result);
    return Exit.Ok;
  },
});
