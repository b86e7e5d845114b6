import { readdirSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { paymentRequest } from "governed-tools/sbo3l";
import { startKeeperHubStandIn } from "../../examples/keeperhub-stand-in.mjs";

/** The keys that every stock daemon signs with. */
export const DAEMON_KEY =
  "ea4a6c63e29c520abef5507b132ec5f9954776aebebe7b92421eea691446d22c";
export const DAEMON_AUDIT_KEY =
  "66be7e332c7a453332bd9d0a7f7db055f5c5ef1a06ada66d98b39fb6810c473a";

export const AGENT = "research-agent-01";
export const HOUR = 3_600_000;

const RECORDINGS = new URL("../recordings/sbo3l/", import.meta.url);

export const recording = (name) =>
  JSON.parse(readFileSync(new URL(`${name}.json`, RECORDINGS), "utf8"));

export const scenarios = () =>
  readdirSync(RECORDINGS)
    .filter((file) => file.endsWith(".json"))
    .map((file) => recording(file.replace(".json", "")))
    .filter((scenario) => scenario.steps);

/** The daemon's built-in policy, of which one recording holds a frozen copy. */
export function defaultPolicy() {
  const { policy } = recording("freeze-with-rule");
  return { ...policy, emergency: { freeze_all: false, paused_agents: [] } };
}

/** Allows up to 1.00 a payment, asks a person up to 10.00, and denies the rest. */
export const cappedPolicy = (dailyCap) => ({
  version: 1,
  policy_id: "capped",
  default_decision: "deny",
  agents: [{ agent_id: AGENT, status: "active" }],
  budgets: [{ agent_id: AGENT, scope: "daily", cap_usd: dailyCap }],
  rules: [
    { id: "small", effect: "allow", when: "input.amount_usd <= 1" },
    { id: "medium", effect: "requires_human", when: "input.amount_usd <= 10" },
  ],
});

export const payment = (value = "0.05", changes = {}) =>
  paymentRequest({
    agent_id: AGENT,
    task_id: "task-1",
    intent: "purchase_api_call",
    amount: { value, currency: "USD" },
    token: "USDC",
    destination: {
      type: "x402_endpoint",
      url: "https://api.example.com/v1/search",
      method: "POST",
      expected_recipient: `0x${"1".repeat(40)}`,
    },
    payment_protocol: "x402",
    chain: "base",
    provider_url: "https://api.example.com",
    risk_class: "low",
    ...changes,
  });

export const bodyText = (body) =>
  typeof body === "string" ? body : JSON.stringify(body);

/** A `fetch` that always gives this answer. */
export const answering = (status, body) => async () =>
  new Response(bodyText(body), { status });

export const ask = async (tool, input) => JSON.parse(await tool.func(input));

/** A KeeperHub stand-in that closes with the test, and the `keeperhub` option that leads to it. */
export async function keeperHubFor(t, options) {
  const hub = await startKeeperHubStandIn(options);
  t.after(() => hub.close());
  return { hub, keeperhub: { webhookUrl: hub.webhookUrl, token: hub.token } };
}

export const MINUTE = 60_000;

/** Lets a test move `Date.now`, which is the clock of the gate, the tool and the stand-in. */
export function movableClock(t) {
  const [realNow, startedAt] = [Date.now, Date.now()];
  // From noon, so that no daily budget starts again during a test.
  let now = Date.parse("2030-01-16T12:00:00Z");
  t.mock.method(Date, "now", () => now + realNow() - startedAt);
  return {
    move(ms) {
      now += ms;
    },
  };
}

/**
 * A `fetch` whose first request stays in flight until `release()`. With `isDelivered`, KeeperHub has it
 * at once and only the answer waits.
 */
export function heldFetch({ isDelivered = false } = {}) {
  const [reached, released] = [
    Promise.withResolvers(),
    Promise.withResolvers(),
  ];
  let isFirst = true;
  async function held(url, init) {
    if (!isFirst) return fetch(url, init);
    isFirst = false;
    const early = isDelivered && (await fetch(url, init));
    reached.resolve();
    await released.promise;
    return early || fetch(url, init);
  }
  return { fetch: held, reached: reached.promise, release: released.resolve };
}

/** Whether the promise is still open after everything that was ready to run has run. */
export const isWaiting = (promise) =>
  Promise.race([
    promise.then(
      () => false,
      () => false,
    ),
    setTimeout(50, true),
  ]);
