// `governed-tools/x402`: a paying `fetch` that asks the payment policy before each signature.
import {
  type PaymentRequired,
  wrapFetchWithPayment,
  type x402Client,
} from "@x402/fetch";
import { GovernedToolsError } from "../lib/index.js";
import { type X402Options, x402Authorizer } from "../lib/internal.js";

export { GovernanceDeniedError } from "../lib/index.js";
export type { PaymentApprovalRequest, X402Options } from "../lib/internal.js";

type Fetch = typeof globalThis.fetch;
type Authorize = (requirement: object) => Promise<void>;
type Authorizer = ReturnType<typeof x402Authorizer>;
type Allowed = Awaited<ReturnType<Authorizer["authorize"]>>;

/** A client's hooks are not told which request a payment is for, so each finds it by the demand that it is given. */
const authorizers = new WeakMap<PaymentRequired, Authorize>();
const guardedClients = new WeakSet<x402Client>();

function guard(payer: x402Client): void {
  if (guardedClients.has(payer)) return;
  guardedClients.add(payer);
  payer.onBeforePaymentCreation(
    async ({ paymentRequired, selectedRequirements }) => {
      const authorize = authorizers.get(paymentRequired);
      if (authorize) return authorize(selectedRequirements);
      const message =
        "this x402 client is governed, so it signs only for a fetch that governX402 gave";
      throw new GovernedToolsError("invalid_argument", message);
    },
  );
}

/** Hooks that run after ours are given the same object, and the signer reads it after them. */
function freeze(requirement: object): void {
  Object.freeze(requirement);
  Object.freeze(Reflect.get(requirement, "extra"));
}

async function signAuthorized(
  payer: x402Client,
  demanded: PaymentRequired,
  authorize: (requirement: object) => Promise<Allowed>,
) {
  // A second payment for one request must not start from what the first one froze.
  const demand = structuredClone(demanded);
  let authorized: { requirement: string; allowed: Allowed } | undefined;
  authorizers.set(demand, async (requirement) => {
    freeze(requirement);
    authorized = {
      requirement: JSON.stringify(requirement),
      allowed: await authorize(requirement),
    };
  });
  let isSigned = false;
  try {
    const payload = await payer.createPaymentPayload(demand);
    isSigned = true;
    // A hook can answer a failure with a payload of its own. One of version 1 does not name its requirement.
    if (
      authorized &&
      (!payload.accepted ||
        JSON.stringify(payload.accepted) === authorized.requirement)
    )
      return payload;
  } finally {
    authorizers.delete(demand);
    authorized?.allowed.end(isSigned);
  }
  const message =
    "a hook of the x402 client made another payment than the one allowed, so it was not sent";
  throw new GovernedToolsError("invalid_payment_request", message);
}

/**
 * Works like `wrapFetchWithPayment`, with one decision of the payment policy
 * before each signature. A denial rejects with a `GovernanceDeniedError`. From
 * then on `payer` signs only for such a fetch.
 */
export function governX402(
  fetch: Fetch,
  payer: x402Client,
  options: X402Options,
): Fetch {
  if (typeof fetch !== "function")
    throw new GovernedToolsError(
      "invalid_argument",
      "fetch must be a function",
    );
  if (typeof payer?.onBeforePaymentCreation !== "function")
    throw new GovernedToolsError(
      "invalid_argument",
      "the second argument must be an x402Client",
    );
  const authorizer = x402Authorizer(options);
  guard(payer);

  return async (input, init) => {
    const request = new Request(input, init);
    // Sending uses up the body, and the policy is asked only afterwards.
    const unsent = request.clone();
    const hasPayment = ["payment-signature", "x-payment"].some((name) =>
      request.headers.has(name),
    );
    let redirectedTo: string | undefined;
    let refusal: { error: unknown } | undefined;

    const watchedFetch: Fetch = async (sent) => {
      const response = await fetch(sent);
      if (response.redirected) redirectedTo = response.url;
      return response;
    };
    async function noting<Result>(
      step: () => Result | Promise<Result>,
    ): Promise<Result> {
      try {
        return await step();
      } catch (error) {
        refusal = { error };
        throw error;
      }
    }
    async function createPaymentPayload(demand: PaymentRequired) {
      const { x402Version: version } = demand;
      const accepts = await noting(() =>
        authorizer.governable({
          version,
          accepts: demand.accepts,
          redirectedTo,
          hasPayment,
        }),
      );
      return signAuthorized(payer, { ...demand, accepts }, (requirement) =>
        noting(() =>
          authorizer.authorize(version, requirement, unsent, request.signal),
        ),
      );
    }
    const forThisRequest = new Proxy(payer, {
      get(target, name) {
        const member =
          name === "createPaymentPayload"
            ? createPaymentPayload
            : Reflect.get(target, name);
        return typeof member === "function" ? member.bind(target) : member;
      },
    });
    try {
      return await wrapFetchWithPayment(watchedFetch, forThisRequest)(request);
    } catch (error) {
      // The library keeps only the message of an error.
      throw refusal ? refusal.error : error;
    }
  };
}
