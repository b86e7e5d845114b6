// A payment policy's lists bind whatever its rules say, and a control that could never act is refused.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  AGENT,
  cappedPolicy,
  keeperHubFor,
  payment,
} from "../support/payments.mjs";

const API = "https://api.example.com";
const WALLET = `0x${"ab".repeat(20)}`;
const SHOUTED = `0x${"AB".repeat(20)}`;
const [PROVIDER_DENIED, RECIPIENT_DENIED] = [
  "policy.deny_provider_denied",
  "policy.deny_recipient_denied",
];

const provider = (id, url, status) => ({ id, url, status });
const policyWith = (changes) => ({ ...cappedPolicy("100"), ...changes });
const toUrl = (url, provider_url = API) => ({
  destination: { type: "x402_endpoint", url, method: "GET" },
  provider_url,
});
const toWallet = (address, chain = "base") => ({
  destination: { type: "eoa", address },
  chain,
});

async function verdict(changes, request, amount = "0.05") {
  const client = createGate({ payments: policyWith(changes) }).paymentClient();
  const { deny_code, decision } = await client.submit(payment(amount, request));
  return deny_code ?? decision;
}

describe("a denied provider", () => {
  const providers = [
    provider("api", API, "trusted"),
    provider("casino", `${API}/casino`, "denied"),
  ];

  test("is not paid, and nobody is asked about it", async () => {
    const denied = { providers: [provider("api", API, "denied")] };
    for (const amount of ["0.05", "5"])
      assert.equal(await verdict(denied, {}, amount), PROVIDER_DENIED);
    assert.equal(await verdict(denied, toWallet(WALLET)), PROVIDER_DENIED);
  });

  test("is not paid in another's name, or by another spelling", async () => {
    for (const url of [
      `${API}/casino`,
      `${API}/casino/bet?on=7`,
      `${API}/Casino`,
      `${API}/%63asino`,
      `${API}//casino;v=1`,
      `${API}/search/../casino`,
      `${API}/search/..%2Fcasino`,
      `${API}/CASINO/..%2Fsearch`,
      "http://API.example.com.:80/casino",
      "https://me@api.example.com:443/casino",
    ]) {
      for (const claimed of [API, "https://other.example"])
        assert.equal(
          await verdict({ providers }, toUrl(url, claimed)),
          PROVIDER_DENIED,
          url,
        );
    }
  });

  test("leaves its neighbours alone, and a nearer provider below it", async () => {
    for (const url of [
      `${API}/casinos`,
      `${API}/search?q=/casino`,
      `${API}:8443/casino`,
    ])
      assert.equal(await verdict({ providers }, toUrl(url)), "allow", url);
    const carved = {
      providers: [
        provider("search", `${API}/search`, "trusted"),
        provider("api", API, "denied"),
      ],
    };
    assert.equal(await verdict(carved, toUrl(`${API}/search/x`)), "allow");
    assert.equal(
      await verdict(carved, toUrl(`${API}/search/..%2Fx`)),
      PROVIDER_DENIED,
    );
  });
});

describe("a denied recipient", () => {
  const denied = { address: WALLET, chain: "base", status: "denied" };

  test("is not paid in any case, or on any chain that does not allow it", async () => {
    const recipients = [
      denied,
      { ...denied, chain: "celo", status: "allowed" },
    ];
    const transfer = {
      destination: {
        type: "erc20_transfer",
        token_address: `0x${"1".repeat(40)}`,
        recipient: WALLET,
      },
    };
    for (const request of [
      toWallet(WALLET),
      toWallet(SHOUTED),
      toWallet(WALLET, "polygon"),
      transfer,
    ])
      assert.equal(await verdict({ recipients }, request), RECIPIENT_DENIED);
    assert.equal(
      await verdict({ recipients }, toWallet(WALLET, "celo")),
      "allow",
    );
  });

  test("is not paid under an approval or an allow from before", async () => {
    const users = [{ email: "lead@example.test", approver: true }];
    const gate = createGate({ payments: policyWith(), users });
    const [client, key] = [
      gate.paymentClient(),
      { idempotencyKey: "k".repeat(16) },
    ];
    const [small, large] = ["1", "5"].map((amount) =>
      payment(amount, toWallet(WALLET)),
    );
    await client.submit(small, key);
    const { approvalId } = await client.submit(large);
    await gate
      .client({ as: "lead@example.test" })
      .approvals.decide(approvalId, "approved");
    await gate.reload({
      payments: policyWith({ recipients: [denied] }),
      users,
    });
    assert.equal((await client.submit(large)).deny_code, RECIPIENT_DENIED);
    await assert.rejects(client.submit(small, key), {
      status: 409,
      message: /denies the payment as policy\.deny_recipient_denied/,
    });
  });

  test("gets no second attempt at a payment whose outcome is unknown", async (t) => {
    const fetch = t.mock.fn(async () => new Response("", { status: 502 }));
    const keeperhub = {
      ...(await keeperHubFor(t)).keeperhub,
      fetch,
      retries: 0,
    };
    const gate = createGate(
      storedIn(openDatabase(), { payments: policyWith(), keeperhub }),
    );
    const request = payment("1", toWallet(WALLET));
    await assert.rejects(gate.paymentClient().submit(request), {
      code: "keeperhub.outcome_unknown",
    });
    await gate.reload({
      payments: policyWith({ recipients: [denied] }),
      keeperhub,
    });
    await assert.rejects(gate.paymentClient().submit(request), {
      code: "keeperhub.outcome_unknown",
    });
    assert.equal(fetch.mock.callCount(), 1);
  });
});

const denying = (when) => ({
  rules: [
    { id: "no", effect: "deny", deny_code: "policy.no", when },
    ...cappedPolicy().rules,
  ],
});

