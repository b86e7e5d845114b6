/** Runs a fetch handler on Node's HTTP server. */

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { finished, pipeline } from "node:stream/promises";
import { codeOf, describe } from "../failure.js";
import { warn } from "../terminal.js";

export type Handler = (request: Request) => Promise<Response>;

export interface Listener {
  address: AddressInfo;
  /** Stops accepting, and lets the requests under way finish. */
  close(): Promise<void>;
}

/** Long enough for a payment's attempts at KeeperHub. */
const SHUTDOWN_GRACE_MS = 30_000;
/** For the whole of a request to arrive. */
const REQUEST_TIMEOUT_MS = 30_000;
/** Longer than clients and proxies keep an idle connection: a check sent on one just as we close it is not retried. */
const KEEP_ALIVE_MS = 65_000;
const LINGER_MS = 2_000;

/** Reads only as far as the handler does. `Readable.toWeb` would cut the connection on a cancel, and lose the 413. */
function bodyOf(incoming: IncomingMessage): {
  stream: ReadableStream<Uint8Array>;
  release(): Promise<unknown>;
} {
  const chunks = incoming.iterator({ destroyOnReturn: false });
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
    const { done, value } = await chunks.next();
    if (done) controller.close();
    else controller.enqueue(value);
  };
  return {
    stream: new ReadableStream({ pull }, { highWaterMark: 0 }),
    release: async () => chunks.return?.(),
  };
}

function toRequest(incoming: IncomingMessage, body: ReadableStream<Uint8Array>): Request | undefined {
  const { method = "GET", url = "" } = incoming;
  const headers = Object.entries(incoming.headersDistinct).map(([name, values = []]): [string, string] => [
    name,
    values.join(", "),
  ]);
  // No abort signal: a decision or a payment under way must finish even if its caller has gone.
  const init = {
    method,
    headers,
    body: method === "GET" || method === "HEAD" ? null : body,
    duplex: "half",
  } as const;
  try {
    return url.startsWith("/") ? new Request(`http://gate.invalid${url}`, init) : undefined;
  } catch {
    return undefined;
  }
}

/** Closing on unread bytes resets the connection, and the client may never see why. So they are dropped, briefly. */
async function answerEarly(
  response: Response,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const body = new Uint8Array(await response.arrayBuffer());
  outgoing.setHeader("connection", "close").setHeader("content-length", body.length).write(body);
  await finished(incoming.resume(), { signal: AbortSignal.timeout(LINGER_MS) }).catch(() => {});
  outgoing.end();
}

export async function listen(handler: Handler, host: string, port: number): Promise<Listener> {
  const underWay = new Set<Promise<void>>();
  let closing = false;

  async function exchange(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const body = bodyOf(incoming);
    const request = toRequest(incoming, body.stream);
    const response = request
      ? await handler(request)
      : Response.json({ error: "malformed request" }, { status: 400 });
    void body.release();
    outgoing.statusCode = response.status;
    outgoing.setHeaders(response.headers).setHeader("x-content-type-options", "nosniff");
    if (!response.headers.has("cache-control")) outgoing.setHeader("cache-control", "no-store");
    if (closing) outgoing.setHeader("connection", "close");
    if (request?.body && !incoming.complete) await answerEarly(response, incoming, outgoing);
    else await pipeline(response.body ?? [], outgoing);
  }

  const options = {
    requestTimeout: REQUEST_TIMEOUT_MS,
    connectionsCheckingInterval: 1_000,
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const server = createServer(options, (incoming, outgoing) => {
    const work = exchange(incoming, outgoing)
      .catch((error) => {
        const clientLeft = codeOf(error) === "ERR_STREAM_PREMATURE_CLOSE" || incoming.errored;
        if (!clientLeft) warn(`error: ${incoming.method} ${incoming.url?.split("?")[0]}: ${describe(error)}`);
        if (outgoing.headersSent) outgoing.destroy();
        else
          outgoing.writeHead(500, { "content-type": "application/json" }).end('{"error":"internal error"}');
      })
      .finally(() => underWay.delete(work));
    underWay.add(work);
  });
  await once(server.listen(port, host), "listening");

  return {
    address: server.address() as AddressInfo,
    async close() {
      closing = true;
      server.close();
      const deadline = setTimeout(() => server.closeAllConnections(), SHUTDOWN_GRACE_MS);
      while (underWay.size > 0) await Promise.all(underWay);
      clearTimeout(deadline);
      server.closeAllConnections();
    },
  };
}
