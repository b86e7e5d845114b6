/** Answers a host's messages, in whichever protocol version it speaks. It knows no transport. */

import { isRecord } from "../../common/is-record.js";
import type { Channel } from "./channel.js";
import { isDeclined, legacyParams, questionsForError } from "./elicitation.js";
import type { Gateway } from "./gateway.js";
import type { Round } from "./input-required.js";
import {
  LOG_LEVELS,
  OWN_INFO,
  type Peer,
  type Profile,
  type Question,
  relayedCapabilities,
} from "./peer.js";
import { errorResult, legacyResult, legacyTool } from "./results.js";
import {
  asError,
  Code,
  Fields,
  idKey,
  LEGACY_VERSIONS,
  MAX_MESSAGE_BYTES,
  type Message,
  Meta,
  MODERN_VERSION,
  type Notification,
  ownId,
  type Request,
  RpcError,
  requestText,
  responseText,
} from "./wire.js";
import { unlessAborted } from "./within.js";

export const CANCELLED = "the client cancelled the call";
/** While a host has this much left to read, notifications for it are dropped. */
const MAX_UNREAD_BYTES = 2 ** 20;
/**
 * The same limit for questions, which must get through behind a large result.
 */
const MAX_UNREAD_BEFORE_QUESTION = 3 * MAX_MESSAGE_BYTES;
const MAX_REQUESTS_UNDER_WAY = 1_000;
const LIST_CHANGED = "notifications/tools/list_changed";

/** Sends a notification, unless the host is behind with its reading. */
function offer(channel: Channel, text: string): void {
  if (channel.unreadBytes() < MAX_UNREAD_BYTES) channel.send(text);
}

/** The servers for a host, and what they are told about it. */
export interface Backend {
  gateway: Gateway;
  profile: Profile;
}

/** Each request of protocol 2026-07-28 names its version. */
export const isModern = ({ method, params }: Request): boolean =>
  method === "server/discover" ||
  (method !== "initialize" &&
    params.object("_meta").text(Meta.Version) !== undefined);

function profileOf(
  version: unknown,
  clientInfo: unknown,
  capabilities: unknown,
): Profile {
  return {
    legacyVersion:
      LEGACY_VERSIONS.find((known) => known === version) ?? LEGACY_VERSIONS[0],
    clientInfo: isRecord(clientInfo) ? clientInfo : OWN_INFO,
    capabilities: relayedCapabilities(capabilities),
  };
}

export function modernProfile({ params }: Request): Profile {
  const meta = params.object("_meta");
  return profileOf(
    undefined,
    meta.value(Meta.ClientInfo),
    meta.value(Meta.Capabilities),
  );
}

function requireModernMeta(meta: Fields): void {
  const requested = meta.value(Meta.Version);
  if (typeof requested === "string" && requested !== MODERN_VERSION) {
    const data = JSON.stringify({
      supported: [MODERN_VERSION, ...LEGACY_VERSIONS],
      requested,
    });
    throw new RpcError(
      Code.UnsupportedVersion,
      "Unsupported protocol version",
      data,
    );
  }
  if (requested !== MODERN_VERSION || !isRecord(meta.value(Meta.Capabilities)))
    throw new RpcError(
      Code.InvalidParams,
      `_meta needs ${Meta.Version} and ${Meta.Capabilities}`,
    );
}

/** The list is always one page. A host that took it for a later one would have each tool twice. */
function refuseCursor(params: Fields): void {
  if (params.value("cursor"))
    throw new RpcError(
      Code.InvalidParams,
      "this cursor was not given out here",
    );
}

const notServed = (method: string) =>
  new RpcError(
    Code.MethodNotFound,
    `only tools are served here, not ${method}`,
  );
const toolList = (tools: Fields[]) =>
  new Fields().setText("tools", `[${tools.join(",")}]`);
/** Pins and the config can change at any time, and each user has a list of their own. */
const uncached = (result: Fields) =>
  result.set("ttlMs", 0).set("cacheScope", "private");

export class Host {
  readonly #backendFor: (profile: Profile) => Backend;
  /** The host's requests under way, by their ids. */
  readonly #requests = new Map<string, AbortController>();
  /** The questions that the host has been sent, by their ids. */
  readonly #questions = new Map<string, (outcome: Fields | Error) => void>();
  readonly #closed = new AbortController();
  #legacyProfile = profileOf(undefined, undefined, undefined);
  #logLevel: string | undefined;
  #lastId = 0;

  constructor(backendFor: (profile: Profile) => Backend) {
    this.#backendFor = backendFor;
  }

  /** The gateway of a host that began with `initialize`. */
  get gateway(): Gateway {
    return this.#backendFor(this.#legacyProfile).gateway;
  }

