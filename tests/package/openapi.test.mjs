// The OpenAPI document has every route of the router, and is true of a real `serve`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { pkg, root } from "../../scripts/paths.mjs";
import { gateWorkspace, KEYS, sha256 } from "../support/command.mjs";
import {
  DOCUMENT,
  describedAnswer,
  documentedCalls,
  OPERATIONS,
} from "../support/openapi.mjs";
import { cappedPolicy, keeperHubFor, payment } from "../support/payments.mjs";

/** They exist only to refuse with the server's words. */
const ALWAYS_405 = ["PATCH /api/skills/:", "DELETE /api/roles/:"];

test("the document has the routes that a gate serves, and no other", () => {
  const table = readFileSync(
    join(root, "src/makerchecker/routes/table.rs"),
    "utf8",
  );
  const served = [...table.matchAll(/= (\w+) "(\/[^"]+)",([^;]+);/g)]
    .filter(([, , , rest]) => !rest.includes("ServerOnly"))
    .map(([, method, path]) => `${method.toUpperCase()} ${path}`);
  const documented = OPERATIONS.map(
    ({ method, path }) => `${method} ${path.replace(/\{\w+\}/, ":")}`,
  );
  assert.deepEqual([...documented, ...ALWAYS_405].sort(), served.sort());
});

test("each operation has a summary and an id of its own", () => {
  assert.deepEqual(
    OPERATIONS.filter(({ summary }) => !summary),
    [],
  );
  assert.equal(
    new Set(OPERATIONS.map(({ operationId }) => operationId)).size,
    OPERATIONS.length,
  );
});

test("a gate in process gives the document, and the small entry does not carry it", async () => {
  assert.deepEqual(await createGate().client().openapi(), DOCUMENT);
  const carries = (file) =>
    readFileSync(join(pkg, file), "utf8").includes("operationId");
  assert.deepEqual(
    [carries("core.browser.js"), carries("client-core.browser.js")],
    [true, false],
  );
});

const POLICY = {
  skills: {
    "read@1": { description: "Reads", keep: { input: "private" } },
    "pay@1": {
      riskTier: "high",
      approval: { minApprovals: 1, above: { field: "amount", value: 0.5 } },
    },
  },
  roles: {
    clerk: {
      grants: ["read@1", "pay@1"],
      limits: {
        skills: {
          "pay@1": {
            quotas: [
              { key: "spend", field: "amount", max: 99.5, window: "day" },
            ],
          },
        },
      },
    },
    reviewer: {},
  },
  agents: { bot: { role: "clerk" } },
  conflicts: [{ roles: ["clerk", "reviewer"] }],
  values: { secret: "payroll" },
  rules: [
    {
      id: "no-secrets",
      skills: ["read"],
      when: "args.file == values.secret",
      effect: "deny",
    },
    {
      id: "large",
      skills: ["pay"],
      when: "args.amount > 1",
      effect: "ask",
      approval: { minApprovals: 1 },
    },
    {
      id: "total",
      skills: ["pay"],
      over: { sum: "args.amount", max: 50, window: "1h" },
      effect: "deny",
    },
  ],
};

const KEY = { "Idempotency-Key": "0123456789abcdef" };
const PAGE = { cursor: "0", limit: 10 };

/** So that the schema of a list's items meets at least one. */
function filled(answer) {
  const list = answer.items ?? Object.values(answer).find(Array.isArray);
  assert.notEqual(list.length, 0, JSON.stringify(answer));
  return list;
}

