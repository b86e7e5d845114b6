// Carries a request to the gate's router, and its answer or its bundle back.
import type { ExportHandle, GateHandle } from "../generated/core.js";
import { readAtMost } from "./body.js";

/** @internal A request without a web `Request`, which costs more to build than a check does to decide. */
export interface GateRequest {
  method: string;
  path: string;
  /** The query as a flat list: a name, its value, the next name, and so on. */
  query: string[];
  header(name: string): string | undefined;
  /**
   * Reads at most `maxBytes` of the body. It is not called unless the caller's
   * key is accepted.
   */
  read(maxBytes: number): Promise<Uint8Array> | Uint8Array;
  /** Resolves if the caller hangs up. */
  whenGone?(): Promise<void>;
  /** Resolves once the answer has left, or the caller has hung up. */
  whenSent?(): Promise<void>;
}

/** @internal */
export interface GateResponse {
  status: number;
  headers: Readonly<Record<string, string>>;
  body: string | ReadableStream<Uint8Array>;
}

const handles = new WeakMap<object, GateHandle>();

/** @internal Lets `exchange` find the gate's core. */
export function registerGate<Gate extends object>(
  handle: GateHandle,
  gate: Gate,
): Gate {
  handles.set(gate, handle);
  return gate;
}

/** @internal Returns `undefined` for a value that is no gate. */
export function handleOf(value: unknown): GateHandle | undefined {
  return handles.get(value as object);
}

/** @internal */
export function streamOf(
  opening: ExportHandle | Promise<ExportHandle>,
): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  let isFreed = false;
  const free = (bundle: ExportHandle) => {
    if (!isFreed) bundle.free();
    isFreed = true;
  };
  return new ReadableStream({
    start: () => opening,
    async pull(controller) {
      // workerd may pull before `start` has settled.
      const bundle = await opening;
      let chunk: string | undefined;
      try {
        if (!isFreed) chunk = await bundle.next();
        if (isFreed) return;
      } finally {
        if (chunk === undefined) free(bundle);
      }
      if (chunk === undefined) controller.close();
      else controller.enqueue(encoder.encode(chunk));
    },
    cancel: async () => free(await opening),
  });
}

const USUAL_HEADERS = {
  "content-type": "application/json",
  "cache-control": "no-store",
  "governed-tools-gate": "1",
};

/** @internal `moreHeaders` is a JSON object, if the answer has any but the usual ones. */
export function respond(
  status: number,
  moreHeaders: string | undefined,
  body: string | ExportHandle,
): GateResponse {
  const headers = moreHeaders
    ? { ...USUAL_HEADERS, ...JSON.parse(moreHeaders) }
    : USUAL_HEADERS;
  return {
    status,
    headers,
    body: typeof body === "string" ? body : streamOf(body),
  };
}

/**
 * @internal Works like `gate.fetch`, for a server of our own. It returns a
 * promise only if the gate has to wait.
 */
export function exchange(
  gate: object,
  request: GateRequest,
): GateResponse | Promise<GateResponse> {
  return (handles.get(gate) as GateHandle).exchange(request, respond);
}

const whenAborted = (signal: AbortSignal): Promise<void> =>
  new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });

async function bodyOf(request: Request, maxBytes: number): Promise<Uint8Array> {
  // Firefox has no `Request.body`.
  if (!request.body)
    return new Uint8Array(await request.arrayBuffer()).subarray(0, maxBytes);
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
    isRequest &&
    init?.method === undefined &&
    init?.headers === undefined &&
    init?.body === undefined
      ? input
      : new Request(isRequest ? input : url, init);
  if (request.signal?.aborted) throw request.signal.reason;
  // A stream need not say how long it is, as over HTTP/2. The core then reserves room as for a chunked body.
  const hasUnknownLength =
    !request.headers.has("content-length") &&
    (init?.body ? init.body instanceof ReadableStream : request.body != null);
  const { status, headers, body }: GateResponse = await gate.exchange(
    {
      method: request.method,
      path: url.pathname,
      query: [...url.searchParams].flat(),
      header: (name) =>
        name === "transfer-encoding" && hasUnknownLength
          ? "chunked"
          : (request.headers.get(name) ?? undefined),
      read: (maxBytes) => bodyOf(request, maxBytes),
      whenGone: () => whenAborted(request.signal),
    } satisfies GateRequest,
    respond,
  );
  return new Response(body, { status, headers });
}
