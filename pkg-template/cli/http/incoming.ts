/** Node's request, as the gate reads one. */

import type { IncomingMessage, ServerResponse } from "node:http";
import type { GateRequest } from "../../lib/internal.js";

/** Resolves once the answer has left, or its connection has ended. */
export function whenClosed(
  { socket }: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      socket.off("close", end);
      resolve();
    };
    if (socket.destroyed || response.closed) return resolve();
    response.once("close", end);
    // In older versions of Node, an answer that is queued behind another hears nothing of its connection's end.
    if (!response.socket) socket.setMaxListeners(0).once("close", end);
  });
}

/** A target of these characters has no query, and is a path that a URL parser would leave as it is. */
const PLAIN_PATH = /^[\w/-]*$/;

export class NodeIncoming implements GateRequest {
  readonly method: string;
  readonly path: string;
  readonly query: string[];
  readonly #request: IncomingMessage;
  readonly #response: ServerResponse;

  /** The request's target must begin with a slash. */
  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    target: string,
  ) {
    // The target is joined, not resolved, so that `//name/path` stays a path.
    const url = PLAIN_PATH.test(target)
      ? undefined
      : new URL(`http://gate.invalid${target}`);
    this.method = request.method ?? "GET";
    this.path = url?.pathname ?? target;
    this.query = url?.search ? [...url.searchParams].flat() : [];
    this.#request = request;
    this.#response = response;
  }

  header(name: string): string | undefined {
    return this.#request.headers[name]?.toString();
  }

  /** Stops at `maxBytes`, and leaves the connection open so that the refusal can be sent. */
  read(maxBytes: number): Promise<Uint8Array> | Uint8Array {
    const request = this.#request;
    // A caller that asks before it sends its body is told to go on only once its key has been accepted.
    if (request.headers.expect !== undefined) this.#response.writeContinue();
    const { complete, destroyed, readableLength } = request;
    if (complete && !destroyed && readableLength <= maxBytes) {
      return request.read(readableLength) ?? new Uint8Array();
    }
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let size = 0;
      const finish = () =>
        resolve(Buffer.concat(chunks.splice(0), Math.min(size, maxBytes)));
      const take = (chunk: Buffer) => {
        chunks.push(chunk);
        size += chunk.length;
        if (size < maxBytes) return;
        request.off("data", take).off("end", finish).pause();
        finish();
      };
      if (request.errored) reject(request.errored);
      else request.on("data", take).on("end", finish).on("error", reject);
    });
  }

  whenGone(): Promise<void> {
    return new Promise(
      (resolve) =>
        void this.whenSent().then(
          () => this.#response.writableEnded || resolve(),
        ),
    );
  }

  whenSent(): Promise<void> {
    return whenClosed(this.#request, this.#response);
  }
}
