// Changing one of a skill's limits leaves the others.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPolicy, createGate } from "governed-tools";
import { checksBy } from "../support/command.mjs";
import { sharedStore } from "../support/shared-store.mjs";

const quota = (window, max) => ({ key: "usd", field: "total", max, window });
const ALL = {
  maxInvocationsPerRun: 9,
  maxAmountPerInvocation: 50,
  amountField: "total",
  allowlist: { field: "to", values: ["us"] },
  pathScope: { field: "path", prefix: "/srv" },
  quotas: [quota("day", 100), quota("month", 900)],
};
const limited = (limits, run) => ({
  skills: { "pay@1": {} },
  roles: {
    clerk: { grants: ["pay@1"], limits: { skills: { "pay@1": limits }, run } },
  },
  agents: { bot: { role: "clerk" } },
});
const limitsOf = async (admin) =>
  (await admin.gate.policy()).policy.roles.clerk.limits;

test("applyPolicy without prune drops no limit", async () => {
  const admin = createGate({ policy: limited(ALL, { maxTokens: 5 }) }).client();
  for (const silent of [{}, { quotas: [] }, { maxInvocationsPerRun: 9 }]) {
    assert.deepEqual(await applyPolicy(admin, limited(silent, {})), []);
  }
  const wanted = limited(
    { maxAmountPerInvocation: 70, quotas: [quota("day", 200)] },
    { maxSkillInvocations: 3 },
  );
  const [change] = await applyPolicy(admin, wanted);
  assert.deepEqual([change.action, change.removes], ["set_limits", undefined]);
  assert.deepEqual(await limitsOf(admin), {
    run: { maxSkillInvocations: 3, maxTokens: 5 },
    skills: {
      "pay@1": {
        ...ALL,
        maxAmountPerInvocation: 70,
        quotas: [quota("day", 200), quota("month", 900)],
      },
    },
  });
  const check = await checksBy(admin);
  assert.equal(
    (await check("pay@1", { total: 60, to: "us", path: "/etc/passwd" })).code,
    "limit_path",
  );
  assert.deepEqual(await applyPolicy(admin, wanted), []);
});

test("with prune it drops those that are left out, and says so", async () => {
  const admin = createGate({ policy: limited(ALL) }).client();
  for (const limits of [
    { ...ALL, quotas: [quota("day", 100)] },
    { maxInvocationsPerRun: 9 },
  ]) {
    const [change] = await applyPolicy(admin, limited(limits), { prune: true });
    assert.equal(change.removes, true);
    assert.deepEqual(await limitsOf(admin), { skills: { "pay@1": limits } });
  }
});

test("a restart drops the limit that its policy lost, and not one that was added at run time", async (t) => {
  const { open } = sharedStore(t);
  const { pathScope, allowlist } = ALL;
  const admin = open({
    policy: limited({ maxInvocationsPerRun: 9, allowlist }),
  }).client();
  await applyPolicy(
    admin,
    limited({ maxInvocationsPerRun: 9, allowlist, pathScope }),
  );
  assert.deepEqual(
    await limitsOf(
      open({ policy: limited({ maxInvocationsPerRun: 5 }) }).client(),
    ),
    {
      skills: { "pay@1": { maxInvocationsPerRun: 5, pathScope } },
    },
  );
});
