/** One connection to a server, in whichever protocol version the server speaks. */

import { once } from "node:events";
import { type McpExtras, noteAnswer } from "../../adapters/mcp-extras.js";
import { describe } from "../failure.js";
import { warn } from "../terminal.js";
import { headersFor } from "./headers.js";
import type { Link, LinkListener } from "./link.js";
import { type Peer, type Profile, requireAnswerable } from "./peer.js";
import { withExactNumbers } from "./results.js";
import { Strays } from "./strays.js";
import {
  asError,
  asRecord,
  Code,
  errorText,
  Fields,
  idKey,
  type Message,
  Meta,
  MODERN_VERSION,
  type Notification,
  ownId,
  type Request,
  RpcError,
  requestText,
  responseText,
  type Unreadable,
} from "./wire.js";
import { within } from "./within.js";

/** A server's further requests are dropped until it has taken the answers to these. */
const MAX_OPEN_QUESTIONS = 100;
const MAX_WARNINGS = 10;
const SECOND_GREETING_MS = 10_000;
/** The one request that is meant to stay open. */
const LISTEN = "subscriptions/listen";

export interface Introduction {
  serverInfo: unknown;
  instructions: unknown;
  capabilities: Record<string, unknown>;
}

export interface ConnectionOwner {
  /** How messages name the server. */
  readonly label: string;
  /** Returns the peer that hears messages which belong to no call. */
  bystander(): Peer | undefined;
  toolsChanged(): void;
  lost(connection: Connection, reason: string): void;
}

export interface RequestOptions {
  /** Aborting it cancels the request. Its reason must be text. */
  signal?: AbortSignal;
  /** Who made the call. */
  peer?: Peer;
  /** Where the answers to the call's questions are recorded. */
  extras?: McpExtras;
  inputSchema?: unknown;
}

interface Waiting {
  method: string;
  peer: Peer | undefined;
  extras: McpExtras | undefined;
  /** Aborted once the request has its outcome. */
  settled: AbortSignal;
  settle(outcome: Fields | Error): void;
}

