// The core's half of `governed-tools/x402`.
import { GovernedToolsError } from "../errors.js";
import { core } from "../wasm.js";
import { HANDLE, type SBO3LClient } from "./client.js";
import type { PaymentRequest } from "./types.js";

export interface PaymentApprovalRequest {
  approvalId: string;
  /** The payment as the approver sees it. */
  input: PaymentRequest;
  reason: string;
}

export interface X402Options {
  /** From `gate.paymentClient()` or `new SBO3LClient()`. */
  client: SBO3LClient;
  agentId: string;
  /** Default: "x402". */
  taskId?: string;
  approval?: {
    /** How long to wait for a decision before the denial is thrown. Default: 0. */
    waitMs?: number;
    /** Told once of each request for approval. If it throws, the fetch fails with that error. */
    onRequest?: (request: PaymentApprovalRequest) => unknown;
  };
}

/** What an x402 client is about to sign, and the request that it is for. */
export interface X402Offer {
  version: unknown;
  requirement: unknown;
  method: string;
  url: string;
  origin: string;
  /** Set if the demand for payment came from the end of a redirect. */
  redirectedTo: string | undefined;
}

/** Gives a function that resolves only if the policy allows one signature for the offer. */
export function x402Authorizer(
  options: X402Options,
): (offer: X402Offer, signal: AbortSignal) => Promise<void> {
  const client = options?.client?.[HANDLE];
  if (!client) {
    const message = "client must come from gate.paymentClient() or new SBO3LClient()";
    throw new GovernedToolsError("invalid_option", message, { path: ["client"] });
  }
  const handle = new (core().X402Handle)(client, options);
  const onRequest = options.approval?.onRequest;
  const announce = (request: string) => onRequest?.(JSON.parse(request));
  return (offer, signal) => handle.authorize(client, offer, announce, signal);
}