async function toolCalls({ admin, agent, approver }) {
  const opening = {
    label: "month end",
    externalRef: "ticket-7",
    context: { ticket: 7 },
    reuse: true,
  };
  const { session } = await agent("openSession", {
    body: {
      ...opening,
      sharedWith: ["approver@example.com"],
      subject: "customer-1",
      onBehalfOf: "ann@example.com",
    },
  });
  const { id } = session;
  const call = (skillRef, input, more) => ({
    agentName: "bot",
    skillRef,
    input,
    ...more,
  });
  const check = (...parts) => agent("check", { id, body: call(...parts) });

  const links = { "/srv/latest": "/srv/v2" };
  const { checkId } = await check(
    "read@1",
    { file: "a" },
    { callRef: "first", links, meta: { trace: 1 } },
  );
  const unused = { "Idempotency-Key": "a claim that is given back" };
  await agent("check", { id, ...unused, body: call("read@1", { file: "b" }) });
  await agent("release", { id, body: { claim: unused["Idempotency-Key"] } });
  const paused = { "Idempotency-Key": "the claim of a paused call" };
  await agent("check", { id, ...paused, body: call("read@1", { file: "c" }) });
  await agent("pause", { id, body: { claim: paused["Idempotency-Key"] } });
  await agent("record", {
    id,
    body: {
      checkId,
      output: { total: 42 },
      answers: [{ action: "accept" }],
      inputDiffers: true,
    },
  });
  assert.equal(
    (await check("read@1", { file: "payroll" })).ruleId,
    "no-secrets",
  );
  assert.equal(
    (await check("other", {}, { refusal: "unmapped_tool" })).allowed,
    false,
  );
  await admin("explain", {
    body: call(
      "pay@1",
      { amount: 2 },
      {
        sessionId: id,
        context: {},
        links,
        subject: "customer-1",
        onBehalfOf: "ann@example.com",
      },
    ),
  });

  const { approvalId } = await check("pay@1", { amount: 2.5 });
  filled(await approver("listPendingApprovals"));
  await approver("decideApproval", {
    id: approvalId,
    body: { decision: "approved", reason: "as invoiced" },
  });
  const used = await agent("check", {
    id,
    ...KEY,
    body: call("pay@1", { amount: 2.5 }, { approvalId }),
  });
  await agent("record", {
    id,
    body: { checkId: used.checkId, error: { message: "the bank is closed" } },
  });
  const withdrawn = (await check("pay@1", { amount: 3 })).approvalId;
  await agent("withdrawApproval", {
    id: withdrawn,
    body: { reason: "a mistake" },
  });
  assert.equal(
    (await check("pay@1", { amount: 3 }, { waitedFor: withdrawn })).code,
    "approval_withdrawn",
  );
  for (const read of ["getApproval", "getGateApproval", "reviewApproval"]) {
    for (const id of [approvalId, withdrawn]) await admin(read, { id });
  }

  const who = { agent: "bot", skill: "pay@1" };
  filled(await admin("listApprovals", { ...who, status: "used", text: "2.5" }));
  const { watched, page } = await approver("getInbox", {
    ...who,
    status: "used",
    text: "2.5",
    watch: approvalId,
  });
  assert.deepEqual([watched.length, page.items.length], [1, 1]);
  filled(await admin("listSessions", { ...who, outcome: "allowed" }));
  filled((await admin("listSessionEvents", { id, callId: checkId })).events);
  await admin("listSessionEvents", { id, ...PAGE });
  filled(
    await admin("listCalls", {
      sessionId: id,
      from: "2020-01-01T00:00:00Z",
      to: "2999-01-01T00:00:00Z",
    }),
  );
  filled(
    await admin("listCalls", {
      agent: "bot",
      skill: "read@1",
      outcome: "denied",
      ruleId: "no-secrets",
    }),
  );
  filled(await admin("listCalls", { callRef: "first" }));
  const nobody = { subject: "none", onBehalfOf: "none", user: "none" };
  await admin("listCalls", nobody);
  await admin("listSessions", { ...nobody, status: "open" });
  for (const list of [
    "getStats",
    "listQuotas",
    "listRuleCounts",
    "listRuleTotals",
  ])
    filled(await admin(list));
  filled(await agent("getSession", { id }));
  assert.deepEqual(await agent("getSession", { id, checkId }), {
    recorded: true,
  });

  await agent("closeSession", { id });
  await agent("check", { id, body: call("read@1", {}) }, 409);
  await admin("eraseSession", { body: { sessionId: id, reason: "asked for" } });
  assert.equal((await admin("getSession", { id })).session.context, "erased");
  await admin("eraseSession", {
    body: { subject: "nobody", reason: "asked for" },
  });
  await admin("listCalls");
  const { manifest } = await admin("exportBundle", { sessionId: id });
  await admin("exportBundle", { chain: manifest.instanceId, reveal: "all" });
  await admin("listChains", { sessionId: id });
  await admin("exportBundle", { subject: "customer-1" });
}

