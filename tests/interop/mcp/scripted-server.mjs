// A server over HTTP with no SDK, whose answers a test writes.
import { text } from "node:stream/consumers";
import { MODERN, responseIn } from "./gateway-harness.mjs";
import { listenOn } from "./harness.mjs";

export const saying = (answer) => ({
  content: [{ type: "text", text: answer }],
});
export const toolNamed = (name) => ({ name, inputSchema: { type: "object" } });
export const STREAM = { "content-type": "text/event-stream" };

/**
 * `script` sees each request first, and gives a result to answer with, `true` if it has answered itself, or nothing
 * for the usual answer. Gives the server's URL, and the requests that it has had.
 */
export async function serveScript(
  t,
  script = () => {},
  { isModern = false } = {},
) {
  const seen = [];
  const capabilities = { tools: {} };
  const usual = {
    "tools/list": { tools: [toolNamed("work")] },
    "tools/call": saying("done"),
    ...(isModern
      ? { "server/discover": { supportedVersions: [MODERN], capabilities } }
      : { initialize: { protocolVersion: "2025-11-25", capabilities } }),
  };
  const origin = await listenOn(t, async (incoming, response) => {
    const message = JSON.parse((await text(incoming)) || "{}");
    const request = {
      ...message,
      verb: incoming.method,
      path: incoming.url,
      headers: incoming.headers,
    };
    seen.push(request);
    const result = (await script(request, response)) ?? usual[message.method];
    if (result === true) return;
    if (result)
      response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, result }));
    else
      response
        .writeHead(
          incoming.method !== "POST"
            ? 405
            : message.method && message.id
              ? 400
              : 202,
        )
        .end();
  });
  return {
    url: `${origin}/mcp`,
    seen,
    callsSeen: () => seen.filter(({ method }) => method === "tools/call"),
  };
}

export const textOf = async (answer) =>
  (await responseIn(answer)).result.content[0].text;
