import assert from "node:assert/strict";
import { test } from "node:test";
import { office } from "../support/gate.mjs";

/** Whether each of these calls is allowed, one after another, under these quotas. */
async function allowedUnder(quotas, inputs) {
  const { check } = await office({
    policy: {
      skills: { "spend@1": {} },
      roles: {
        clerk: {
          grants: ["spend@1"],
          limits: { skills: { "spend@1": { quotas } } },
        },
      },
      agents: { bot: { role: "clerk" } },
    },
  });
  const answers = [];
  for (const input of inputs)
    answers.push((await check("spend@1", input)).allowed);
  return answers;
}

const usd = (max, window, field = "amount") => ({
  key: "usd",
  field,
  max,
  window,
});
const amounts = (...list) => list.map((amount) => ({ amount }));

test("a quota is filled exactly, and nothing is rounded away", async () => {
  assert.deepEqual(
    await allowedUnder([usd(3.3, "day")], amounts(1.1, 2.2, 1e-20)),
    [true, true, false],
  );
  assert.deepEqual(await allowedUnder([usd(1e17, "day")], amounts(1e17, 1)), [
    true,
    false,
  ]);
});

test("two quotas that share a key are charged once for a call", async () => {
  const quotas = [usd(100, "day"), usd(1000, "month")];
  assert.deepEqual(await allowedUnder(quotas, amounts(50, 50, 1)), [
    true,
    true,
    false,
  ]);
});

test("different fields under one key add up to one total, which no call takes past its limit", async () => {
  const quotas = [usd(100, "day"), usd(100, "day", "fee")];
  const calls = [60, 50, 1].map((amount) => ({ amount, fee: amount }));
  assert.deepEqual(await allowedUnder(quotas, calls), [false, true, false]);
});
