// Posts the notifications that the core hands over. What to send, and when to try again, is decided there.
import type { NotifyTarget } from "../generated/core.js";
import type { Pending } from "./pending.js";
import { slackMessage } from "./slack.js";

export interface NotifyOptions extends NotifyTarget {
  /** The `fetch` to post with. The default is the global one. */
  fetch?: typeof fetch;
}

/** A notification to post, as src/gate/notify/targets.rs writes it. */
interface Parcel {
  target: number;
  url: string;
  headers: Record<string, string>;
  body: string;
  timeoutMs: number;
}

/** An error's message may quote the URL, so only a system error's code is told. */
function unreachable(error: unknown): string {
  const { code } = ((error as Error | undefined)?.cause ?? error ?? {}) as {
    code?: unknown;
  };
  const shown =
    typeof code === "string" && /^[A-Z_]+$/.test(code) ? ` (${code})` : "";
  return `the receiver could not be reached${shown}`;
}

/** Resolves to the response, or to a text that says why there is none. */
async function attempt(
  target: NotifyOptions,
  parcel: Parcel,
  signal: AbortSignal,
): Promise<Response | string> {
  const { format, fetch: send = fetch } = target;
  try {
    const response = await send(parcel.url, {
      method: "POST",
      headers: { "content-type": "application/json", ...parcel.headers },
      body:
        format === "slack"
          ? JSON.stringify(slackMessage(JSON.parse(parcel.body)))
          : parcel.body,
      redirect: "manual",
      signal,
    });
    response.body?.cancel?.().catch(() => {});
    return response;
  } catch (error) {
    return unreachable(error);
  }
}

/** @internal The core has checked the targets by the time it calls this function's result. */
export function courierFor(
  notify: NotifyOptions[] | undefined,
): (parcel: string) => Pending<unknown> {
  const targets = Array.isArray(notify)
    ? notify.map((target) => ({ ...target }))
    : [];
  return (text) => {
    const parcel: Parcel = JSON.parse(text);
    const controller = new AbortController();
    let timer: ReturnType<typeof setTimeout>;
    // An injected `fetch` may ignore its signal, so the abort settles the promise by itself.
    const promise = new Promise((resolve) => {
      controller.signal.addEventListener("abort", () =>
        resolve("the receiver did not answer in time"),
      );
      timer = setTimeout(() => controller.abort(), parcel.timeoutMs);
      attempt(
        targets[parcel.target] as NotifyOptions,
        parcel,
        controller.signal,
      ).then(resolve);
    });
    const end = () => {
      clearTimeout(timer);
      controller.abort();
    };
    return { promise, end };
  };
}

/**
 * @internal Returns the targets as JSON. A `fetch` that is no function stays,
 * for the core to refuse.
 */
export function withoutFetch(notify: NotifyOptions[] | undefined): unknown {
  if (!Array.isArray(notify)) return notify;
  return notify.map((target) =>
    typeof target?.fetch === "function"
      ? { ...target, fetch: undefined }
      : target,
  );
}