async function payments({ admin, agent, approver }, hub) {
  const unused = { x402_payload: null, expected_result: { kind: "json" } };
  await agent("submitPayment", {
    body: { ...payment("0.01"), ...unused },
    "X-Payer": "caller",
  });
  const { destination, expiry } = payment("0.01");
  const x402_payload = {
    version: 1,
    challenge_url: destination.url,
    method: "POST",
    amount: "0.01",
    asset: "USDC",
    chain: "base",
    recipient: destination.expected_recipient,
    expires_at: expiry,
    resource_hash: sha256("{}"),
  };
  const purchase = {
    "X-Purchase": "e30",
    "X-Purchase-Id": sha256("a purchase"),
  };
  await agent("submitPayment", {
    body: { ...payment("0.01"), x402_payload },
    ...purchase,
  });
  assert.equal(
    (await agent("submitPayment", { body: payment("50") })).decision,
    "deny",
  );
  const held = { body: payment("5"), ...KEY };
  await agent("submitPayment", held);
  await agent("submitPayment", held);
  await agent("submitPayment", { body: held.body }, 409);

  for (const [value, settlement] of [
    ["0.02", { executionRef: "kh-1" }],
    ["0.03", { executed: false }],
  ]) {
    hub.failNext({ drop: true });
    const { request_hash: requestHash } = await agent(
      "submitPayment",
      { body: payment(value) },
      504,
    );
    await admin("settlePayment", {
      requestHash,
      body: { ...settlement, reason: "looked it up" },
    });
    filled((await admin("listPaymentEvents", { requestHash })).events);
    await admin("listPaymentEvents", { requestHash, ...PAGE });
  }
  filled(
    await admin("listPayments", {
      agent: held.body.agent_id,
      outcome: "requires_human",
      detailed: true,
    }),
  );
  filled(await admin("listPayments"));
  filled(await admin("listBudgets"));
  filled((await admin("getInbox")).page);
  await admin("getPaymentPolicy");

  const [{ id }] = (await approver("listPendingApprovals")).approvals.filter(
    ({ flow }) => flow === "payment",
  );
  await approver("decideApproval", {
    id,
    body: { decision: "rejected", reason: "not this month" },
  });
  await agent("submitPayment", held);
}

async function registry({ admin }) {
  const { policy } = await admin("getPolicy");
  filled(
    await admin("applyPolicy", {
      body: { policy: { ...policy, rules: [] }, dryRun: true, prune: true },
    }),
  );
  await admin(
    "applyPolicy",
    { body: { policy: { agents: { lost: { role: "none" } } } } },
    422,
  );

  const schemas = { inputSchema: {}, outputSchema: {}, implementation: {} };
  const { skill } = await admin("publishSkill", {
    body: {
      name: "mail",
      version: 1,
      description: "Mails",
      riskTier: "low",
      ...schemas,
    },
  });
  const limits = { skills: { "mail@1": { maxInvocationsPerRun: 3 } } };
  const { role } = await admin("createRole", {
    body: { name: "mailer", description: "Mails", limits },
  });
  await admin(
    "createRole",
    { body: { name: "bad", limits: { run: { maxTokens: -1 } } } },
    400,
  );
  const granting = { body: { roleId: role.id, skillId: skill.id } };
  const { grant } = await admin("createGrant", granting);
  await admin("createGrant", granting, 409);
  const about = {
    description: "Mails",
    roleId: role.id,
    modelConfig: { model: "small" },
  };
  const { agent } = await admin("createAgent", {
    body: { name: "postman", ...about },
  });
  await admin("createAgent", { body: { name: "courier", roleName: "mailer" } });
  await admin("updateAgent", { id: agent.id, body: about });
  const [other] = filled(await admin("listRoles"));
  const { sodConstraint } = await admin("createConflict", {
    body: { roleAId: role.id, roleBId: other.id, description: "Apart" },
  });
  filled(await admin("getAgent", { id: agent.id }));
  await admin("setAgentStatus", {
    id: agent.id,
    body: { status: "suspended" },
  });
  await admin("revokeConflict", { id: sodConstraint.id });
  await admin("revokeGrant", { id: grant.id });
  await admin("deprecateSkill", { id: skill.id });
  filled(await admin("getSkill", { id: skill.id }));
  filled(await admin("getRole", { id: role.id }));
  for (const list of ["listSkills", "listAgents", "getAccessReview"])
    filled(await admin(list));
}

