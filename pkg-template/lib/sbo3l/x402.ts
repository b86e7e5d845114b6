// The core's half of `governed-tools/x402`.
import type { X402Allow, X402Body } from "../../generated/core.js";
import { GovernedToolsError } from "../errors.js";
import { core } from "../wasm.js";
import { HANDLE, type SBO3LClient } from "./client.js";
import type { PaymentRequest } from "./types.js";

/** The request that a payment is for. The chain has only the hash of this. */
export interface X402Purchase {
  method: string;
  /**
   * The URL with its query, except the values of parameters that are named like
   * secrets.
   */
  url: string;
  /** At most the first 4 KiB of the body, as UTF-8. */
  body?: string;
  bodyBytes?: number;
  /** Whether there is more than `body` shows. */
  bodyIsCut?: boolean;
  bodySha256?: string;
  contentType?: string;
  salt: string;
}

export interface PaymentApprovalRequest {
  approvalId: string;
  /** The payment as the approver sees it. A request with no query and no body has no `purchase`. */
  input: PaymentRequest & { purchase?: X402Purchase };
  reason: string;
}

export interface X402Options {
  /** A client from `gate.paymentClient()` or `new SBO3LClient()`. */
  client: SBO3LClient;
  agentId: string;
  /** The task id of each payment request. The default is "x402". */
  taskId?: string;
  /**
   * The longest that a seller may ask a signature to be good for. The default
   * is 3,600.
   */
  maxValiditySeconds?: number;
  approval?: {
    /**
     * How long to wait for a decision before the denial is thrown. The default
     * is 0.
     */
    waitMs?: number;
    /**
     * Called once for each request for approval. If it throws, the fetch fails
     * with that error.
     */
    onRequest?: (request: PaymentApprovalRequest) => unknown;
  };
}

/** What a seller answered with its 402. */
interface X402Demand<Requirement> {
  version: unknown;
  accepts: Requirement[];
  /** Set if the demand came from the end of a redirect. */
  redirectedTo: string | undefined;
  /** Whether the request came with a payment of its own. */
  hasPayment: boolean;
}

/** What an x402 client is about to sign, and the request that it is for. */
interface X402Choice {
  version: unknown;
  requirement: unknown;
  method: string;
  url: string;
}

/** The right to one signature. */
interface SignatureAllowed {
  /** Call it once. If no signature is sent, the allow is kept for the next equal fetch. */
  end(isSigned: boolean): void;
}

interface X402Authorizer {
  /**
   * Returns the offers that the policy can judge. It throws if there is none.
   */
  governable<Requirement>(demand: X402Demand<Requirement>): Requirement[];
  /** Resolves only if the policy allows one signature. The body of `request` must be unread. */
  authorize(
    version: unknown,
    requirement: unknown,
    request: Request,
    signal: AbortSignal,
  ): Promise<SignatureAllowed>;
}

async function readInto(
  body: X402Body,
  request: Request,
  signal: AbortSignal,
): Promise<void> {
  await request
    .clone()
    .body?.pipeTo(new WritableStream({ write: (chunk) => body.read(chunk) }), {
      signal,
    });
}

export function x402Authorizer(options: X402Options): X402Authorizer {
  const client = options?.client?.[HANDLE];
  if (!client) {
    const message =
      "client must come from gate.paymentClient() or new SBO3LClient()";
    throw new GovernedToolsError("invalid_option", message, {
      path: ["client"],
    });
  }
  const handle = new (core().X402Handle)(client, options);
  const onRequest = options.approval?.onRequest;
  const announce = (request: string) => onRequest?.(JSON.parse(request));
  return {
    governable(demand) {
      const places = new Set(handle.governable(demand));
      return demand.accepts.filter((_, place) => places.has(place));
    },
    async authorize(version, requirement, request, signal) {
      const chosen: X402Choice = {
        version,
        requirement,
        method: request.method,
        url: request.url,
      };
      const body = new (core().X402Body)(request.headers.get("content-type"));
      try {
        await readInto(body, request, signal);
        const allow: X402Allow = await handle.authorize(
          client,
          chosen,
          body,
          announce,
          signal,
        );
        return {
          end: (isSigned) => (isSigned ? allow.free() : allow.keepUnused()),
        };
      } finally {
        body.free();
      }
    },
  };
}
