import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import {
  type CallDecision,
  type Policy,
  type PolicyTest,
  type PolicyTestResult,
  testPolicy,
} from "../../lib/index.js";
import { defineCommand } from "../command.js";
import {
  CONFIG_HELP,
  configOption,
  findConfig,
  inPlaceOrFile,
  TESTS_NAMES,
} from "../config.js";
import { Exit, UsageError } from "../failure.js";
import { readToolPolicy } from "../file-kind.js";
import { readSettings, type Setting } from "../settings.js";
import { counted, print, printJson } from "../terminal.js";
import { isLocated, mistakeIn } from "../trace.js";

export const TEST_HELP = `Usage: governed-tools policy test [FILE...] [options]

Runs the tests of a policy, each on a fresh gate with a fake clock. Needs no keys and no database.
With no FILE it runs ${TESTS_NAMES[0]} (.yml, .json) in the config's folder.

  --policy FILE      the policy to test; default: the one that FILE names as "policy", else the config's
  --json             print { ok, results, untestedRules }
${CONFIG_HELP}

Exit codes: 0 all passed, 1 a test failed, 2 wrong usage or a mistake in a file.`;

/** `place` is the file, line and column of the step that failed, or else of the test. */
type PlacedResult = PolicyTestResult & { place: string };

function defaultFiles(configFlag: string | undefined): string[] {
  const folder = dirname(findConfig(configFlag) ?? ".");
  const files = TESTS_NAMES.map((name) => join(folder, name)).filter((file) =>
    existsSync(file),
  );
  if (files.length === 0)
    throw new UsageError(
      `there is no ${join(folder, TESTS_NAMES[0])}; name a file of tests`,
    );
  return files;
}

function runTests(policy: Setting, file: Setting) {
  try {
    const { results, untestedRules } = testPolicy(
      policy.value as Policy,
      file.value as { tests: PolicyTest[] },
    );
    const placed = results.map((result, index): PlacedResult => {
      const step = result.failure ? ["steps", result.failure.step] : [];
      return { ...result, place: file.at("tests", index, ...step).place };
    });
    return { results: placed, untestedRules };
  } catch (error) {
    if (!isLocated(error)) throw error;
    const [first, ...rest] = error.path;
    throw mistakeIn(
      first === "policy" ? policy.at(...rest) : file.at(...error.path),
      error,
    );
  }
}

function inWords({ decision, rules, code }: CallDecision): string {
  return [
    decision,
    rules.length > 0 && `by ${rules.join(", ")}`,
    code && `(${code})`,
  ]
    .filter(Boolean)
    .join(" ");
}

function linesFor({ name, failure, place }: PlacedResult): string[] {
  if (!failure) return [`ok    ${name}`];
  const { step, attempt, expected, got } = failure;
  return [
    `FAIL  ${name}`,
    `      ${place}: step ${step + 1}${attempt > 1 ? `, call ${attempt}` : ""}`,
    `      expected: ${inWords(expected)}`,
    `      got:      ${inWords(got)}${got.reason ? `: ${got.reason}` : ""}`,
    ...(expected.decision === got.decision &&
    !expected.code &&
    expected.rules.length === 0
      ? [
          `      Mend the name, or give the step "code: ${got.code}" if it is meant.`,
        ]
      : []),
  ];
}

export const test = defineCommand({
  help: TEST_HELP,
  options: {
    policy: { type: "string" },
    json: { type: "boolean" },
    ...configOption,
  },
  operands: Number.POSITIVE_INFINITY,
  async run({ flags, operands }) {
    const results: PlacedResult[] = [];
    // This is keyed by policy, since several files may share the testing of
    // one.
    const untested = new Map<string, string[]>();
    for (const name of operands.length > 0
      ? operands
      : defaultFiles(flags.config)) {
      const file = readSettings(name);
      if (!file.at("tests").given)
        throw file.mistake(
          'has no "tests"; to name the policy, use --policy FILE',
        );
      const named = flags.policy === undefined && file.at("policy").given;
      const policy = named
        ? inPlaceOrFile(file.at("policy"))
        : readToolPolicy(flags.policy, flags.config);
      const { results: own, untestedRules } = runTests(policy, file);
      const earlier = untested.get(resolve(policy.file));
      untested.set(
        resolve(policy.file),
        earlier?.filter((id) => untestedRules.includes(id)) ?? untestedRules,
      );
      for (const result of own) results.push(result);
    }
    const untestedRules = [...untested.values()].flat();
    const failed = results.filter(({ ok }) => !ok).length;
    if (flags.json) printJson({ ok: failed === 0, results, untestedRules });
    else {
      for (const result of results) print(...linesFor(result));
      print(
        "",
        `${counted(results.length, "test")}: ${results.length - failed} passed, ${failed} failed.`,
      );
      if (untestedRules.length > 0)
        print(
          `No test made these rules take effect: ${untestedRules.join(", ")}`,
        );
    }
    return failed === 0 ? Exit.Ok : Exit.Failed;
  },
});
