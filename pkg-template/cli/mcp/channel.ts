/** A host's end of one request, whatever the transport. */

/** The user behind a request over HTTP. */
export interface Sender {
  /** Resolves to whether the key that the request came with still works. */
  isAdmitted(): Promise<boolean>;
  /** Counts the request's body against the user until `work` has ended, which may be after the request has. */
  holdFor(work: Promise<unknown>): void;
}

/** Where the messages that belong to a request go. */
export interface Channel {
  /** Aborted when the host can no longer hear. */
  readonly left: AbortSignal;
  /**
   * Aborted when the host left so long ago that its requests are to be
   * cancelled.
   */
  readonly abandoned?: AbortSignal;
  send(text: string): void;
  /** Returns the bytes that the host has yet to read. */
  unreadBytes(): number;
  readonly sender?: Sender;
}
