/** The text of the files that `init` writes. */

import { relative, sep } from "node:path";
import { stringify } from "yaml";
import {
  CONFIG_NAMES,
  DEFAULT_HOST,
  DEFAULT_PORT,
  TESTS_NAMES,
} from "./config.js";
import { Variable } from "./environment.js";
import type { Draft } from "./mcp/draft.js";
import { visible } from "./terminal.js";

export const StarterFile = {
  Config: CONFIG_NAMES[0],
  SigningKey: "signing-key.pem",
  PublicKey: "public-key.pem",
  Tests: TESTS_NAMES[0],
} as const;

/** This path is relative to the folder in which the command is run. */
const SCHEMAS = "node_modules/governed-tools/pkg/schemas";
export const DATABASE = "governed-tools.db";
export const EXAMPLE_AGENT = "example-agent";

export const EXAMPLE_POLICY = `# What each agent may do. Anything not granted is denied.
# This may also be the name of a file: "policy: policy.yaml".
policy:
  skills:
    read-invoice@1: {}
    send-mail@1: {}
    pay-invoice@1:
      riskTier: high
      # Each call waits for a person. Without this rule, a high-risk skill is always denied.
      approval: { minApprovals: 1 }
  roles:
    clerk:
      grants: [read-invoice@1, send-mail@1, pay-invoice@1]
      limits:
        skills:
          pay-invoice@1:
            maxAmountPerInvocation: 1000
            quotas:
              - { key: daily-spend, field: amount, max: 5000, window: day }
  agents:
    ${EXAMPLE_AGENT}: { role: clerk }
  # Which calls of a granted skill are denied or need a person. ${StarterFile.Tests} tests them.
  rules:
    - id: mail-stays-with-us
      skills: [send-mail]
      # A rule reads only the fields that it names, so any other, such as bcc, must be absent or empty.
      unless: >
        type(args.to) == list && args.to.all(address, email(address).getDomain() == "example.com")
        && args.all(field, field in ["to", "subject", "body"] || args[field] in [null, "", []])
      effect: deny
      reason: Mail has only to, subject and body, and goes only to example.com.
`;

/** Lets an editor complete and check a file in `folder`. */
function schemaLine(folder: string, schema: string): string {
  return `# yaml-language-server: $schema=./${relative(folder, `${SCHEMAS}/${schema}`).replaceAll(sep, "/")}`;
}

/** Returns the tests of `EXAMPLE_POLICY`. */
export function starterTests(folder: string): string {
  const step = (args: string, expect: string) =>
    `      - agent: ${EXAMPLE_AGENT}\n        skill: send-mail@1\n        args: { ${args} }\n        expect: ${expect}\n`;
  const denied = "deny\n        rule: mail-stays-with-us";
  return `${schemaLine(folder, "policy-tests.json")}
# Run these with "governed-tools policy test". Each test has a fresh gate, one session and a fake clock.
tests:
  - name: mail goes to a colleague
    steps:
${step("to: [colleague@example.com], cc: null, subject: Invoice 7", "allow")}
  - name: mail does not go to an outsider
    steps:
${step("to: [outsider@example.net]", denied)}${step("to: [colleague@example.com], bcc: [outsider@example.net]", denied)}`;
}

/**
 * Quotes another program's text, so that nothing in it is hidden from whoever
 * reviews the file.
 */
function quotedBlock(
  value: object,
  defaultKeyType: "PLAIN" | "QUOTE_DOUBLE",
): string {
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

/** What differs between the kinds of starter. */
export interface Starter {
  agent: string;
  /** The config's policy, and the sections that name its skills. */
  sections: string;
  files: { name: string; text: string }[];
  /** What the user should do next. */
  next: string;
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

export function starterConfig(
  folder: string,
  users: StarterUser[],
  policy: string,
): string {
  return `${schemaLine(folder, "config.json")}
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
