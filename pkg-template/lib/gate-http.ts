// Carries a `Request` to the gate's router, and its answer or its bundle back.
import type { ExportHandle, GateHandle } from "../generated/core.js";
import { readAtMost } from "./body.js";

/** @internal */
export function streamOf(bundle: ExportHandle): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  return new ReadableStream({
    pull(controller) {
      let chunk: string | undefined;
      try {
        chunk = bundle.next();
      } finally {
        if (chunk === undefined) bundle.free();
      }
      if (chunk === undefined) controller.close();
      else controller.enqueue(encoder.encode(chunk));
    },
    cancel: () => bundle.free(),
  });
}

async function bodyOf(request: Request, maxBytes: number): Promise<Uint8Array> {
  // Firefox has no `Request.body`.
  if (!request.body) return new Uint8Array(await request.arrayBuffer()).subarray(0, maxBytes);
  const reader = request.body.getReader();
  const bytes = await readAtMost(reader, maxBytes);
  // Cancelling would make a server drop the connection before it has sent the 413.
  reader.releaseLock();
  return bytes;
}

/** @internal */
export async function serve(
  gate: GateHandle,
  input: string | URL | Request,
  init?: RequestInit,
): Promise<Response> {
  const isRequest = typeof input === "object" && "url" in input;
  // Nothing is sent anywhere, so a bare path needs only some origin to be parsed against.
  const url = new URL(isRequest ? input.url : input, "http://gate.invalid");
  // As a Worker's handler, this gets `env` as its second argument.
  const request =
    isRequest && init?.method === undefined && init?.headers === undefined && init?.body === undefined
      ? input
      : new Request(isRequest ? input : url, init);
  if (request.signal?.aborted) throw request.signal.reason;
  return gate.serve({
    method: request.method,
    path: url.pathname,
    query: [...url.searchParams].flat(),
    header: (name: string) => request.headers.get(name) ?? undefined,
    read: (maxBytes: number) => bodyOf(request, maxBytes),
    respond: (status: number, headers: string, body: string | ExportHandle) =>
      new Response(typeof body === "string" ? body : streamOf(body), {
        status,
        headers: JSON.parse(headers),
      }),
  });
}
