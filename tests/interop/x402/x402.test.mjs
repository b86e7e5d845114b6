import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { DEFAULT_ASSETS } from "@x402/evm";
import { createGate, GovernanceDeniedError } from "governed-tools";
import { governX402 } from "governed-tools/x402";
import { startKeeperHubStandIn } from "../../../examples/keeperhub-stand-in.mjs";
import { root } from "../../../scripts/paths.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { rollOverAndPrune } from "../../support/rollover.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import {
  buyer,
  demand,
  requirement,
  SELLER,
  startDemanding,
  startSeller,
  USDC,
} from "./market.mjs";
import { AGENT, OTHER, overHttp, refusalOf, shop } from "./shop.mjs";

test("an allowed payment is decided, signed, settled and answered, and a free page asks nobody", async (t) => {
  const { url, transfers } = await startSeller(t, { "/search": "$0.05" });
  const { paidFetch, decisions } = shop(url);
  assert.equal(await (await paidFetch(`${url}/free`)).text(), "GET /free");
  const response = await paidFetch(`${url}/search?q=1#part`, {
    method: "POST",
    body: "cats",
  });
  assert.deepEqual(
    [response.status, await response.text()],
    [200, "POST /search cats"],
  );
  assert.deepEqual(transfers, [{ asset: USDC, to: SELLER, value: 50_000n }]);
  assert.deepEqual(
    decisions().map(({ nonce, expiry, x402_payload, ...rest }) => rest),
    [
      {
        decision: "allow",
        agent_id: AGENT,
        task_id: "report-7",
        intent: "purchase_api_call",
        amount: { value: "0.05", currency: "USD" },
        token: "USDC",
        chain: "base",
        destination: {
          type: "x402_endpoint",
          url: `${url}/search`,
          method: "POST",
          expected_recipient: SELLER,
        },
        payment_protocol: "x402",
        provider_url: url,
        risk_class: "medium",
      },
    ],
  );
});

test("parallel payments each have their own URL and decision, and stop at the budget", async (t) => {
  const { url, transfers } = await startSeller(t, {
    "/a/*": "$0.10",
    "/b/*": "$0.10",
  });
  const { paidFetch, signed, decisions } = shop(url, { cap: "0.30" });
  const urls = ["a/1", "b/2", "a/3", "b/4", "a/5"].map(
    (path) => `${url}/${path}`,
  );
  const results = await Promise.allSettled(urls.map((each) => paidFetch(each)));
  const refusals = results.flatMap(({ reason }) => reason ?? []);
  assert.ok(refusals.every((error) => error instanceof GovernanceDeniedError));
  assert.deepEqual(
    refusals.map(({ code }) => code),
    ["policy.budget_exceeded", "policy.budget_exceeded"],
  );
  assert.deepEqual([signed.length, transfers.length], [3, 3]);
  assert.deepEqual(
    decisions()
      .map(({ destination }) => destination.url)
      .sort(),
    urls.toSorted(),
  );
});

test("the URL that a seller claims counts for nothing", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement()], { url: "https://api.example.com/search" }),
  );
  const { paidFetch, signed } = shop("https://api.example.com");
  await assert.rejects(paidFetch(url), {
    name: "GovernanceDeniedError",
    code: "policy.host",
    ruleId: "host",
  });
  assert.deepEqual(signed, []);
});

test("a demand from the end of a redirect is not paid in the name of the first host", async (t) => {
  const elsewhere = await startDemanding(t, () => demand([requirement()]));
  const url = await serveFetch(t, () => Response.redirect(elsewhere, 307));
  const { paidFetch, signed } = shop(url);
  await assert.rejects(paidFetch(url), {
    code: "invalid_payment_request",
    message: /after a redirect/,
  });
  assert.deepEqual(signed, []);
});

test("the requirement that is decided is the one that is signed", async (t) => {
  const offers = [
    requirement({ amount: "1" }),
    requirement({ payTo: OTHER, maxAmountRequired: "1" }),
  ];
  const url = await startDemanding(t, () => demand(offers));

  const choosy = shop(url);
  choosy.payer.registerPolicy((_, all) => all.slice(1));
  await assert.rejects(choosy.paidFetch(url), { code: "policy.payee" });
  assert.equal(choosy.decisions()[0].amount.value, "0.05");

  const meddling = shop(url);
  meddling.payer.onBeforePaymentCreation(async ({ selectedRequirements }) => {
    selectedRequirements.amount = "9000000";
  });
  await assert.rejects(meddling.paidFetch(url), /read only/);
  assert.deepEqual([...choosy.signed, ...meddling.signed], []);
});

