import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { applyPolicy, createClient, createGate } from "governed-tools";

const policy = () => ({
  skills: { "read@1": {}, "pay@1": { riskTier: "medium" } },
  roles: {
    clerk: {
      grants: ["read@1", "pay@1"],
      limits: { skills: { "pay@1": { maxAmountPerInvocation: 100 } } },
    },
    auditor: { grants: ["read@1"] },
  },
  agents: { bot: { role: "clerk" }, checker: { role: "auditor" } },
  conflicts: [
    { roles: ["clerk", "auditor"], description: "who pays does not audit" },
  ],
});

/** A gate without the routes that only a gate has, which leaves those of a real server. */
function serverShaped() {
  const gate = createGate({
    users: [{ email: "admin@example.test", admin: true, apiKey: "key" }],
  });
  const fetch = async (url, init) =>
    url.includes("/api/gate/")
      ? Response.json({ error: "Not Found" }, { status: 404 })
      : gate.fetch(url, init);
  return createClient({ baseUrl: "http://server.test", apiKey: "key", fetch });
}

const summaries = (changes) => changes.map(({ summary }) => summary);
const eventCount = async (client) => (await client.audit.verify()).count;

async function decisions(client, ...checks) {
  const { session } = await client.proxy.openSession({ label: "probe" });
  const codes = [];
  for (const [agentName, skillRef, input] of checks) {
    codes.push(
      (await client.proxy.check(session.id, { agentName, skillRef, input }))
        .code ?? "allowed",
    );
  }
  return codes;
}

for (const [target, connect] of Object.entries({
  "a server": serverShaped,
  "a gate": () => createGate().client(),
})) {
  describe(`applyPolicy to ${target}`, () => {
    test("a dry run lists what a real one does, and a second run changes nothing", async () => {
      const client = connect();
      const before = await eventCount(client);
      const planned = await applyPolicy(client, policy(), { dryRun: true });
      assert.deepEqual(
        [planned.length, await eventCount(client)],
        [10, before],
      );
      assert.deepEqual(await applyPolicy(client, policy()), planned);
      const after = await eventCount(client);
      assert.deepEqual(
        [
          await applyPolicy(client, policy(), { prune: true }),
          await eventCount(client),
        ],
        [[], after],
      );
    });

    test("its grants, limits and conflicts are enforced", async () => {
      const client = connect();
      await applyPolicy(client, policy());
      assert.deepEqual(
        await decisions(
          client,
          ["checker", "pay@1"],
          ["bot", "pay@1", { amount: 101 }],
          ["bot", "pay@1", { amount: 100 }],
          ["checker", "read@1"],
        ),
        ["skill_not_granted", "limit_amount", "allowed", "sod_violation"],
      );
    });

    test("only prune takes away what the policy leaves out", async () => {
      const client = connect();
      await applyPolicy(client, policy());
      const smaller = {
        ...policy(),
        agents: { bot: { role: "auditor" } },
        conflicts: [],
      };
      smaller.roles.clerk.grants = ["pay@1"];
      assert.deepEqual(summaries(await applyPolicy(client, smaller)), [
        "move agent bot to role auditor",
      ]);
      const pruned = await applyPolicy(client, smaller, { prune: true });
      assert.deepEqual(
        pruned.map(({ action }) => action),
        ["revoke_grant", "retire_agent", "remove_conflict"],
      );
      assert.deepEqual(
        await decisions(client, ["checker", "read@1"], ["bot", "read@1"]),
        ["agent_not_active", "allowed"],
      );
    });

    test("a published skill's tier cannot change", async () => {
      const client = connect();
      await applyPolicy(client, policy());
      const changed = policy();
      changed.skills["pay@1"].riskTier = "low";
      await assert.rejects(applyPolicy(client, changed), {
        code: "policy_not_enforceable",
        path: ["skills", "pay@1", "riskTier"],
      });
    });
  });
}

describe("applyPolicy refuses by name, before it changes anything", () => {
  async function assertRefused(client, document, expected, options) {
    const before = await eventCount(client);
    await assert.rejects(applyPolicy(client, document, options), expected);
    assert.equal(await eventCount(client), before);
  }

  test("an approval rule on a server", async () => {
    const held = policy();
    held.skills["read@1"].approval = {};
    await assertRefused(serverShaped(), held, {
      code: "policy_not_enforceable",
      path: ["skills", "read@1", "approval"],
    });
  });

  test("new limits for a server's role", async () => {
    const [client, raised] = [serverShaped(), policy()];
    await applyPolicy(client, raised);
    raised.skills["new@1"] = {};
    raised.roles.clerk.limits.skills["pay@1"].maxAmountPerInvocation = 200;
    await assertRefused(client, raised, {
      code: "policy_not_enforceable",
      path: ["roles", "clerk", "limits"],
    });
  });

  test("a mistake in the policy, or what JSON would hide", async () => {
    const client = serverShaped();
    const misspelt = { ...policy(), agents: { bot: { role: "clerc" } } };
    await assertRefused(client, misspelt, {
      code: "invalid_policy",
      path: ["agents", "bot", "role"],
      message: /did you mean "clerk"/,
    });
    await assertRefused(
      client,
      { roles: new Map() },
      { code: "invalid_policy", path: ["roles"] },
    );
    await assertRefused(client, undefined, {
      code: "invalid_policy",
      path: [],
    });
  });

  test("a misspelt dryRun", () =>
    assertRefused(
      serverShaped(),
      policy(),
      { code: "invalid_option", path: ["dryrun"] },
      { dryrun: true },
    ));
});

test("limits and approval rules that a policy leaves out are lifted only by prune", async () => {
  const strict = policy();
  strict.skills["pay@1"].approval = { above: { field: "amount", value: 10 } };
  const client = createGate({ policy: strict }).client();
  const probe = () =>
    decisions(
      client,
      ["bot", "pay@1", { amount: 500 }],
      ["bot", "pay@1", { amount: 50 }],
      ["bot", "read@1"],
      ["bot", "read@1"],
    );
  const silent = policy();
  silent.roles.clerk.limits = {
    skills: { "read@1": { maxInvocationsPerRun: 1 } },
  };

  assert.deepEqual(summaries(await applyPolicy(client, silent)), [
    "change the limits of role clerk",
  ]);
  assert.deepEqual(await applyPolicy(client, silent), []);
  assert.deepEqual(await probe(), [
    "limit_amount",
    "approval_required",
    "allowed",
    "limit_invocations",
  ]);
  await applyPolicy(client, silent, { prune: true });
  assert.deepEqual(await probe(), [
    "allowed",
    "allowed",
    "allowed",
    "limit_invocations",
  ]);
});
