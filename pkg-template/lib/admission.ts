// Has the gate let in a request to /mcp, which the host then answers itself.
import type { GateHandle, VisitHandle } from "../generated/core.js";
import type { Gate } from "./gate.js";
import { type GateRequest, type GateResponse, handleOf, respond } from "./gate-http.js";

/** @internal */
export interface Admission {
  /** The `id` differs for a user who is removed and made again. */
  user: { id: string; email: string };
  /** Empty unless the request is a POST. */
  body: Uint8Array;
  /** Whether the request's key would be let in now, to act as this agent. It rejects if the gate cannot tell. */
  isStillAdmitted(agentName: string): Promise<boolean>;
  /** Gives the body's room back to its user. Calling it again does nothing. */
  release(): void;
  /** Adds to what the user has used of the rate limit, also after `release`. It refuses nothing. */
  charge(requests: number, bytes: number): void;
}

/** The handle is left to the garbage collector, since a charge may come at any time. */
const accept = (visit: VisitHandle, body: Uint8Array): Admission => ({
  user: { id: visit.userId(), email: visit.email() },
  body,
  isStillAdmitted: visit.isStillAdmitted.bind(visit),
  release: () => visit.release(),
  charge: (requests, bytes) => visit.charge(requests, bytes),
});

/** @internal Accepts the origin and the key, counts the request, and reads at most `maxBytes` of its body; or gives the refusal. */
export function admit(
  gate: Gate,
  request: GateRequest,
  { agentName, allowedOrigins, maxBytes }: { agentName: string; allowedOrigins: string[]; maxBytes: number },
): Promise<Admission | GateResponse> {
  return (handleOf(gate) as GateHandle).admit(request, agentName, allowedOrigins, maxBytes, accept, respond);
}

/** @internal */
export const identify = undefined;
