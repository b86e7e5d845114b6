/** Reads a server's stream of events, across the connections that carry it. */

import type { IncomingMessage } from "node:http";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { RedirectRefused } from "./request.js";
import { MAX_MESSAGE_BYTES, TOO_LARGE } from "./wire.js";

export const EVENT_STREAM = "text/event-stream";
const RESUME_MS = { shortest: 100, usual: 1_000, longest: 2 ** 31 - 1 };
/**
 * How many attempts in a row are made to reach a server whose stream has
 * broken.
 */
const RESUME_ATTEMPTS = 5;

export const isStream = (response: IncomingMessage) =>
  response.statusCode === 200 &&
  response.headers["content-type"]?.toLowerCase().startsWith(EVENT_STREAM);

export class EventStream {
  readonly #take: (data: string) => void;
  readonly #get: (headers: Record<string, string>) => Promise<IncomingMessage>;
  /** The id of the last event that came whole. It is empty if there is none. */
  #lastId = "";
  #retryMs = RESUME_MS.usual;

  /** `take` is given the data of each message, and `get` asks the server for a stream. */
  constructor(
    take: (data: string) => void,
    get: (headers: Record<string, string>) => Promise<IncomingMessage>,
  ) {
    this.#take = take;
    this.#get = get;
  }

  /**
   * Resolves once there is no more to read. A server may close the connection on purpose, to be asked for the rest
   * later. The stream of a request can be found again only by an event's id.
   */
  async follow(
    first: IncomingMessage,
    signal: AbortSignal,
    { isOfRequest }: { isOfRequest: boolean },
  ) {
    for (
      let response: IncomingMessage | undefined = first;
      response;
      response = await this.#resume(signal)
    ) {
      await this.#read(response);
      if (isOfRequest && this.#lastId === "") return;
    }
  }

  async #resume(signal: AbortSignal): Promise<IncomingMessage | undefined> {
    // Node writes a header as Latin-1, and this one is UTF-8.
    const from =
      this.#lastId === ""
        ? undefined
        : { "last-event-id": Buffer.from(this.#lastId).toString("latin1") };
    for (let attempt = 0; attempt < RESUME_ATTEMPTS; attempt++) {
      await sleep(this.#retryMs, undefined, { signal });
      try {
        const response = await this.#get({ accept: EVENT_STREAM, ...from });
        if (isStream(response)) return response;
        response.destroy();
        // With 409 the server has yet to notice that the last connection is gone.
        const { statusCode = 0 } = response;
        if (statusCode < 500 && statusCode !== 409 && statusCode !== 429) break;
      } catch (error) {
        if (error instanceof RedirectRefused) break;
      }
    }
    return undefined;
  }

  /** Each connection has a parser of its own, so an event that was cut is dropped, and its id with it. */
  async #read(response: IncomingMessage): Promise<void> {
    let isTooLarge = false;
    const refuse = () => {
      isTooLarge = true;
      response.destroy();
    };
    const parser = createParser({
      // The parser counts characters, including those of the field's name.
      maxBufferSize: MAX_MESSAGE_BYTES + "data: ".length,
      onId: (id) => {
        this.#lastId = id;
      },
      onRetry: (ms) => {
        this.#retryMs = Math.min(
          Math.max(ms, RESUME_MS.shortest),
          RESUME_MS.longest,
        );
      },
      onEvent: ({ event = "message", data }) => {
        if (Buffer.byteLength(data) > MAX_MESSAGE_BYTES) refuse();
        else if (event === "message" && data.trim() !== "") this.#take(data);
      },
      onError: ({ type }) => type === "max-buffer-size-exceeded" && refuse(),
    });
    response
      .setEncoding("utf8")
      .on("data", (chunk: string) => isTooLarge || parser.feed(chunk));
    // A stream that breaks is taken up again like one that ends.
    await finished(response).catch(() => {});
    if (isTooLarge) throw new Error(`the answer ${TOO_LARGE}`);
  }
}
