import { createHash, generateKeyPairSync, randomBytes } from "node:crypto";
import { lstatSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineCommand } from "../command.js";
import { CONFIG_NAMES } from "../config.js";
import { Exit, Failure } from "../failure.js";
import {
  DATABASE,
  draftedPolicy,
  EXAMPLE_AGENT,
  EXAMPLE_POLICY,
  StarterFile,
  starterConfig,
  starterTests,
} from "../starter.js";
import { print, printJson } from "../terminal.js";

const HELP = `Usage: governed-tools init [FOLDER] [--json] [-- COMMAND...]

Writes a commented ${StarterFile.Config} with a rule, ${StarterFile.Tests} to test it, a signing key and its
public key. Makes keys for an administrator, an agent and an approver, shown once. Nothing is overwritten.
With a COMMAND, it starts that MCP server and drafts the policy from its tools, granting none.

  --json             print { files, users }, with the keys`;

function newUser(name: string, about: string, power: string) {
  const apiKey = `mk_${randomBytes(16).toString("hex")}`;
  const apiKeySha256 = createHash("sha256").update(apiKey).digest("hex");
  return { email: `${name}@example.com`, about, power, apiKey, apiKeySha256 };
}

function refuseToOverwrite(folder: string): void {
  // A database counts too: it would not open with a new signing key.
  const names = new Set([...CONFIG_NAMES, ...Object.values(StarterFile), DATABASE]);
  const paths = [...names].map((name) => join(folder, name));
  const taken = paths.filter((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken.length > 0)
    throw new Failure(Exit.Failed, `nothing was written, because these exist: ${taken.join(", ")}`);
}

async function startingPolicy(program: string[]): Promise<string> {
  if (program.length === 0) return EXAMPLE_POLICY;
  const { draftPolicy } = await import("../mcp/draft.js");
  return draftedPolicy(await draftPolicy(program));
}

/** All or none. */
function writeNew(folder: string, files: { name: string; text: string; mode?: number }[]): string[] {
  mkdirSync(folder, { recursive: true });
  const written: string[] = [];
  try {
    for (const { name, text, mode = 0o644 } of files) {
      writeFileSync(join(folder, name), text, { flag: "wx", mode });
      written.push(join(folder, name));
    }
    return written;
  } catch (error) {
    for (const path of written) rmSync(path);
    throw error;
  }
}

export const command = defineCommand({
  help: HELP,
  options: { json: { type: "boolean" } },
  operands: 1,
  runsProgram: true,
  async run({ flags, operands: [folder = "."], program }) {
    refuseToOverwrite(folder);
    const policy = await startingPolicy(program);
    const users = [
      newUser("admin", "Changes the policy, sees all activity and exports the chain.", "admin: true"),
      newUser("agent", "Acts only as these agents, and can never approve.", `agents: [${EXAMPLE_AGENT}]`),
      newUser("approver", "Decides the calls that wait for a person.", "approver: true"),
    ];
    const { privateKey, publicKey } = generateKeyPairSync("ed25519", {
      privateKeyEncoding: { type: "pkcs8", format: "pem" },
      publicKeyEncoding: { type: "spki", format: "pem" },
    });
    const files = writeNew(folder, [
      { name: StarterFile.Config, text: starterConfig(folder, users, policy) },
      { name: StarterFile.SigningKey, text: privateKey, mode: 0o600 },
      { name: StarterFile.PublicKey, text: publicKey },
      // A drafted policy has no rule to test yet.
      ...(program.length === 0 ? [{ name: StarterFile.Tests, text: starterTests(folder) }] : []),
    ]);
    if (flags.json) {
      printJson({ files, users: users.map(({ email, apiKey }) => ({ email, apiKey })) });
      return Exit.Ok;
    }
    const next =
      program.length === 0
        ? "run: governed-tools serve"
        : "grant skills in the config, and run: governed-tools mcp -- COMMAND...";
    print(
      `Wrote ${files.join(", ")}.`,
      `Keep ${StarterFile.SigningKey} and ${DATABASE}* out of version control. Give ${StarterFile.PublicKey} to auditors.`,
      "",
      "These keys are shown once, and only their hashes are stored:",
      ...users.map(({ email, apiKey }) => `  ${email.padEnd(22)}${apiKey}`),
      "",
      `Next, ${folder === "." ? "" : `in ${folder}, `}${next}`,
    );
    return Exit.Ok;
  },
});
