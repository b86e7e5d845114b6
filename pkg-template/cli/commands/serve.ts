import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { exchange } from "../../lib/internal.js";
import { findBreak } from "../chain-check.js";
import { defineCommand } from "../command.js";
import {
  CONFIG_HELP,
  type Config,
  configOption,
  DEFAULT_HOST,
  DEFAULT_PORT,
  loadConfig,
  TAKE_OVER_HELP,
  takeOverOption,
} from "../config.js";
import { Variable } from "../environment.js";
import { codeOf, describe, Exit, Failure, UsageError } from "../failure.js";
import { withConsole } from "../http/console-files.js";
import { withCors } from "../http/cors.js";
import { type Handler, refusal } from "../http/handler.js";
import { listen } from "../http/server.js";
import { startLog } from "../log.js";
import { McpMount } from "../mcp/mount.js";
import { type OpenGate, openConfiguredGate } from "../open-gate.js";
import { Reloads, takeUp } from "../reload.js";
import { keepApplyingRetention } from "../retention.js";
import { print, warn } from "../terminal.js";

const HELP = `Usage: governed-tools serve [options]

Runs the gate over HTTP: MakerChecker's routes under /api, SBO3L's under /v1, and the console at /.
With mcp.servers in the config, the MCP gateway is at /mcp.
SIGTERM or Ctrl-C lets the requests under way finish, then stops.
SIGHUP reloads the config. If it has a mistake, that is reported and the old config stays.

  --host ADDRESS     default: the config's serve.host, else ${DEFAULT_HOST}
  --port NUMBER      default: the config's serve.port, else ${DEFAULT_PORT}; 0 takes a free one
  --memory           use no database, and forget everything on exit
  --log FORMAT       text (default), or json: a line on standard error for each decision and fault
${TAKE_OVER_HELP}
${CONFIG_HELP}

Secrets: $${Variable.SigningKey} (in place of signingKeyFile), $${Variable.DatabaseUrl} (in place of database),
$${Variable.KeeperHubToken}.`;

const MAX_PORT = 65_535;

function readPort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= MAX_PORT) return Number(text);
  throw new UsageError(`--port must be a whole number from 0 to ${MAX_PORT}`);
}

/** A second signal finds no listener, and so ends the process at once. */
function stopSignal(): AbortSignal {
  const controller = new AbortController();
  const stop = () => {
    process.off("SIGTERM", stop).off("SIGINT", stop);
    controller.abort();
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  return controller.signal;
}

/** Refuses everything, but says that the process is alive, so that no supervisor restarts it. */
function outOfService(reason: string): Handler {
  const alive = {
    status: 200,
    headers: { "content-type": "application/json" },
    body: '{"status":"ok"}',
  };
  return ({ path }) => (path === "/healthz" ? alive : refusal(503, reason));
}

function announce(
  { address, family, port }: AddressInfo,
  database: string | null,
): void {
  if (!address.startsWith("127.") && address !== "::1") {
    warn(
      "warning: other machines can connect, and keys travel unencrypted; put a TLS proxy in front",
    );
  }
  print(
    `Listening on http://${family === "IPv6" ? `[${address}]` : address}:${port}`,
    database === null
      ? "State is in memory, and is lost on exit."
      : `State is in ${database}.`,
  );
}

function configToServe(flag: string | undefined): Config {
  const config = loadConfig(flag);
  if (config.hasCallers) return { ...config, served: true };
  throw config.root
    .at("users")
    .mistake(
      "needs a user with an apiKeySha256, or nobody could call the gate",
    );
}

export const command = defineCommand({
  help: HELP,
  options: {
    host: { type: "string" },
    port: { type: "string" },
    memory: { type: "boolean" },
    log: { type: "string" },
    ...takeOverOption,
    ...configOption,
  },
  async run({ flags }) {
    const reloads = new Reloads();
    const logDecisions = startLog(flags.log);
    const config = configToServe(flags.config);
    const mcp = new McpMount();
    const mountMcp = mcp.prepare(config);
    const host = flags.host ?? config.serve.host;
    const port =
      flags.port === undefined ? config.serve.port : readPort(flags.port);
    // The port comes first. Opening applies the config, which a gate already on that database would obey.
    let handler: Handler = () => refusal(503, "the gate is starting");
    const frontFor = ({ serve }: Config) =>
      withConsole(
        withCors(serve.allowedOrigins, (incoming) => handler(incoming)),
      );
    let front = frontFor(config);
    const listener = await listen(
      (incoming) => front(incoming),
      host,
      port,
    ).catch((error) => {
      const why =
        codeOf(error) === "EADDRINUSE"
          ? "the port is in use; choose another with --port"
          : describe(error);
      throw new Failure(
        Exit.Failed,
        `cannot listen on ${host}:${port}: ${why}`,
      );
    });
    let opened: OpenGate | undefined;
    try {
      opened = await openConfiguredGate(config, flags);
      const { gate } = opened;
      logDecisions(gate);
      const stop = stopSignal();
      const stopped = once(stop, "abort");
      mountMcp(gate);
      handler = mcp.before((incoming) => exchange(gate, incoming));
      let current = config;
      reloads.begin(async () => {
        const next = configToServe(flags.config);
        const remountMcp = mcp.prepare(next);
        await takeUp(gate, config, next);
        remountMcp(gate);
        front = frontFor(next);
        current = next;
      });
      announce(listener.address, flags.memory ? null : config.database);
      const fault = flags.memory ? undefined : await findBreak(gate, stop);
      if (fault === undefined) keepApplyingRetention(gate, () => current, stop);
      else {
        // Exiting would let a supervisor start it again, and it would serve until it found the break again.
        handler = outOfService("the gate's audit chain is broken; see its log");
        warn(
          `error: ${config.database}: ${fault}`,
          "Every request is refused. Stop the gate, and restore a backup.",
        );
        await reloads.end();
      }
      await stopped;
      return fault === undefined ? Exit.Ok : Exit.Failed;
    } finally {
      await reloads.end();
      await Promise.all([mcp.close(), listener.close()]);
      await opened?.close();
    }
  },
});
