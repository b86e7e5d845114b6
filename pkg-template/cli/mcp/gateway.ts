/** One user's servers, behind the gate. Only governed tool calls get through. */

import { McpExtras } from "../../adapters/mcp-extras.js";
import { reportedError } from "../../adapters/mcp-results.js";
import type { Client } from "../../lib/index.js";
import {
  CallText,
  type Ended,
  govern,
  type Refusal,
} from "../../lib/internal.js";
import { describe } from "../failure.js";
import { warn } from "../terminal.js";
import type { Channel } from "./channel.js";
import type { Introduction } from "./connection.js";
import { Rounds } from "./input-required.js";
import { OWN_INFO, type Peer, type Profile } from "./peer.js";
import { type Lock, matchesLock } from "./pins.js";
import { errorResult, parseExactly, withExactNumbers } from "./results.js";
import { COMMAND_SERVER, type McpSettings } from "./settings.js";
import { Upstream } from "./upstream.js";
import { asRecord, Fields, RpcError } from "./wire.js";
import { unlessAborted, within } from "./within.js";

/** How long a list waits for one server. If its tools come later, the host is told that the list has changed. */
const LIST_WAIT_MS = 10_000;
/** However often servers report changes, the host hears of them once in this time. */
const CHANGE_DELAY_MS = 100;
/** How many characters of an unmapped tool's name go on the chain. */
const NAME_CHARS = 200;

export interface GatewayOptions {
  settings: McpSettings;
  client: Client;
  /** Records in place of `client`, whose user may be removed while a call runs. */
  recorder?: Client;
  sessionId(): Promise<string>;
  lock(): Lock | undefined;
  /** Called when the server of `-- COMMAND` ends before its first handshake. */
  failedToStart?(reason: string): void;
}

export interface ToolCall {
  name: string;
  /** The arguments as JSON text, as the host wrote them. */
  input: string;
  meta: Fields;
  peer: Peer;
  /** Cancels the call. Its reason is text. */
  signal: AbortSignal;
  /** Its `left` ends only a wait for a person. A call that came with the end of the host's input still runs. */
  channel: Pick<Channel, "left" | "sender">;
}

interface Route {
  server: Upstream;
  /** The server's own name for the tool. */
  tool: string;
  skillRef: string;
}

function classify(ended: Ended) {
  if (!ended.ok) return undefined;
  const output = parseExactly(String(ended.value));
  return reportedError(output) ?? { output };
}

export class Gateway {
  /** The host that hears what belongs to no call. Only a gateway on stdio has one. */
  bystander: Peer | undefined;
  /** Who the host is told that it talks to. */
  serverInfo: unknown = OWN_INFO;
  readonly conversations = new Rounds();
  /** Each function is told when the list of tools may have changed, and maps to what ends its watch. */
  readonly #watchers = new Map<() => void, () => void>();
  readonly #options: GatewayOptions;
  readonly #servers: Upstream[];
  /** The server of `-- COMMAND`, which the gateway stands in for. */
  readonly #only: Upstream | undefined;
  readonly #routes = new Map<string, Route>();
  readonly #late = new Set<Upstream>();
  readonly #warned = new Set<string>();
  readonly #calls = new Map<AbortController, Promise<unknown>>();
  #announcement: NodeJS.Timeout | undefined;
  #stopped: string | undefined;

