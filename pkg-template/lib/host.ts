// What the core asks of the runtime. src/js/bridge.rs declares the other side.
import { readBody } from "./body.js";
import {
  ApiError,
  GovernanceDeniedError,
  GovernedToolsError,
  messageOf,
} from "./errors.js";
import { FileReader } from "./files.js";
import { stringifyWhole } from "./json-loss.js";
import { escapeLoneSurrogates } from "./json-text.js";
import type { Pending } from "./pending.js";
import { problemError, transportError } from "./sbo3l/errors.js";
import { snapshot } from "./snapshot.js";

/** The build writes the document's text here, and in the bundles that have no gate an empty one. */
declare const OPENAPI_TEXT: string;

/** `setTimeout` fires at once if its delay is longer than this, so a longer sleep takes several timers. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

function latch(release?: () => void): Pending {
  let open: () => void;
  const promise = new Promise<void>((resolve) => {
    open = resolve;
  });
  const end = () => {
    open();
    release?.();
  };
  return { promise, end };
}

function sleep(ms: number, keepsAlive: boolean): Pending {
  let timer: ReturnType<typeof setTimeout>;
  const pending = latch(() => clearTimeout(timer));
  const arm = (left: number) => {
    const step = Math.min(left, LONGEST_TIMER_MS);
    timer = setTimeout(
      step < left ? () => arm(left - step) : pending.end,
      step,
    );
    if (!keepsAlive) timer.unref?.();
  };
  arm(ms);
  return pending;
}

/** Taken when the module loads, so that a test's fake timers cannot stop a long job between its slices. */
const afterThisTurn: (resume: () => void) => unknown =
  globalThis.setImmediate ?? globalThis.setTimeout;

function nextTurn(): Pending {
  const pending = latch();
  afterThisTurn(pending.end);
  return pending;
}

function whenAborted(signal: AbortSignal): Pending {
  const pending: Pending = latch(() =>
    signal.removeEventListener?.("abort", pending.end),
  );
  if (signal.aborted) pending.end();
  else signal.addEventListener("abort", pending.end);
  return pending;
}

function warn(message: string): void {
  // A message may quote an agent or a server, and must not drive the terminal.
  console.warn(`governed-tools: ${message.replace(/\p{Cc}/gu, " ")}`);
}

async function notify(
  listener: (news: unknown) => unknown,
  news: unknown,
): Promise<void> {
  try {
    await listener(news);
  } catch (error) {
    warn(`a callback failed: ${messageOf(error)}`);
  }
}

function codedError(
  {
    code,
    message,
    path,
  }: Pick<GovernedToolsError, "code" | "message" | "path">,
  details: string | undefined,
  cause: unknown,
): Error {
  return Object.assign(
    new GovernedToolsError(code, message, { cause, path }),
    JSON.parse(details ?? "{}"),
  );
}

/** @internal */
export const host = {
  fillRandom: (bytes: Uint8Array<ArrayBuffer>) =>
    void crypto.getRandomValues(bytes),
  sleep,
  nextTurn,
  latch,
  whenAborted,
  warn,
  notify,
  readBody,
  snapshot,
  stringifyWhole,
  fileReader: () => new FileReader(),
  openapi: (): string => OPENAPI_TEXT,
  messageOf,
  apiError: (status: number, body: string, retryAfterMs?: number) =>
    new ApiError(status, body, retryAfterMs),
  deniedError: (
    ...parts: ConstructorParameters<typeof GovernanceDeniedError>
  ) => new GovernanceDeniedError(...parts),
  codedError,
  problemError,
  transportError,
  escapeLoneSurrogates,
};