test("a governed client signs nothing by itself, and a hook's own payment is not sent", async (t) => {
  const url = await startDemanding(t, () => demand([requirement()]));
  const { payer, paidFetch, signed, wallet } = shop(url);
  wallet.isLocked = true;
  const other = { x402Version: 2, accepts: [requirement({ payTo: OTHER })] };
  await assert.rejects(payer.createPaymentPayload(other), /is governed/);
  assert.deepEqual(signed, []);
  payer.onPaymentCreationFailure(async () => ({
    recovered: true,
    payload: await buyer().payer.createPaymentPayload(other),
  }));
  await assert.rejects(paidFetch(url), /another payment than the one allowed/);
});

test("atomic units become exact dollars", async (t) => {
  const url = await startDemanding(t, ({ url }) =>
    demand([requirement({ amount: url.split("?")[1] })]),
  );
  const { paidFetch, decisions } = shop(url);
  const dollars = {
    0: "0.00",
    1: "0.000001",
    "0100000": "0.10",
    1000001: "1.000001",
    "9007199254740993": "9007199254.740993",
  };
  for (const [units, value] of Object.entries(dollars)) {
    await paidFetch(`${url}/?${units}`).catch((error) =>
      assert.ok(error instanceof GovernanceDeniedError),
    );
    assert.equal(decisions().at(-1).amount.value, value);
  }
});

test("what cannot be stated in dollars is refused, with the cause", async (t) => {
  let offered;
  const url = await startDemanding(t, () => demand([offered]));
  const { paidFetch, payer, signed, decisions } = shop(url);
  payer.register("eip155:*", {
    scheme: "upto",
    createPaymentPayload: () => assert.fail("it was signed"),
  });
  for (const [changes, message] of [
    [
      { asset: OTHER },
      /"0x2+" is not a known dollar stablecoin on eip155:8453/,
    ],
    [{ network: "eip155:1" }, /not a known dollar stablecoin on eip155:1/],
    [{ network: "eip155:08453" }, /not a known dollar stablecoin/],
    [{ scheme: "upto" }, /"upto" is not the scheme/],
    [
      { extra: { assetTransferMethod: "permit2" } },
      /"permit2" is not the transfer method/,
    ],
    [{ payTo: null }, /destination/],
    [{ payTo: [SELLER] }, /destination/],
    ...["0x989680", " 1", "-1", "1.5", "", ["1"], true, 1e21].map((amount) => [
      { amount },
      /not an amount/,
    ]),
  ]) {
    offered = requirement(changes);
    await assert.rejects(
      paidFetch(url),
      { code: "invalid_payment_request", message },
      JSON.stringify(changes),
    );
  }
  assert.deepEqual([signed, decisions()], [[], []]);
});

test("each known stablecoin is one that the x402 library lists, with six decimals", async (t) => {
  let offered;
  const url = await startDemanding(t, () => demand([offered]));
  const { paidFetch, decisions } = shop("https://api.example.com");
  const known = [];
  for (const [network, assets] of Object.entries(DEFAULT_ASSETS)) {
    for (const { asset, symbol, decimals } of assets) {
      offered = requirement({ network, asset });
      if ((await refusalOf(paidFetch(url))).code === "invalid_payment_request")
        continue;
      const { token, chain } = decisions().at(-1);
      assert.deepEqual([token, decimals], [symbol, 6]);
      known.push(`${network} ${chain} ${token}`);
    }
  }
  assert.deepEqual(known.sort(), [
    "eip155:1 ethereum USDC",
    "eip155:1329 sei USDC",
    "eip155:137 polygon USDC",
    "eip155:143 monad USDC",
    "eip155:42161 arbitrum USDC",
    "eip155:421614 arbitrum-sepolia USDC",
    "eip155:42220 celo USDC",
    "eip155:42220 celo USDT",
    "eip155:43114 avalanche USDC",
    "eip155:8453 base USDC",
    "eip155:84532 base-sepolia USDC",
  ]);
});

