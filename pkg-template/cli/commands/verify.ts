import { verifyEvidence } from "../../lib/index.js";
import { defineCommand } from "../command.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { streamFile } from "../stream-file.js";
import { print, printJson } from "../terminal.js";
import { readText } from "../text-file.js";
import { report } from "../verdict-report.js";

const HELP = `Usage: governed-tools verify FILE|- [options]

Checks an audit bundle, a payment receipt or a capsule, offline. "-" reads standard input.

  --key FILE         the signer's public key, as PEM or 64 hex digits; without it,
                     a pass means intact, but signed by whoever made the file
  --audit-key FILE   for a capsule: the public key of its audit chain
  --json             print the verdict as JSON
  --quiet            print no verdict; only the exit code tells

Exit codes: 0 verified, 1 not verified, 2 wrong usage or unreadable input.`;

export const command = defineCommand({
  help: HELP,
  options: {
    key: { type: "string" },
    "audit-key": { type: "string" },
    json: { type: "boolean" },
    quiet: { type: "boolean" },
  },
  operands: 1,
  async run({ flags, operands: [file] }) {
    if (file === undefined) throw new UsageError('name the file to verify, or "-" for standard input');
    const keys = {
      ...(flags.key && { publicKey: readText(flags.key).trim() }),
      ...(flags["audit-key"] && { auditPublicKey: readText(flags["audit-key"]).trim() }),
    };
    const evidence = await streamFile(file, process.stderr.isTTY && !flags.quiet, (source, onProgress) =>
      verifyEvidence(source, { ...keys, onProgress }),
    );
    const { verdict, ...about } = evidence;
    if (evidence.kind === "bundle" && !evidence.verdict.ok && evidence.verdict.code === "invalid_json") {
      throw new Failure(Exit.Usage, `${file}: ${evidence.verdict.reason}`);
    }
    if (!flags.quiet) {
      if (flags.json) printJson({ ...verdict, ...about });
      else print(report(evidence));
    }
    return verdict.ok ? Exit.Ok : Exit.Failed;
  },
});
