// The one suite that every runtime runs. It reports what happened; harness.mjs knows what should have.
import {
  createClient,
  createGate,
  GovernanceDeniedError,
  governedTool,
  verifyBundle,
} from "governed-tools";
import * as small from "governed-tools/client";
import {
  paymentRequest,
  sbo3lKeeperHubTool,
  verifyReceipt,
} from "governed-tools/sbo3l";

export const API_KEY = "mk_runtime_smoke_test_key";

export const gateOptions = {
  users: [{ email: "agent@example.com", apiKey: API_KEY }],
  policy: {
    skills: { "refund@1": {} },
    roles: {
      support: {
        grants: ["refund@1"],
        limits: { skills: { "refund@1": { maxAmountPerInvocation: 50 } } },
      },
    },
    agents: { "support-bot": { role: "support" } },
  },
  payments: {
    version: 1,
    policy_id: "smoke",
    default_decision: "deny",
    agents: [{ agent_id: "support-bot", status: "active" }],
    rules: [{ id: "tips", effect: "allow", when: "input.amount_usd <= 1" }],
  },
};

async function governedCalls(client, govern = governedTool) {
  const { session } = await client.proxy.openSession({ label: "smoke" });
  const refund = govern(
    client,
    session.id,
    "support-bot",
    "refund@1",
    async ({ amount, note, at }) => ({
      amount,
      note,
      year: at.getUTCFullYear(),
    }),
  );
  const output = await refund({ amount: 20, note: "café 🧾", at: new Date(0) });
  const denial = await refund({ amount: 500 }).catch((error) => error);
  if (!(denial instanceof GovernanceDeniedError)) throw denial;
  await client.proxy.closeSession(session.id);
  const { auditEvents } = await client.proxy.getSession(session.id);
  const recorded = auditEvents.find(
    (event) => event.event_type === "proxy.result.recorded",
  ).payload.output;
  return { output, recorded, denied: denial.code };
}

const tip = (value) =>
  paymentRequest({
    agent_id: "support-bot",
    task_id: `tip-${value}`,
    intent: "tip",
    amount: { value, currency: "USD" },
    token: "USDC",
    destination: { type: "eoa", address: `0x${"2".repeat(40)}` },
    payment_protocol: "erc20_transfer",
    chain: "base",
    provider_url: "https://tips.example.com",
    risk_class: "low",
  });

async function payments(gate) {
  const client = gate.paymentClient();
  const request = tip("0.25");
  const { decision, receipt } = await client.submit(request);
  const { ok } = await verifyReceipt(receipt, {
    publicKey: gate.receiptPublicKey,
    request,
  });
  const tooLarge = JSON.parse(
    await sbo3lKeeperHubTool({ client }).func(tip("5.00")),
  );
  return { small: decision, receiptVerifies: ok, large: tooLarge.decision };
}

async function evidence(gate) {
  const verifies = async (bundle) =>
    (await verifyBundle(bundle, { expectedPublicKeyPem: gate.publicKeyPem }))
      .ok;
  const text = gate.exportBundle({ reveal: "all" });
  return {
    text: await verifies(text),
    bytes: await verifies(new TextEncoder().encode(text)),
    stream: await verifies(gate.exportStream()),
    tampered: await verifies(text.replace("café", "cafe")),
  };
}

/** The core's guard against a full stack depends on how the engine sizes frames, so each engine is tried. */
async function afterOverflow(gate) {
  let entered = false;
  const descend = () => {
    try {
      descend();
    } catch {
      // This is the deepest frame. Each one above it has a little more room.
    }
    if (!entered) entered = gate.exportBundle() !== "";
  };
  descend();
  return governedCalls(gate.client());
}

export async function smoke(baseUrl, gate = createGate(gateOptions)) {
  return {
    overHttp: await governedCalls(createClient({ baseUrl, apiKey: API_KEY })),
    smallModule: await governedCalls(
      small.createClient({ baseUrl, apiKey: API_KEY }),
      small.governedTool,
    ),
    acrossModules: await governedCalls(
      small.createClient({ baseUrl, apiKey: API_KEY }),
    ),
    inProcess: await governedCalls(gate.client()),
    throughGateFetch: await governedCalls(
      createClient({ baseUrl, apiKey: API_KEY, fetch: gate.fetch }),
    ),
    payments: await payments(gate),
    evidence: await evidence(gate),
    afterOverflow: await afterOverflow(gate),
  };
}
