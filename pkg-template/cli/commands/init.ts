import { createHash, generateKeyPairSync, randomBytes } from "node:crypto";
import { lstatSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineCommand } from "../command.js";
import { CONFIG_NAMES } from "../config.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { lockFileOf } from "../mcp/settings.js";
import {
  DATABASE,
  draftedPolicy,
  EXAMPLE_AGENT,
  EXAMPLE_POLICY,
  type Starter,
  StarterFile,
  starterConfig,
  starterTests,
} from "../starter.js";
import { print, printJson } from "../terminal.js";

const HELP = `Usage: governed-tools init [FOLDER] [--json] [--coding-agent PROJECT | -- COMMAND...]

Writes a commented ${StarterFile.Config} with a rule, ${StarterFile.Tests} to test it, a signing key and its
public key. Makes keys for an administrator, an agent and an approver, shown once. Nothing is overwritten.
With a COMMAND, it starts that MCP server and drafts the policy from its tools, granting none,
and pins them in a lock file.

  --coding-agent PROJECT
                     write a policy and its tests for Claude Code in the folder PROJECT,
                     for "governed-tools hook"
  --json             print { files, users }, with the keys`;

function newUser(name: string, about: string, power: string) {
  const apiKey = `mk_${randomBytes(16).toString("hex")}`;
  const apiKeySha256 = createHash("sha256").update(apiKey).digest("hex");
  return { email: `${name}@example.com`, about, power, apiKey, apiKeySha256 };
}

function refuseToOverwrite(folder: string, others: string[] = []): void {
  // A database counts too: it would not open with a new signing key.
  const names = new Set([
    ...CONFIG_NAMES,
    ...Object.values(StarterFile),
    DATABASE,
    ...others,
  ]);
  const paths = [...names].map((name) => join(folder, name));
  const taken = paths.filter((path) =>
    lstatSync(path, { throwIfNoEntry: false }),
  );
  if (taken.length > 0)
    throw new Failure(
      Exit.Failed,
      `nothing was written, because these exist: ${taken.join(", ")}`,
    );
}

async function starterFor(
  folder: string,
  project: string | undefined,
  program: string[],
): Promise<Starter> {
  if (project !== undefined) {
    if (program.length > 0)
      throw new UsageError("--coding-agent cannot go with a COMMAND");
    return (await import("../hook/starter.js")).codingAgentStarter(
      folder,
      project,
    );
  }
  if (program.length === 0) {
    const files = [{ name: StarterFile.Tests, text: starterTests(folder) }];
    return {
      agent: EXAMPLE_AGENT,
      sections: EXAMPLE_POLICY,
      files,
      next: "run: governed-tools serve",
    };
  }
  const { draftPolicy } = await import("../mcp/draft.js");
  const next =
    "grant skills in the config, and run: governed-tools mcp -- COMMAND...";
  const draft = await draftPolicy(program);
  // A drafted policy has no rule to test yet.
  const files = [{ name: lockFileOf(StarterFile.Config), text: draft.lock }];
  return { agent: EXAMPLE_AGENT, sections: draftedPolicy(draft), files, next };
}

/** Writes all of the files or none of them. */
function writeNew(
  folder: string,
  files: { name: string; text: string; mode?: number }[],
): string[] {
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
  options: { json: { type: "boolean" }, "coding-agent": { type: "string" } },
  operands: 1,
  runsProgram: true,
  async run({ flags, operands: [folder = "."], program }) {
    refuseToOverwrite(folder);
    const starter = await starterFor(folder, flags["coding-agent"], program);
    refuseToOverwrite(
      folder,
      starter.files.map(({ name }) => name),
    );
    const users = [
      newUser(
        "admin",
        "Changes the policy, sees all activity and exports the chain.",
        "admin: true",
      ),
      newUser(
        "agent",
        "Acts only as these agents, and can never approve.",
        `agents: [${starter.agent}]`,
      ),
      newUser(
        "approver",
        "Decides the calls that wait for a person.",
        "approver: true",
      ),
    ];
    const { privateKey, publicKey } = generateKeyPairSync("ed25519", {
      privateKeyEncoding: { type: "pkcs8", format: "pem" },
      publicKeyEncoding: { type: "spki", format: "pem" },
    });
    const files = writeNew(folder, [
      {
        name: StarterFile.Config,
        text: starterConfig(folder, users, starter.sections),
      },
      { name: StarterFile.SigningKey, text: privateKey, mode: 0o600 },
      { name: StarterFile.PublicKey, text: publicKey },
      ...starter.files,
    ]);
    if (flags.json) {
      printJson({
        files,
        users: users.map(({ email, apiKey }) => ({ email, apiKey })),
      });
      return Exit.Ok;
    }
    print(
      `Wrote ${files.join(", ")}.`,
      `Keep ${StarterFile.SigningKey} and ${DATABASE}* out of version control. Give ${StarterFile.PublicKey} to auditors.`,
      "",
      "These keys are shown once, and only their hashes are stored:",
      ...users.map(({ email, apiKey }) => `  ${email.padEnd(22)}${apiKey}`),
      "",
      `Next, ${folder === "." ? "" : `in ${folder}, `}${starter.next}`,
    );
    return Exit.Ok;
  },
});
