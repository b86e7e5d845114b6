// Seeded payment requests and policies: mostly valid, with the oddities at the edge of each rule.

import { AGENT } from "../../support/payments.mjs";
import { placesIn } from "../../support/seeded.mjs";

const CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const ADDRESSES = ["1", "1", "1", "2", "9", "a", "A"].map(
  (digit) => `0x${digit.repeat(40)}`,
);
const INTENTS = [
  "purchase_api_call",
  "purchase_dataset",
  "pay_compute_job",
  "pay_agent_service",
  "tip",
];
const AMOUNTS = [
  "0",
  "0.01",
  "0.05",
  "0.050",
  "0.1",
  "0.25",
  "0.5",
  "0.50",
  "0.51",
  "1",
  "2.00",
  "75",
  "1000000",
];
const ODD_AMOUNTS = [
  "0.001",
  "0.499999999999999999",
  "0.500000000000000001",
  "1234567890123456",
  "12345678901234567.89",
  "0.1234567890123456",
];
const TIMES = [
  "2099-01-01t00:00:00z",
  "2099-01-01 00:00:00+05:30",
  "2099-01-01T00:00:00.1234567890123Z",
  "2098-12-31T23:59:60Z",
  "2099-01-01T12:00:60Z",
  "2099-02-29T00:00:00Z",
  "2099-01-01T24:00:00Z",
  "2099-01-01T00:00Z",
  "2099-01-01T00:00:00",
  "2099-01-01_00:00:00Z",
  "2099-01-01T00:00:00+24:00",
  "2020-01-01T00:00:00Z",
];
const URLS = [
  "mailto:a",
  "https://a b",
  "https://a.example:99999",
  "https://a.example/é x",
  "a.example",
  "https://",
  `https://a.example/${"é".repeat(2031)}`,
];
const ODD_VALUES = [
  null,
  true,
  1,
  1.5,
  "",
  "x",
  "AB",
  "ab\n",
  "é😀é",
  "x".repeat(65),
  "01",
  "-1",
  "1.",
  "1e3",
  "0x12",
  [],
  {},
  "GET",
  "eoa",
  ...URLS,
  ...TIMES,
];

function destination(random) {
  const address = random.pick(ADDRESSES);
  const endpoint = {
    type: "x402_endpoint",
    url: "https://api.example.com/v1/x",
    method: "POST",
  };
  const named = { ...endpoint, expected_recipient: address };
  const transfer = {
    type: "erc20_transfer",
    token_address: random.pick(ADDRESSES),
    recipient: address,
  };
  const unnamed = random.pick([
    endpoint,
    { ...endpoint, expected_recipient: null },
  ]);
  return random.pick([
    named,
    named,
    unnamed,
    transfer,
    { type: random.pick(["eoa", "smart_account"]), address },
  ]);
}

const x402Payload = () => ({
  version: 1,
  challenge_url: "https://api.example.com/v1/x",
  method: "GET",
  amount: "0.05",
  asset: "USDC",
  chain: "base",
  recipient: ADDRESSES[0],
  expires_at: "2099-01-01T00:00:00Z",
  resource_hash: "a".repeat(64),
});

/** `tasks` are the task ids that the policy's rules look for. */
export function randomRequest(random, policy, tasks) {
  const usually = (common, others) =>
    random.chance(0.8) ? common : random.pick(others);
  const provider =
    random.pick(policy.providers ?? [])?.url ?? "https://api.example.com";
  // A fraction of a cent is charged by the gate alone, after which the two would have spent different sums.
  const accumulates = policy.budgets?.some(({ scope }) => scope !== "per_tx");
  const request = {
    agent_id: usually(AGENT, [
      "stranger",
      ...policy.agents.map(({ agent_id }) => agent_id),
    ]),
    task_id: random.pick(tasks),
    intent: usually(INTENTS[0], INTENTS),
    amount: {
      value: usually(random.pick(AMOUNTS), accumulates ? AMOUNTS : ODD_AMOUNTS),
      currency: "USD",
    },
    token: usually("USDC", ["DAI", "T0"]),
    destination: destination(random),
    payment_protocol: usually("x402", [
      "l402",
      "erc20_transfer",
      "smart_account_session",
    ]),
    chain: usually("base", ["base-sepolia", "op"]),
    provider_url: usually(provider, [
      `${provider}//`,
      `${provider}/v1`,
      `${provider}.evil.example`,
      provider.toUpperCase(),
      "https://other.example",
    ]),
    expiry: random.chance(0.95) ? "2099-01-01T00:00:00Z" : random.pick(TIMES),
    nonce: `0${random.text(CROCKFORD, 25)}`,
    risk_class: usually("low", ["medium", "high", "critical"]),
    x402_payload: usually(undefined, [null, x402Payload()]),
    expected_result: usually(undefined, [
      null,
      { kind: "json" },
      { kind: "file", sha256: "b".repeat(64), content_type: "é" },
    ]),
  };
  for (
    let faults = random.chance(0.25) ? 1 + random.below(3) : 0;
    faults > 0;
    faults--
  ) {
    const [container, key] = random.pick(placesIn(request));
    container[usually(key, ["aaa", "memo", "zzz"])] = usually(
      structuredClone(random.pick(ODD_VALUES)),
      [undefined],
    );
  }
  return request;
}

