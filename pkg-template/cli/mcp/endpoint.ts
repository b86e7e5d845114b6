/** The gateway over Streamable HTTP. */

import { randomUUID } from "node:crypto";
import { type Admission, admit, type GateRequest } from "../../lib/internal.js";
import type { Answer } from "../http/handler.js";
import { Outline, readMessages } from "./framing.js";
import { mismatchedHeader } from "./headers.js";
import { CANCELLED, Host, isModern, modernProfile } from "./host.js";
import { type Load, Loads, loadOf, ONE_STREAM } from "./load.js";
import type { Pool } from "./pool.js";
import { Reply } from "./reply.js";
import { type Delivery, TOO_MUCH_UNREAD, UnreadResults } from "./unread.js";
import { KeyWatch, type Standing, type User } from "./users.js";
import { Visit } from "./visit.js";
import {
  Code,
  LEGACY_VERSIONS,
  MAX_MESSAGE_BYTES,
  type Message,
  MODERN_VERSION,
  type Request,
  RpcError,
  responseText,
} from "./wire.js";

/** One more connection ends the user's least recently used one. */
const MAX_CONNECTIONS_OF_A_USER = 100;
const KEY_REFUSED = "the key that this request came with no longer works";
const SESSION_HEADER = "mcp-session-id";
/** Protocol 2026-07-28 gives these errors a status of their own. */
const STATUS_OF_CODE = new Map<unknown, number>([
  [Code.MethodNotFound, 404],
  [Code.MissingCapability, 400],
  [Code.UnsupportedVersion, 400],
]);

function refusal(
  status: number,
  problem: string,
  id = "null",
  code: number = Code.InvalidRequest,
): Answer {
  return {
    status,
    headers: { "content-type": "application/json" },
    body: responseText(id, new RpcError(code, problem)),
  };
}

/** The answer has the code that the gate's own routes give. */
function tooMany(problem: string, id = "null"): Answer {
  const body = responseText(
    id,
    new RpcError(Code.Internal, problem, '{"code":"rate_limited"}'),
  );
  return {
    status: 429,
    headers: { "content-type": "application/json", "retry-after": "1" },
    body,
  };
}

