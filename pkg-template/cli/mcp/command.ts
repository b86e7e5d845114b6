import { createClient, type Gate } from "../../lib/index.js";
import type { SBO3LKeeperHubToolOptions } from "../../lib/sbo3l/index.js";
import { SBO3LClient } from "../../lib/sbo3l/index.js";
import { type Command, defineCommand, type Flags } from "../command.js";
import {
  CONFIG_HELP,
  type Config,
  findConfig,
  loadConfig,
  TAKE_OVER_HELP,
  takeOverOption,
} from "../config.js";
import {
  apiKey,
  IN_PROCESS_URL,
  remoteClient,
  remoteUrl,
  targetOptions,
} from "../connect.js";
import { fromEnvironment, Variable } from "../environment.js";
import { Exit, UsageError } from "../failure.js";
import { keeperHubOf, openConfiguredGate } from "../open-gate.js";
import { readSettings } from "../settings.js";
import { readText } from "../text-file.js";
import { command as pin } from "./pin.js";
import { serveStdio } from "./serve-stdio.js";
import { hasServers, readMcpSettings } from "./settings.js";

const HELP = `Usage: governed-tools mcp [options] -- COMMAND...
       governed-tools mcp [options]
       governed-tools mcp pin [options] [-- COMMAND...]

Speaks MCP on standard input and output, and governs the tools that the config's "mcp" section maps
to skills: those of the MCP server that COMMAND runs, or else those of the config's mcp.servers.
With neither, it serves the payment tool. "pin" writes the tools' descriptions to a lock file.

  --url URL          a running gate, MakerChecker server or SBO3L daemon;
                     default: $${Variable.Url}, else a gate on the config's database
  --memory           use no database: budgets, nonces and duties start afresh each time
${TAKE_OVER_HELP}
${CONFIG_HELP}

With a COMMAND or mcp.servers:
  --session ID       continue this session, and leave it open
  --keep-session     leave the new session open on exit, for --session

For payments:
  --payments         serve the payment tool although the config has mcp.servers
  --public-key KEY   with --url: verify each receipt with this key (64 hex digits or a PEM file),
                     and start the config's KeeperHub workflow if the server has not

Secrets: $${Variable.ApiKey}, $${Variable.KeeperHubToken}. No server inherits a secret of the gate.`;

const OPTIONS = {
  ...targetOptions,
  ...takeOverOption,
  memory: { type: "boolean" },
  session: { type: "string" },
  "keep-session": { type: "boolean" },
  payments: { type: "boolean" },
  "public-key": { type: "string" },
} as const;
type McpFlags = Flags<typeof OPTIONS>;

/** How long the process may outlive its work, should a child's own children hold its pipes. */
const LINGER_MS = 1_000;

const optionalKey = () =>
  fromEnvironment(Variable.ApiKey) === undefined ? undefined : apiKey();

function refuse(flags: McpFlags, names: (keyof McpFlags)[], why: string): void {
  const given = names.find((name) => flags[name] !== undefined);
  if (given) throw new UsageError(`--${given} ${why}`);
}

async function withGate(
  config: Config,
  flags: McpFlags,
  use: (gate: Gate) => Promise<void>,
): Promise<void> {
  const { gate, close } = await openConfiguredGate(config, flags);
  await use(gate).finally(close);
}

function governServers(
  flags: McpFlags,
  url: string | undefined,
  program: string[],
): Promise<void> {
  refuse(
    flags,
    ["payments", "public-key"],
    "is for the payment tool, which is served when there is no COMMAND",
  );
  const config = loadConfig(flags.config);
  const settings = readMcpSettings(config.root, program);
  if (url !== undefined)
    return serveStdio(remoteClient(url), settings, flags, { config, url });
  const key = optionalKey();
  return withGate(config, flags, (gate) => {
    const client = key
      ? createClient({
          baseUrl: IN_PROCESS_URL,
          apiKey: key,
          fetch: gate.fetch,
        })
      : gate.client();
    return serveStdio(
      client,
      settings,
      flags,
      flags.memory ? undefined : { config },
    );
  });
}

function paymentClient(
  endpoint: string,
  token: string | undefined,
  fetch?: Gate["fetch"],
): SBO3LClient {
  return new SBO3LClient({
    endpoint,
    fetch,
    auth: token ? { kind: "bearer", token } : undefined,
  });
}

/** A daemon only decides, so whoever can verify its receipts starts the workflow. */
async function executorOptions(
  flags: McpFlags,
): Promise<Pick<SBO3LKeeperHubToolOptions, "publicKey" | "keeperhub">> {
  const key = flags["public-key"];
  if (key === undefined) return {};
  const publicKey = /^[0-9a-f]{64}$/i.test(key) ? key : readText(key);
  const gate =
    findConfig(flags.config) === undefined ? {} : loadConfig(flags.config).gate;
  const keeperhub = await keeperHubOf(gate);
  return keeperhub ? { publicKey, keeperhub } : { publicKey };
}

async function offerPayments(
  flags: McpFlags,
  url: string | undefined,
): Promise<void> {
  refuse(
    flags,
    ["session", "keep-session"],
    "needs a COMMAND after --; payments have no session",
  );
  // Only the payment tool needs the MCP SDK, which is slow to load.
  const { servePayments } = await import("./serve-payments.js");
  const key = optionalKey();
  if (url !== undefined)
    return servePayments({
      client: paymentClient(url, key),
      ...(await executorOptions(flags)),
    });
  refuse(
    flags,
    ["public-key"],
    "needs --url; a gate in this process signs its own receipts",
  );
  if (findConfig(flags.config) === undefined) {
    throw new UsageError(
      "give --url URL for a daemon or a running gate, or --config FILE with a payment policy",
    );
  }
  const config = loadConfig(flags.config);
  if (!config.gate.payments)
    throw config.root
      .at("payments")
      .mistake("is required, or every payment is denied");
  return withGate(config, flags, (gate) =>
    servePayments({
      client: key
        ? paymentClient(IN_PROCESS_URL, key, gate.fetch)
        : gate.paymentClient(),
    }),
  );
}

function wantsConfiguredServers(flags: McpFlags): boolean {
  if (flags.payments || flags["public-key"] !== undefined) return false;
  const file = findConfig(flags.config);
  return file !== undefined && hasServers(readSettings(file));
}

const serve = defineCommand({
  help: HELP,
  options: OPTIONS,
  runsProgram: true,
  async run({ flags, program }) {
    // This happens when a shell variable is unset. Serving payments instead
    // would be a surprise.
    if (program.length === 0 && process.argv.includes("--"))
      throw new UsageError("a COMMAND must follow --");
    if (flags.memory)
      refuse(
        flags,
        ["url", "session", "keep-session"],
        "cannot go with --memory",
      );
    const url = flags.memory ? undefined : remoteUrl(flags);
    if (url !== undefined)
      refuse(
        flags,
        ["take-over"],
        "is for a config's database, and cannot go with a URL",
      );
    try {
      const hasTools = program.length > 0 || wantsConfiguredServers(flags);
      await (hasTools
        ? governServers(flags, url, program)
        : offerPayments(flags, url));
    } finally {
      setTimeout(() => process.exit(), LINGER_MS).unref();
    }
    return Exit.Ok;
  },
});

export const command: Command = (args) =>
  args[0] === "pin" ? pin(args.slice(1)) : serve(args);
