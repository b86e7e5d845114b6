// Which of a seller's offers is signed, and under which provider.
import assert from "node:assert/strict";
import { test } from "node:test";
import { governX402 } from "governed-tools/x402";
import {
  demand,
  requirement,
  SELLER,
  startDemanding,
  USDC,
} from "./market.mjs";
import { AGENT, OTHER, overHttp, shop } from "./shop.mjs";

const YEAR = 31_536_000;
const allowTrusted = [
  { id: "trusted", effect: "allow", when: "input.provider.trusted" },
];

for (const [way, clientOf] of [
  ["in process", undefined],
  ["over HTTP", overHttp()],
]) {
  test(`the provider is the longest match on the whole URL, ${way}`, async (t) => {
    const url = await startDemanding(t, () => demand([requirement()]));
    const providers = [
      { id: "search", url: `${url}/search`, status: "trusted" },
      { id: "beta", url: `${url}/search/beta`, status: "observation" },
      { id: "casino", url: `${url}/casino`, status: "denied" },
      { id: "maps", url: `${url}/maps/`, status: "trusted" },
    ];
    const budgets = [
      { agent_id: AGENT, scope: "per_provider", cap_usd: "0.05" },
    ];
    for (const listed of [providers, providers.toReversed()]) {
      const payments = { providers: listed, budgets, rules: allowTrusted };
      const { paidFetch, signed } = shop(url, { payments, clientOf });
      for (const path of [
        "",
        "casino",
        "searching",
        "search/beta/x",
        "search/%62eta",
        "search/..%2Fcasino",
      ])
        await assert.rejects(
          paidFetch(`${url}/${path}`),
          { code: "policy.denied" },
          path,
        );
      await paidFetch(`${url}/search/x?q=1`);
      await paidFetch(`${url}/maps`);
      await assert.rejects(paidFetch(`${url}/search`), {
        code: "policy.budget_exceeded",
      });
      assert.equal(signed.length, 2);
    }
  });
}

test("another spelling of a provider's URL gets round neither its budget nor its rules", async () => {
  const api = "https://api.example.com";
  const seller = async ({ headers }) =>
    headers.has("payment-signature")
      ? new Response("paid")
      : demand([requirement()]);
  const site = { id: "site", url: api, status: "trusted" };
  const search = { id: "search", url: `${api}/search`, status: "trusted" };
  function buyerUnder(providers) {
    const budgets = [
      {
        agent_id: AGENT,
        scope: "per_provider",
        scope_key: "search",
        cap_usd: "0.05",
      },
    ];
    const rules = [{ id: "all", effect: "allow", when: "true" }];
    const { gate, payer } = shop(api, {
      payments: { providers, budgets, rules },
    });
    return governX402(seller, payer, {
      client: gate.paymentClient(),
      agentId: AGENT,
    });
  }
  for (const providers of [[search], [site, search]]) {
    const paidFetch = buyerUnder(providers);
    const paths = [
      "Search",
      "%73earch",
      "/search",
      "search;a",
      "search/..%2Fx",
      "SEARCH/..%2Fx",
    ];
    const urls = [
      "http://api.example.com/search",
      `${api}./search`,
      ...paths.map((path) => `${api}/${path}`),
    ];
    for (const url of urls)
      await assert.rejects(
        paidFetch(url),
        { code: "policy.deny_provider_unclear" },
        url,
      );
    for (const url of [
      `${api}/searching`,
      `${api}/search/A%2Fb`,
      "https://other.example/search",
    ])
      assert.equal(await (await paidFetch(url)).text(), "paid");
  }
  for (const url of [
    "https://API.example.com",
    `${api}:443`,
    `${api}/bücher`,
  ]) {
    const paidFetch = buyerUnder([{ ...search, url }]);
    await paidFetch(`${api}/bücher`);
    await assert.rejects(
      paidFetch(`${api}/bücher`),
      { code: "policy.budget_exceeded" },
      url,
    );
  }
});