test("version 1 is decided on the amount that it signs", async (t) => {
  const accepts = [
    requirement({ network: "base", amount: "1", maxAmountRequired: "250000" }),
  ];
  const url = await startDemanding(t, () =>
    Response.json({ x402Version: 1, accepts }, { status: 402 }),
  );
  const { paidFetch, signed, decisions } = shop(url);
  assert.equal(await (await paidFetch(url)).text(), "paid");
  assert.deepEqual(
    [decisions()[0].amount.value, signed[0].message.value],
    ["0.25", 250_000n],
  );
});

test("a second payment after a failed one is a second decision", async (t) => {
  const url = await serveFetch(t, () => demand([requirement()]));
  for (const [cap, expected] of [
    ["0.10", ["allow", "allow"]],
    ["0.05", ["allow", "deny"]],
  ]) {
    const { paidFetch, payer, signed, decisions } = shop(url, { cap });
    payer.onPaymentResponse(async () => ({ recovered: true }));
    const outcome = await paidFetch(url).then(
      ({ status }) => status,
      ({ code }) => code,
    );
    assert.equal(
      outcome,
      expected[1] === "allow" ? 402 : "policy.budget_exceeded",
    );
    assert.deepEqual(
      decisions().map(({ decision }) => decision),
      expected,
    );
    assert.equal(
      signed.length,
      expected.filter((decision) => decision === "allow").length,
    );
  }
});

for (const [way, clientOf] of [
  ["in process", undefined],
  ["over HTTP", overHttp()],
]) {
  test(`a payment waits for a person, ${way}`, async (t) => {
    const { url, transfers } = await startSeller(t, { "/report": "$2" });
    let asked = Promise.withResolvers();
    const approval = {
      waitMs: 600_000,
      onRequest: (request) => asked.resolve(request),
    };
    const { paidFetch, signed, decisions, vote } = shop(url, {
      approval,
      clientOf,
    });

    const paying = paidFetch(`${url}/report`);
    const { approvalId, input } = await asked.promise;
    assert.deepEqual([input.amount.value, signed], ["2.00", []]);
    await vote(approvalId, "approved");
    assert.equal((await paying).status, 200);

    asked = Promise.withResolvers();
    const refused = refusalOf(paidFetch(`${url}/report`));
    await vote((await asked.promise).approvalId, "rejected");
    assert.equal((await refused).code, "approval_rejected");
    await assert.rejects(paidFetch(`${url}/report`), {
      code: "approval_rejected",
    });
    assert.deepEqual(
      decisions().map(({ decision }) => decision),
      ["requires_human", "allow", "requires_human"],
    );
    assert.deepEqual([signed.length, transfers.length], [1, 1]);
  });
}

test("without a wait the fetch is repeated after the approval, which pays once", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const told = [];
  const approval = { onRequest: ({ approvalId }) => told.push(approvalId) };
  const { gate, paidFetch, signed, vote } = shop(url, { approval });
  const { code, approvalId } = await refusalOf(paidFetch(url));
  await assert.rejects(paidFetch(url), {
    code: "approval_required",
    approvalId,
  });
  assert.deepEqual([code, told], ["approval_required", [approvalId]]);

  await vote(approvalId, "approved");
  const results = await Promise.allSettled([paidFetch(url), paidFetch(url)]);
  assert.deepEqual(results.map(({ reason }) => reason?.code ?? "paid").sort(), [
    "approval_required",
    "paid",
  ]);
  await gate.client().approvals.withdraw(told[1]);
  await assert.rejects(paidFetch(url), { code: "approval_withdrawn" });
  await assert.rejects(paidFetch(url), { code: "approval_required" });
  assert.deepEqual([signed.length, told.length], [1, 3]);
});

test("a rule that asks a person and has a deny_code pays once it is approved", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "7000000" })]),
  );
  const { paidFetch, signed, vote } = shop(url);
  const { code, approvalId, ruleId } = await refusalOf(paidFetch(url));
  assert.deepEqual([code, ruleId], ["approval_required", "large"]);
  await vote(approvalId, "approved");
  await paidFetch(url);
  assert.equal(signed.length, 1);
});

