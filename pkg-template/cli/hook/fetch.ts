/** As much of `fetch` as a client needs. Node takes longer to load its own, or just `Response`, than the hook takes to check a call. */

import type { IncomingMessage } from "node:http";
import { createRequire } from "node:module";
import type { Gate } from "../../lib/index.js";
import { exchange } from "../../lib/internal.js";

/** An `import` of node:http would read all its exports, one of which loads Node's `fetch`. */
const builtIn = createRequire(import.meta.url);

interface Init {
  method: string;
  headers: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
}

const answer = (
  status: number | undefined,
  headers: Record<string, unknown>,
  text: () => unknown,
) => ({
  status,
  headers: { get: (name: string) => headers[name] },
  text,
});

const asFetch = (
  send: (url: URL, init: Init) => Promise<ReturnType<typeof answer>>,
) =>
  ((url: string, init: Init) =>
    send(new URL(url), init)) as unknown as typeof fetch;

const MAX_TEXT_BYTES = 64 * 2 ** 20;

export async function readWhole(
  stream: AsyncIterable<Buffer>,
  what: string,
): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    if (bytes > MAX_TEXT_BYTES) throw new Error(`${what} is over 64 MiB`);
    chunks.push(chunk);
  }
  return new TextDecoder("utf-8", { fatal: true }).decode(
    Buffer.concat(chunks),
  );
}

/** It follows no redirect. */
export const overHttp = asFetch(async (url, { body, ...options }) => {
  const { request }: typeof import("node:http") = builtIn(
    url.protocol === "https:" ? "node:https" : "node:http",
  );
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, options, resolve).on("error", reject).end(body);
  });
  return answer(response.statusCode, response.headers, () =>
    readWhole(response, "the gate's answer"),
  );
});

export const inProcess = (gate: Gate) =>
  asFetch(async (url, { method, headers, body = "" }) => {
    const response = await exchange(gate, {
      method,
      path: url.pathname,
      query: [...url.searchParams].flat(),
      header: (name) => headers[name],
      read: (maxBytes) => Buffer.from(body).subarray(0, maxBytes),
    });
    return answer(response.status, response.headers, () => response.body);
  });
