/** What carries messages to one server and back. */

import type { Message } from "./wire.js";

export interface Outgoing {
  text: string;
  /** The id, if the message is a request. */
  id?: string;
  method?: string;
  /** The headers to send, if the link is HTTP. */
  headers?: Record<string, string>;
  /** Aborted once nobody waits for the answer. */
  signal?: AbortSignal;
}

export interface LinkListener {
  /** `during` is the id of the request on whose stream the message came, where the transport tells. */
  receive(message: Message, during?: string): void;
  /** The link takes no more requests. With `isFinal`, those under way get no answer either. */
  lost(reason: string, isFinal: boolean): void;
}

export interface Link {
  readonly isHttp: boolean;
  /** Rejects if the server cannot be started. */
  open(listener: LinkListener): Promise<void>;
  /** Rejects if the message was not delivered, or a request can get no answer any more. */
  send(message: Outgoing): Promise<void>;
  /** Called after the `initialize` handshake. */
  initialized?(version: string): Promise<void>;
  /** Once `hurry` resolves, the server gets no more time to end by itself. */
  close(hurry?: Promise<unknown>): Promise<void>;
}

/** The server turned the request away unread, because it no longer knows the connection. */
export class ConnectionExpired extends Error {}
