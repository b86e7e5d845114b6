/** Bounds what one user has open at /mcp. The core bounds their bodies and their rate. */

import type { Message } from "./wire.js";

const MOST = {
  /** Streams only listen for changes, and a host needs just one. */
  streams: 200,
  requests: 1_000,
} as const;

type Kind = keyof typeof MOST;
export type Load = Record<Kind, number>;

export const ONE_STREAM: Load = { streams: 1, requests: 0 };

/** An answer or a cancellation is no load. It must get through to a user's full share, since it ends a request. */
export function loadOf(messages: Message[]): Load {
  const requests = messages.filter((message) => message.kind === "request");
  const streams = requests.filter(
    ({ method }) => method === "subscriptions/listen",
  ).length;
  return { streams, requests: requests.length - streams };
}

export class Loads {
  readonly #ofUser = new Map<string, Load>();

  /** Returns why the user may not add `load`, or `undefined` if they may. */
  excess(user: string, load: Load): string | undefined {
    const isOver = (kind: Kind) =>
      (this.#ofUser.get(user)?.[kind] ?? 0) + load[kind] > MOST[kind];
    const kind = (["streams", "requests"] as const).find(isOver);
    return kind && `a user may have ${MOST[kind]} ${kind} open at once`;
  }

  /** Adds to a user's load, and returns a function that takes it away again. */
  add(user: string, load: Load): () => void {
    const change = (sign: number) => {
      const { streams = 0, requests = 0 } = this.#ofUser.get(user) ?? {};
      const now = {
        streams: streams + sign * load.streams,
        requests: requests + sign * load.requests,
      };
      if (now.streams + now.requests > 0) this.#ofUser.set(user, now);
      else this.#ofUser.delete(user);
    };
    change(1);
    return () => change(-1);
  }
}
