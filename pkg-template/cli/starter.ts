/** The text of the files that `init` writes. */

import { relative, sep } from "node:path";
import { stringify } from "yaml";
import { CONFIG_NAMES, DEFAULT_HOST, DEFAULT_PORT } from "./config.js";
import { Variable } from "./environment.js";
import type { Draft } from "./mcp/draft.js";
import { visible } from "./terminal.js";

export const StarterFile = {
  Config: CONFIG_NAMES[0],
  SigningKey: "signing-key.pem",
  PublicKey: "public-key.pem",
} as const;

/** From the folder in which the command is run. */
const SCHEMA = "node_modules/governed-tools/pkg/schemas/config.json";
export const DATABASE = "governed-tools.db";
export const EXAMPLE_AGENT = "example-agent";

export const EXAMPLE_POLICY = `# What each agent may do. Anything not granted is denied.
# This may also be the name of a file: "policy: policy.yaml".
policy:
  skills:
    read-invoice@1: {}
    pay-invoice@1:
      riskTier: high
      # Each call waits for a person. Without this rule, a high-risk skill is always denied.
      approval: { minApprovals: 1 }
  roles:
    clerk:
      grants: [read-invoice@1, pay-invoice@1]
      limits:
        skills:
          pay-invoice@1:
            maxAmountPerInvocation: 1000
            quotas:
              - { key: daily-spend, field: amount, max: 5000, window: day }
  agents:
    ${EXAMPLE_AGENT}: { role: clerk }
`;

/** Another program's text: quoted, and with nothing in it hidden from whoever reviews the file. */
function quotedBlock(value: object, defaultKeyType: "PLAIN" | "QUOTE_DOUBLE"): string {
  const options = {
    defaultKeyType,
    defaultStringType: "QUOTE_DOUBLE",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  } as const;
  const lines = stringify(value, options).trimEnd().split("\n");
  return lines.map((line) => `    ${visible(line)}`).join("\n");
}

export function draftedPolicy({ skills, tools }: Draft): string {
  return `# One skill for each of the MCP server's tools. The risk tiers follow the server's own hints: check them.
policy:
  skills:
${quotedBlock(skills, "PLAIN")}
  roles:
    tool-user:
      # Every call is denied until its skill is listed here.
      grants: []
  agents:
    ${EXAMPLE_AGENT}: { role: tool-user }

# For "governed-tools mcp -- COMMAND...". A tool that is not listed is hidden and denied.
mcp:
  agent: ${EXAMPLE_AGENT}
  tools:
${quotedBlock(tools, "QUOTE_DOUBLE")}
`;
}

export interface StarterUser {
  email: string;
  about: string;
  /** One line of YAML. */
  power: string;
  apiKeySha256: string;
}

function userEntry({ email, about, power, apiKeySha256 }: StarterUser): string {
  return `  # ${about}\n  - email: ${email}\n    ${power}\n    apiKeySha256: "${apiKeySha256}"\n`;
}

export function starterConfig(folder: string, users: StarterUser[], policy: string): string {
  const schema = relative(folder, SCHEMA).replaceAll(sep, "/");
  return `# yaml-language-server: $schema=./${schema}
# After a change, run "governed-tools policy check". File names are taken from this file's folder.

# The audit chain, which is also the gate's state.
database: ${DATABASE}
# Signs the chain. Keep it secret, and keep a copy: the database opens with no other key.
signingKeyFile: ${StarterFile.SigningKey}

serve:
  host: ${DEFAULT_HOST}
  port: ${DEFAULT_PORT}
  # Web pages that may call the gate, such as https://app.example.com. The console needs no entry.
  allowedOrigins: []

# Who may call the gate. Only the SHA-256 of each key is kept.
users:
${users.map(userEntry).join("")}
${policy}
# Payments are denied until there is an SBO3L policy, here or in a file.
# payments: payments.yaml

# Runs each allowed payment. Its webhook key comes from ${Variable.KeeperHubToken}.
# keeperhub:
#   webhookUrl: https://app.keeperhub.com/api/workflows/WORKFLOW_ID/webhook
`;
}
