// A client learns from one header that its server is a gate, so no answer may lack it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { gateWorkspace, KEYS, POLICY, USERS } from "../support/command.mjs";

const HEADER = "governed-tools-gate";
const headers = {
  authorization: `Bearer ${KEYS.admin}`,
  "content-type": "application/json",
};

const REQUESTS = [
  [200, "/healthz", { method: "HEAD" }],
  [
    201,
    "/api/proxy/sessions",
    { method: "POST", headers, body: '{"label":"a"}' },
  ],
  [200, "/api/gate/export", { headers }],
  [200, "/metrics", { headers }],
  [400, "/api/proxy/sessions", { method: "POST", headers, body: "{" }],
  [400, "/v1/payment-requests", { method: "POST", headers, body: "{" }],
  [401, "/api/agents", {}],
  [404, "/api/nothing", { headers }],
  [404, "/v1/nothing", {}],
  [404, "/nothing", {}],
  [405, "/v1/payment-requests", {}],
  [501, "/api/flows/a/b/c", { headers }],
];

async function assertEachSaysSo(send) {
  for (const [status, path, init] of REQUESTS) {
    const response = await send(path, init);
    await response.arrayBuffer();
    assert.deepEqual(
      [response.status, response.headers.get(HEADER)],
      [status, "1"],
      path,
    );
  }
}

test("each answer of gate.fetch says that it is a gate's, also once the gate is closed", async () => {
  const gate = createGate({ policy: POLICY, users: USERS });
  await assertEachSaysSo(gate.fetch);
  gate.close();
  const refused = await gate.fetch("/api/agents", { headers });
  assert.deepEqual([refused.status, refused.headers.get(HEADER)], [503, "1"]);
});

test("each answer of serve says so, and a listed origin may read that", async (t) => {
  const origin = "https://app.example.com";
  const { url } = await gateWorkspace(t, {
    serve: { allowedOrigins: [origin] },
  }).serve();
  await assertEachSaysSo((path, init) => fetch(url + path, init));

  const [noPath] = await once(
    request(url, { method: "OPTIONS", path: "*" }).end(),
    "response",
  );
  assert.deepEqual(
    [noPath.resume().statusCode, noPath.headers[HEADER]],
    [400, "1"],
  );
  const fromPage = await fetch(`${url}/api/agents`, { headers: { origin } });
  assert.ok(
    fromPage.headers
      .get("access-control-expose-headers")
      .split(", ")
      .includes(HEADER),
  );
});
