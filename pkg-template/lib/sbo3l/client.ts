import type { PaymentClientHandle } from "../../generated/core.js";
import { core } from "../wasm.js";
import type { AuthConfig } from "./auth.js";
import type { ApprovalNews } from "./errors.js";
import { verify, verifyOrThrow } from "./passport.js";
import type { PaymentRequest, PaymentRequestResponse } from "./types.js";

/** The version in the `User-Agent` header. */
export const VERSION = "0.1.0";

/** As much of `fetch` as is used. */
export type FetchLike = (
  url: string,
  init: {
    method: string;
    headers: Record<string, string>;
    body?: string;
    signal?: AbortSignal;
  },
) => Promise<{ status: number; text(): Promise<string> }>;

export interface SBO3LClientOptions {
  endpoint: string;
  auth?: AuthConfig | undefined;
  fetch?: FetchLike | undefined;
  /**
   * The time limit, which covers the token supplier and the answer's body too.
   * The default is 30,000 ms.
   */
  timeoutMs?: number | undefined;
  /** Text that is appended to this package's own `User-Agent`. */
  userAgent?: string | undefined;
  /** The receipt signer's key, as SPKI PEM or 64 hex digits. With it, `submit` verifies each answer. */
  publicKey?: string | undefined;
}

export interface WaitOptions {
  signal?: AbortSignal | undefined;
  timeoutMs?: number | undefined;
}

export interface SubmitOptions extends WaitOptions {
  /**
   * A key of 16 to 64 ASCII characters. The same request under the same key
   * gets the first answer again.
   */
  idempotencyKey?: string | undefined;
}

export interface SubmitResult extends PaymentRequestResponse, ApprovalNews {}

/** @internal A private field would not be found through a Proxy, such as a tracing wrapper. */
export const HANDLE = Symbol("handle");

/** A client of an SBO3L daemon, or of a gate that is served over HTTP. */
export class SBO3LClient {
  readonly endpoint: string;
  readonly passport = { verify, verifyOrThrow };
  /** @internal */
  declare readonly [HANDLE]: PaymentClientHandle;

  constructor(options: SBO3LClientOptions) {
    const given = (options as { [HANDLE]?: PaymentClientHandle } | undefined)?.[
      HANDLE
    ];
    Object.defineProperty(this, HANDLE, {
      value: given ?? new (core().PaymentClientHandle)(options),
    });
    this.endpoint = options.endpoint.replace(/\/$/, "");
  }

  /** Sends the request once. All three decisions resolve; a problem rejects with an `SBO3LError`. */
  async submit(
    request: PaymentRequest,
    options?: SubmitOptions,
  ): Promise<SubmitResult> {
    return this[HANDLE].submit(request, options);
  }

  health(options?: WaitOptions): Promise<boolean> {
    return this[HANDLE].health(options);
  }
}

/** @internal A client over any transport. It has no endpoint. */
export function paymentClientFrom(handle: PaymentClientHandle): SBO3LClient {
  const options = { endpoint: "", [HANDLE]: handle };
  return new SBO3LClient(options);
}
