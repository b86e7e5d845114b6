/** Bounds the results that one user's hosts have yet to read. Nobody knows a result's size before its call has run. */

import { Code, RpcError, responseText } from "./wire.js";

const MOST_BYTES = 256 * 2 ** 20;
/** A response this small costs no more than its connection does. */
const SMALL_BYTES = 64 * 2 ** 10;

export const TOO_MUCH_UNREAD = `a user may have ${MOST_BYTES / 2 ** 20} MiB of results unread`;

/** The responses in one HTTP answer. */
export interface Delivery {
  /**
   * Returns what to send for the request `id`: its `response`, or an error if
   * there is no room for that.
   */
  fit(id: string, response: string): string;
  /** Releases the room that the responses took. */
  end(): void;
}

export class UnreadResults {
  readonly #bytesOfUser = new Map<string, number>();

  isFull(user: string): boolean {
    return (this.#bytesOfUser.get(user) ?? 0) >= MOST_BYTES;
  }

  deliveryTo(user: string): Delivery {
    let held = 0;
    return {
      fit: (id, response) => {
        const bytes = Buffer.byteLength(response);
        if (bytes <= SMALL_BYTES) return response;
        if (this.isFull(user)) {
          const problem = `the request was carried out, but its result was dropped: ${TOO_MUCH_UNREAD}`;
          return responseText(id, new RpcError(Code.Internal, problem));
        }
        held += bytes;
        this.#add(user, bytes);
        return response;
      },
      end: () => this.#add(user, -held),
    };
  }

  #add(user: string, bytes: number): void {
    const total = (this.#bytesOfUser.get(user) ?? 0) + bytes;
    if (total > 0) this.#bytesOfUser.set(user, total);
    else this.#bytesOfUser.delete(user);
  }
}
