/** A server that is reached over Streamable HTTP. It uses `node:http`, since `fetch` ends a call that is silent for five minutes. */

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, describe } from "../failure.js";
import { readLines, readMessage, readMessages } from "./framing.js";
import { ConnectionExpired, type Link, type LinkListener, type Outgoing } from "./link.js";
import { MAX_MESSAGE_BYTES, requestText, TOO_LARGE } from "./wire.js";
import { within } from "./within.js";

const RESUME_MS = 1_000;
const RESUME_RANGE_MS = [100, 30_000] as const;
/** For the steps that a server need not support: opening its own stream, and ending its session. */
const COURTESY_MS = 1_000;
const REFUSED = "the MCP server refuses connections";
const EVENT_STREAM = "text/event-stream";
const POST_HEADERS = { "content-type": "application/json", accept: `application/json, ${EVENT_STREAM}` };

export interface Address {
  url: string;
  token?: string | undefined;
}

/** How far a stream has come, so that it can be taken up again. */
interface Position {
  lastEventId?: string;
  retryMs: number;
}

const isStream = (response: IncomingMessage) =>
  response.statusCode === 200 && response.headers["content-type"]?.toLowerCase().startsWith(EVENT_STREAM);

async function readBody(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_MESSAGE_BYTES) throw new Error(`the answer ${TOO_LARGE}`);
  }
  return Buffer.concat(chunks).toString();
}

export class HttpLink implements Link {
  readonly isHttp = true;
  readonly #address: Address;
  readonly #closed = new AbortController();
  /** The version and the session id, where the server uses the `initialize` handshake. */
  readonly #sessionHeaders: Record<string, string> = {};
  #listener?: LinkListener;

  constructor(address: Address) {
    setMaxListeners(0, this.#closed.signal);
    this.#address = address;
  }

  async open(listener: LinkListener): Promise<void> {
    this.#listener = listener;
  }

  async send({ text, id, headers, signal = this.#closed.signal }: Outgoing): Promise<void> {
    const sessionId = this.#sessionHeaders["mcp-session-id"];
    const response = await this.#exchange("POST", { ...POST_HEADERS, ...headers }, signal, text);
    const status = response.statusCode ?? 0;
    const givenId = response.headers["mcp-session-id"];
    if (status === 200 && typeof givenId === "string") this.#sessionHeaders["mcp-session-id"] ??= givenId;
    if (id === undefined) return void response.resume();
    if (isStream(response)) return this.#follow(response, signal, id);

    const answer = readMessage(await readBody(response));
    const isAnswer = answer.kind === "response" && answer.id === id;
    // The protocol says 404, and many servers say 400.
    const mayHaveExpired = sessionId !== undefined && (status === 404 || (status === 400 && !isAnswer));
    if (mayHaveExpired && (await this.#refusesPing(status, signal))) {
      this.#listener?.lost("the MCP server has ended its session", false);
      throw new ConnectionExpired("the MCP server has ended its session");
    }
    if (isAnswer) return this.#listener?.receive(answer, id);
    throw new Error(
      status === 200 ? "the answer is malformed" : `the MCP server answered with status ${status}`,
    );
  }

  /** A tool that fails after its work may give the same status, and a request to an ended session is sent again. */
  async #refusesPing(status: number, signal: AbortSignal): Promise<boolean> {
    const ping = requestText(JSON.stringify(randomUUID()), "ping");
    const response = await this.#exchange("POST", POST_HEADERS, signal, ping).catch(() => undefined);
    response?.destroy();
    return response?.statusCode === status;
  }

  /** Opens the stream on which the server sends what belongs to no request, and keeps it open. */
  async initialized(version: string): Promise<void> {
    this.#sessionHeaders["mcp-protocol-version"] = version;
    const { signal } = this.#closed;
    const opening = this.#exchange("GET", { accept: EVENT_STREAM }, signal);
    opening
      .then((response) => (isStream(response) ? this.#follow(response, signal) : void response.destroy()))
      // The next request finds out what is wrong.
      .catch(() => {});
    await within(COURTESY_MS, opening).catch(() => {});
  }

  async close(): Promise<void> {
    if (this.#closed.signal.aborted) return;
    this.#closed.abort();
    if (this.#sessionHeaders["mcp-session-id"] === undefined) return;
    const ended = this.#exchange("DELETE", {}, AbortSignal.timeout(COURTESY_MS));
    await ended.then((response) => response.destroy()).catch(() => {});
  }

  /** A redirect is not followed, so the token goes to the configured address and no other. */
  #exchange(method: string, headers: object, signal: AbortSignal, body?: string): Promise<IncomingMessage> {
    const { url, token } = this.#address;
    const authorization = token === undefined ? {} : { authorization: `Bearer ${token}` };
    const options = { method, headers: { ...this.#sessionHeaders, ...headers, ...authorization } };
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const request = (url.startsWith("https:") ? httpsRequest : httpRequest)(url, options, resolve);
      const abort = () => request.destroy();
      signal.addEventListener("abort", abort);
      request.once("close", () => signal.removeEventListener("abort", abort));
      let hasSent = false;
      request.once("finish", () => {
        hasSent = true;
      });
      request.on("error", (error) => {
        const isDown = codeOf(error) === "ECONNREFUSED";
        const cause = codeOf(error) ?? describe(error);
        const broken = `the connection failed (${cause})${hasSent ? ", and the server may have done the work" : ""}`;
        reject(new Error(isDown ? REFUSED : broken));
        if (isDown) this.#listener?.lost(REFUSED, false);
      });
      request.end(body);
    });
  }

  /** Reads a stream until `signal` is aborted. A server may close it on purpose, to be asked for the rest later. */
  async #follow(first: IncomingMessage, signal: AbortSignal, during?: string): Promise<void> {
    const position: Position = { retryMs: RESUME_MS };
    let response = first;
    while (isStream(response)) {
      await this.#readEvents(response, position, during);
      const { lastEventId, retryMs } = position;
      if (during !== undefined && lastEventId === undefined) break;
      await sleep(retryMs, undefined, { signal });
      const from = lastEventId === undefined ? {} : { "last-event-id": lastEventId };
      response = await this.#exchange("GET", { accept: EVENT_STREAM, ...from }, signal);
    }
    response.destroy();
    throw new Error("the MCP server closed the stream without an answer, and may have done the work");
  }

  async #readEvents(response: IncomingMessage, position: Position, during?: string): Promise<void> {
    let data = "";
    let type = "";
    let isTooLarge = false;
    readLines(response, (line) => {
      if (typeof line !== "string" || data.length + line.length > MAX_MESSAGE_BYTES) isTooLarge = true;
      if (isTooLarge || typeof line !== "string") return void response.destroy();
      const [field = "", name] = /^\uFEFF?(data|event|id|retry): ?/.exec(line) ?? [];
      const value = line.slice(field.length);
      if (name === "data") data += `${value}\n`;
      else if (name === "event") type = value;
      else if (name === "id") position.lastEventId = value;
      else if (name === "retry" && /^\d+$/.test(value))
        position.retryMs = Math.min(Math.max(Number(value), RESUME_RANGE_MS[0]), RESUME_RANGE_MS[1]);
      else if (line === "") {
        const isMessage = (type === "" || type === "message") && data.trim() !== "";
        const messages = isMessage ? [readMessages(data)].flat() : [];
        [data, type] = ["", ""];
        for (const message of messages) this.#listener?.receive(message, during);
      }
    });
    // A stream that breaks is taken up again like one that ends.
    await finished(response).catch(() => {});
    if (isTooLarge) throw new Error(`the answer ${TOO_LARGE}`);
  }
}
