import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** Serves a `(Request) => Response` function on loopback until the test ends, and resolves to its URL. */
export async function serveFetch(t, handle) {
  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming).catch(() => null);
    // The caller hung up before its request was complete.
    if (!body) return;
    const response = await handle(
      new Request(origin + url, {
        method,
        headers,
        body: body.length ? body : null,
      }),
    );
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    outgoing.end(await response.bytes());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return origin;
}
