// `governed-tools/sbo3l/passport`
import type { VerifyResult } from "../../generated/core.js";
import { core } from "../wasm.js";
import { PassportVerificationError } from "./errors.js";
import type { PassportCapsule } from "./types.js";

export type { VerifyCheck, VerifyResult } from "../../generated/core.js";

/** Checks a capsule's shape and that its fields agree. It does no cryptography: `verifyCapsule` does. */
export function verify(capsule: unknown): VerifyResult {
  return core().verifyPassport(capsule, typeof capsule);
}

/**
 * Works like `verify`, but returns the capsule or throws a
 * `PassportVerificationError`.
 */
export function verifyOrThrow<Given extends PassportCapsule>(
  capsule: Given,
): Given;
export function verifyOrThrow(capsule: unknown): PassportCapsule;
export function verifyOrThrow(capsule: unknown): unknown {
  const { ok, failures } = verify(capsule);
  if (ok) return capsule;
  const codes = failures.map(({ code }) => code);
  throw new PassportVerificationError(
    codes,
    failures.map(({ detail }) => detail).join("; "),
  );
}
