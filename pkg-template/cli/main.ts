/** The `governed-tools` command. Each subcommand is loaded only when it is asked for. */

import { format } from "node:util";
import { type Command, commandGroup } from "./command.js";
import { codeOf, describe, Exit, Failure, UsageError } from "./failure.js";
import { packageVersion } from "./installation.js";
import { print, warn } from "./terminal.js";

const HELP = `Usage: governed-tools COMMAND [options]

  init        write a starter config, a signing key and the first users' keys
  serve       run the gate and its console over HTTP
  policy      check, test, replay or apply a policy
  approvals   list, show, approve, reject or withdraw the calls that wait for a person
  payments    settle a payment whose outcome is unknown
  calls       list tool calls, as a table, JSON or CSV
  sessions    list sessions, or close one
  events      print every event as a line of JSON, and follow new ones
  users       add, change or remove users and their keys
  freeze      stop every tool call and payment, until unfreeze
  unfreeze    let them go on
  export      write the signed audit bundle
  erase       delete the private data of a session or a subject
  store       roll a gate's chain over, or move it to PostgreSQL
  verify      check a bundle, a receipt or a capsule, offline
  mcp         govern MCP servers, pin their tools, or serve the payment tool over MCP
  hook        govern Claude Code's own tools, as its hook

Every command takes --help. --version prints the version.
Exit codes: 0 done, 1 failed or refused, 2 wrong usage or an unusable file.`;

function lazily(load: () => Promise<{ command: Command }>): Command {
  return async (args) => (await load()).command(args);
}

const commands: Record<string, Command> = {
  init: lazily(() => import("./commands/init.js")),
  serve: lazily(() => import("./commands/serve.js")),
  policy: lazily(() => import("./commands/policy.js")),
  approvals: lazily(() => import("./commands/approvals.js")),
  payments: lazily(() => import("./commands/payments.js")),
  calls: lazily(() => import("./commands/calls.js")),
  sessions: lazily(() => import("./commands/sessions.js")),
  events: lazily(() => import("./commands/events.js")),
  users: lazily(() => import("./commands/users.js")),
  freeze: async (args) => (await import("./commands/freeze.js")).freeze(args),
  unfreeze: async (args) =>
    (await import("./commands/freeze.js")).unfreeze(args),
  export: lazily(() => import("./commands/export.js")),
  erase: lazily(() => import("./commands/erase.js")),
  store: lazily(() => import("./commands/store.js")),
  verify: lazily(() => import("./commands/verify.js")),
  mcp: lazily(() => import("./mcp/command.js")),
  hook: lazily(() => import("./hook/command.js")),
};

async function main(args: string[]): Promise<Exit> {
  const [name = ""] = args;
  try {
    if (name !== "--version") return await commandGroup(HELP, commands)(args);
    print(packageVersion());
    return Exit.Ok;
  } catch (error) {
    warn(
      `error: ${describe(error)}`,
      ...(error instanceof Failure ? error.excerpt : []),
    );
    if (error instanceof UsageError)
      warn(
        `See "governed-tools ${Object.hasOwn(commands, name) ? `${name} ` : ""}--help".`,
      );
    return error instanceof Failure ? error.exit : Exit.Failed;
  }
}

// The library warns through the console, and may quote an agent or a file.
console.warn = (...parts) => warn(format(...parts));
// A reader that has had enough, such as `head`, is no reason to crash.
process.stdout.on("error", (error) => {
  if (codeOf(error) !== "EPIPE") throw error;
});
process.exitCode = await main(process.argv.slice(2));
