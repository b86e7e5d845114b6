/** A server that is reached over Streamable HTTP. */

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { IncomingMessage } from "node:http";
import { EVENT_STREAM, EventStream, isStream } from "./event-stream.js";
import { readMessage, readMessages } from "./framing.js";
import {
  ConnectionExpired,
  type Link,
  type LinkListener,
  type Outgoing,
} from "./link.js";
import {
  type Address,
  type HttpRequest,
  requestFrom,
  ServerDown,
} from "./request.js";
import { MAX_MESSAGE_BYTES, ownId, requestText, TOO_LARGE } from "./wire.js";
import { within } from "./within.js";

/**
 * How long to wait for the steps that a server need not support: opening its
 * own stream, and ending its session.
 */
const COURTESY_MS = 1_000;
const POST_HEADERS = {
  "content-type": "application/json",
  accept: `application/json, ${EVENT_STREAM}`,
};

async function readBody(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_MESSAGE_BYTES) break;
    }
  } catch {
    throw new Error(
      "the answer was cut short, and the server may have done the work",
    );
  }
  if (bytes > MAX_MESSAGE_BYTES) throw new Error(`the answer ${TOO_LARGE}`);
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

  async send({
    text,
    id,
    method,
    headers,
    signal = this.#closed.signal,
  }: Outgoing): Promise<void> {
    const sessionId = this.#sessionHeaders["mcp-session-id"];
    const response = await this.#exchange(
      "POST",
      { ...POST_HEADERS, ...headers },
      signal,
      text,
    );
    const status = response.statusCode ?? 0;
    const givenId = response.headers["mcp-session-id"];
    if (
      method === "initialize" &&
      status === 200 &&
      typeof givenId === "string"
    )
      this.#sessionHeaders["mcp-session-id"] = givenId;
    if (id === undefined) return void response.resume();
    if (isStream(response)) return this.#follow(response, signal, id);

    const answer = readMessage(await readBody(response));
    const isAnswer = answer.kind === "response" && ownId(answer.id) === id;
    // The protocol says 404, and many servers say 400.
    const mayHaveExpired =
      sessionId !== undefined &&
      (status === 404 || (status === 400 && !isAnswer));
    if (mayHaveExpired && (await this.#refusesPing(status, signal))) {
      this.#listener?.lost("the MCP server has ended its session", false);
      throw new ConnectionExpired("the MCP server has ended its session");
    }
    if (isAnswer) return this.#listener?.receive(answer, id);
    throw new Error(
      status === 200
        ? "the answer is malformed"
        : `the MCP server answered with status ${status}`,
    );
  }

  /**
   * Checks with a ping that the session has really ended. A tool that fails
   * after its work may give the same status, and a request to an ended session
   * is sent again.
   */
  async #refusesPing(status: number, signal: AbortSignal): Promise<boolean> {
    const ping = requestText(JSON.stringify(randomUUID()), "ping");
    const response = await this.#exchange(
      "POST",
      POST_HEADERS,
      signal,
      ping,
    ).catch(() => undefined);
    response?.destroy();
    return response?.statusCode === status;
  }

  /** Opens the stream on which the server sends what belongs to no request, and keeps it open. */
  async initialized(version: string): Promise<void> {
    this.#sessionHeaders["mcp-protocol-version"] = version;
    const { signal } = this.#closed;
    const opening = this.#exchange("GET", { accept: EVENT_STREAM }, signal);
    opening
      .then((response) =>
        isStream(response)
          ? this.#follow(response, signal)
          : void response.destroy(),
      )
      // The next request finds out what is wrong.
      .catch(() => {});
    await within(COURTESY_MS, opening).catch(() => {});
  }

  async close(): Promise<void> {
    if (this.#closed.signal.aborted) return;
    this.#closed.abort();
    if (this.#sessionHeaders["mcp-session-id"] === undefined) return;
    const ended = this.#exchange(
      "DELETE",
      {},
      AbortSignal.timeout(COURTESY_MS),
    );
    await ended.then((response) => response.destroy()).catch(() => {});
  }

  async #exchange(
    method: HttpRequest["method"],
    own: HttpRequest["headers"],
    signal: AbortSignal,
    body?: string,
  ): Promise<IncomingMessage> {
    const headers = { ...this.#sessionHeaders, ...own };
    return requestFrom(this.#address, { method, headers, signal, body }).catch(
      (error) => {
        if (error instanceof ServerDown)
          this.#listener?.lost(error.message, false);
        throw error;
      },
    );
  }

  /** Reads a stream until `signal` is aborted. */
  async #follow(
    first: IncomingMessage,
    signal: AbortSignal,
    during?: string,
  ): Promise<void> {
    const take = (data: string) => {
      for (const message of [readMessages(data)].flat())
        this.#listener?.receive(message, during);
    };
    const stream = new EventStream(take, (headers) =>
      this.#exchange("GET", headers, signal),
    );
    await stream.follow(first, signal, { isOfRequest: during !== undefined });
    throw new Error(
      "the MCP server closed the stream without an answer, and may have done the work",
    );
  }
}