  /**
   * Resolves to the outcome to send back, or `undefined` for a message that
   * gets none. It never rejects.
   */
  async receive(
    message: Message,
    channel: Channel,
  ): Promise<Fields | Error | undefined> {
    if (message.kind === "request") return this.#answer(message, channel);
    if (message.kind === "unreadable") return message.error;
    if (message.kind === "notification") this.#hear(message);
    else if (this.#questions.has(ownId(message.id)))
      this.#questions.get(ownId(message.id))?.(message.outcome);
    else if (message.isBare)
      return new RpcError(Code.InvalidRequest, "a request needs a method");
    return undefined;
  }

  /** Works like `receive`, but resolves to the text of the response. */
  async respond(
    message: Message,
    channel: Channel,
  ): Promise<string | undefined> {
    const outcome = await this.receive(message, channel);
    return outcome && "id" in message
      ? responseText(message.id, outcome)
      : undefined;
  }

  cancelAll(reason: string): void {
    for (const request of this.#requests.values()) request.abort(reason);
  }

  /** Call this when the connection has ended. */
  close(reason: string): void {
    this.cancelAll(reason);
    this.#closed.abort(reason);
  }

  /** Any other notification is dropped. A lax server would run a `tools/call` that has no id. */
  #hear({ method, params }: Notification): void {
    if (method === "notifications/cancelled")
      this.#requests.get(idKey(params.text("requestId")))?.abort(CANCELLED);
    else if (method === "notifications/roots/list_changed")
      this.gateway.rootsChanged();
  }

  async #answer(
    request: Request,
    channel: Channel,
  ): Promise<Fields | Error | undefined> {
    const key = idKey(request.id);
    if (this.#requests.has(key))
      return new RpcError(
        Code.InvalidRequest,
        "a request with this id is under way",
      );
    if (this.#requests.size >= MAX_REQUESTS_UNDER_WAY)
      return new RpcError(
        Code.Internal,
        `${MAX_REQUESTS_UNDER_WAY} requests are under way already`,
      );
    const stop = new AbortController();
    this.#requests.set(key, stop);
    const giveUp = () => stop.abort(channel.abandoned?.reason);
    channel.abandoned?.addEventListener("abort", giveUp);
    const answering = isModern(request)
      ? this.#answerModern(request, channel, stop.signal)
      : this.#answerLegacy(request, channel, stop.signal);
    const outcome = await answering.catch(asError);
    this.#requests.delete(key);
    return stop.signal.reason === CANCELLED ? undefined : outcome;
  }

  async #answerLegacy(
    { method, params }: Request,
    channel: Channel,
    signal: AbortSignal,
  ): Promise<Fields> {
    if (method === "ping") return new Fields();
    if (method === "initialize")
      this.#legacyProfile = profileOf(
        params.value("protocolVersion"),
        params.value("clientInfo"),
        params.value("capabilities"),
      );
    const { gateway, profile } = this.#backendFor(this.#legacyProfile);
    switch (method) {
      case "initialize": {
        // Only what the servers are told is kept, since the rest may be megabytes and a connection lasts.
        this.#legacyProfile = {
          ...profile,
          legacyVersion: this.#legacyProfile.legacyVersion,
        };
        const introduction = await unlessAborted(
          signal,
          gateway.introduce(profile),
        );
        return Fields.of({
          protocolVersion: this.#legacyProfile.legacyVersion,
          ...introduction,
        });
      }
      case "logging/setLevel":
        this.#logLevel = LOG_LEVELS.find(
          (level) => level === params.value("level"),
        );
        if (this.#logLevel === undefined)
          throw new RpcError(
            Code.InvalidParams,
            `level must be one of: ${LOG_LEVELS.join(", ")}`,
          );
        return new Fields();
      case "tools/list":
        refuseCursor(params);
        return toolList(
          (await unlessAborted(signal, gateway.listTools(profile))).map(
            legacyTool,
          ),
        );
      case "tools/call": {
        const peer = this.legacyPeer(
          channel,
          params.object("_meta").text("progressToken"),
        );
        return legacyResult(
          await gateway.callTool(profile, {
            ...callIn(params),
            peer,
            signal,
            channel,
          }),
        );
      }
      default:
        throw notServed(method);
    }
  }

  async #answerModern(
    request: Request,
    channel: Channel,
    signal: AbortSignal,
  ): Promise<Fields> {
    const { id, method, params } = request;
    const meta = params.object("_meta");
    requireModernMeta(meta);
    const { gateway, profile } = this.#backendFor(modernProfile(request));
    const complete = (result: Fields) =>
      result
        .set("resultType", result.value("resultType") ?? "complete")
        .setText(
          "_meta",
          result.object("_meta").set(Meta.ServerInfo, gateway.serverInfo),
        );
    switch (method) {
      case "server/discover": {
        const { capabilities, instructions } = await unlessAborted(
          signal,
          gateway.introduce(profile),
        );
        return complete(
          uncached(
            Fields.of({
              supportedVersions: [MODERN_VERSION],
              capabilities,
              instructions,
            }),
          ),
        );
      }
      case "tools/list":
        refuseCursor(params);
        return complete(
          uncached(
            toolList(await unlessAborted(signal, gateway.listTools(profile))),
          ),
        );
      case "subscriptions/listen": {
        const tagged = () =>
          new Fields().setText(
            "_meta",
            new Fields().setText(Meta.Subscription, id),
          );
        const toolsListChanged =
          params.object("notifications").value("toolsListChanged") === true ||
          undefined;
        const acknowledged = tagged().set("notifications", {
          toolsListChanged,
        });
        channel.send(
          requestText(
            undefined,
            "notifications/subscriptions/acknowledged",
            acknowledged,
          ),
        );
        const tell = () =>
          toolsListChanged &&
          offer(channel, requestText(undefined, LIST_CHANGED, tagged()));
        await gateway.watch(tell, AbortSignal.any([signal, channel.left]));
        return complete(tagged());
      }
      case "tools/call": {
        const call = callIn(params);
        const logLevel = LOG_LEVELS.find(
          (level) => level === meta.value(Meta.LogLevel),
        );
        const relay = notifier(
          channel,
          meta.text("progressToken"),
          () => logLevel,
        );
        // Such a host hears logs only if it asks for them, and has no other notification about a call but progress.
        const notify: Round["notify"] = (name, content) => {
          if (
            name === "notifications/progress" ||
            (name === "notifications/message" && logLevel)
          )
            relay(name, content);
        };
        if (isDeclined(params))
          return complete(
            errorResult("the user did not open the server's link"),
          );
        const result = await gateway.conversations
          .play({ ...call, signal, logLevel, notify, params }, (peer, stop) =>
            gateway.callTool(profile, { ...call, peer, signal: stop, channel }),
          )
          .catch((error) => questionsForError(error, profile));
        const needsContent =
          result.text("resultType") === undefined &&
          result.text("content") === undefined;
        return complete(needsContent ? result.set("content", []) : result);
      }
      default:
        throw notServed(method);
    }
  }

  /** Tells a host that began with `initialize` of changes to the list, until it leaves. */
  watchTools(channel: Channel): Promise<void> {
    const ended = AbortSignal.any([channel.left, this.#closed.signal]);
    return this.gateway.watch(
      () => offer(channel, requestText(undefined, LIST_CHANGED)),
      ended,
    );
  }

  /** A host that began with `initialize` is asked by requests of the gateway's own. */
  legacyPeer(channel: Channel, progressToken?: string): Peer {
    const logLevel = () => this.#logLevel;
    return {
      get logLevel() {
        return logLevel();
      },
      notify: notifier(channel, progressToken, logLevel),
      ask: async (questions, signal) => {
        const answers = new Fields();
        for (const [key, question] of questions)
          answers.setText(key, await this.#ask(question, channel, signal));
        return answers;
      },
    };
  }

  async #ask(
    question: Question,
    channel: Channel,
    signal: AbortSignal,
  ): Promise<Fields> {
    if (channel.unreadBytes() > MAX_UNREAD_BEFORE_QUESTION)
      throw new Error("the client is not reading");
    const id = String(++this.#lastId);
    const answered = new Promise<Fields | Error>((resolve) =>
      this.#questions.set(id, resolve),
    );
    channel.send(requestText(id, question.method, legacyParams(question)));
    try {
      const outcome = await unlessAborted(
        signal,
        unlessAborted(channel.left, answered),
      );
      if (outcome instanceof Fields) return outcome;
      throw outcome;
    } finally {
      this.#questions.delete(id);
      if (signal.aborted)
        offer(
          channel,
          requestText(
            undefined,
            "notifications/cancelled",
            new Fields().setText("requestId", id),
          ),
        );
    }
  }
}

function notifier(
  channel: Channel,
  progressToken: string | undefined,
  logLevel: () => string | undefined,
): Peer["notify"] {
  const rank = (level: unknown) =>
    typeof level === "string" ? LOG_LEVELS.indexOf(level) : -1;
  return (method, params) => {
    if (method === "notifications/progress") {
      if (progressToken === undefined) return;
      params.setText("progressToken", progressToken);
    } else if (
      method === "notifications/message" &&
      rank(params.value("level")) < rank(logLevel())
    )
      return;
    offer(channel, requestText(undefined, method, params));
  };
}

/** Nothing else of a request reaches the server, so nothing else can change what the tool does. */
function callIn(params: Fields): { name: string; input: string; meta: Fields } {
  const [name, given = "null"] = [
    params.value("name"),
    params.text("arguments"),
  ];
  const input = given === "null" ? "{}" : given;
  if (typeof name !== "string" || !input.startsWith("{"))
    throw new RpcError(
      Code.InvalidParams,
      "a tool call needs a name, and an object as its arguments",
    );
  const meta = params.object("_meta");
  for (const key of Object.values(Meta)) meta.setText(key, undefined);
  return { name, input, meta };
}
