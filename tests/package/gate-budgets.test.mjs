import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, office, officePayments, paymentOf } from "../support/gate.mjs";

const providers = ["shop", "mall"].map((id) => ({
  id,
  url: `https://${id}.example.test/api`,
  status: "trusted",
}));

async function withBudgets(...budgets) {
  const payments = officePayments({
    providers,
    budgets: budgets.map((budget) => ({ agent_id: "payer", ...budget })),
    rules: [{ id: "all", effect: "allow", when: "true" }],
  });
  const { gate, admin, clock } = await office({ payments });
  return {
    clock,
    async pay(value, provider = "shop") {
      const url = `https://${provider}.example.test/api`;
      const destination = {
        type: "x402_endpoint",
        url: `${url}/buy`,
        method: "POST",
      };
      const answer = await gate
        .paymentClient()
        .submit(paymentOf(value, { provider_url: url, destination }));
      if (answer.decision !== "allow")
        assert.equal(answer.deny_code, "policy.budget_exceeded");
      return answer.decision;
    },
    usage: async () =>
      (await admin.gate.budgets()).items.map((item) => [
        item.bucket,
        item.spent_usd,
      ]),
  };
}

test("a per_tx cap holds for each payment, and never adds up", async () => {
  const { pay, usage } = await withBudgets({
    scope: "per_tx",
    cap_usd: "2.00",
  });
  assert.deepEqual(
    [await pay("2"), await pay("2"), await pay("2.01")],
    ["allow", "allow", "deny"],
  );
  assert.deepEqual(await usage(), []);
});

for (const [scope, last] of [
  ["daily", "2030-01-16T23:59:59.999Z"],
  ["monthly", "2030-01-31T23:59:59.999Z"],
]) {
  test(`a ${scope} cap is met to the cent, and starts again after ${last}`, async () => {
    const { pay, clock } = await withBudgets({ scope, cap_usd: "0.30" });
    assert.deepEqual(
      [await pay("0.10"), await pay("0.21"), await pay("0.20")],
      ["allow", "deny", "allow"],
    );
    clock.now = Date.parse(last);
    assert.equal(await pay("0.01"), "deny");
    clock.now += 1;
    assert.equal(await pay("0.30"), "allow");
  });
}

test("a per_provider cap counts each provider apart, and never starts again", async () => {
  const { pay, clock, usage } = await withBudgets({
    scope: "per_provider",
    cap_usd: "1",
  });
  assert.deepEqual(
    [await pay("1"), await pay("0.75", "mall")],
    ["allow", "allow"],
  );
  clock.now += 400 * DAY;
  assert.equal(await pay("0.01"), "deny");
  assert.deepEqual(await usage(), [
    ["mall", "0.75"],
    ["shop", "1"],
  ]);
});

test("a cap that names a provider binds no other", async () => {
  const { pay, usage } = await withBudgets({
    scope: "per_provider",
    scope_key: "mall",
    cap_usd: "1",
  });
  assert.deepEqual(
    [await pay("5"), await pay("5", "mall"), await pay("1", "mall")],
    ["allow", "deny", "allow"],
  );
  assert.deepEqual(await usage(), [["mall", "1"]]);
});

test("a payment that one budget refuses is charged to none", async () => {
  const { pay, usage } = await withBudgets(
    { scope: "monthly", cap_usd: "9" },
    { scope: "daily", cap_usd: "1" },
  );
  assert.deepEqual([await pay("2"), await pay("1")], ["deny", "allow"]);
  assert.deepEqual(await usage(), [
    ["2030-01", "1"],
    ["2030-01-16", "1"],
  ]);
});

test("a cap of zero admits only zero, and a negative cap nothing", async () => {
  const [zero, negative] = await Promise.all(
    ["0", "-5"].map((cap_usd) => withBudgets({ scope: "daily", cap_usd })),
  );
  assert.deepEqual(
    [await zero.pay("0"), await zero.pay("0.01"), await negative.pay("0")],
    ["allow", "deny", "deny"],
  );
});
