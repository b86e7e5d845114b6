// A buyer, a seller and a facilitator from the real x402 packages. Only the blockchain is a stand-in.
import { x402Facilitator } from "@x402/core/facilitator";
import { encodePaymentRequiredHeader } from "@x402/core/http";
import {
  HTTPFacilitatorClient,
  x402HTTPResourceServer,
  x402ResourceServer,
} from "@x402/core/server";
import { registerExactEvmScheme } from "@x402/evm/exact/client";
import { ExactEvmScheme as FacilitatorScheme } from "@x402/evm/exact/facilitator";
import { ExactEvmScheme as SellerScheme } from "@x402/evm/exact/server";
import { x402Client } from "@x402/fetch";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { serveFetch } from "../../support/serve-fetch.mjs";

export const BASE = "eip155:8453";
export const USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";
export const SELLER = `0x${"1".repeat(40)}`;

/** An x402 client with a throwaway key and none of its own spending limits. `signed` has all that the key signed. */
export function buyer() {
  const account = privateKeyToAccount(generatePrivateKey());
  const [signed, wallet] = [[], { isLocked: false }];
  const signer = {
    address: account.address,
    signTypedData(data) {
      if (wallet.isLocked) throw new Error("the wallet is locked");
      signed.push(data);
      return account.signTypedData(data);
    },
  };
  return {
    payer: registerExactEvmScheme(new x402Client(), {
      signer,
    }).setSpendControls(false),
    signed,
    wallet,
  };
}

async function startFacilitator(t, transfers) {
  const chain = {
    getAddresses: () => [`0x${"f".repeat(40)}`],
    getCode: async ({ address }) => (address === USDC ? "0x60" : "0x"),
    readContract: async () => undefined,
    async writeContract({ address, args: [, to, value] }) {
      transfers.push({ asset: address, to, value });
      return `0x${"a".repeat(64)}`;
    },
    waitForTransactionReceipt: async () => ({ status: "success" }),
  };
  const facilitator = new x402Facilitator().register(
    BASE,
    new FacilitatorScheme(chain),
  );
  return serveFetch(t, async (request) => {
    const step = new URL(request.url).pathname.slice(1);
    if (step === "supported") return Response.json(facilitator.getSupported());
    const { paymentPayload, paymentRequirements } = await request.json();
    return Response.json(
      await facilitator[step](paymentPayload, paymentRequirements),
    );
  });
}

/** Sells each path of `prices`. `transfers` has what the facilitator verified and settled. */
export async function startSeller(t, prices) {
  const transfers = [];
  const facilitator = new HTTPFacilitatorClient({
    url: await startFacilitator(t, transfers),
  });
  const routes = Object.entries(prices).map(([path, price]) => [
    path,
    { accepts: { scheme: "exact", network: BASE, payTo: SELLER, price } },
  ]);
  const seller = new x402HTTPResourceServer(
    new x402ResourceServer(facilitator).register(BASE, new SellerScheme()),
    Object.fromEntries(routes),
  );
  await seller.initialize();
  const url = await serveFetch(t, async (request) => {
    const [{ method }, path] = [request, new URL(request.url).pathname];
    const adapter = {
      getHeader: (name) => request.headers.get(name) ?? undefined,
      getMethod: () => method,
      getPath: () => path,
      getUrl: () => request.url,
      getAcceptHeader: () => "application/json",
      getUserAgent: () => "",
    };
    const result = await seller.processHTTPRequest({ adapter, path, method });
    if (result.type === "payment-error")
      return Response.json(result.response.body ?? {}, result.response);
    const goods = `${method} ${path} ${await request.text()}`.trim();
    if (result.type === "no-payment-required") return new Response(goods);
    const settled = await seller.processSettlement(
      result.paymentPayload,
      result.paymentRequirements,
    );
    return new Response(goods, {
      status: settled.success ? 200 : 402,
      headers: settled.headers,
    });
  });
  return { url, transfers };
}

export const requirement = (changes) => ({
  scheme: "exact",
  network: BASE,
  asset: USDC,
  amount: "50000",
  payTo: SELLER,
  maxTimeoutSeconds: 60,
  extra: { name: "USD Coin", version: "2" },
  ...changes,
});

/** A demand for payment that an honest seller's library would not write. */
export const demand = (
  accepts,
  resource = { url: "https://api.example.com/claimed" },
) =>
  new Response("{}", {
    status: 402,
    headers: {
      "payment-required": encodePaymentRequiredHeader({
        x402Version: 2,
        resource,
        accepts,
      }),
    },
  });

/** Answers with `demanded()` until a request brings a signature. */
export const startDemanding = (t, demanded) =>
  serveFetch(t, (request) =>
    request.headers.has("payment-signature") || request.headers.has("x-payment")
      ? new Response("paid")
      : demanded(request),
  );
