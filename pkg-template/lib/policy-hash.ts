// The hashes by which calls and payments name the policy that decided them.
import type { Policy } from "../generated/core.js";
import { core } from "./wasm.js";

/** Returns the `policyHash` of the calls that are decided under this policy. */
export function hashPolicy(policy: Policy): string {
  return core().hashPolicy(policy);
}

/** Returns the `policy_hash` of the receipts that this policy gives. */
export function hashPaymentPolicy(policy: unknown): string {
  return core().hashPaymentPolicy(policy);
}
