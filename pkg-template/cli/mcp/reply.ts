/** The HTTP answer to a message at /mcp: plain JSON if nothing comes before the response, and otherwise an event stream. */

import { setMaxListeners } from "node:events";
import type { Answer } from "../http/handler.js";
import type { Channel, Sender } from "./channel.js";

/** Clients and proxies give up on a connection that is silent for long, as one is while a person decides. */
const KEEP_ALIVE_MS = 10_000;
/** A host that hangs up has not cancelled, so its call gets this long to reach its own end. */
const ABANDONED_MS = 5 * 60_000;
const STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "x-accel-buffering": "no",
};

export class Reply implements Channel {
  readonly answer: Promise<Answer>;
  readonly #left = new AbortController();
  readonly #abandoned = new AbortController();
  readonly #keepAlive = setInterval(() => this.beat(), KEEP_ALIVE_MS);
  readonly #headers: Answer["headers"];
  #resolve: (answer: Answer) => void = () => {};
  #stream: ReadableStreamDefaultController<Uint8Array> | undefined;
  #isOver = false;
  #hasEnded = false;
  #grace: NodeJS.Timeout | undefined;

  constructor(
    gone: Promise<void> | undefined,
    readonly sender: Sender,
    headers: Answer["headers"] = {},
  ) {
    setMaxListeners(0, this.#left.signal, this.#abandoned.signal);
    this.#headers = headers;
    this.answer = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    void gone?.then(() => this.leave("the client has left"));
  }

  get left(): AbortSignal {
    return this.#left.signal;
  }

  get abandoned(): AbortSignal {
    return this.#abandoned.signal;
  }

  /** Ends whatever waits only for the host's sake. */
  leave(reason: string): void {
    this.#left.abort(reason);
    if (!this.#hasEnded)
      this.#grace ??= setTimeout(
        () => this.#abandoned.abort(reason),
        ABANDONED_MS,
      ).unref();
  }

  /** Ends the answer while the work goes on, for a host that may hear no more. */
  cut(reason: string, status: number, text: string): void {
    this.leave(reason);
    this.#close(status, text);
  }

  send(text: string): void {
    this.#write(`event: message\ndata: ${text}\n\n`);
  }

  unreadBytes(): number {
    return -(this.#stream?.desiredSize ?? 0);
  }

  /** Sends a comment, which also begins the stream. */
  beat(): void {
    if (this.unreadBytes() === 0) this.#write(":\n\n");
  }

  /** Without a `text` the message was accepted, and gets no response. */
  end(status: number, text?: string): void {
    this.#hasEnded = true;
    clearTimeout(this.#grace);
    this.#close(status, text);
  }

  #close(status: number, text?: string): void {
    if (this.#stream && text !== undefined) this.send(text);
    if (!this.#isOver) this.#stream?.close();
    this.#isOver = true;
    clearInterval(this.#keepAlive);
    const headers =
      text === undefined
        ? this.#headers
        : { ...this.#headers, "content-type": "application/json" };
    this.#resolve({ status, headers, body: text ?? "" });
  }

  #write(text: string): void {
    if (this.#isOver) return;
    if (!this.#stream) {
      const source: UnderlyingDefaultSource<Uint8Array> = {
        start: (controller) => {
          this.#stream = controller;
        },
        cancel: () => {
          this.#isOver = true;
        },
      };
      const body = new ReadableStream(
        source,
        new ByteLengthQueuingStrategy({ highWaterMark: 0 }),
      );
      this.#resolve({
        status: 200,
        headers: { ...this.#headers, ...STREAM_HEADERS },
        body,
      });
    }
    this.#stream?.enqueue(Buffer.from(text));
  }
}