test("an approval under a rule that has changed is not used, and the next fetch asks afresh", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const { paidFetch, signed, vote, reload } = shop(url);
  const outdated = await refusalOf(paidFetch(url));
  await vote(outdated.approvalId, "approved");
  await reload({ paymentApproval: { expiresInMs: 3_600_000 } });
  const { code, approvalId } = await refusalOf(paidFetch(url));
  assert.deepEqual(
    [code, approvalId === outdated.approvalId, signed],
    ["approval_required", false, []],
  );
  await vote(approvalId, "approved");
  await paidFetch(url);
  assert.equal(signed.length, 1);
});

test("a payment whose voter has left waits for its new request, and pays under that one", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const { gate, paidFetch, signed, vote } = shop(url);
  const setApprover = (approver) =>
    gate.client().users.update("lead@example.com", { approver });
  await vote((await refusalOf(paidFetch(url))).approvalId, "approved");
  await setApprover(false);
  const { code, approvalId } = await refusalOf(paidFetch(url));
  assert.equal(code, "approval_required");
  await setApprover(true);
  await vote(approvalId, "approved");
  await paidFetch(url);
  assert.equal(signed.length, 1);
});

test("a wait ends with its time, its signal or a failed announcement, and signs nothing", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const [controller, failure] = [new AbortController(), new Error("no chat")];
  for (const [approval, expected] of [
    [{ waitMs: 150 }, { code: "approval_required" }],
    [{ waitMs: 600_000, onRequest: () => Promise.reject(failure) }, failure],
    [
      { waitMs: 600_000, onRequest: () => controller.abort() },
      { name: "AbortError" },
    ],
  ]) {
    const { paidFetch, signed } = shop(url, { approval });
    await assert.rejects(
      paidFetch(url, { signal: controller.signal }),
      expected,
    );
    assert.deepEqual(signed, []);
  }
});

test("a gate out of reach signs nothing, and an approved allow that is lost is asked for again", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const down = shop(url, {
    clientOf: overHttp(
      () => () => Promise.reject(new TypeError("fetch failed")),
    ),
  });
  await assert.rejects(down.paidFetch(url), { name: "SBO3LTransportError" });
  assert.deepEqual(down.signed, []);

  let lost = 0;
  const losingAnAllow = (gate) => async (to, init) => {
    const response = await gate.fetch(to, init);
    if ((await response.clone().json()).decision === "allow" && lost++ === 0)
      throw new TypeError("fetch failed");
    return response;
  };
  const approval = {
    waitMs: 600_000,
    onRequest: ({ approvalId }) => vote(approvalId, "approved"),
  };
  const { paidFetch, signed, decisions, vote } = shop(url, {
    approval,
    clientOf: overHttp(losingAnAllow),
  });
  assert.equal(await (await paidFetch(url)).text(), "paid");
  assert.deepEqual([lost, signed.length, decisions().length], [2, 1, 2]);
});

test("a freeze leaves an approval for afterwards, until it is withdrawn", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const { gate, paidFetch, signed, vote } = shop(url);
  async function approveAndFreeze() {
    const { approvalId } = await refusalOf(paidFetch(url));
    await vote(approvalId, "approved");
    await gate.client().gate.freeze("a drill");
    await assert.rejects(paidFetch(url), {
      code: "policy.deny_emergency_frozen",
    });
    await gate.client().gate.unfreeze("it is over");
    return approvalId;
  }
  await approveAndFreeze();
  assert.equal((await paidFetch(url)).status, 200);

  const approvalId = await approveAndFreeze();
  await gate.client().approvals.withdraw(approvalId);
  await assert.rejects(paidFetch(url), {
    code: "approval_withdrawn",
    approvalId,
  });
  await assert.rejects(paidFetch(url), { code: "approval_required" });
  assert.equal(signed.length, 1);
});

test("a rejection binds parallel fetches, and outlasts a proxy's refusal", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  let status;
  const slowProxy = (gate) => async (to, init) => {
    await setTimeout(20);
    return status ? new Response("no", { status }) : gate.fetch(to, init);
  };
  const { paidFetch, decisions, vote } = shop(url, {
    clientOf: overHttp(slowProxy),
  });
  const { approvalId } = await refusalOf(paidFetch(url));
  await vote(approvalId, "rejected");
  for (status of [400, 409, 410, 500])
    await assert.rejects(paidFetch(url), {
      code: "transport.unparseable_error",
    });
  status = undefined;
  await Promise.all(
    [1, 2, 3].map(() =>
      assert.rejects(paidFetch(url), { code: "approval_rejected", approvalId }),
    ),
  );
  assert.equal(decisions().length, 1);
});

