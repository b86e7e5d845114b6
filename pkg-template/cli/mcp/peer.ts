/** The host, as a server's connection sees it. Nothing here depends on the host's protocol version. */

import { packageVersion } from "../installation.js";
import {
  asRecord,
  Code,
  type Fields,
  LEGACY_VERSIONS,
  RpcError,
} from "./wire.js";

/** What a server asks of the host: roots, a model's answer or a person's. */
export interface Question {
  method: string;
  params: Fields;
}

export interface Peer {
  readonly logLevel: string | undefined;
  notify(method: string, params: Fields): void;
  /** Resolves to the answers under the keys of their questions. */
  ask(questions: Map<string, Question>, signal: AbortSignal): Promise<Fields>;
}

/** What the servers are told about the host. */
export interface Profile {
  /** The version for a server that uses the `initialize` handshake. */
  legacyVersion: string;
  clientInfo: unknown;
  capabilities: Record<string, unknown>;
}

export const OWN_INFO = { name: "governed-tools", version: packageVersion() };

export function ownProfile(capabilities: Profile["capabilities"]): Profile {
  return {
    legacyVersion: LEGACY_VERSIONS[0],
    clientInfo: OWN_INFO,
    capabilities,
  };
}

const CAPABILITY_OF_QUESTION = new Map([
  ["roots/list", "roots"],
  ["sampling/createMessage", "sampling"],
  ["elicitation/create", "elicitation"],
]);

/** The error goes to the server that asked, or to the host whose call cannot go on. */
export function requireAnswerable(
  { capabilities }: Profile,
  { method, params }: Question,
  told: "server" | "host",
): void {
  const needed = CAPABILITY_OF_QUESTION.get(method);
  const isByUrl = needed === "elicitation" && params.value("mode") === "url";
  const declared = needed && capabilities[needed];
  if (isByUrl ? asRecord(declared).url : declared) return;
  const problem = `the client does not answer ${method}${isByUrl ? " with a URL" : ""}`;
  if (!needed || told === "server")
    throw new RpcError(
      declared ? Code.InvalidParams : Code.MethodNotFound,
      problem,
    );
  const requiredCapabilities = { [needed]: isByUrl ? { url: {} } : {} };
  throw new RpcError(
    Code.MissingCapability,
    problem,
    JSON.stringify({ requiredCapabilities }),
  );
}

/** Tasks and extensions need methods that are not passed on. */
export function relayedCapabilities(
  declared: unknown,
): Record<string, unknown> {
  const {
    tasks: _tasks,
    extensions: _extensions,
    ...relayed
  } = asRecord(declared);
  return relayed;
}

/** The log levels, least severe first. */
export const LOG_LEVELS = [
  "debug",
  "info",
  "notice",
  "warning",
  "error",
  "critical",
  "alert",
  "emergency",
];
