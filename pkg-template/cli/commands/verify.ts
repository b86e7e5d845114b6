import {
  type Evidence,
  type VerifyEvidenceOptions,
  verifyEvidence,
} from "../../lib/index.js";
import { verifySeries } from "../../lib/internal.js";
import { defineCommand } from "../command.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { chunksOf } from "../file-chunks.js";
import { progressBar } from "../progress.js";
import { streamFile } from "../stream-file.js";
import { print, printJson } from "../terminal.js";
import { readText } from "../text-file.js";
import { isLocated } from "../trace.js";
import { isIncomplete, report, seriesReport } from "../verdict-report.js";

const HELP = `Usage: governed-tools verify FILE|- (--key FILE | --unpinned) [options]
       governed-tools verify EARLIER LATER (--key FILE | --unpinned) [options]
       governed-tools verify BUNDLE BUNDLE BUNDLE... (--key FILE | --unpinned) [options]

Checks an audit bundle, a payment receipt or a capsule, offline. "-" reads standard input.
Of two bundles, the second must extend the first. More may come in any order, and must be one gate's
chains with no gap. --key may be the key of any of the chains.

  --key FILE         the signer's public key, as PEM or 64 hex digits
  --audit-key FILE   for a capsule: the public key of its audit chain
  --unpinned         where no key is given, use the one in the file;
                     a pass then means intact, but signed by whoever made the file
  --json             print the verdict as JSON
  --quiet            print no verdict; only the exit code tells

Exit codes: 0 verified, 1 not verified or an incomplete answer about a subject,
2 wrong usage or unreadable input.`;

interface Result {
  /** Whether the command succeeds. */
  ok: boolean;
  json: object;
  lines: string[];
}

async function read(
  file: string,
  keys: VerifyEvidenceOptions,
  showProgress: boolean,
): Promise<Evidence> {
  const evidence = await streamFile(file, showProgress, (source, onProgress) =>
    verifyEvidence(source, { ...keys, onProgress }),
  );
  if (
    evidence.kind === "bundle" &&
    !evidence.verdict.ok &&
    evidence.verdict.code === "invalid_json"
  ) {
    throw new Failure(Exit.Usage, `${file}: ${evidence.verdict.reason}`);
  }
  return evidence;
}

/** Anyone can sign a file with a key of their own, so no script may take that for a pass unless it says so. */
const keyNeeded = (flag: string, whose: string) =>
  new UsageError(
    `give the public key of ${whose} with ${flag}, or --unpinned to accept whoever made the file`,
  );

function hasUnpinnedChain({ kind, verdict }: Evidence): boolean {
  return (
    kind === "capsule" &&
    verdict.ok &&
    verdict.checks.audit_chain.status === "passed" &&
    !verdict.auditPinned
  );
}

function resultOf(evidence: Evidence, acceptsUnpinned: boolean): Result {
  if (!acceptsUnpinned && hasUnpinnedChain(evidence))
    throw keyNeeded("--audit-key FILE", "the capsule's audit chain");
  const { verdict, ...about } = evidence;
  return {
    ok: verdict.ok && !isIncomplete(verdict),
    json: { ...verdict, ...about },
    lines: report(evidence),
  };
}

async function verifySequence(
  files: string[],
  publicKey: string | undefined,
  showProgress: boolean,
): Promise<Result> {
  const progress = showProgress ? progressBar(undefined) : undefined;
  const verdict = await verifySeries(
    files.length,
    (place) => chunksOf(files[place] ?? ""),
    { publicKey, onProgress: progress?.update },
  ).finally(progress?.clear);
  if ("ok" in verdict) {
    const lines = seriesReport(verdict);
    return { ok: !isIncomplete(verdict), json: verdict, lines };
  }
  const { failure, place } = verdict;
  const file = files[place];
  const problem = `${file}: ${failure.reason}`;
  if (failure.code === "invalid_json") throw new Failure(Exit.Usage, problem);
  return { ok: false, json: { ...failure, file }, lines: [`FAIL  ${problem}`] };
}

export const command = defineCommand({
  help: HELP,
  options: {
    key: { type: "string" },
    "audit-key": { type: "string" },
    unpinned: { type: "boolean" },
    json: { type: "boolean" },
    quiet: { type: "boolean" },
  },
  operands: Number.POSITIVE_INFINITY,
  async run({ flags, operands }) {
    const [file] = operands;
    if (file === undefined)
      throw new UsageError(
        'name the file to verify, or "-" for standard input',
      );
    if (!flags.key && !flags.unpinned)
      throw keyNeeded("--key FILE", "the signer");
    const keys = {
      ...(flags.key && { publicKey: readText(flags.key).trim() }),
      ...(flags["audit-key"] && {
        auditPublicKey: readText(flags["audit-key"]).trim(),
      }),
    };
    const showProgress = process.stderr.isTTY && !flags.quiet;
    const { ok, json, lines } =
      operands.length > 1
        ? await verifySequence(operands, keys.publicKey, showProgress).catch(
            (error) => {
              const isAboutKey =
                isLocated(error) && error.path[0] === "publicKey";
              throw isAboutKey
                ? new Failure(Exit.Usage, `${flags.key}: ${error.problem}`)
                : error;
            },
          )
        : resultOf(
            await read(file, keys, showProgress),
            flags.unpinned === true,
          );
    if (!flags.quiet) {
      if (flags.json) printJson(json);
      else print(lines);
    }
    return ok ? Exit.Ok : Exit.Failed;
  },
});