test("an abort while the gate is asked rejects with the signal's reason", async (t) => {
  const url = await startDemanding(t, () => demand([requirement()]));
  const [controller, reason] = [new AbortController(), new Error("enough")];
  const aborting = () => () => new Promise(() => controller.abort(reason));
  const { paidFetch } = shop(url, { clientOf: overHttp(aborting) });
  await assert.rejects(paidFetch(url, { signal: controller.signal }), reason);
});

const losingAnswers = (count) =>
  overHttp((gate) => async (to, init) => {
    const response = await gate.fetch(to, init);
    return count-- > 0
      ? Promise.reject(new TypeError("fetch failed"))
      : response;
  });

test("a lost answer is asked for again by the same fetch, which is charged once", async (t) => {
  const url = await startDemanding(t, () => demand([requirement()]));
  const { paidFetch, signed, decisions } = shop(url, {
    clientOf: losingAnswers(2),
  });
  assert.equal((await paidFetch(url)).status, 200);
  assert.deepEqual([signed.length, decisions().length], [1, 1]);
});

test("an approval and a rejection outlast a restart of the buyer", async (t) => {
  const url = await startDemanding(t, () =>
    demand([requirement({ amount: "2000000" })]),
  );
  const { gate, signed, payer } = shop(url);
  const lead = gate.client({ as: "lead@example.com" });
  const buy = () =>
    governX402(fetch, payer, { client: gate.paymentClient(), agentId: AGENT })(
      `${url}?q=rust`,
    );
  const first = await refusalOf(buy());
  await assert.rejects(buy(), {
    code: "approval_required",
    approvalId: first.approvalId,
  });
  await lead.approvals.decide(first.approvalId, "approved");
  assert.equal((await buy()).status, 200);

  const { approvalId } = await refusalOf(buy());
  await lead.approvals.decide(approvalId, "rejected", "zu teuer für uns");
  await assert.rejects(buy(), {
    code: "approval_rejected",
    approvalId,
    message: /a person rejected.*zu teuer für uns/,
  });
  assert.equal(signed.length, 1);
});

/** A shop whose gate decides the first payment, and whose answers to all three attempts are lost. */
async function afterLostAnswer(t, amount) {
  const url = await startDemanding(t, () => demand([requirement({ amount })]));
  const place = shop(url, {
    clientOf: losingAnswers(3),
    gateOptions: { now: () => Date.now() },
  });
  await assert.rejects(place.paidFetch(url), { name: "SBO3LTransportError" });
  return { ...place, buy: () => place.paidFetch(url) };
}

const letADayPass = (t) =>
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 25 * 3_600_000 });

test("a lost allow is recovered and charged once, but is not signed while the gate is frozen", async (t) => {
  const { gate, buy, signed, decisions } = await afterLostAnswer(t, "50000");
  await gate.client().gate.freeze("a drill");
  await assert.rejects(buy(), {
    name: "GovernanceDeniedError",
    code: "policy.deny_emergency_frozen",
  });
  await gate.client().gate.unfreeze("it is over");
  await buy();
  assert.deepEqual([signed.length, decisions().length], [1, 1]);
});

test("a lost allow that a rule has come to deny is a denial by that rule, and is recovered afterwards", async (t) => {
  const { gate, buy, reload, signed, decisions } = await afterLostAnswer(
    t,
    "50000",
  );
  const { policy } = await gate.client().gate.paymentPolicy();
  const rules = [
    { id: "no", effect: "deny", deny_code: "policy.no", when: "true" },
  ];
  await reload({ payments: { ...policy, rules } });
  await assert.rejects(buy(), {
    name: "GovernanceDeniedError",
    code: "policy.no",
    ruleId: "no",
  });
  await reload({});
  await buy();
  assert.deepEqual([signed.length, decisions().length], [1, 1]);
});

test("a lost allow that is over a day old is decided afresh", async (t) => {
  const { buy, signed, decisions } = await afterLostAnswer(t, "50000");
  letADayPass(t);
  await buy();
  assert.deepEqual([signed.length, decisions().length], [1, 2]);
});