const FLAGS = [
  "true",
  "false",
  "input.emergency.freeze_all",
  ...["active", "paused", "revoked", "known"].map(
    (name) => `input.agent.${name}`,
  ),
  ...["known", "trusted", "allowed", "denied", "observation"].map(
    (name) => `input.provider.${name}`,
  ),
  ...["known", "allowed", "denied"].map((name) => `input.recipient.${name}`),
];
const NUMBERS = [
  "input.amount_usd",
  "input.amount_usd",
  "0",
  "0.05",
  "0.5",
  "1.",
  "-1",
  "007",
  "1234567890123456",
  `1${"0".repeat(30)}`,
];
const TEXTS = [
  ...[
    "agent_id",
    "task_id",
    "intent",
    "payment_protocol",
    "risk_class",
    "token",
    "chain",
    "provider_url",
    "agent.agent_id",
    "agent.policy_role",
    "provider.id",
    "provider.url",
    "recipient.address",
    "recipient.chain",
  ].map((path) => `input.${path}`),
  '"base"',
  '"low"',
  '""',
  '"b\\ase"',
  '"é\\""',
  `"${ADDRESSES.at(-1)}"`,
  "null",
];
const FAULTS = [
  "input",
  "input.provider",
  "input.nonce",
  "input.emergency.paused_agents",
  "input.chain.x",
  "input.not",
  "input . chain",
  "1.2.3",
  ".5",
  "1e3",
  "- 1",
  "TRUE",
  "'a'",
  '"open',
  "(",
  ")",
  "&&",
  "=",
  "not",
  "1 < 2 < 3",
  "",
];
const OPERATORS = ["==", "!=", "==", "!=", "<", "<=", ">", ">="];

/** The gate refuses a policy that compares a name with a text that it can never be, and ignores an address's case. */
const comparesNameWithText = ([left, operator, right]) =>
  ["==", "!="].includes(operator) &&
  [left, right].some((side) => side.startsWith('"')) &&
  [left, right].some((side) => /^input(?!.*(task_id|url)$)/.test(side));

function randomExpression(random, depth) {
  const inner = () => randomExpression(random, depth - 1);
  const space = () => random.pick([" ", " ", "", "\n", "\u00A0"]);
  const atom = (kind) =>
    random.pick(
      random.chance(0.95) ? kind : random.pick([FLAGS, NUMBERS, TEXTS, FAULTS]),
    );
  function comparison(kind) {
    const parts = [atom(kind), random.pick(OPERATORS), atom(kind)];
    return comparesNameWithText(parts) ? comparison(kind) : parts.join(space());
  }
  const leaves = [
    () => atom(FLAGS),
    () => comparison(NUMBERS),
    () => comparison(TEXTS),
    () => `${atom(FLAGS)} == ${atom(FLAGS)}`,
  ];
  const branches = [
    () => `${inner()} and ${inner()}`,
    () => `${inner()} or ${inner()}`,
    () => `not ${inner()}`,
    () => `(${inner()})`,
  ];
  return random.pick(depth > 0 && random.chance(0.7) ? branches : leaves)();
}

/** `base` with a random rule for each task. A broken rule spoils every rule after it, so there are few. */
export function randomPolicy(random, base, tasks) {
  const rules = tasks.map((task) => ({
    id: `rule-${task}`,
    effect: random.pick(["allow", "allow", "deny", "requires_human"]),
    deny_code: random.chance(0.8) ? `policy.${task}` : null,
    when: `input.task_id == "${task}" and (${randomExpression(random, 3)})`,
  }));
  return {
    ...base,
    budgets: [],
    default_decision: random.pick(["deny", "requires_human"]),
    rules,
  };
}
