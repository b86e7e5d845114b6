import type {
  Client,
  IssuedKey,
  KeySummary,
  UserChanges,
  UserSummary,
} from "../../lib/index.js";
import { commandGroup, defineCommand, type Flags } from "../command.js";
import {
  TARGET_HELP,
  targetOptions,
  withClient,
  withNamedGate,
} from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { instant } from "../instant.js";
import { print, printJson, warn } from "../terminal.js";

const HELP = `Usage: governed-tools users list [options]
       governed-tools users create EMAIL [rights] [options]
       governed-tools users update EMAIL [rights] [options]
       governed-tools users remove EMAIL [options]
       governed-tools users issue-key EMAIL [--expires TIME] [options]
       governed-tools users revoke-key EMAIL KEY_ID [options]

Changes users and keys with no restart, as the administrator whose key is in $${Variable.ApiKey}.
A change binds every gate on the database, and outranks the config. A new key is shown once.

Rights, of which update leaves alone those that you do not name:
  --admin            changes the policy and the users, freezes, reads all; --no-admin takes it away
  --approver         decides approvals; --no-approver
  --caller           checks and pays as agents; --no-caller. A new user does, unless they only approve or audit
  --auditor          reads and exports all, and does nothing else; --no-auditor
  --agent NAME       acts only as these agents, and cannot be an approver; repeat it for each; --any-agent lifts it

  --expires TIME     2030-01-16T12:00:00Z, or a date in UTC; default: never
  --json             print the gate's answer
${TARGET_HELP}`;

const flag = { type: "boolean" } as const;
const common = { json: flag, ...targetOptions } as const;
const rightsOptions = {
  admin: flag,
  "no-admin": flag,
  approver: flag,
  "no-approver": flag,
  auditor: flag,
  "no-auditor": flag,
  caller: flag,
  "no-caller": flag,
  agent: { type: "string", multiple: true },
  "any-agent": flag,
} as const;

function rightsFrom(flags: Flags<typeof rightsOptions>): UserChanges {
  const rights: UserChanges = {};
  for (const right of ["admin", "approver", "auditor", "caller"] as const) {
    const [isGiven, isTaken] = [flags[right], flags[`no-${right}`]];
    if (isGiven && isTaken)
      throw new UsageError(`give --${right} or --no-${right}, not both`);
    if (isGiven || isTaken) rights[right] = Boolean(isGiven);
  }
  if (flags.agent && flags["any-agent"])
    throw new UsageError("give --agent or --any-agent, not both");
  if (flags.agent && flags.approver)
    throw new UsageError(
      "give --approver or --agent, not both, since a key that an agent holds never votes",
    );
  if (flags.agent || flags["any-agent"]) rights.agents = flags.agent ?? null;
  return rights;
}

function emailIn([email]: string[]): string {
  if (email) return email;
  throw new UsageError("give the user's email");
}

function keyLine({
  keyId,
  issuedAt,
  issuedBy,
  expiresAt,
  expired,
}: KeySummary): string {
  const origin = issuedAt
    ? `issued ${issuedAt} by ${issuedBy}`
    : "from the config";
  return `  key ${keyId}  ${origin}${expiresAt ? `, ${expired ? "expired" : "valid until"} ${expiresAt}` : ""}`;
}

function entry(user: UserSummary): string[] {
  const rights: string[] = (["admin", "approver", "auditor"] as const).filter(
    (right) => user[right],
  );
  if (!user.caller) rights.push("as no agent");
  else
    rights.push(
      user.agents
        ? `only as: ${user.agents.join(", ") || "no agent"}`
        : "as any agent",
    );
  return [`${user.email}  ${rights.join("; ")}`, ...user.keys.map(keyLine)];
}

/** Warns of an agent that the policy lacks. The gate accepts it, since the policy may get it later. */
async function withAdvice<Answer extends { user: UserSummary }>(
  client: Client,
  change: () => Promise<Answer>,
): Promise<Answer> {
  // The agents are read first, since a failure after the change would lose a
  // key that is shown once.
  const { agents } = await client.agents.list();
  const answer = await change();
  for (const name of answer.user.agents ?? []) {
    if (!agents.some((agent) => agent.name === name))
      warn(`warning: the policy has no agent "${name}"`);
  }
  return answer;
}

const newKey = ({ keyId, apiKey }: IssuedKey): string[] => [
  `The key ${keyId}, shown only this once:`,
  apiKey,
];

function report(
  flags: Flags<typeof common>,
  answer: object,
  lines: string[],
): Exit {
  if (flags.json) printJson(answer);
  else print(...lines);
  return Exit.Ok;
}

const list = defineCommand({
  help: HELP,
  options: common,
  async run({ flags }) {
    const answer = await withClient(flags, ({ users }) => users.list());
    return report(flags, answer, answer.users.flatMap(entry));
  },
});

const create = defineCommand({
  help: HELP,
  options: { ...rightsOptions, ...common },
  operands: 1,
  async run({ flags, operands }) {
    const user = { email: emailIn(operands), ...rightsFrom(flags) };
    const answer = await withNamedGate(flags, (client) =>
      withAdvice(client, () => client.users.create(user)),
    );
    return report(flags, answer, [
      ...entry({ ...answer.user, keys: [] }),
      ...newKey(answer),
    ]);
  },
});

const update = defineCommand({
  help: HELP,
  options: { ...rightsOptions, ...common },
  operands: 1,
  async run({ flags, operands }) {
    const [email, rights] = [emailIn(operands), rightsFrom(flags)];
    if (Object.keys(rights).length === 0)
      throw new UsageError("name a right to give or take, such as --approver");
    const answer = await withNamedGate(flags, (client) =>
      withAdvice(client, () => client.users.update(email, rights)),
    );
    return report(flags, answer, entry(answer.user));
  },
});

const remove = defineCommand({
  help: HELP,
  options: common,
  operands: 1,
  async run({ flags, operands }) {
    const email = emailIn(operands);
    const answer = await withNamedGate(flags, ({ users }) =>
      users.remove(email),
    );
    return report(flags, answer, [
      `Removed ${email}, revoked their keys and closed their sessions.`,
    ]);
  },
});

const issueKey = defineCommand({
  help: HELP,
  options: { expires: { type: "string" }, ...common },
  operands: 1,
  async run({ flags, operands }) {
    const [email, key] = [
      emailIn(operands),
      flags.expires ? { expiresAt: instant(flags.expires) } : {},
    ];
    const answer = await withNamedGate(flags, ({ users }) =>
      users.issueKey(email, key),
    );
    return report(flags, answer, newKey(answer));
  },
});

const revokeKey = defineCommand({
  help: HELP,
  options: common,
  operands: 2,
  async run({ flags, operands }) {
    const [email, keyId] = [emailIn(operands), operands[1]];
    // The id goes into a URL, which a proxy may log.
    if (keyId?.startsWith("mk_"))
      throw new UsageError(
        'that is the key itself; give its id, which "users list" shows',
      );
    if (!keyId)
      throw new UsageError('give the key\'s id, which "users list" shows');
    const answer = await withNamedGate(flags, ({ users }) =>
      users.revokeKey(email, keyId),
    );
    return report(flags, answer, [`Revoked the key ${keyId} of ${email}.`]);
  },
});

export const command = commandGroup(HELP, {
  list,
  create,
  update,
  remove,
  "issue-key": issueKey,
  "revoke-key": revokeKey,
});
