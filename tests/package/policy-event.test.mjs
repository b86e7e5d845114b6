// A policy goes on the chain as one event, which says what changed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPolicy, createGate } from "governed-tools";
import { checksBy } from "../support/command.mjs";
import { eventsOf, officePolicy } from "../support/gate.mjs";
import { sharedStore } from "../support/shared-store.mjs";

function edited() {
  const policy = officePolicy();
  policy.skills["mail@1"] = {};
  policy.skills["refund@1"] = { riskTier: "high" };
  policy.skills["read@1"] = { keep: { input: "private" } };
  policy.roles.auditor = {
    grants: ["mail@1"],
    limits: { skills: { "mail@1": { maxInvocationsPerRun: 1 } } },
  };
  policy.agents = { bot: { role: "auditor" } };
  policy.conflicts = [];
  policy.rules = [{ id: "never", skills: ["wipe"], effect: "deny" }];
  return policy;
}

async function registryOf(gate) {
  const client = gate.client();
  const { roles } = await client.roles.list();
  const details = await Promise.all(
    roles.map(({ id }) => client.roles.get(id)),
  );
  return [
    details,
    await client.skills.list(),
    await client.agents.list(),
    await client.gate.policy(),
  ];
}

test("a start writes the policy and one event of changes", () => {
  const types = eventsOf(createGate({ policy: officePolicy() })).map(
    (event) => event.event_type,
  );
  assert.deepEqual(types, [
    "audit.genesis",
    "policy.changed",
    "policy.applied",
  ]);
});

test("the event names each change, and who made it", async () => {
  const gate = createGate({ policy: officePolicy() });
  await applyPolicy(gate.client(), edited(), { prune: true });
  const [, first, , { actor, payload }, ...more] = eventsOf(gate);
  const { newSkills, rules, keeps, removedConflicts, ...rest } = payload;
  assert.deepEqual([actor.name, more], ["administrator", []]);
  assert.deepEqual(
    [newSkills[0].skill.name, rules.rules[0].id],
    ["mail", "never"],
  );
  assert.equal(keeps["read@1"].input, "private");
  assert.deepEqual(rest, {
    approvals: { "refund@1": { approval: null } },
    limits: { auditor: { skills: { "mail@1": { maxInvocationsPerRun: 1 } } } },
    granted: [{ role: "auditor", skills: ["mail@1"] }],
    revoked: [{ role: "auditor", skills: ["read@1"] }],
    movedAgents: { bot: "auditor" },
    retiredAgents: ["checker"],
  });
  const [{ id, role, otherRole }] = removedConflicts;
  assert.deepEqual(
    [id, ...[role, otherRole].sort()],
    [first.payload.newConflicts[0].id, "auditor", "clerk"],
  );
});

for (const [how, options] of Object.entries({
  "as it is": {},
  "with redact": { redact: () => ({}) },
})) {
  test(`every gate and a replay have the same ids, ${how}`, async (t) => {
    const { db, open } = sharedStore(t);
    const first = open(options);
    const second = open({ ...options, policy: edited() });
    const expected = await registryOf(second);
    assert.deepEqual(await registryOf(first), expected);
    for (const gate of [first, second]) gate.close();
    assert.deepEqual(await registryOf(open({ policy: undefined })), expected);
    db.exec("DELETE FROM governed_pages");
    assert.deepEqual(await registryOf(open({ policy: undefined })), expected);
  });
}

test("a grant's id follows from the event, and revokes that grant alone", async () => {
  const gate = createGate({ policy: officePolicy() });
  const [{ id, payload }] = eventsOf(gate, "policy.changed");
  const grants = payload.granted.flatMap(({ role, skills }) =>
    skills.map((skill) => `${role} ${skill}`),
  );
  const place = grants.indexOf("clerk spend@1");
  await gate
    .client()
    .grants.revoke(place.toString(16).padStart(8, "0") + id.slice(8));
  const check = await checksBy(gate.client());
  assert.equal(
    (await check("spend@1", { amount: 1 })).code,
    "skill_not_granted",
  );
  assert.equal((await check("read@1")).allowed, true);
});

test("the skills of one policy count their calls apart", async () => {
  const skills = {
    "a@1": { maxInvocationsPerRun: 1 },
    "b@1": { maxInvocationsPerRun: 1 },
  };
  const gate = createGate({
    policy: {
      skills: { "a@1": {}, "b@1": {} },
      roles: { clerk: { grants: ["a@1", "b@1"], limits: { skills } } },
      agents: { bot: { role: "clerk" } },
    },
  });
  const check = await checksBy(gate.client());
  const codes = [];
  for (const skill of ["a@1", "b@1", "a@1"])
    codes.push((await check(skill)).code);
  assert.deepEqual(codes, [undefined, undefined, "limit_invocations"]);
});

test("a policy with more changes than one event holds is applied whole", async () => {
  const agents = Object.fromEntries(
    Array.from({ length: 17_000 }, (_, n) => [`bot-${n}`, { role: "clerk" }]),
  );
  const gate = createGate({ policy: { ...officePolicy(), agents } });
  assert.equal(
    (await (await checksBy(gate.client(), "bot-16999"))("read@1")).allowed,
    true,
  );
  assert.equal(eventsOf(gate, "policy.changed").length, 2);
});
