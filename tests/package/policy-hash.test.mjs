// The hash by which a call names the policy that decided it, and a dry run by an auditor.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPolicy, createGate, hashPolicy } from "governed-tools";
import {
  exits,
  gateWorkspace,
  POLICY,
  sha256,
  USERS,
  withKey,
  workspace,
} from "../support/command.mjs";
import {
  eventsOf,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";

async function inForce(client) {
  const { session } = await client.proxy.openSession({ label: "probe" });
  await client.proxy.check(session.id, {
    agentName: "bot",
    skillRef: "read@1",
  });
  const { auditEvents } = await client.proxy.getSession(session.id);
  const { policyHash } = auditEvents.at(-1).payload;
  assert.equal(hashPolicy((await client.gate.policy()).policy), policyHash);
  return policyHash;
}

function edited(edit) {
  const policy = officePolicy();
  edit(policy);
  return policy;
}

const rule = (id) => ({ id, effect: "deny", when: `args.kind == "${id}"` });
const spendLimits = (policy) => policy.roles.clerk.limits.skills["spend@1"];

const EDITS = {
  "a grant": (it) => it.roles.auditor.grants.push("spend@1"),
  "a limit": (it) => (spendLimits(it).quotas[0].max = 101),
  "no limits": (it) => delete it.roles.clerk.limits,
  "an approval rule": (it) => (it.skills["read@1"].approval = {}),
  "a keep": (it) => (it.skills["read@1"].keep = { input: "hash" }),
  "an agent's role": (it) => (it.agents.checker.role = "clerk"),
  "no agent": (it) => delete it.agents.checker,
  "no conflict": (it) => delete it.conflicts,
  "two rules": (it) => (it.rules = [rule("a"), rule("b")]),
  "their order": (it) => (it.rules = [rule("b"), rule("a")]),
  "a value": (it) => (it.values = { most: 5 }),
  "no role": (it) => {
    it.conflicts = [];
    delete it.roles.clerk;
    delete it.agents.bot;
  },
};

test("allowed, denied and asked calls name the policy on the chain", async () => {
  const { gate, check } = await office();
  await check("read@1", {});
  await check("wipe@1", {});
  await check("pay@1", { amount: 1 });
  const named = eventsOf(gate)
    .filter(({ payload }) => payload.policyHash === hashPolicy(officePolicy()))
    .map((event) => event.event_type);
  assert.deepEqual(named, [
    "proxy.check.allowed",
    "enforcement.blocked",
    "approval.requested",
    "enforcement.blocked",
  ]);
});

test("each change gives its own hash, which a gate has once it is brought there", async () => {
  const { admin } = await office();
  const hashes = new Set([hashPolicy(officePolicy())]);
  for (const [name, edit] of Object.entries(EDITS)) {
    const policy = edited(edit);
    hashes.add(hashPolicy(policy));
    await applyPolicy(admin, policy, { prune: true });
    assert.equal(await inForce(admin), hashPolicy(policy), name);
    const fresh = createGate({ policy }).client();
    assert.equal(await inForce(fresh), hashPolicy(policy), name);
  }
  assert.equal(hashes.size, Object.keys(EDITS).length + 1);
});

test("a reload leaves the hash of the new policy", async () => {
  const { gate, admin } = await office();
  for (const [name, edit] of Object.entries(EDITS)) {
    await gate.reload({ policy: edited(edit), users: officeUsers() });
    assert.equal(await inForce(admin), hashPolicy(edited(edit)), name);
  }
});

test("how a policy is written does not change its hash", () => {
  const respelt = edited((it) => {
    it.$schema = "policy.json";
    it.values = {};
    it.skills["read@1"] = { riskTier: "low", description: "reads" };
    it.skills["pay@1"].approval = { minApprovals: 1 };
    it.roles.clerk.grants.reverse();
    it.roles.auditor.limits = { skills: { "read@1": {} } };
    it.conflicts = [{ roles: ["auditor", "clerk"] }];
  });
  assert.equal(hashPolicy(respelt), hashPolicy(officePolicy()));
  assert.throws(() => hashPolicy({ skils: {} }), { code: "invalid_policy" });
});

test("a call does not name the file while a route or an apply has left something else in force", async () => {
  const { gate, admin, check } = await office();
  const file = hashPolicy(officePolicy());
  const ofNextCall = async () => {
    await check("read@1", {});
    return eventsOf(gate).at(-1).payload.policyHash;
  };
  const { agents } = await admin.agents.list();
  const checker = agents.find(({ name }) => name === "checker");
  await admin.agents.setStatus(checker.id, "suspended");
  assert.notEqual(await ofNextCall(), file);
  assert.equal(
    await ofNextCall(),
    hashPolicy((await admin.gate.policy()).policy),
  );
  await admin.agents.setStatus(checker.id, "active");
  assert.equal(await ofNextCall(), file);

  await applyPolicy(admin, edited(EDITS["a grant"]));
  await applyPolicy(admin, officePolicy());
  assert.notEqual(await ofNextCall(), file);
});

test("policy check prints the hashes that calls and receipts show", async (t) => {
  const payments = officePayments();
  const space = workspace(t, {
    "policy.json": officePolicy(),
    "payments.json": { $schema: "payments.schema.json", ...payments },
  });
  const { gate, check } = await office({ payments });
  await check("read@1", {});
  const ofCall = eventsOf(gate).at(-1).payload.policyHash;
  const paid = await gate.fetch("http://gate.invalid/v1/payment-requests", {
    method: "POST",
    headers: {
      authorization: "Bearer key-runner",
      "content-type": "application/json",
    },
    body: JSON.stringify(paymentOf("1.00")),
  });
  const ofReceipt = (await paid.json()).receipt.policy_hash;

  const args = ["policy", "check", "policy.json", "payments.json"];
  const { stdout } = exits(0, await space.run(args));
  assert.ok(stdout.includes(`Policy hash of policy.json: ${ofCall}\n`), stdout);
  const json = JSON.parse(
    exits(0, await space.run([...args, "--json"])).stdout,
  );
  assert.deepEqual(json.hashes, [
    { file: "policy.json", kind: "policy", hash: ofCall },
    { file: "payments.json", kind: "payments", hash: ofReceipt },
  ]);
});

test("an auditor may ask for a dry run, and only for that", async () => {
  const auditor = { email: "auditor@example.test", auditor: true, apiKey: "a" };
  const { gate, as } = await office({ users: [...officeUsers(), auditor] });
  const policy = edited(EDITS["a grant"]);
  const before = eventsOf(gate).length;
  const changes = await applyPolicy(as("auditor"), policy, { dryRun: true });
  assert.deepEqual(
    changes.map(({ summary }) => summary),
    ["grant spend@1 to auditor"],
  );
  await assert.rejects(applyPolicy(as("auditor"), policy), refusedWith(403));
  for (const name of ["runner", "first"])
    await assert.rejects(
      applyPolicy(as(name), policy, { dryRun: true }),
      refusedWith(403),
    );
  assert.equal(eventsOf(gate).length, before);
});

test("policy apply --dry-run shows an auditor the difference", async (t) => {
  const auditor = {
    email: "auditor@example.com",
    auditor: true,
    apiKeySha256: sha256("mk_auditor"),
  };
  const space = gateWorkspace(t, { users: [...USERS, auditor] });
  const { url } = await space.serve();
  const roles = { clerk: { grants: ["read@1", "delete@1"] } };
  space.write("next.json", { ...POLICY, roles });
  for (const target of [[], ["--url", url]]) {
    const args = ["policy", "apply", "next.json", ...target];
    const key = withKey("mk_auditor");
    const dry = exits(0, await space.run([...args, "--dry-run"], key));
    assert.match(dry.stdout, /grant delete@1 to clerk\nDry run: 1 change/);
    assert.match(dry.stderr, /revoke pay@1 from clerk/);
    exits(1, await space.run(args, key));
  }
});