  constructor(options: GatewayOptions) {
    this.#options = options;
    const listener = {
      bystander: () => this.bystander,
      toolsChanged: () => this.#announceChange(),
      failedToStart: options.failedToStart,
    };
    this.#servers = options.settings.servers.map(
      (settings) => new Upstream(settings, listener),
    );
    this.#only = this.#servers.find(
      ({ settings }) => settings.name === COMMAND_SERVER,
    );
    for (const server of this.#servers) {
      for (const [tool, skillRef] of Object.entries(server.settings.skillRefs))
        this.#routes.set(server.settings.prefix + tool, {
          server,
          tool,
          skillRef,
        });
    }
  }

  /** Starts the server of `-- COMMAND`, so that a program that is missing is reported at once. */
  async launch(): Promise<void> {
    await this.#only?.launch();
  }

  async introduce(profile: Profile): Promise<Introduction> {
    if (!this.#only) {
      // The list comes next. A server that fails says so itself.
      for (const server of this.#servers) server.ready(profile).catch(() => {});
      return {
        serverInfo: OWN_INFO,
        instructions: undefined,
        capabilities: { tools: { listChanged: true }, logging: {} },
      };
    }
    const {
      serverInfo = OWN_INFO,
      instructions,
      capabilities,
    } = (await this.#only.ready(profile)).introduction;
    this.serverInfo = serverInfo;
    // A server that is started again may have other tools.
    const tools = capabilities.tools && {
      ...asRecord(capabilities.tools),
      listChanged: true,
    };
    // Resources and prompts would be a way round the policy.
    return {
      serverInfo,
      instructions,
      capabilities: { tools, logging: capabilities.logging },
    };
  }

  async listTools(profile: Profile): Promise<Fields[]> {
    await Promise.all(
      this.#servers.map((server) =>
        this.#only ? server.list(profile) : this.#refresh(server, profile),
      ),
    );
    const lock = this.#options.lock();
    return this.#servers.flatMap((server) => {
      const { name: serverName, prefix, skillRefs } = server.settings;
      return [...(server.knownTools ?? [])].flatMap(([name, tool]) => {
        if (!Object.hasOwn(skillRefs, name)) return [];
        if (!lock || matchesLock(lock, serverName, name, tool))
          return [tool.copy().set("name", prefix + name)];
        this.#warnOnce(
          `tool "${prefix + name}" is hidden, because it is not as it was pinned; run "governed-tools mcp pin"`,
        );
        return [];
      });
    });
  }

  /** A server that is down or slow keeps the tools that it last listed. */
  async #refresh(server: Upstream, profile: Profile): Promise<void> {
    if (this.#late.has(server)) return;
    const listed = server.list(profile).then(
      () => "listed",
      (error) => {
        this.#warnOnce(
          `the tools of ${server.label} could not be listed: ${describe(error).slice(0, 200)}`,
        );
        return "failed";
      },
    );
    if (await within(LIST_WAIT_MS, listed)) return;
    this.#late.add(server);
    const describeTools = () => [...(server.knownTools?.values() ?? [])].join();
    const before = describeTools();
    void listed.then(() => {
      this.#late.delete(server);
      if (describeTools() !== before) this.#announceChange();
    });
  }

  /** Returns the input schema that the tool was last listed with. */
  inputSchemaOf(name: unknown): unknown {
    const route = typeof name === "string" ? this.#routes.get(name) : undefined;
    return route?.server.knownTools?.get(route.tool)?.value("inputSchema");
  }

  /** Rejects only with the server's own protocol error. */
  callTool(profile: Profile, call: ToolCall): Promise<Fields> {
    const stop = new AbortController();
    const cancel = () => stop.abort(call.signal.reason);
    if (call.signal.aborted || this.#stopped)
      stop.abort(this.#stopped ?? call.signal.reason);
    call.signal.addEventListener("abort", cancel);
    const outcome = this.#govern(profile, { ...call, signal: stop.signal })
      .catch((error) =>
        error instanceof RpcError
          ? Promise.reject(error)
          : errorResult(describe(error)),
      )
      .finally(() => this.#calls.delete(stop));
    this.#calls.set(stop, outcome);
    call.channel.sender?.holdFor(outcome);
    return outcome;
  }

  async #govern(
    profile: Profile,
    { name, input, meta, peer, signal, channel }: ToolCall,
  ): Promise<Fields> {
    const { client, recorder, settings } = this.#options;
    const hostLeft = channel.left;
    const route = this.#routes.get(name);
    // A server that is down fails here, before the call has used up a quota or an approval.
    const refusal = route
      ? await unlessAborted(signal, this.#refusalOf(profile, route))
      : "unmapped_tool";
    const skillRef =
      route?.skillRef ??
      name.slice(0, NAME_CHARS).toWellFormed().replaceAll("\0", "\ufffd");
    const context = {
      sessionId: await this.#options.sessionId(),
      agentName: settings.agentName,
      skillRef,
    };

    // The server gets a progress token of the gateway's own.
    const extras = new McpExtras(
      skillRef,
      withExactNumbers(String(meta.copy().set("progressToken", undefined))),
    );

    const wait = new AbortController();
    const endWait = () => wait.abort(hostLeft.reason);
    let hasWaited = false;
    const onRequest = () => {
      hasWaited = true;
      if (hostLeft.aborted) endWait();
      else hostLeft.addEventListener("abort", endWait);
    };
    const run = async (checked: CallText, _wait: { signal: AbortSignal }) => {
      // The gate never allows a call that came with a refusal, so this one has a route.
      const { server, tool } = route as Route;
      if (
        hasWaited &&
        (await unlessAborted(signal, this.#refusalOf(profile, route as Route)))
      )
        throw new Error(
          "the tool changed while the call waited for approval; the server was not asked",
        );
      // The check is made as the user, so it does not see that one of their keys has been revoked or has expired.
      if ((await channel.sender?.isAdmitted()) === false)
        throw new Error(
          "the key that this call came with no longer works; the server was not asked",
        );
      const params = Fields.of({ name: tool })
        .setText("arguments", checked.text)
        .setText("_meta", meta);
      return server.call(profile, params, { peer, signal, extras });
    };
    const approval =
      settings.approvalWaitMs > 0
        ? { waitMs: settings.approvalWaitMs, onRequest }
        : undefined;
    const governed = govern(
      client,
      context,
      run,
      { approval, classify, extras: () => extras },
      recorder,
    );
    try {
      const files =
        route && "command" in route.server.settings.target ? "local" : "remote";
      return await governed(new CallText(input, refusal, files), {
        signal: AbortSignal.any([signal, wait.signal]),
      });
    } finally {
      hostLeft.removeEventListener("abort", endWait);
    }
  }

  /** A server need not report a change, so a pinned tool is looked at again for each call. */
  async #refusalOf(
    profile: Profile,
    { server, tool }: Route,
  ): Promise<Refusal | undefined> {
    const lock = this.#options.lock();
    const { connection } = await server.ready(profile);
    // Such a server is sent some arguments as headers too, and the tool's schema says which.
    const needsSchema =
      connection.isModern &&
      connection.link.isHttp &&
      !server.knownTools?.has(tool);
    if (lock || needsSchema) await server.list(profile);
    return lock &&
      !matchesLock(
        lock,
        server.settings.name,
        tool,
        server.knownTools?.get(tool),
      )
      ? "tool_changed"
      : undefined;
  }

  rootsChanged(): void {
    for (const server of this.#servers) server.rootsChanged();
  }

  /** Calls `tell` whenever the list of tools may have changed. Resolves when the watch has ended. */
  async watch(tell: () => void, signal: AbortSignal): Promise<void> {
    const ended = new Promise<void>((resolve) =>
      this.#watchers.set(tell, resolve),
    );
    await unlessAborted(signal, ended).catch(() => {});
    this.#watchers.delete(tell);
  }

  /**
   * Ends every watch, when another gateway with a list of its own replaces this
   * one.
   */
  endWatches(): void {
    for (const [tell, end] of this.#watchers) {
      tell();
      end();
    }
  }

  #announceChange(): void {
    this.#announcement ??= setTimeout(() => {
      this.#announcement = undefined;
      for (const watcher of this.#watchers.keys()) watcher();
    }, CHANGE_DELAY_MS).unref();
  }

  #warnOnce(warning: string): void {
    if (
      this.#warned.size > this.#routes.size + 100 ||
      this.#warned.has(warning)
    )
      return;
    this.#warned.add(warning);
    warn(`warning: ${warning}`);
  }

  get isInUse(): boolean {
    return this.#calls.size + this.#watchers.size > 0;
  }

  /** Resolves once every call has ended and has its record. */
  async idle(): Promise<void> {
    while (this.#calls.size > 0) await Promise.allSettled(this.#calls.values());
  }

  /** Gives up on every call under way, and refuses later ones. */
  abandon(reason: string): Promise<void> {
    this.#stopped ??= reason;
    for (const call of this.#calls.keys()) call.abort(reason);
    return this.idle();
  }

  async close(hurry?: Promise<unknown>): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close(hurry)));
  }
}
