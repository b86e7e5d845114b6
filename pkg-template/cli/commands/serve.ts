import type { AddressInfo } from "node:net";
import { defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, DEFAULT_HOST, DEFAULT_PORT, loadConfig } from "../config.js";
import { Variable } from "../environment.js";
import { codeOf, describe, Exit, Failure, UsageError } from "../failure.js";
import { withConsole } from "../http/console-files.js";
import { withCors } from "../http/cors.js";
import { type Handler, listen } from "../http/server.js";
import { openGate } from "../open-gate.js";
import { print, warn } from "../terminal.js";

const HELP = `Usage: governed-tools serve [options]

Runs the gate over HTTP: MakerChecker's routes under /api, SBO3L's under /v1, and the console at /.
SIGTERM or Ctrl-C lets the requests under way finish, then stops.

  --host ADDRESS     default: the config's serve.host, else ${DEFAULT_HOST}
  --port NUMBER      default: the config's serve.port, else ${DEFAULT_PORT}; 0 takes a free one
  --memory           use no database, and forget everything on exit
${CONFIG_HELP}

Secrets: $${Variable.SigningKey} (in place of signingKeyFile), $${Variable.KeeperHubToken}.`;

const MAX_PORT = 65_535;

function readPort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= MAX_PORT) return Number(text);
  throw new UsageError(`--port must be a whole number from 0 to ${MAX_PORT}`);
}

/** A second signal finds no listener, and so ends the process at once. */
function askedToStop(): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      process.off("SIGTERM", stop).off("SIGINT", stop);
      resolve();
    };
    process.on("SIGTERM", stop).on("SIGINT", stop);
  });
}

function announce({ address, family, port }: AddressInfo, database: string | null): void {
  if (!address.startsWith("127.") && address !== "::1") {
    warn("warning: other machines can connect, and keys travel unencrypted; put a TLS proxy in front");
  }
  print(
    `Listening on http://${family === "IPv6" ? `[${address}]` : address}:${port}`,
    database === null ? "State is in memory, and is lost on exit." : `State is in ${database}.`,
  );
}

export const command = defineCommand({
  help: HELP,
  options: {
    host: { type: "string" },
    port: { type: "string" },
    memory: { type: "boolean" },
    ...configOption,
  },
  async run({ flags }) {
    const config = loadConfig(flags.config);
    const host = flags.host ?? config.serve.host;
    const port = flags.port === undefined ? config.serve.port : readPort(flags.port);
    if (!config.hasCallers) {
      throw config.root
        .at("users")
        .mistake("needs a user with an apiKeySha256, or nobody could call the gate");
    }
    // The port comes first. Opening applies the config, which a gate already on that database would obey.
    let handler: Handler = async () => Response.json({ error: "the gate is starting" }, { status: 503 });
    const listener = await listen((request) => handler(request), host, port).catch((error) => {
      const why =
        codeOf(error) === "EADDRINUSE" ? "the port is in use; choose another with --port" : describe(error);
      throw new Failure(Exit.Failed, `cannot listen on ${host}:${port}: ${why}`);
    });
    let opened: Awaited<ReturnType<typeof openGate>> | undefined;
    try {
      opened = await openGate(config, flags);
      const stopped = askedToStop();
      handler = withConsole(withCors(config.serve.allowedOrigins, opened.gate.fetch));
      announce(listener.address, flags.memory ? null : config.database);
      await stopped;
    } finally {
      await listener.close();
      await opened?.close();
    }
    return Exit.Ok;
  },
});
