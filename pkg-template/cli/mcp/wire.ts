/**
 * MCP's messages. Their members stay JSON text from one side to the other, because `JSON.parse` rounds long
 * numbers and hides repeated keys. That is why the SDK's transports, which parse, are not used here.
 */

import { isRecord } from "../../common/is-record.js";
import { memberTexts } from "../../lib/internal.js";

/** The version with no handshake: each request carries its version and capabilities. */
export const MODERN_VERSION = "2026-07-28";
/** The versions that begin with `initialize`, newest first. */
export const LEGACY_VERSIONS = [
  "2025-11-25",
  "2025-06-18",
  "2025-03-26",
  "2024-11-05",
  "2024-10-07",
] as const;
/** The official SDKs end a stdio connection that is sent more. */
export const MAX_MESSAGE_BYTES = 10 * 2 ** 20;
export const TOO_LARGE = "is over the limit of 10 MiB";

/** Keys of `_meta` that the protocol reserves. */
export const Meta = {
  Version: "io.modelcontextprotocol/protocolVersion",
  ClientInfo: "io.modelcontextprotocol/clientInfo",
  Capabilities: "io.modelcontextprotocol/clientCapabilities",
  LogLevel: "io.modelcontextprotocol/logLevel",
  ServerInfo: "io.modelcontextprotocol/serverInfo",
  Subscription: "io.modelcontextprotocol/subscriptionId",
} as const;

export const Code = {
  Parse: -32700,
  InvalidRequest: -32600,
  MethodNotFound: -32601,
  InvalidParams: -32602,
  Internal: -32603,
  HeaderMismatch: -32020,
  MissingCapability: -32021,
  UnsupportedVersion: -32022,
  /** Only protocol 2025-11-25 has this code. */
  UrlElicitationRequired: -32042,
} as const;

/** A JSON object whose members are kept as they were written. Of two equal keys, only the last is kept. */
export class Fields {
  readonly #texts: Map<string, string>;

  /** `text` must be valid JSON. Anything but an object has no members. */
  constructor(text = "{}") {
    this.#texts = memberTexts(text);
  }

  static of(values: object): Fields {
    return new Fields(JSON.stringify(values));
  }

  keys(): string[] {
    return [...this.#texts.keys()];
  }

  text(key: string): string | undefined {
    return this.#texts.get(key);
  }

  value(key: string): unknown {
    return JSON.parse(this.text(key) ?? "null") ?? undefined;
  }

  object(key: string): Fields {
    return new Fields(this.text(key));
  }

  /** `undefined` removes the member. */
  setText(key: string, text: string | Fields | undefined): this {
    if (text === undefined) this.#texts.delete(key);
    else this.#texts.set(key, String(text));
    return this;
  }

  set(key: string, value: unknown): this {
    return this.setText(key, JSON.stringify(value));
  }

  copy(): Fields {
    const copy = new Fields();
    for (const [key, text] of this.#texts) copy.setText(key, text);
    return copy;
  }

  toString(): string {
    return `{${[...this.#texts].map(([key, text]) => `${JSON.stringify(key)}:${text}`).join(",")}}`;
  }
}

/** A JSON-RPC error, which reaches the other side with its code and data. */
export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    /** The error's data, as JSON text. */
    readonly data?: string,
  ) {
    super(message);
  }
}

/** Each `id` is JSON text. */
export type Request = {
  kind: "request";
  id: string;
  method: string;
  params: Fields;
};
export type Notification = {
  kind: "notification";
  method: string;
  params: Fields;
};
/**
 * A response that `isBare` has neither a result nor an error, so it may have
 * been meant as a request.
 */
export type Response = {
  kind: "response";
  id: string;
  outcome: Fields | Error;
  isBare?: boolean;
};
/**
 * A message that cannot be read. It has the id `null` if none could be found.
 * One that `isStray` answers a request, and does not say which.
 */
export type Unreadable = {
  kind: "unreadable";
  id: string;
  error: RpcError;
  isStray?: boolean;
};
export type Message = Request | Notification | Response | Unreadable;

