// Holds a request that the host answers itself, as at /mcp, to the gate's keys and to its user's share.
import type { GateHandle, GateIdentity, VisitHandle } from "../generated/core.js";
import type { Gate } from "./gate.js";
import { exchange, type GateRequest, type GateResponse, handleOf, respond } from "./gate-http.js";

/** @internal */
export interface Admission {
  identity: GateIdentity;
  /** Empty unless the request is a POST. */
  body: Uint8Array;
  /** Gives the body's room back to its user. Calling it again does nothing. */
  release(): void;
  /** Adds to what the user has used of the rate limit, also after `release`. It refuses nothing. */
  charge(requests: number, bytes: number): void;
}

/** The handle is left to the garbage collector, since a charge may come at any time. */
const accept = (visit: VisitHandle, body: Uint8Array): Admission => ({
  identity: JSON.parse(visit.identity()),
  body,
  release: () => visit.release(),
  charge: (requests, bytes) => visit.charge(requests, bytes),
});

/** @internal Accepts the key, counts the request, and reads at most `maxBytes` of its body; or gives the refusal. */
export function admit(gate: Gate, request: GateRequest, maxBytes: number): Promise<Admission | GateResponse> {
  return (handleOf(gate) as GateHandle).admit(request, maxBytes, accept, respond);
}

/** @internal Who holds the request's key at this moment, or the refusal. The rate limit does not count it. */
export async function identify(gate: Gate, request: GateRequest): Promise<GateIdentity | GateResponse> {
  const answer = await exchange(gate, {
    method: "GET",
    path: "/api/gate/me",
    query: [],
    header: (name) => (name === "authorization" ? request.header(name) : undefined),
    read: () => new Uint8Array(),
  });
  return answer.status === 200 ? JSON.parse(answer.body as string) : answer;
}
