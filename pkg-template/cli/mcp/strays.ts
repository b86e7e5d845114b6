/** Over stdio only its id ties an answer to a request. This finds the requests whose answers came without one. */

/** The stray may have been meant for a notification, so the request's own answer gets time to come. */
const GRACE_MS = 2_000;

export class Strays {
  readonly #fail: (id: string) => void;
  /** The requests that were open when a stray came, and still are. */
  readonly #suspects = new Set<string>();
  #count = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(fail: (id: string) => void) {
    this.#fail = fail;
  }

  add(openIds: string[]): void {
    for (const id of openIds) this.#suspects.add(id);
    this.#count++;
    this.#weigh();
  }

  settled(id: string): void {
    if (this.#suspects.delete(id)) this.#weigh();
  }

  /** While there are more suspects than strays, any one of them may still get its true answer. */
  #weigh(): void {
    this.#count = Math.min(this.#count, this.#suspects.size);
    clearTimeout(this.#timer);
    if (this.#count === 0 || this.#count < this.#suspects.size) return;
    this.#timer = setTimeout(() => {
      for (const id of [...this.#suspects]) this.#fail(id);
    }, GRACE_MS);
  }
}
