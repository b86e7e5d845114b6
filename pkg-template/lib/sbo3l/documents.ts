import type { CapsuleReport, ReceiptVerdict } from "../../generated/core.js";
import { core } from "../wasm.js";
import type { PaymentRequest } from "./types.js";

export type PaymentRequestFields = Omit<PaymentRequest, "nonce" | "expiry"> &
  Partial<Pick<PaymentRequest, "nonce" | "expiry">>;

export interface VerifyReceiptOptions {
  /** The signer's key, as SPKI PEM or 64 hex digits. */
  publicKey: string;
  /** The request that the receipt must be for, as an object or as JSON text. */
  request?: PaymentRequest | string | undefined;
}

export interface VerifyCapsuleOptions {
  /**
   * The receipt signer's key. The default is the one the capsule carries, which
   * proves nothing about the signer.
   */
  publicKey?: string | undefined;
  /** The audit signer's key, with the same default. */
  auditPublicKey?: string | undefined;
  /**
   * A policy that is used in place of the capsule's own snapshot, as an object
   * or as JSON text.
   */
  policy?: object | string | undefined;
}

/** Adds a new nonce and an expiry in five minutes, where they are missing, and validates the request. */
export function paymentRequest(fields: PaymentRequestFields): PaymentRequest {
  return core().paymentRequest(fields);
}

/** Verifies a receipt, given as an object or as JSON text. */
export function verifyReceipt(
  receipt: unknown,
  options: VerifyReceiptOptions,
): ReceiptVerdict {
  return core().verifyReceipt(receipt, options);
}

/** Runs the six strict checks on a capsule, given as an object or as JSON text. */
export function verifyCapsule(
  capsule: unknown,
  options?: VerifyCapsuleOptions,
): CapsuleReport {
  return core().verifyCapsule(capsule, options);
}
