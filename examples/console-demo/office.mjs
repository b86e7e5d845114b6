// An accounts office for the demo: its people, its policy, and a day of its agents' work.

import { GovernanceDeniedError, governedTool } from "governed-tools";
import { paymentRequest } from "governed-tools/sbo3l";

export const ADMIN = "admin@example.com";
export const APPROVER = "approver@example.com";
export const AUDITOR = "auditor@example.com";
export const AGENTS = "agents@example.com";
export const SUPPORT_DESK = "support@example.com";

const HOUR_MS = 3_600_000;
const PROVIDER = "https://data.example.com";
const PROVIDER_ADDRESS = "0x1111111111111111111111111111111111111111";
export const DENIED_ADDRESS = "0x2222222222222222222222222222222222222222";

const policy = {
  skills: {
    "read-invoice@1": { description: "Reads an invoice" },
    "pay-invoice@1": {
      description: "Pays a supplier",
      riskTier: "high",
      approval: { minApprovals: 1 },
    },
    "refund@1": {
      description: "Refunds a customer",
      riskTier: "medium",
      approval: { minApprovals: 2, above: { field: "amount", value: 100 } },
    },
    "write-report@1": { description: "Saves a report" },
    "send-mail@1": { description: "Sends a mail" },
  },
  roles: {
    clerk: {
      grants: ["read-invoice@1", "pay-invoice@1"],
      limits: {
        skills: {
          "read-invoice@1": {
            quotas: [{ key: "reads", max: 400, window: "week" }],
          },
          "pay-invoice@1": {
            maxAmountPerInvocation: 5000,
            allowlist: { field: "currency", values: ["EUR", "USD"] },
          },
        },
      },
    },
    support: {
      grants: ["read-invoice@1", "refund@1", "send-mail@1"],
      limits: {
        skills: {
          "refund@1": {
            quotas: [
              {
                key: "refunds",
                field: "amount",
                max: 1500,
                window: "lifetime",
              },
            ],
          },
        },
      },
    },
    auditor: {
      grants: ["read-invoice@1", "write-report@1"],
      limits: {
        skills: {
          "write-report@1": {
            pathScope: { field: "path", prefix: "/reports" },
          },
        },
      },
    },
  },
  agents: {
    "invoice-bot": { role: "clerk" },
    "support-bot": { role: "support" },
    "audit-bot": { role: "auditor" },
  },
  conflicts: [
    { roles: ["clerk", "auditor"], description: "Who pays does not audit." },
  ],
  rules: [
    {
      id: "outside-mail",
      skills: ["send-mail"],
      unless: `email(args.to).getDomain() == "example.com"
        && args.all(field, field in ["to", "subject", "body"] || args[field] in [null, "", []])`,
      effect: "ask",
      reason: "A person reads mail that leaves the company.",
    },
  ],
};

const payments = {
  version: 1,
  policy_id: "office",
  default_decision: "requires_human",
  agents: [{ agent_id: "research-bot", status: "active" }],
  providers: [{ id: "data.example.com", url: PROVIDER, status: "trusted" }],
  recipients: [
    {
      address: PROVIDER_ADDRESS,
      chain: "base",
      status: "allowed",
      label: "Example Data",
    },
    {
      address: DENIED_ADDRESS,
      chain: "base",
      status: "denied",
      label: "Reported as fraud",
    },
  ],
  budgets: [
    { agent_id: "research-bot", scope: "daily", cap_usd: "80.00" },
    { agent_id: "research-bot", scope: "monthly", cap_usd: "500.00" },
  ],
  rules: [
    {
      id: "unknown",
      effect: "deny",
      deny_code: "policy.deny_unknown_provider",
      when: "not input.provider.known",
    },
    { id: "small", effect: "allow", when: "input.amount_usd <= 10" },
  ],
};

export const office = {
  policy,
  payments,
  users: [
    { email: ADMIN, admin: true, approver: true },
    { email: APPROVER, approver: true },
    { email: AGENTS },
    { email: AUDITOR, auditor: true },
  ],
};

export function dataPurchase(
  value,
  {
    provider = PROVIDER,
    wallet = PROVIDER_ADDRESS,
    expiry = Date.now() + HOUR_MS,
  } = {},
) {
  return paymentRequest({
    agent_id: "research-bot",
    task_id: "supplier-checks",
    intent: "purchase_api_call",
    amount: { value, currency: "USD" },
    token: "USDC",
    destination: {
      type: "x402_endpoint",
      url: `${provider}/v1/company-report`,
      method: "POST",
      expected_recipient: wallet,
    },
    payment_protocol: "x402",
    chain: "base",
    provider_url: provider,
    risk_class: "low",
    expiry: new Date(expiry).toISOString(),
  });
}

/** Runs the calls in one session. Some are meant to be denied. */
async function work(client, label, calls, parties) {
  const { session } = await client.proxy.openSession({ label, ...parties });
  for (const [agent, skill, input] of calls) {
    try {
      await governedTool(client, session.id, agent, skill, () => ({
        done: true,
      }))(input);
    } catch (error) {
      if (!(error instanceof GovernanceDeniedError)) throw error;
    }
  }
  await client.proxy.closeSession(session.id);
}

export async function dayOfWork(gate, clock) {
  const [client, payer] = [
    gate.client({ as: AGENTS }),
    gate.paymentClient({ as: AGENTS }),
  ];
  const invoicesByHour = [
    2, 1, 1, 2, 4, 7, 11, 14, 12, 9, 6, 10, 13, 15, 11, 8, 5, 3, 4, 6, 9, 12, 8,
    5,
  ];
  const end = Date.now() - 60_000;
  for (const [hour, invoices] of invoicesByHour.entries()) {
    clock.now = end - (23 - hour) * HOUR_MS;
    const reads = Array.from({ length: invoices }, (_, index) => [
      "invoice-bot",
      "read-invoice@1",
      { invoice: `INV-${1000 + hour * 20 + index}` },
    ]);
    const mistakes = [
      [
        "invoice-bot",
        "pay-invoice@1",
        { invoice: `INV-${1000 + hour * 20}`, amount: 18_400, currency: "EUR" },
      ],
      ["audit-bot", "write-report@1", { path: "/reports/daily.md" }],
    ];
    await work(client, `Invoice batch ${hour + 1}`, [
      ...reads,
      ...(invoices > 10 ? mistakes : []),
    ]);
    await work(
      client,
      `Support ticket ${4100 + hour}`,
      [
        [
          "support-bot",
          "refund@1",
          { order: `ORD-${7300 + hour}`, amount: 40 + hour },
        ],
      ],
      { subject: `customer-${100 + (hour % 5)}`, onBehalfOf: SUPPORT_DESK },
    );
    if (hour % 3 === 2) {
      const provider = hour === 17 ? "https://unknown.example.net" : PROVIDER;
      await payer.submit(dataPurchase("7.50", { provider }));
    }
  }
}
