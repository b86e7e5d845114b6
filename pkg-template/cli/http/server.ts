/** Runs a handler on Node's HTTP server. */

import { once } from "node:events";
import {
  createServer,
  type IncomingMessage,
  type ServerResponse,
} from "node:http";
import type { AddressInfo } from "node:net";
import { finished, pipeline } from "node:stream/promises";
import { codeOf, describe } from "../failure.js";
import { warn } from "../terminal.js";
import { type Answer, type Handler, refusal } from "./handler.js";
import { NodeIncoming, whenClosed } from "./incoming.js";

export interface Listener {
  address: AddressInfo;
  /** Stops accepting, and lets the requests under way finish. */
  close(): Promise<void>;
}

/** This is long enough for a payment's attempts at KeeperHub. */
const SHUTDOWN_GRACE_MS = 30_000;
/** How long the whole of a request may take to arrive. */
const REQUEST_TIMEOUT_MS = 30_000;
/**
 * This is longer than clients and proxies keep an idle connection, because a
 * check sent on one just as we close it is not retried.
 */
const KEEP_ALIVE_MS = 65_000;
/**
 * How long a caller may go without reading more of its answer, which takes a
 * part of that user's share meanwhile.
 */
const UNREAD_ANSWER_MS = 60_000;
/** How long a refused body is dropped before its connection is closed. */
const LINGER_MS = 2_000;

let turnEnding: Promise<void> | undefined;

/**
 * Resolves once Node has read all that has arrived on any connection. By then a small body has followed its
 * headers, so the gate need not wait for it. And reading, deciding and writing are each done for all requests in a
 * row, which under load takes far less time than alternating between them.
 */
function endOfTurn(): Promise<void> {
  turnEnding ??= new Promise((resolve) => {
    setImmediate(() => {
      turnEnding = undefined;
      resolve();
    });
  });
  return turnEnding;
}

function hasUnreadBody({ complete, headers }: IncomingMessage): boolean {
  return (
    !complete &&
    (headers["transfer-encoding"] !== undefined ||
      Number(headers["content-length"]) > 0)
  );
}

/** Closing on unread bytes resets the connection, and the client may never see why. So they are dropped, briefly. */
async function endBeforeRequest(
  request: IncomingMessage,
  response: ServerResponse,
  body: string | Uint8Array,
) {
  response.write(body);
  await finished(request.resume(), {
    signal: AbortSignal.timeout(LINGER_MS),
  }).catch(() => {});
  response.end();
}

/** Returns a promise only if there is something to wait for. */
function send(
  request: IncomingMessage,
  response: ServerResponse,
  answer: Answer,
  isLast: boolean,
) {
  const { status, body } = answer;
  const headers: Answer["headers"] = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    // This is sent even while the gate is starting or out of service, or a
    // client would take it for another kind of server.
    "governed-tools-gate": "1",
    ...answer.headers,
  };
  const isEarly = hasUnreadBody(request);
  if (isLast || isEarly) headers.connection = "close";
  if (typeof body !== "string" && !(body instanceof Uint8Array)) {
    // An event stream writes every few seconds while it is read. An export may be read at any pace.
    if (headers["content-type"] === "text/event-stream")
      response.setTimeout(UNREAD_ANSWER_MS);
    return pipeline(body, response.writeHead(status, headers));
  }
  // The gate returns no body for a HEAD, so the length that a GET would have is
  // not known.
  if (status !== 204 && request.method !== "HEAD")
    headers["content-length"] = String(Buffer.byteLength(body));
  if (body.length > response.writableHighWaterMark)
    response.setTimeout(UNREAD_ANSWER_MS);
  response.writeHead(status, headers);
  return isEarly
    ? endBeforeRequest(request, response, body)
    : void response.end(body);
}

function reportFailure(
  request: IncomingMessage,
  response: ServerResponse,
  error: unknown,
): void {
  const clientLeft =
    codeOf(error) === "ERR_STREAM_PREMATURE_CLOSE" || request.errored;
  if (!clientLeft)
    warn(
      `error: ${request.method} ${request.url?.split("?")[0]}: ${describe(error)}`,
    );
  if (response.headersSent) response.destroy();
  else void send(request, response, refusal(500, "internal error"), true);
}

export async function listen(
  handler: Handler,
  host: string,
  port: number,
): Promise<Listener> {
  let underWay = 0;
  let closing = false;
  let onIdle = () => {};

  async function respond(
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    underWay++;
    try {
      await endOfTurn();
      // Any other target is no path, such as `*` or the whole URL that is sent to a proxy.
      const answer = request.url?.startsWith("/")
        ? await handler(new NodeIncoming(request, response, request.url))
        : refusal(400, "malformed request");
      const isQueued = !response.socket;
      const sending = send(request, response, answer, closing);
      await (isQueued
        ? Promise.race([sending, whenClosed(request, response)])
        : sending);
      // The connections are cut once nothing is under way, so the answer must have left by then.
      if (closing) await whenClosed(request, response);
    } catch (error) {
      reportFailure(request, response, error);
    } finally {
      if (--underWay === 0) onIdle();
    }
  }

  const options = {
    requestTimeout: REQUEST_TIMEOUT_MS,
    connectionsCheckingInterval: 1_000,
    keepAliveTimeout: KEEP_ALIVE_MS,
    // Two keys then count as no key. By default Node picks the first.
    joinDuplicateHeaders: true,
  };
  // Without a listener for `checkContinue`, Node would invite every body before the key is checked.
  const server = createServer(options, respond).on("checkContinue", respond);
  await once(server.listen(port, host), "listening");

  return {
    address: server.address() as AddressInfo,
    async close() {
      closing = true;
      server.close();
      const deadline = setTimeout(
        () => server.closeAllConnections(),
        SHUTDOWN_GRACE_MS,
      );
      if (underWay > 0) {
        await new Promise<void>((resolve) => {
          onIdle = resolve;
        });
      }
      clearTimeout(deadline);
      server.closeAllConnections();
    },
  };
}
