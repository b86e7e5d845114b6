// Asks the gate to admit a request to /mcp, which the host then answers itself.
import type { GateHandle, VisitHandle } from "../generated/core.js";
import type { Gate } from "./gate.js";
import {
  type GateRequest,
  type GateResponse,
  handleOf,
  respond,
} from "./gate-http.js";

/** @internal */
export interface Admission {
  user: {
    /** It differs for a user who is removed and made again. */
    id: string;
    email: string;
    /** The session in which the gateway makes this user's calls. It is opened if there is none. */
    sessionId(agentName: string): Promise<string>;
  };
  /** The body, which is empty unless the request is a POST. */
  body: Uint8Array;
  /**
   * Resolves to whether the request's key would be let in now, to act as this
   * agent. It rejects if the gate cannot tell.
   */
  isStillAdmitted(agentName: string): Promise<boolean>;
  /** Gives the body's room back to its user. Calling it again does nothing. */
  release(): void;
  /** Adds to what the user has used of the rate limit, also after `release`. It refuses nothing. */
  charge(requests: number, bytes: number): void;
}

const userOf = (
  gate: GateHandle,
  id: string,
  email: string,
): Admission["user"] => ({
  id,
  email,
  sessionId: (agentName) => gate.gatewaySession(agentName, email),
});

/** The handle is left to the garbage collector, since a charge may come at any time. */
const admissionOf = (
  gate: GateHandle,
  visit: VisitHandle,
  body: Uint8Array,
): Admission => ({
  user: userOf(gate, visit.userId(), visit.email()),
  body,
  isStillAdmitted: visit.isStillAdmitted.bind(visit),
  release: () => visit.release(),
  charge: (requests, bytes) => visit.charge(requests, bytes),
});

/**
 * @internal Accepts the origin and the key, counts the request, and reads at
 * most `maxBytes` of its body. Otherwise it returns the refusal.
 */
export function admit(
  gate: Gate,
  request: GateRequest,
  {
    agentName,
    allowedOrigins,
    maxBytes,
  }: { agentName: string; allowedOrigins: string[]; maxBytes: number },
): Promise<Admission | GateResponse> {
  const handle = handleOf(gate) as GateHandle;
  const accept = (visit: VisitHandle, body: Uint8Array) =>
    admissionOf(handle, visit, body);
  return handle.admit(
    request,
    agentName,
    allowedOrigins,
    maxBytes,
    accept,
    respond,
  );
}
