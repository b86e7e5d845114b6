import assert from "node:assert/strict";
import { createHash, createPublicKey } from "node:crypto";
import { test } from "node:test";
import {
  applyPolicy,
  createGate,
  GovernedToolsError,
  sqliteStore,
} from "governed-tools";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  eventsOf,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
} from "../support/gate.mjs";

const rule = (when) => ({
  payments: officePayments({ rules: [{ id: "r", effect: "allow", when }] }),
});

const limitsOf = (limits) => ({
  policy: {
    skills: { "a@1": {} },
    roles: { r: { grants: ["a@1"], limits: { skills: { "a@1": limits } } } },
  },
});
const inLimits = (limits, path, message) => [
  limitsOf(limits),
  ["policy", "roles", "r", "limits", "skills", "a@1", ...path],
  message,
];
const quota = (changes) => ({
  quotas: [{ key: "k", max: 1, window: "day", ...changes }],
});

const MISTAKES = [
  ...["@1", "-a@1", "A@1", "a@", "a@01", "a@+1", "a@2147483648"].map(
    (skill) => [
      { policy: { skills: { [skill]: {} } } },
      ["policy", "skills", skill],
      /skill reference/,
    ],
  ),
  inLimits(
    { maxAmountPerInvocation: -1 },
    ["maxAmountPerInvocation"],
    /negative/,
  ),
  inLimits({ amountField: "" }, ["amountField"], /empty/),
  inLimits(
    { allowlist: { field: "", values: ["a"] } },
    ["allowlist", "field"],
    /empty/,
  ),
  inLimits(
    { allowlist: { field: "to", values: [] } },
    ["allowlist", "values"],
    /at least one/,
  ),
  inLimits(
    { allowlist: { field: "to", values: ["a", ""] } },
    ["allowlist", "values", 1],
    /empty/,
  ),
  inLimits(
    { pathScope: { field: "", prefix: "/a" } },
    ["pathScope", "field"],
    /empty/,
  ),
  ...["data", "/data/..", "/data\n"].map((prefix) =>
    inLimits(
      { pathScope: { field: "path", prefix } },
      ["pathScope", "prefix"],
      /must start with/,
    ),
  ),
  inLimits(quota({ key: "" }), ["quotas", 0, "key"], /empty/),
  inLimits(quota({ field: "" }), ["quotas", 0, "field"], /empty/),
  inLimits(quota({ max: -1 }), ["quotas", 0, "max"], /negative/),
  [{ polcy: {} }, ["polcy"], /did you mean "policy"/],
  [{ policy: { role: {} } }, ["policy", "role"], /did you mean "roles"/],
  [
    {
      policy: {
        skills: { "read@1": {} },
        roles: { clerk: { grants: ["reed@1"] } },
      },
    },
    ["policy", "roles", "clerk", "grants", 0],
    /did you mean "read@1"/,
  ],
  [
    {
      policy: {
        skills: { "a@1": {}, "b@1": {} },
        roles: { r: { grants: ["a@1"], limits: { skills: { "b@1": {} } } } },
      },
    },
    ["policy", "roles", "r", "limits", "skills", "b@1"],
    /not granted/,
  ],
  [
    { policy: { roles: { clerk: {} }, agents: { bot: { role: "clerc" } } } },
    ["policy", "agents", "bot", "role"],
    /did you mean "clerk"/,
  ],
  [
    { policy: { skills: { "a@1": { approval: { minApprovals: 0 } } } } },
    ["policy", "skills", "a@1", "approval", "minApprovals"],
    /at least 1/,
  ],
  [{ policy: { skills: new Map() } }, ["policy", "skills"], /Map/],
  [
    { users: [{ email: "a" }, { email: "A" }] },
    ["users", 1, "email"],
    /earlier user/,
  ],
  [
    { users: [{ email: "a", apiKey: "" }] },
    ["users", 0, "apiKey"],
    /printable/,
  ],
  [
    { users: ["a", "b"].map((email) => ({ email, apiKey: "secret-1" })) },
    ["users", 1, "apiKey"],
    /earlier user's key/,
  ],
  [
    { users: [{ email: "a", apiKeySha256: "secret-1" }] },
    ["users", 0, "apiKeySha256"],
    /64 hex/,
  ],
  [{ signingKey: "secret-1" }, ["signingKey"], /PKCS#8/],
  [
    { store: sqliteStore({ prepare() {} }) },
    ["signingKey"],
    /required with a store/,
  ],
  [{ store: {} }, ["store"], /sqliteStore/],
  [{ jwtPublicKey: "" }, ["jwtPublicKey"], /public key/],
  [{ redact: true }, ["redact"], /function/],
  [
    { paymentApproval: { above: { field: "a", value: 1 } } },
    ["paymentApproval", "above"],
    /payment rule/,
  ],
  [
    { payments: officePayments({ default_decision: "allow" }) },
    ["payments", "default_decision"],
    /deny/,
  ],
  [
    rule(`true${" ".repeat(4093)}`),
    ["payments", "rules", 0, "when"],
    /4096 characters/,
  ],
  [
    rule(`${"(".repeat(65)}true${")".repeat(65)}`),
    ["payments", "rules", 0, "when"],
    /64 levels/,
  ],
];

for (const [options, path, message] of MISTAKES) {
  test(`a mistake at ${path.join(".")} is refused: ${message.source}`, () => {
    assert.throws(
      () => createGate(options),
      (error) => {
        assert.ok(error instanceof GovernedToolsError);
        assert.deepEqual(error.path, path);
        assert.match(error.message, message);
        assert.doesNotMatch(error.message, /secret-1/);
        return true;
      },
    );
  });
}

test("an expression just inside both limits loads", () => {
  for (const when of [
    `true${" ".repeat(4092)}`,
    `${"(".repeat(64)}true${")".repeat(64)}`,
  ]) {
    assert.deepEqual(createGate(rule(when)).warnings, []);
  }
});

test("a broken payment rule is a warning at load, even behind a short circuit", (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const { warnings } = createGate(rule("true or input.amount > 1"));
  assert.match(
    warnings.join(),
    /^\$\.payments\.rules\[0\]\.when: .*missing path input\.amount/,
  );
  assert.equal(warn.mock.callCount(), 1);
});

test("with no policy, everything is denied", async () => {
  const client = createGate().client();
  const { session } = await client.proxy.openSession({ label: "x" });
  assert.equal(
    (await client.proxy.check(session.id, { agentName: "a", skillRef: "b@1" }))
      .code,
    "agent_not_found",
  );
});

test("the public keys are those of the signing key", () => {
  const signingKey = newSigningKey();
  const gate = createGate({ signingKey: signingKey.replaceAll("\n", "\r\n") });
  const expected = createPublicKey(signingKey);
  assert.equal(
    gate.publicKeyPem,
    expected.export({ type: "spki", format: "pem" }),
  );
  assert.equal(
    gate.receiptPublicKey,
    expected
      .export({ type: "spki", format: "der" })
      .subarray(-32)
      .toString("hex"),
  );
});

test("a key may be given as its hash, and neither form reaches the chain", async () => {
  const apiKeySha256 = createHash("sha256").update("secret-2").digest("hex");
  const gate = createGate({
    users: [
      { email: "a", apiKey: "secret-1" },
      { email: "b", apiKeySha256 },
    ],
  });
  const me = await gate.fetch("/api/gate/me", {
    headers: { authorization: "Bearer secret-2" },
  });
  assert.equal((await me.json()).email, "b");
  assert.doesNotMatch(
    gate.exportBundle(),
    new RegExp(`secret-|${apiKeySha256}`),
  );
});

test("an unknown user is refused with a suggestion", async () => {
  const { as } = await office();
  assert.throws(() => as("frist"), {
    code: "invalid_option",
    message: /did you mean "first@example.test"/,
  });
});

test("a clock that gives no time refuses the call", async () => {
  const { clock, check } = await office();
  clock.now = Number.NaN;
  await assert.rejects(check("read@1"), { code: "callback_failed" });
});

test("applyPolicy lists its changes, makes them once, and prunes only when asked", async () => {
  const gate = createGate();
  const client = gate.client();
  const planned = await applyPolicy(client, officePolicy(), { dryRun: true });
  assert.deepEqual((await client.roles.list()).roles, []);
  assert.deepEqual(await applyPolicy(client, officePolicy()), planned);
  const written = eventsOf(gate).length;
  assert.deepEqual(
    await applyPolicy(client, officePolicy(), { prune: true }),
    [],
  );
  assert.equal(eventsOf(gate).length, written);

  const smaller = officePolicy();
  smaller.roles.auditor.grants = [];
  delete smaller.agents.checker;
  assert.deepEqual(await applyPolicy(client, smaller), []);
  const pruned = await applyPolicy(client, smaller, { prune: true });
  assert.deepEqual(
    pruned.map((change) => change.summary),
    ["revoke read@1 from auditor", "retire agent checker"],
  );
  assert.deepEqual(Object.keys((await client.gate.policy()).policy.agents), [
    "bot",
  ]);
});

test("applyPolicy refuses a change of risk tier by name, and changes nothing", async () => {
  const { gate, admin } = await office();
  const [policy, written] = [officePolicy(), eventsOf(gate).length];
  policy.skills["added@1"] = {};
  policy.skills["wipe@1"].riskTier = "low";
  await assert.rejects(applyPolicy(admin, policy), {
    code: "policy_not_enforceable",
    message: /wipe@1\.riskTier/,
  });
  assert.equal(eventsOf(gate).length, written);
});

test("an approval rule that nobody can meet is warned of", (t) => {
  t.mock.method(console, "warn", () => {});
  const { warnings } = createGate({
    users: [{ email: "cfo@example.test", approver: true }],
    policy: {
      skills: {
        "pay@1": { approval: { approverEmails: ["cfo@exmaple.test"] } },
        "ok@1": { approval: {} },
      },
    },
    paymentApproval: { minApprovals: 2 },
    payments: officePayments(),
  });
  assert.deepEqual(warnings, [
    "$.paymentApproval: needs 2 approvals, but only 1 user(s) may approve",
    '$.policy.skills.pay@1.approval: "cfo@exmaple.test" is not a user who may approve',
  ]);
});

test("a restart warns of each run-time change that differs from its policy, and undoes none", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const db = openDatabase();
  const { admin } = await office(storedIn(db));
  const restart = (policy) => createGate(storedIn(db, { policy }));
  assert.deepEqual(restart(officePolicy()).warnings, []);

  const changed = officePolicy();
  changed.roles.clerk.grants.shift();
  changed.roles.auditor.grants.push("wire@1");
  changed.roles.clerk.limits.skills["spend@1"].quotas[0].max = 5000;
  await applyPolicy(admin, changed, { prune: true });
  await admin.agents.setStatus(
    (await admin.agents.list()).agents[1].id,
    "suspended",
  );
  const inForce = await admin.gate.policy();

  const { warnings } = restart(officePolicy());
  for (const difference of [
    /read@1.*clerk/,
    /wire@1.*auditor/,
    /limits.*clerk|clerk.*limits/,
    /checker/,
  ]) {
    assert.match(warnings.join("\n"), difference);
  }
  assert.equal(warn.mock.callCount(), warnings.length);
  assert.deepEqual(await admin.gate.policy(), inForce);
  assert.deepEqual(restart(undefined).warnings, []);
});