export class Endpoint {
  /** Both change with a reload, which connections outlast. */
  pool: Pool;
  allowedOrigins: string[] = [];
  /** The hosts that began with `initialize`: by user, then by `Mcp-Session-Id`, least recently used first. */
  readonly #connections = new Map<string, Map<string, Host>>();
  readonly #replies = new Set<Reply>();
  readonly #loads = new Loads();
  readonly #unread = new UnreadResults();
  readonly #keys = new KeyWatch();
  #isStopping = false;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  async handle(incoming: GateRequest): Promise<Answer> {
    const admission = await admit(this.pool.gate, incoming, {
      agentName: this.pool.settings.agentName,
      allowedOrigins: this.allowedOrigins,
      maxBytes: MAX_MESSAGE_BYTES + 1,
    });
    if ("status" in admission) return admission;
    const visit = new Visit(
      incoming,
      admission.user,
      admission,
      this.#standingOf(admission),
    );
    const answer = this.#answer(visit);
    visit.holdFor(answer);
    return answer;
  }

  async #answer(visit: Visit): Promise<Answer> {
    const { incoming, admission } = visit;
    if (incoming.method !== "POST") return this.#withoutBody(visit);
    if (
      !/^application\/json\s*(?:;|$)/i.test(
        incoming.header("content-type") ?? "",
      )
    )
      return refusal(415, "the body must be application/json");
    const bytes = admission.body;
    if (this.#isStopping) return refusal(503, "the gate is stopping");
    const text = new TextDecoder().decode(bytes);
    const isTooLarge = bytes.length > MAX_MESSAGE_BYTES;
    const read = readMessages(isTooLarge ? new Outline().add(text) : text);
    if (!Array.isArray(read) && read.kind === "unreadable")
      return refusal(
        isTooLarge ? 413 : 400,
        read.error.message,
        read.id,
        read.error.code,
      );
    const request =
      !Array.isArray(read) && read.kind === "request" ? read : undefined;
    if (Array.isArray(read)) admission.charge(read.length - 1, 0);
    const load = loadOf([read].flat());
    const excess = this.#loads.excess(visit.user.id, load);
    if (excess) return tooMany(excess, request?.id);
    if (load.requests > 0 && this.#unread.isFull(visit.user.id))
      return tooMany(TOO_MUCH_UNREAD, request?.id);
    if (!request) return this.#postLegacy(visit, read, load);
    const isOfModernHost =
      isModern(request) ||
      incoming.header("mcp-protocol-version") === MODERN_VERSION;
    return isOfModernHost && request.method !== "initialize"
      ? this.#postModern(visit, request, load)
      : this.#postLegacy(visit, request, load);
  }

  /** Ends the streams that only listen, and the waits for a person, which would hold up the end of the process. */
  stop(): void {
    this.#isStopping = true;
    for (const reply of this.#replies)
      reply.leave("governed-tools was stopped");
  }

  /**
   * The returned function may outlast the request, so it holds nothing of the
   * body. A reload may change the agent.
   */
  #standingOf({ isStillAdmitted }: Admission): () => Promise<Standing> {
    return () =>
      isStillAdmitted(this.pool.settings.agentName).then(
        (isAdmitted) => (isAdmitted ? "admitted" : "refused"),
        () => "unknown",
      );
  }

  #newHost(user: User): Host {
    return new Host((profile) => this.pool.backendFor(user, profile));
  }

  /** The load stays the user's until the work has ended, though the host may have left before. */
  #reply(
    visit: Visit,
    {
      load,
      id = "null",
      headers,
    }: { load: Load; id?: string | undefined; headers?: Answer["headers"] },
    work: (reply: Reply, delivery: Delivery) => Promise<[number, string?]>,
  ): Promise<Answer> {
    const { incoming, user, admission } = visit;
    const reply = new Reply(incoming.whenGone?.(), visit, headers);
    const cut = () =>
      reply.cut(
        KEY_REFUSED,
        403,
        responseText(id, new RpcError(Code.InvalidRequest, KEY_REFUSED)),
      );
    const unwatch = this.#keys.watch(
      incoming.header("authorization") ?? "",
      visit.standing,
      cut,
    );
    const unload = this.#loads.add(user.id, load);
    this.#replies.add(reply);
    const delivery = this.#unread.deliveryTo(user.id);
    const worked = work(reply, delivery).catch((error): [number, string] => [
      500,
      responseText(id, error),
    ]);
    void Promise.all([worked, incoming.whenSent?.()]).then(delivery.end);
    visit.holdFor(worked);
    void worked.then(([status, text]) => {
      this.#replies.delete(reply);
      unwatch();
      unload();
      admission.charge(0, Buffer.byteLength(text ?? ""));
      reply.end(status, text);
    });
    return reply.answer;
  }

  #postModern(
    visit: Visit,
    request: Request,
    load: Load,
  ): Answer | Promise<Answer> {
    const { incoming, user } = visit;
    const { id, method, params } = request;
    const inputSchema = this.pool
      .backendFor(user, modernProfile(request))
      .gateway.inputSchemaOf(params.value("name"));
    const header = isModern(request)
      ? mismatchedHeader(
          (name) => incoming.header(name),
          method,
          params,
          inputSchema,
        )
      : "mcp-protocol-version";
    if (header)
      return refusal(
        400,
        `the header ${header} is missing, or does not match the body`,
        id,
        Code.HeaderMismatch,
      );
    const host = this.#newHost(user);
    // In this protocol, hanging up is the way to cancel.
    void incoming.whenGone?.().then(() => host.cancelAll(CANCELLED));
    return this.#reply(visit, { load, id }, async (reply, delivery) => {
      const outcome = await host.receive(request, reply);
      if (!outcome) return [202];
      return [
        STATUS_OF_CODE.get(outcome instanceof RpcError && outcome.code) ?? 200,
        delivery.fit(id, responseText(id, outcome)),
      ];
    });
  }

  #postLegacy(
    visit: Visit,
    read: Message | Message[],
    load: Load,
  ): Answer | Promise<Answer> {
    const { incoming, user } = visit;
    const request =
      !Array.isArray(read) && read.kind === "request" ? read : undefined;
    const isOpening = request?.method === "initialize";
    const id = isOpening
      ? this.#connect(user)
      : incoming.header(SESSION_HEADER);
    const host = this.#hostOf(
      user,
      id,
      isOpening ? undefined : incoming.header("mcp-protocol-version"),
      request?.id,
    );
    if (!(host instanceof Host)) return host;
    const work = async (
      reply: Reply,
      delivery: Delivery,
    ): Promise<[number, string?]> => {
      const respond = async (message: Message) => {
        const response = await host.respond(message, reply);
        return response && message.kind === "request"
          ? delivery.fit(message.id, response)
          : response;
      };
      const all = await Promise.all([read].flat().map(respond));
      const answers = all.filter((answer) => answer !== undefined);
      if (answers.length > 0)
        return [
          200,
          Array.isArray(read) ? `[${answers.join(",")}]` : answers.join(),
        ];
      // A request that was cancelled gets no response, which only a stream can express.
      if (request) reply.beat();
      return [202];
    };
    const headers: Answer["headers"] =
      isOpening && id ? { [SESSION_HEADER]: id } : {};
    return this.#reply(visit, { load, id: request?.id, headers }, work);
  }

  #withoutBody(visit: Visit): Answer | Promise<Answer> {
    const { incoming, user } = visit;
    const id = incoming.header(SESSION_HEADER);
    if (
      id === undefined ||
      !["GET", "DELETE"].includes(incoming.method) ||
      this.#isStopping
    ) {
      const answer = refusal(405, "send MCP messages by POST");
      return { ...answer, headers: { ...answer.headers, allow: "POST" } };
    }
    const host = this.#hostOf(
      user,
      id,
      incoming.header("mcp-protocol-version"),
    );
    if (!(host instanceof Host)) return host;
    if (incoming.method === "DELETE") {
      this.#disconnect(user, id);
      return { status: 204, headers: {}, body: "" };
    }
    const excess = this.#loads.excess(user.id, ONE_STREAM);
    if (excess) return tooMany(excess);
    return this.#reply(visit, { load: ONE_STREAM }, async (reply) => {
      reply.beat();
      await host.watchTools(reply);
      return [200];
    });
  }

  #connect(user: User): string {
    const hosts = this.#connections.get(user.id) ?? new Map<string, Host>();
    const [oldest] = hosts.keys();
    if (oldest && hosts.size >= MAX_CONNECTIONS_OF_A_USER)
      this.#disconnect(user, oldest);
    const id = randomUUID();
    this.#connections.set(user.id, hosts.set(id, this.#newHost(user)));
    return id;
  }

  #disconnect(user: User, id: string): void {
    this.#connections.get(user.id)?.get(id)?.close("the connection was ended");
    this.#connections.get(user.id)?.delete(id);
  }

  #hostOf(
    user: User,
    id: string | undefined,
    version: string | undefined,
    requestId?: string,
  ): Host | Answer {
    if (id === undefined)
      return refusal(
        400,
        "send initialize first, and then its Mcp-Session-Id",
        requestId,
      );
    if (
      version !== undefined &&
      !LEGACY_VERSIONS.some((known) => known === version)
    )
      return refusal(
        400,
        `MCP-Protocol-Version must be one of: ${LEGACY_VERSIONS.join(", ")}`,
        requestId,
      );
    const hosts = this.#connections.get(user.id);
    const host = hosts?.get(id);
    if (!hosts || !host)
      return refusal(
        404,
        "there is no such Mcp-Session-Id; send initialize again",
        requestId,
      );
    hosts.delete(id);
    hosts.set(id, host);
    return host;
  }
}
