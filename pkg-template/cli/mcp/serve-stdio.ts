/** Runs the gateway on standard input and output, from start to end: the session, the servers and their closing. */

import { setMaxListeners } from "node:events";
import { ApiError, type Client } from "../../lib/index.js";
import type { Config } from "../config.js";
import { describe, Exit, Failure } from "../failure.js";
import { keepRecords } from "../kept/mirror.js";
import { keepingForDatabase, keepingForUrl } from "../kept/place.js";
import { warn } from "../terminal.js";
import type { Channel } from "./channel.js";
import { readLines, readMessages } from "./framing.js";
import { Gateway } from "./gateway.js";
import { type Backend, Host } from "./host.js";
import { Lifetime } from "./lifetime.js";
import { followLock } from "./pins.js";
import { COMMAND_SERVER, type McpSettings } from "./settings.js";
import type { Message } from "./wire.js";

export interface SessionChoice {
  /** A session to continue, which stays open. */
  session?: string | undefined;
  "keep-session"?: boolean | undefined;
}

/** Where the gateway's gate is: at `url`, or else in the config's database. */
export interface GatePlace {
  config: Config;
  url?: string | undefined;
}

async function requireOpen(client: Client, id: string): Promise<string> {
  const { session } = await client.proxy.getSession(id).catch((error) => {
    const isUnknown =
      error instanceof ApiError && [400, 404].includes(error.status);
    throw isUnknown
      ? new Failure(Exit.Failed, `there is no session ${id}`)
      : error;
  });
  if (session.status === "open") return id;
  throw new Failure(
    Exit.Failed,
    `session ${id} is closed; --keep-session opens one that can be continued`,
  );
}

/** It never waits: a host that has stopped reading must not hold up the records. */
function standardOutput(lifetime: Lifetime): Channel {
  const left = new AbortController();
  // Each call that waits for a person listens, and there may be many.
  setMaxListeners(0, left.signal);
  void lifetime.clientLeft.then(() => left.abort("the client has left"));
  const send = (text: string) => void process.stdout.write(`${text}\n`);
  return {
    left: left.signal,
    send,
    unreadBytes: () => process.stdout.writableLength,
  };
}

/** Starts answering the host, and returns it. */
function attend(gateway: Gateway, lifetime: Lifetime): Host {
  const channel = standardOutput(lifetime);
  let backend: Backend | undefined;
  // Each server is started once, so it is told what the host said of itself first.
  const host = new Host((profile) => {
    backend ??= { gateway, profile };
    return backend;
  });
  let confirm = () => {};
  const confirmed = new Promise<void>((resolve) => {
    confirm = resolve;
  });
  const respond = (message: Message) => {
    const answer = host.respond(message, channel);
    if (
      message.kind === "notification" &&
      message.method === "notifications/initialized"
    )
      confirm();
    if (
      message.kind === "request" &&
      message.method === "initialize" &&
      !gateway.bystander
    ) {
      const peer = host.legacyPeer(channel);
      // The servers are ready before the host is, and may ask for its roots at once.
      gateway.bystander = {
        ...peer,
        ask: (...question) => confirmed.then(() => peer.ask(...question)),
      };
      void confirmed.then(() => host.watchTools(channel));
    }
    return answer;
  };
  const take = async (read: Message | Message[]) => {
    if (
      !Array.isArray(read) &&
      read.kind === "unreadable" &&
      read.id === "null"
    )
      return warn(`warning: from the client: ${read.error.message}`);
    const answers = (await Promise.all([read].flat().map(respond))).filter(
      (answer) => answer !== undefined,
    );
    if (answers.length > 0)
      channel.send(
        Array.isArray(read) ? `[${answers.join(",")}]` : answers.join(),
      );
  };
  readLines(
    process.stdin,
    (line) => line !== "" && lifetime.track(take(readMessages(line))),
  );
  return host;
}

function keepRecordsFor(
  client: Client,
  { agentName }: McpSettings,
  { config, url }: GatePlace,
) {
  const keeping =
    url === undefined
      ? keepingForDatabase(config, agentName)
      : keepingForUrl(config.root, url, agentName);
  return keeping && keepRecords(client, keeping);
}

/** A gate in memory has no `place`, since no later process could deliver a record to it. */
export async function serveStdio(
  client: Client,
  settings: McpSettings,
  choice: SessionChoice,
  place?: GatePlace,
): Promise<void> {
  const lifetime = new Lifetime();
  const lock = followLock(settings.lockFile);
  const sessionId =
    choice.session === undefined
      ? (
          await client.proxy.openSession({
            label: `mcp: ${settings.agentName}`,
          })
        ).session.id
      : await requireOpen(client, choice.session);
  const staysOpen = choice.session !== undefined || choice["keep-session"];
  warn(`Governing as ${settings.agentName} in session ${sessionId}`);
  const stopKeeping = place && keepRecordsFor(client, settings, place);

  let failedToStart: ((reason: string) => void) | undefined;
  const startFailed = new Promise<string>((resolve) => {
    // A host that started the command in place of one server hears of a wrong command line as it would from that server.
    if (settings.servers[0]?.name === COMMAND_SERVER) failedToStart = resolve;
  });
  const gateway = new Gateway({
    settings,
    client,
    sessionId: async () => sessionId,
    lock,
    failedToStart,
  });
  try {
    await gateway
      .launch()
      .catch((error) =>
        Promise.reject(new Failure(Exit.Failed, describe(error))),
      );
    const host = attend(gateway, lifetime);
    const problem = await Promise.race([lifetime.over(), startFailed]);
    process.stdin.destroy();
    host.cancelAll(problem ?? "governed-tools was stopped");
    await gateway.abandon(problem ?? "governed-tools was stopped");
    await lifetime.idle();
    if (problem) throw new Failure(Exit.Failed, problem);
  } finally {
    // The session does not wait for the servers, as hosts kill a process that is slow to leave.
    const closed = gateway.close(lifetime.signalled);
    let unclosed = staysOpen ? undefined : sessionId;
    try {
      await (unclosed === undefined
        ? client.flush()
        : client.proxy.closeSession(unclosed));
      unclosed = undefined;
    } finally {
      await Promise.all([stopKeeping?.(unclosed), closed]);
    }
  }
}
