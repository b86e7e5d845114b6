// Replays a real server's exchanges: the client must send each request and hand on each answer.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { ApiError, createClient } from "governed-tools";
import { recordings } from "../support/makerchecker-recordings.mjs";

const whole = (_, body) => [body];
const byId = (id) => [id];
const both = (id, body) => [id, body];
const none = () => [];

/** For each route, the method that reaches it and its arguments. */
const METHODS = {
  "GET /healthz": ["health", none],
  "GET /readyz": ["ready", none],
  "GET /api/openapi.json": ["openapi", none],
  "POST /api/flows/:/runs": [
    "flows.trigger",
    (name, { input }) => [name, input],
  ],
  "POST /api/flows": ["flows.publish", (_, { definition }) => [definition]],
  "GET /api/flows": ["flows.list", none],
  "GET /api/flows/:": ["flows.get", byId],
  "GET /api/runs": ["runs.list", none],
  "GET /api/runs/:": ["runs.get", byId],
  "GET /api/approvals": ["approvals.list", none],
  "POST /api/approvals/:/decision": [
    "approvals.decide",
    (id, body) => [id, body.decision, body.reason],
  ],
  "GET /api/agents": ["agents.list", none],
  "POST /api/agents": ["agents.create", whole],
  "GET /api/agents/:": ["agents.get", byId],
  "PATCH /api/agents/:": ["agents.update", both],
  "POST /api/agents/:/status": [
    "agents.setStatus",
    (id, { status }) => [id, status],
  ],
  "GET /api/roles": ["roles.list", none],
  "POST /api/roles": ["roles.create", whole],
  "GET /api/roles/:": ["roles.get", byId],
  "GET /api/skills": ["skills.list", none],
  "POST /api/skills": ["skills.publish", whole],
  "GET /api/skills/:": ["skills.get", byId],
  "POST /api/skills/:/deprecate": ["skills.deprecate", byId],
  "POST /api/grants": ["grants.create", whole],
  "POST /api/grants/:/revoke": ["grants.revoke", byId],
  "POST /api/sod-constraints": ["sod.create", whole],
  "POST /api/sod-constraints/:/revoke": ["sod.revoke", byId],
  "GET /api/audit/verify": ["audit.verify", none],
  "POST /api/proxy/sessions": ["proxy.openSession", whole],
  "POST /api/proxy/sessions/:/check": ["proxy.check", both],
  "POST /api/proxy/sessions/:/record": ["proxy.record", both],
  "POST /api/proxy/sessions/:/close": ["proxy.closeSession", byId],
  "GET /api/proxy/sessions/:": ["proxy.getSession", byId],
  "POST /api/triggers": ["triggers.create", whole],
  "PATCH /api/triggers/:": ["triggers.update", both],
  "GET /api/triggers": ["triggers.list", none],
  "POST /api/webhook-endpoints": ["webhookEndpoints.create", whole],
  "GET /api/webhook-endpoints": ["webhookEndpoints.list", none],
  "GET /api/reports/access-review": ["reports.accessReview", none],
};

/** Steps, by index, whose request no client method makes. */
const UNSENDABLE = {
  "no such route, or one that always answers 405": {
    "admin-routes": [22, 23, 24, 49],
    "errors-auth-validation": [10, 11, 12],
  },
  "a field that the method leaves out": {
    "errors-auth-validation": [22],
    "flow-validation": [14],
  },
  "a body that JSON.stringify does not write": {
    "errors-auth-validation": [33, 34, 35, 40, 42],
  },
  "a trigger with no body, where the official SDK sends {}": {
    "flow-validation": [15],
  },
  "a browser's preflight": { "rate-limit-cors": [2] },
};

function callFor(step, body) {
  if (step.sdk) return [step.sdk.method, step.sdk.args];
  for (const [route, [method, argumentsOf]] of Object.entries(METHODS)) {
    const match = new RegExp(`^${route.replace(":", "([^/]+)")}$`).exec(
      `${step.method} ${step.path}`,
    );
    if (match) return [method, argumentsOf(match[1], body)];
  }
  assert.fail(`no method for ${step.method} ${step.path}`);
}

async function replay(step) {
  const body = step.rawBody ? JSON.parse(step.rawBody) : step.body;
  const sent = [];
  const fetch = async (...request) => {
    sent.push(request);
    return Response.json(step.response, {
      status: step.status,
      headers: step.headers,
    });
  };
  const apiKey = step.as === "none" ? undefined : `mk_${step.as}`;
  const client = createClient({
    baseUrl: "http://server.test",
    apiKey,
    fetch,
    retries: 0,
  });
  const [method, args] = callFor(step, body);
  const result = await method
    .split(".")
    .reduce(
      (owner, name) => owner[name],
      client,
    )(...args)
    .catch((error) => error);

  const headers = {
    ...(apiKey && { authorization: `Bearer ${apiKey}` }),
    ...(body && { "content-type": "application/json" }),
    // A check's random claim, which the server ignores.
    ...(method === "proxy.check" && {
      "idempotency-key": sent[0][1].headers["idempotency-key"],
    }),
  };
  const init = {
    method: step.method,
    headers,
    ...(body && { body: JSON.stringify(body) }),
  };
  assert.deepEqual(sent, [[`http://server.test${step.path}`, init]]);
  if (step.status < 300) return assert.deepEqual(result, step.response);
  assert.ok(result instanceof ApiError);
  assert.deepEqual(
    [result.status, result.body],
    [step.status, JSON.stringify(step.response)],
  );
}

describe("the client replays the server's recordings", () => {
  for (const { name, steps } of recordings) {
    const unsendable = Object.values(UNSENDABLE).flatMap(
      (byRecording) => byRecording[name] ?? [],
    );
    test(name, async () => {
      for (const [index, step] of steps.entries()) {
        if (unsendable.includes(index)) continue;
        await replay(step).catch((cause) =>
          Promise.reject(new Error(`step ${index}`, { cause })),
        );
      }
    });
  }

  test("the recordings use all 25 methods of the official SDK", () => {
    const used = recordings.flatMap(({ steps }) =>
      steps.flatMap(({ sdk }) => sdk?.method ?? []),
    );
    assert.equal(new Set(used).size, 25);
  });
});