/** Returns one text for all the ways to write an id, such as `7` and `7.0`. */
export function idKey(id = "null"): string {
  const value: unknown = JSON.parse(id);
  return typeof value === "string" || Number.isSafeInteger(value)
    ? JSON.stringify(value)
    : id;
}

/** The gateway's own ids are numbers, which some programs give back as strings. */
export const ownId = (id?: string): string =>
  idKey(id).replace(/^"(\d+)"$/, "$1");

export function unreadable(
  id: string | undefined,
  code: number,
  problem: string,
): Unreadable {
  return {
    kind: "unreadable",
    id: id ?? "null",
    error: new RpcError(code, problem),
  };
}

function outcomeOf(fields: Fields): Fields | Error {
  const error = fields.object("error");
  const [code, message] = [error.value("code"), error.value("message")];
  if (Number.isSafeInteger(code) && typeof message === "string")
    return new RpcError(code as number, message, error.text("data"));
  if (
    fields.value("error") === undefined &&
    fields.text("result")?.startsWith("{")
  )
    return fields.object("result");
  return new Error(
    "the answer is malformed: it needs an object as its result, or an error with a code and a message",
  );
}

/** Some servers log JSON on their output, and some answer a notification, with nothing or with "no such method". */
function answersARequest(fields: Fields): boolean {
  if (fields.value("jsonrpc") !== "2.0") return false;
  if (fields.value("error") === undefined)
    return fields.object("result").keys().length > 0;
  return fields.object("error").value("code") !== Code.MethodNotFound;
}

/** Reads valid JSON. */
export function messageOf(text: string): Message {
  // Valid JSON has line breaks only between its tokens, and both transports end a message at one.
  const fields = new Fields(text.replace(/[\r\n]/g, " "));
  const id = /^["\d-]/.test(fields.text("id") ?? "")
    ? fields.text("id")
    : undefined;
  const method = fields.value("method");
  if (method === undefined && id !== undefined) {
    const isBare =
      (fields.text("result") ?? fields.text("error")) === undefined;
    return { kind: "response", id, outcome: outcomeOf(fields), isBare };
  }
  if (method === undefined && answersARequest(fields))
    return {
      ...unreadable(
        id,
        Code.InvalidRequest,
        "an answer needs the id of its request",
      ),
      isStray: true,
    };
  if (
    typeof method !== "string" ||
    (id === undefined && fields.text("id") !== undefined)
  )
    return unreadable(
      id,
      Code.InvalidRequest,
      "a request needs a method, and a string or a number as its id",
    );
  // Some clients write `null` or `[]` for no params.
  if (!/^(?:\{|null$|\[\s*\]$)/.test(fields.text("params") ?? "null"))
    return unreadable(id, Code.InvalidParams, "params must be an object");
  const params = fields.object("params");
  return id === undefined
    ? { kind: "notification", method, params }
    : { kind: "request", id, method, params };
}

const envelope = (id?: string) =>
  Fields.of({ jsonrpc: "2.0" }).setText("id", id);

/** Without an id it is a notification. */
export function requestText(
  id: string | undefined,
  method: string,
  params?: Fields,
): string {
  return String(envelope(id).set("method", method).setText("params", params));
}

export function errorText(error: Error): string {
  const { code, data } =
    error instanceof RpcError
      ? error
      : { code: Code.Internal, data: undefined };
  return String(
    Fields.of({ code, message: error.message }).setText("data", data),
  );
}

export function responseText(id: string, outcome: Fields | Error): string {
  if (outcome instanceof Fields)
    return String(envelope(id).setText("result", outcome));
  // MCP has no null id, so an error about an unknown request has none.
  return String(
    envelope(id === "null" ? undefined : id).setText(
      "error",
      errorText(outcome),
    ),
  );
}

export const asError = (thrown: unknown): Error =>
  thrown instanceof Error ? thrown : new Error(String(thrown));

export const asRecord = (value: unknown): Record<string, unknown> =>
  isRecord(value) ? value : {};