export class Connection implements LinkListener {
  readonly link: Link;
  readonly #owner: ConnectionOwner;
  /** The requests under way by request id, oldest first. */
  readonly #waiting = new Map<string, Waiting>();
  /** The server's own requests, by their ids. */
  readonly #questions = new Map<string, AbortController>();
  readonly #strays = new Strays((id) =>
    this.#waiting
      .get(id)
      ?.settle(
        new Error("the answer has no id; the server may have done the work"),
      ),
  );
  #profile: Profile | undefined;
  #isModern = false;
  #hasLogging = false;
  #logLevel: string | undefined;
  #lastId = 0;
  #warnings = 0;
  #ended: string | undefined;

  constructor(link: Link, owner: ConnectionOwner) {
    this.link = link;
    this.#owner = owner;
  }

  get isModern(): boolean {
    return this.#isModern;
  }

  /**
   * Over stdio `initialize` is tried first, since some older servers exit on any other first message. Over
   * HTTP it is tried second, since a server that speaks both may be unable to ask questions in the older way.
   */
  async greet(profile: Profile, signal?: AbortSignal): Promise<Introduction> {
    this.#profile = profile;
    const [initialize, discover] = [
      () => this.#initialize(profile, signal),
      () => this.#discover(signal),
    ];
    if (this.link.isHttp)
      return discover().catch((error) =>
        this.#ended ? Promise.reject(error) : initialize(),
      );
    return initialize().catch(async (error) => {
      // An older server that has refused `initialize` may never answer a method that it does not know.
      return (
        (await within(SECOND_GREETING_MS, discover()).catch(() => undefined)) ??
        Promise.reject(error)
      );
    });
  }

  async #initialize(
    { legacyVersion, capabilities, clientInfo }: Profile,
    signal?: AbortSignal,
  ): Promise<Introduction> {
    this.#isModern = false;
    const params = Fields.of({
      protocolVersion: legacyVersion,
      capabilities,
      clientInfo,
    });
    const result = await this.request("initialize", params, { signal });
    const version = String(result.value("protocolVersion"));
    const headers = { "mcp-protocol-version": version };
    await this.link.send({
      text: requestText(undefined, "notifications/initialized"),
      headers,
      signal,
    });
    await this.link.initialized?.(version);
    const introduction = introductionIn(result, result.value("serverInfo"));
    this.#hasLogging = Boolean(introduction.capabilities.logging);
    return introduction;
  }

  async #discover(signal?: AbortSignal): Promise<Introduction> {
    this.#isModern = true;
    const result = await this.request("server/discover", new Fields(), {
      signal,
    });
    if (![result.value("supportedVersions")].flat().includes(MODERN_VERSION))
      throw new Error(`it does not speak protocol ${MODERN_VERSION}`);
    const introduction = introductionIn(
      result,
      result.object("_meta").value(Meta.ServerInfo),
    );
    if (asRecord(introduction.capabilities.tools).listChanged) {
      const subscription = Fields.of({
        notifications: { toolsListChanged: true },
      });
      // Without the subscription a change shows at the next listing.
      this.request(LISTEN, subscription).catch(() => {});
    }
    return introduction;
  }

  /** An older server keeps one level for the connection, and a newer one is given it with each request. */
  async useLogLevel(
    level: string | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    if (!this.#hasLogging || level === undefined || level === this.#logLevel)
      return;
    this.#logLevel = level;
    await this.request("logging/setLevel", Fields.of({ level }), {
      signal,
    }).catch(() => {});
  }

  request(
    method: string,
    params: Fields,
    { signal, peer, extras, inputSchema }: RequestOptions = {},
  ): Promise<Fields> {
    const hindrance = signal?.aborted ? signal.reason : this.#ended;
    if (hindrance)
      return Promise.reject(
        new Error(`${hindrance}; the server was not asked`),
      );
    const id = String(++this.#lastId);
    const sent = this.#withMeta(params, id, peer);
    const settled = new AbortController();
    return new Promise((resolve, reject) => {
      const settle = (outcome: Fields | Error) => {
        this.#waiting.delete(id);
        this.#strays.settled(id);
        signal?.removeEventListener("abort", cancel);
        // A stream that has just given its answer is about to end, which leaves its socket fit for reuse.
        setImmediate(() => settled.abort());
        if (outcome instanceof Fields) resolve(outcome);
        else reject(outcome);
      };
      const cancel = () => {
        // Over HTTP the newer protocol cancels by closing the stream, and `initialize` may never be cancelled.
        if (method !== "initialize" && !(this.#isModern && this.link.isHttp))
          this.notify(
            "notifications/cancelled",
            Fields.of({ reason: signal?.reason }).setText("requestId", id),
          );
        settle(
          new Error(
            `${signal?.reason}; the server had not answered, and may have done the work`,
          ),
        );
      };
      this.#waiting.set(id, {
        method,
        peer,
        extras,
        settled: settled.signal,
        settle,
      });
      signal?.addEventListener("abort", cancel);
      const headers = this.#isModern
        ? headersFor(method, sent, inputSchema)
        : {};
      this.link
        .send({
          text: requestText(id, method, sent),
          id,
          method,
          headers,
          signal: settled.signal,
        })
        .catch(settle);
    });
  }

  notify(method: string, params?: Fields): void {
    // Nothing waits for a notification, and the next request finds out what is wrong.
    this.link
      .send({ text: requestText(undefined, method, params) })
      .catch(() => {});
  }

  /** Hosts choose their progress tokens, so two could choose the same. The server gets the request's id in its place. */
  #withMeta(params: Fields, id: string, peer: Peer | undefined): Fields {
    const meta = params.object("_meta");
    if (meta.text("progressToken") !== undefined)
      meta.setText("progressToken", id);
    if (this.#isModern) {
      meta.set(Meta.Version, MODERN_VERSION).set(Meta.LogLevel, peer?.logLevel);
      meta
        .set(Meta.ClientInfo, this.#profile?.clientInfo)
        .set(Meta.Capabilities, this.#profile?.capabilities);
    }
    return params
      .copy()
      .setText("_meta", meta.keys().length > 0 ? meta : undefined);
  }

  receive(message: Message, during?: string): void {
    if (message.kind === "request") void this.#answer(message, during);
    else if (message.kind === "notification") this.#hear(message, during);
    else if (message.kind === "response")
      this.#waiting.get(ownId(message.id))?.settle(message.outcome);
    else this.#passOver(message);
  }

  #passOver({ error, isStray }: Unreadable): void {
    if (this.#warnings++ < MAX_WARNINGS)
      warn(`warning: from ${this.#owner.label}: ${error.message}`);
    // Over HTTP a request fails when its stream ends.
    if (isStray && !this.link.isHttp)
      this.#strays.add(
        [...this.#waiting].flatMap(([id, { method }]) =>
          method === LISTEN ? [] : id,
        ),
      );
  }

  lost(reason: string, isFinal: boolean): void {
    if (isFinal) this.#end(reason);
    this.#owner.lost(this, reason);
  }

  /** Lets the calls under way finish first. */
  async retire(reason: string): Promise<void> {
    const calls = [...this.#waiting.values()].filter(({ peer }) => peer);
    await Promise.all(calls.map(({ settled }) => once(settled, "abort")));
    this.#end(reason);
    await this.link.close();
  }

  close(hurry?: Promise<unknown>): Promise<void> {
    this.#end("the connection to the MCP server was closed");
    return this.link.close(hurry);
  }

  #end(reason: string): void {
    this.#ended ??= reason;
    for (const { peer, settle } of this.#waiting.values())
      settle(
        new Error(
          peer
            ? `${reason}; it had not answered, and may have done the work`
            : reason,
        ),
      );
    for (const question of this.#questions.values()) question.abort(reason);
  }

  /** Over stdio nothing says which call a message is about. All of a connection's calls are one user's, so the newest will do. */
  #peerFor(during: string | undefined): Peer | undefined {
    if (during !== undefined) return this.#waiting.get(during)?.peer;
    return (
      this.#owner.bystander() ??
      [...this.#waiting.values()].findLast(({ peer }) => peer)?.peer
    );
  }

  #hear({ method, params }: Notification, during: string | undefined): void {
    if (method === "notifications/tools/list_changed")
      this.#owner.toolsChanged();
    else if (method === "notifications/cancelled")
      this.#questions
        .get(idKey(params.text("requestId")))
        ?.abort("the server has withdrawn its question");
    else if (method === "notifications/progress")
      this.#waiting
        .get(ownId(params.text("progressToken")))
        ?.peer?.notify(method, params);
    else if (
      method === "notifications/message" ||
      method === "notifications/elicitation/complete"
    )
      this.#peerFor(during)?.notify(method, params);
  }

  async #answer(request: Request, during: string | undefined): Promise<void> {
    const key = idKey(request.id);
    if (this.#questions.size >= MAX_OPEN_QUESTIONS || this.#questions.has(key))
      return;
    const question = new AbortController();
    this.#questions.set(key, question);
    const outcome = await this.#ask(request, during, question.signal).catch(
      asError,
    );
    if (!question.signal.aborted) {
      await this.link
        .send({ text: responseText(request.id, outcome) })
        .catch((error) => {
          if (this.#warnings++ < MAX_WARNINGS)
            warn(
              `warning: an answer to ${this.#owner.label} was lost: ${describe(error)}`,
            );
        });
    }
    this.#questions.delete(key);
  }

  async #ask(
    request: Request,
    during: string | undefined,
    signal: AbortSignal,
  ): Promise<Fields | RpcError> {
    if (request.method === "ping") return new Fields();
    const peer = this.#peerFor(during) ?? this.#owner.bystander();
    if (this.#profile) requireAnswerable(this.#profile, request, "server");
    const { method } = request;
    const asking = this.#callsBehind(during);
    // Servers ask for the roots as they start. Any other answer needs a call on whose record it can go.
    const requireCall = (calls: McpExtras[]) => {
      if (calls.length > 0 || method === "roots/list") return;
      throw new RpcError(
        Code.InvalidRequest,
        `${method} is answered only during a tool call`,
      );
    };
    requireCall(asking);
    const outcome = await answerOf(peer, request, signal);
    const open = new Set(this.#callsBehind(during));
    const calls = asking.filter((call) => open.has(call));
    requireCall(calls);
    const isResult = outcome instanceof Fields;
    const text = withExactNumbers(
      isResult ? String(outcome) : errorText(outcome),
    );
    noteAnswer(calls, { method, kind: isResult ? "result" : "error", text });
    return outcome;
  }

  /**
   * Returns the open calls that a question may come from. Only a request's own
   * stream tells which.
   */
  #callsBehind(during: string | undefined): McpExtras[] {
    const requests =
      during === undefined
        ? [...this.#waiting.values()]
        : [this.#waiting.get(during)];
    return requests.flatMap((request) => request?.extras ?? []);
  }
}

/**
 * Resolves to the host's result or its error, and rejects if it gave neither.
 */
async function answerOf(
  peer: Peer | undefined,
  question: Request,
  signal: AbortSignal,
): Promise<Fields | RpcError> {
  try {
    const answers = await peer?.ask(new Map([["question", question]]), signal);
    if (answers?.text("question")?.startsWith("{"))
      return answers.object("question");
  } catch (error) {
    if (error instanceof RpcError) return error;
    throw error;
  }
  throw new Error("no client has answered");
}

function introductionIn(result: Fields, serverInfo: unknown): Introduction {
  return {
    serverInfo,
    instructions: result.value("instructions"),
    capabilities: asRecord(result.value("capabilities")),
  };
}
