/** The gateway over Streamable HTTP. */

import { randomUUID } from "node:crypto";
import type { GateIdentity } from "../../lib/index.js";
import { exchange, type GateRequest } from "../../lib/internal.js";
import type { Answer } from "../http/handler.js";
import { Outline, readMessages } from "./framing.js";
import { mismatchedHeader } from "./headers.js";
import { CANCELLED, Host, isModern, modernProfile } from "./host.js";
import type { Pool } from "./pool.js";
import { Reply } from "./reply.js";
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
const LOOPBACK = /^(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?$/;
const SESSION_HEADER = "mcp-session-id";
/** Protocol 2026-07-28 gives these errors a status of their own. */
const STATUS_OF_CODE = new Map<unknown, number>([
  [Code.MethodNotFound, 404],
  [Code.MissingCapability, 400],
  [Code.UnsupportedVersion, 400],
]);

function refusal(status: number, problem: string, id = "null", code: number = Code.InvalidRequest): Answer {
  return {
    status,
    headers: { "content-type": "application/json" },
    body: responseText(id, new RpcError(code, problem)),
  };
}

/** A page whose name was pointed at this machine sends that name as `Host` too, so only a loopback name is trusted unlisted. */
function isTrustedOrigin(incoming: GateRequest, allowedOrigins: string[]): boolean {
  const [origin, host = ""] = [incoming.header("origin"), incoming.header("host")];
  return (
    origin === undefined ||
    allowedOrigins.includes(origin) ||
    (LOOPBACK.test(host) && origin === `http://${host}`)
  );
}

export class Endpoint {
  /** Both change with a reload, which connections outlast. */
  pool: Pool;
  allowedOrigins: string[] = [];
  /** The hosts that began with `initialize`: by user, then by `Mcp-Session-Id`, least recently used first. */
  readonly #connections = new Map<string, Map<string, Host>>();
  readonly #replies = new Set<Reply>();
  #isStopping = false;

  constructor(pool: Pool) {
    this.pool = pool;
  }

  async handle(incoming: GateRequest): Promise<Answer> {
    if (!isTrustedOrigin(incoming, this.allowedOrigins))
      return refusal(403, "this origin is not in serve.allowedOrigins");
    const user = await this.#userOf(incoming);
    if (typeof user !== "string") return user;
    if (incoming.method !== "POST") return this.#withoutBody(incoming, user);
    if (!/^application\/json\s*(?:;|$)/i.test(incoming.header("content-type") ?? ""))
      return refusal(415, "the body must be application/json");
    const bytes = await incoming.read(MAX_MESSAGE_BYTES + 1);
    if (this.#isStopping) return refusal(503, "the gate is stopping");
    const text = new TextDecoder().decode(bytes);
    const isTooLarge = bytes.length > MAX_MESSAGE_BYTES;
    const read = readMessages(isTooLarge ? new Outline().add(text) : text);
    if (!Array.isArray(read) && read.kind === "unreadable")
      return refusal(isTooLarge ? 413 : 400, read.error.message, read.id, read.error.code);
    if (Array.isArray(read) || read.kind !== "request") return this.#postLegacy(incoming, user, read);
    const isOfModernHost = isModern(read) || incoming.header("mcp-protocol-version") === MODERN_VERSION;
    return isOfModernHost && read.method !== "initialize"
      ? this.#postModern(incoming, user, read)
      : this.#postLegacy(incoming, user, read);
  }

  /** Ends the streams that only listen, and the waits for a person, which would hold up the end of the process. */
  stop(): void {
    this.#isStopping = true;
    for (const reply of this.#replies) reply.leave("governed-tools was stopped");
  }

  /** The user's email, or the refusal. The key goes to the gate and nowhere else. */
  async #userOf(incoming: GateRequest): Promise<string | Answer> {
    const { gate, settings } = this.pool;
    const header = (name: string) => (name === "authorization" ? incoming.header(name) : undefined);
    const answer = await exchange(gate, {
      method: "GET",
      path: "/api/gate/me",
      query: [],
      header,
      read: () => new Uint8Array(),
    });
    if (answer.status === 401)
      return { ...answer, headers: { "www-authenticate": "Bearer", ...answer.headers } };
    if (answer.status !== 200) return answer;
    // The gate would refuse each call of such a user. This keeps them from starting servers and reading lists too.
    const { email, agents, auditor }: GateIdentity = JSON.parse(answer.body as string);
    if (auditor || (agents && !agents.includes(settings.agentName)))
      return refusal(403, `this key may not act as ${settings.agentName}`);
    return email.toLowerCase();
  }

  #newHost(user: string): Host {
    return new Host((profile) => this.pool.backendFor(user, profile));
  }

  #reply(
    incoming: GateRequest,
    work: (reply: Reply) => Promise<[number, string?]>,
    headers?: Answer["headers"],
  ): Promise<Answer> {
    const isAdmitted = async () => typeof (await this.#userOf(incoming)) === "string";
    const reply = new Reply(incoming.whenGone?.(), isAdmitted, headers);
    this.#replies.add(reply);
    void work(reply)
      .catch((error): [number, string] => [500, responseText("null", error)])
      .then(([status, text]) => {
        this.#replies.delete(reply);
        reply.end(status, text);
      });
    return reply.answer;
  }

  #postModern(incoming: GateRequest, user: string, request: Request): Answer | Promise<Answer> {
    const { id, method, params } = request;
    const inputSchema = this.pool
      .backendFor(user, modernProfile(request))
      .gateway.inputSchemaOf(params.value("name"));
    const header = isModern(request)
      ? mismatchedHeader((name) => incoming.header(name), method, params, inputSchema)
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
    return this.#reply(incoming, async (reply) => {
      const outcome = await host.receive(request, reply);
      if (!outcome) return [202];
      return [
        STATUS_OF_CODE.get(outcome instanceof RpcError && outcome.code) ?? 200,
        responseText(id, outcome),
      ];
    });
  }

  #postLegacy(incoming: GateRequest, user: string, read: Message | Message[]): Answer | Promise<Answer> {
    const request = !Array.isArray(read) && read.kind === "request" ? read : undefined;
    const isOpening = request?.method === "initialize";
    const id = isOpening ? this.#connect(user) : incoming.header(SESSION_HEADER);
    const host = this.#hostOf(
      user,
      id,
      isOpening ? undefined : incoming.header("mcp-protocol-version"),
      request?.id,
    );
    if (!(host instanceof Host)) return host;
    const work = async (reply: Reply): Promise<[number, string?]> => {
      const all = await Promise.all([read].flat().map((message) => host.respond(message, reply)));
      const answers = all.filter((answer) => answer !== undefined);
      if (answers.length > 0) return [200, Array.isArray(read) ? `[${answers.join(",")}]` : answers.join()];
      // A request that was cancelled gets no response, which only a stream can express.
      if (request) reply.beat();
      return [202];
    };
    return this.#reply(incoming, work, isOpening && id ? { [SESSION_HEADER]: id } : {});
  }

  #withoutBody(incoming: GateRequest, user: string): Answer | Promise<Answer> {
    const id = incoming.header(SESSION_HEADER);
    if (id === undefined || !["GET", "DELETE"].includes(incoming.method) || this.#isStopping) {
      const answer = refusal(405, "send MCP messages by POST");
      return { ...answer, headers: { ...answer.headers, allow: "POST" } };
    }
    const host = this.#hostOf(user, id, incoming.header("mcp-protocol-version"));
    if (!(host instanceof Host)) return host;
    if (incoming.method === "DELETE") {
      this.#disconnect(user, id);
      return { status: 204, headers: {}, body: "" };
    }
    return this.#reply(incoming, async (reply) => {
      reply.beat();
      await host.watchTools(reply);
      return [200];
    });
  }

  #connect(user: string): string {
    const hosts = this.#connections.get(user) ?? new Map<string, Host>();
    const [oldest] = hosts.keys();
    if (oldest && hosts.size >= MAX_CONNECTIONS_OF_A_USER) this.#disconnect(user, oldest);
    const id = randomUUID();
    this.#connections.set(user, hosts.set(id, this.#newHost(user)));
    return id;
  }

  #disconnect(user: string, id: string): void {
    this.#connections.get(user)?.get(id)?.cancelAll("the connection was ended");
    this.#connections.get(user)?.delete(id);
  }

  #hostOf(
    user: string,
    id: string | undefined,
    version: string | undefined,
    requestId?: string,
  ): Host | Answer {
    if (id === undefined)
      return refusal(400, "send initialize first, and then its Mcp-Session-Id", requestId);
    if (version !== undefined && !LEGACY_VERSIONS.some((known) => known === version))
      return refusal(400, `MCP-Protocol-Version must be one of: ${LEGACY_VERSIONS.join(", ")}`, requestId);
    const hosts = this.#connections.get(user);
    const host = hosts?.get(id);
    if (!hosts || !host)
      return refusal(404, "there is no such Mcp-Session-Id; send initialize again", requestId);
    hosts.delete(id);
    hosts.set(id, host);
    return host;
  }
}