test("a rejection binds a fetch that never heard of its request, for a day and across a rollover", async (t) => {
  const { gate, buy, signed, vote } = await afterLostAnswer(t, "2000000");
  await vote((await gate.client().gate.approvals()).items[0].id, "rejected");
  await assert.rejects(buy(), { code: "approval_rejected" });
  await rollOverAndPrune(gate);
  for (const _ of [1, 2])
    await assert.rejects(buy(), { code: "approval_rejected" });
  letADayPass(t);
  await assert.rejects(buy(), { code: "approval_required" });
  assert.deepEqual(signed, []);
});

test("a request that nobody decided has expired after a rollover, and the next fetch asks again", async (t) => {
  const { gate, buy } = await afterLostAnswer(t, "2000000");
  const { approvalId } = await refusalOf(buy());
  letADayPass(t);
  await rollOverAndPrune(gate);
  await assert.rejects(buy(), { code: "approval_expired", approvalId });
  await assert.rejects(buy(), { code: "approval_required" });
});

test("a gate's KeeperHub workflow and the x402 client never both pay", async (t) => {
  const hub = await startKeeperHubStandIn();
  t.after(() => hub.close());
  let triggers = 0;
  const counted = (...request) => {
    triggers++;
    return fetch(...request);
  };
  const gateOptions = {
    keeperhub: { webhookUrl: hub.webhookUrl, token: hub.token, fetch: counted },
  };
  const url = await startDemanding(t, () => demand([requirement()]));
  for (const clientOf of [undefined, overHttp()]) {
    const { paidFetch, signed } = shop(url, { gateOptions, clientOf });
    await paidFetch(url);
    assert.deepEqual([signed.length, triggers], [1, 0]);
  }

  const sending = (payer) => (gate) => (to, init) => {
    const { "x-payer": _, ...headers } = init.headers;
    return gate.fetch(to, {
      ...init,
      headers: payer ? { ...headers, "x-payer": payer } : headers,
    });
  };
  const misspelt = shop(url, {
    gateOptions,
    clientOf: overHttp(sending("Caller")),
  });
  await assert.rejects(misspelt.paidFetch(url), {
    code: "protocol.payer_invalid",
  });
  // An older gate ignores the header.
  const older = shop(url, { gateOptions, clientOf: overHttp(sending()) });
  await assert.rejects(older.paidFetch(url), /workflow has made this payment/);
  assert.deepEqual([older.signed, misspelt.signed, triggers], [[], [], 1]);
});

test("a mistake in the arguments is refused at once", () => {
  const options = {
    client: createGate({ store: "memory" }).paymentClient(),
    agentId: AGENT,
  };
  const { payer } = buyer();
  assert.throws(() => governX402(fetch, {}, options), /must be an x402Client/);
  assert.throws(
    () => governX402(fetch, payer, { ...options, client: { submit() {} } }),
    /paymentClient/,
  );
  assert.throws(
    () => governX402(fetch, payer, { ...options, agentId: undefined }),
    /agentId/,
  );
  assert.throws(
    () =>
      governX402(fetch, payer, {
        ...options,
        client: createGate().paymentClient(),
      }),
    {
      code: "invalid_option",
      message: /store: "memory"/,
    },
  );
  for (const maxValiditySeconds of [0, -1, "60"])
    assert.throws(
      () => governX402(fetch, payer, { ...options, maxValiditySeconds }),
      /maxValiditySeconds: must/,
    );
  assert.throws(
    () => governX402(fetch, payer, { ...options, approval: { wait: 1 } }),
    /waitMs/,
  );
});

test("the entry can be required, and its types fit the real client", (t) => {
  assert.equal(
    createRequire(import.meta.url)("governed-tools/x402").GovernanceDeniedError,
    GovernanceDeniedError,
  );
  const program = `
    import { x402Client } from "@x402/fetch";
    import { createGate } from "governed-tools";
    import { governX402 } from "governed-tools/x402";
    const client = createGate().paymentClient();
    export const paid: typeof fetch = governX402(fetch, new x402Client(), {
      client, agentId: "bot", approval: { onRequest: ({ input }) => input.purchase?.body ?? input.amount.value },
    });`;
  const cwd = scratchFolder(t, join(import.meta.dirname, ".work"), {
    "use.mts": program,
  });
  const options =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext use.mts".split(
      " ",
    );
  const compiler = join(root, "node_modules/typescript/bin/tsc");
  const { status, stdout } = spawnSync(
    process.execPath,
    [compiler, ...options],
    { cwd, encoding: "utf8" },
  );
  assert.equal(status, 0, stdout);
});
