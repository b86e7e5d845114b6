// A receiver of notifications on loopback.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

/** `respond(count, response)` gives the status of each answer, or nothing for a request that is left hanging. */
export async function receiver(t, respond = () => 204) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({
      path: request.url,
      headers: request.headers,
      body: await text(request),
    });
    const status = respond(posts.length, response);
    if (status) response.writeHead(status).end();
    server.emit("posted");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}/hook/secret-path`,
    posts,
    /** Every body so far, parsed, once there are `count`. */
    async received(count) {
      while (posts.length < count) await once(server, "posted");
      return posts.map(({ body }) => JSON.parse(body));
    },
  };
}
