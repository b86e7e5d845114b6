/** One request at /mcp whose key was accepted, from its arrival until the last work that it started has ended. */

import type { Admission, GateRequest } from "../../lib/internal.js";
import type { Sender } from "./channel.js";
import type { Standing, User } from "./users.js";

export class Visit implements Sender {
  #holds = 0;

  constructor(
    readonly incoming: GateRequest,
    readonly user: User,
    readonly admission: Admission,
    /** Looks up the standing of the request's key at the moment of asking. */
    readonly standing: () => Promise<Standing>,
  ) {}

  async isAdmitted(): Promise<boolean> {
    return (await this.standing()) === "admitted";
  }

  holdFor(work: Promise<unknown>): void {
    const release = () => --this.#holds === 0 && this.admission.release();
    this.#holds++;
    work.then(release, release);
  }
}