async function users({ admin }, as) {
  const email = "new@example.com";
  const rights = {
    admin: false,
    approver: false,
    auditor: false,
    caller: true,
    agents: ["bot"],
  };
  const { keyId, apiKey } = await admin("createUser", {
    body: { email, ...rights },
  });
  await admin("updateUser", {
    body: { email, changes: { auditor: true, caller: false, agents: null } },
  });
  assert.equal((await as(apiKey)("getMe")).auditor, true);
  await admin("issueKey", {
    body: { email, expiresAt: "2999-01-01T00:00:00Z" },
  });
  filled(await admin("listUsers"));
  await admin("revokeKey", { body: { email, keyId } });
  await admin("removeUser", { body: { email } });
}

async function operating({ admin, agent }) {
  await admin("freeze", { body: { reason: "a drill" } });
  assert.equal((await agent("getStatus")).frozen.reason, "a drill");
  await admin("unfreeze", { body: { reason: "it is over" } });
  await agent("getMetrics", {}, 403);
  for (const read of [
    "getMetrics",
    "verifyChain",
    "exportBundle",
    "getOpenApi",
  ])
    await admin(read);
  for (const { operationId, path, parameters } of OPERATIONS) {
    const isPlainList =
      !path.includes("{") && parameters?.some(({ name }) => name === "cursor");
    if (isPlainList) await admin(operationId, PAGE);
  }
}

test("serve takes each request that the document describes, and answers as it says", async (t) => {
  const { hub } = await keeperHubFor(t);
  const keeperhub = { webhookUrl: hub.webhookUrl, retries: 0 };
  const space = gateWorkspace(t, {
    policy: POLICY,
    payments: cappedPolicy("10.00"),
    keeperhub,
  });
  const server = await space.serve([], {
    env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token },
  });
  const { as, untried } = documentedCalls(server.url);
  const callers = {
    admin: as(KEYS.admin),
    agent: as(KEYS.agent),
    approver: as(KEYS.approver),
  };

  await t.test("client.openapi() gives it to any user", async () => {
    assert.deepEqual(await server.client(KEYS.agent).openapi(), DOCUMENT);
  });
  await t.test("tool calls and approvals", () => toolCalls(callers));
  await t.test("payments", () => payments(callers, hub));
  await t.test("the policy", () => registry(callers));
  await t.test("users", () => users(callers, as));
  await t.test("running the gate", () => operating(callers));

  await t.test(
    "only the operations that it calls public need no key",
    async () => {
      for (const { operationId, method, path, security } of OPERATIONS) {
        if (security?.length === 0) {
          await as(undefined)(operationId);
          continue;
        }
        const response = await fetch(
          server.url + path.replace(/\{\w+\}/, "id"),
          { method },
        );
        assert.equal(response.status, 401, operationId);
        await describedAnswer(operationId, response);
      }
    },
  );

  await t.test("a body that is no JSON", async () => {
    const headers = {
      authorization: `Bearer ${KEYS.admin}`,
      "content-type": "application/json",
    };
    for (const { operationId, method, path } of OPERATIONS.filter(
      ({ requestBody }) => requestBody,
    )) {
      const response = await fetch(server.url + path.replace(/\{\w+\}/, "id"), {
        method,
        headers,
        body: "{",
      });
      assert.equal(response.status, 400, operationId);
      await describedAnswer(operationId, response);
    }
  });

  await t.test("nothing in the document is left untried", () =>
    assert.deepEqual(untried(), []),
  );
});