test("a denied path or wallet is not paid under a rule that allows all", async (t) => {
  const url = await startDemanding(t, ({ url }) =>
    demand([requirement({ payTo: url.endsWith("other") ? OTHER : SELLER })]),
  );
  const payments = {
    providers: [
      { id: "site", url, status: "trusted" },
      { id: "casino", url: `${url}/casino`, status: "denied" },
    ],
    recipients: [{ address: OTHER, chain: "base", status: "denied" }],
    rules: [{ id: "all", effect: "allow", when: "true" }],
  };
  const { paidFetch, signed } = shop(url, { payments });
  await assert.rejects(paidFetch(`${url}/casino`), {
    code: "policy.deny_provider_denied",
  });
  await assert.rejects(paidFetch(`${url}/other`), {
    code: "policy.deny_recipient_denied",
  });
  assert.deepEqual(signed, []);
});

test("a signature is good for no longer than maxValiditySeconds", async (t) => {
  let maxTimeoutSeconds;
  const url = await startDemanding(t, () =>
    demand([requirement({ maxTimeoutSeconds })]),
  );
  const { paidFetch, signed, decisions } = shop(url);
  for (maxTimeoutSeconds of [3_601, 100 * YEAR])
    await assert.rejects(paidFetch(url), {
      code: "invalid_payment_request",
      message: /maxValiditySeconds is 3600/,
    });
  for (maxTimeoutSeconds of ["60", [60], null, undefined, 0, -1, 1.5])
    await assert.rejects(paidFetch(url), {
      code: "invalid_payment_request",
      message: /not a whole number/,
    });
  assert.deepEqual([signed, decisions()], [[], []]);

  maxTimeoutSeconds = 3_600;
  await paidFetch(url);
  assert.ok(signed[0].message.validBefore <= Date.now() / 1000 + 3_600);
  maxTimeoutSeconds = YEAR;
  assert.equal(
    await (await shop(url, { maxValiditySeconds: YEAR }).paidFetch(url)).text(),
    "paid",
  );
});

test("an offer that can be governed is chosen over earlier ones that cannot", async (t) => {
  const others = [
    { extra: { ...requirement().extra, assetTransferMethod: "permit2" } },
    { asset: OTHER },
    { maxTimeoutSeconds: YEAR },
    { extra: {} },
  ].map(requirement);
  const url = await startDemanding(t, () =>
    demand([...others, requirement({ amount: "70000" })]),
  );
  const { paidFetch, signed, decisions } = shop(url);
  assert.equal(await (await paidFetch(url)).text(), "paid");
  assert.deepEqual(
    [
      signed.map(({ primaryType, message }) => [primaryType, message.value]),
      decisions().length,
    ],
    [[["TransferWithAuthorization", 70_000n]], 1],
  );
});

test("what cannot be signed or sent is not charged", async (t) => {
  let accepts;
  const url = await startDemanding(t, () => demand(accepts));
  const { paidFetch, decisions } = shop(url);
  for (const changes of [
    { extra: undefined },
    { extra: { name: "USD Coin" } },
    { asset: USDC.toUpperCase() },
  ]) {
    accepts = [requirement(changes)];
    await assert.rejects(paidFetch(url), { code: "invalid_payment_request" });
  }
  accepts = [];
  await assert.rejects(paidFetch(url), /no way to pay/);
  assert.deepEqual(decisions(), []);
});

test("an allow that the wallet failed to sign serves the next equal fetch, once", async (t) => {
  const url = await startDemanding(t, () => demand([requirement()]));
  const { paidFetch, signed, wallet } = shop(url, { cap: "0.05" });
  wallet.isLocked = true;
  for (const _ of [1, 2])
    await assert.rejects(paidFetch(url), /wallet is locked/);
  wallet.isLocked = false;
  const results = await Promise.allSettled([paidFetch(url), paidFetch(url)]);
  assert.deepEqual(results.map(({ reason }) => reason?.code ?? "paid").sort(), [
    "paid",
    "policy.budget_exceeded",
  ]);
  assert.equal(signed.length, 1);
});