test("a rule on an address holds however the payee spells it", async () => {
  assert.equal(
    await verdict(
      denying(`input.recipient.address == "${WALLET}"`),
      toWallet(SHOUTED),
    ),
    "policy.no",
  );
  assert.equal(
    await verdict(
      denying(`"${WALLET}" != input.recipient.address`),
      toWallet(SHOUTED),
    ),
    "allow",
  );
});

test("two budgets on one provider charge a payment once", async () => {
  const each = { agent_id: AGENT, scope: "per_provider", cap_usd: "5" };
  const budgets = [each, { ...each, scope_key: "api", cap_usd: "2" }];
  const gate = createGate({
    payments: policyWith({
      budgets,
      providers: [provider("api", API, "trusted")],
    }),
  });
  for (const expected of ["allow", "allow", "deny"])
    assert.equal(
      (await gate.paymentClient().submit(payment("1"))).decision,
      expected,
    );
});

describe("a control that could never act", () => {
  const api = provider("search", API, "trusted");
  const base = {
    agents: [{ agent_id: AGENT, status: "active", policy_role: "research" }],
    providers: [api],
  };
  const budget = (changes) => ({
    budgets: [
      { agent_id: AGENT, scope: "per_provider", cap_usd: "1", ...changes },
    ],
  });
  const recipient = (changes) => ({
    recipients: [
      { address: WALLET, chain: "base", status: "denied", ...changes },
    ],
  });
  const inRule = (when, message) => [
    denying(when),
    ["rules", 0, "when"],
    message,
  ];

  for (const [changes, path, message] of [
    [
      budget({ agent_id: "research-agent-1" }),
      ["budgets", 0, "agent_id"],
      /did you mean "research-agent-01"/,
    ],
    [
      budget({ scope_key: "serach" }),
      ["budgets", 0, "scope_key"],
      /did you mean "search"/,
    ],
    [budget({ scope_key: API }), ["budgets", 0, "scope_key"], /write "search"/],
    [
      budget({ scope: "daily", scope_key: "search" }),
      ["budgets", 0, "scope_key"],
      /remove it/,
    ],
    [
      { emergency: { paused_agents: [AGENT, "nobody"] } },
      ["emergency", "paused_agents", 1],
      /not in agents/,
    ],
    [
      { providers: [{ ...api, cert_pin_sha256: "00" }] },
      ["providers", 0, "cert_pin_sha256"],
      /set it to null/,
    ],
    [
      budget({ cap_usd: `10.${"0".repeat(40_000)}` }),
      ["budgets", 0, "cap_usd"],
      /over 1024 characters/,
    ],
    [
      { providers: [{ ...api, url: "casino.example" }] },
      ["providers", 0, "url"],
      /whole URL/,
    ],
    [
      { providers: [{ ...api, url: "casino.example:8443" }] },
      ["providers", 0, "url"],
      /whole URL/,
    ],
    [
      { providers: [{ ...api, url: "https://*.example.com" }] },
      ["providers", 0, "url"],
      /list each host/,
    ],
    [
      recipient({ address: WALLET.slice(0, -1) }),
      ["recipients", 0, "address"],
      /40 hex digits/,
    ],
    [
      recipient({ chain: "eip155:8453" }),
      ["recipients", 0, "chain"],
      /such as "base"/,
    ],
    inRule(
      'input.agent_id == "research-agent-1"',
      /did you mean "research-agent-01"/,
    ),
    inRule(
      'false and not ("nobody" != input.agent.agent_id)',
      /"nobody" is not in agents/,
    ),
    inRule(
      '(input.agent.policy_role == "reserch") == true',
      /did you mean "research"/,
    ),
    inRule('input.provider.id == "serach"', /did you mean "search"/),
    inRule('input.intent == "tips"', /did you mean "tip"/),
    inRule('input.payment_protocol == "X402"', /did you mean "x402"/),
    inRule('input.risk_class == "hihg"', /not a risk_class/),
    inRule('input.token == "usdt"', /in capitals/),
    inRule('input.chain == "Base"', /in lower case/),
    inRule('input.recipient.address == "0xab"', /not an address/),
  ]) {
    test(`is refused: ${JSON.stringify(changes.rules?.[0].when ?? changes)}`, () => {
      const refusal = {
        code: "invalid_policy",
        path: ["payments", ...path],
        message,
      };
      assert.throws(
        () => createGate({ payments: policyWith({ ...base, ...changes }) }),
        refusal,
      );
    });
  }

  test("is told from one that can", () => {
    const when = `input.agent_id == "${AGENT}" or input.agent.policy_role == "" or input.provider.id == null
      or input.provider.id != "search" or input.agent_id < "m" or input.task_id == "any" or input.chain == "op"`;
    const providers = [{ ...api, cert_pin_sha256: null }];
    const changes = {
      ...base,
      providers,
      ...denying(when),
      ...budget({ scope_key: "https://other.example" }),
    };
    assert.deepEqual(
      createGate({ payments: policyWith(changes) }).warnings,
      [],
    );
  });
});

test("a request cannot fill the chain with the digits of its amount or its expiry", async () => {
  const [gate, digits] = [
    createGate({ payments: policyWith() }),
    "1".repeat(1_025),
  ];
  const changes = [
    { amount: { value: digits, currency: "USD" } },
    { expiry: `2099-01-01T00:00:00.${digits}Z` },
  ];
  for (const change of changes)
    await assert.rejects(
      gate.paymentClient().submit({ ...payment(), ...change }),
      { message: /1024 char/ },
    );
  assert.ok(!gate.exportBundle().includes(digits));
});
