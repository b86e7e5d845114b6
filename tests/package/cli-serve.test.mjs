import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import { node } from "../../scripts/tools.mjs";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  signingKeys,
} from "../support/command.mjs";
import { cappedPolicy, keeperHubFor, payment } from "../support/payments.mjs";

const MIB = 1 << 20;
const AS_AGENT = {
  authorization: `Bearer ${KEYS.agent}`,
  "content-type": "application/json",
};
const payer = (endpoint) =>
  new SBO3LClient({ endpoint, auth: { kind: "bearer", token: KEYS.agent } });

test("serve listens on loopback, and only health routes and the console need no key", async (t) => {
  const { url, stop } = await gateWorkspace(t).serve();
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  for (const path of ["/healthz", "/v1/health", "/"])
    assert.equal((await fetch(url + path)).status, 200, path);
  for (const headers of [{}, { authorization: "Bearer mk_wrong" }]) {
    for (const path of ["/api/agents", "/api/approvals", "/api/gate/export"]) {
      assert.equal((await fetch(url + path, { headers })).status, 401, path);
    }
    const init = {
      method: "POST",
      headers: { ...headers, "content-type": "application/json" },
    };
    assert.equal(
      (
        await fetch(`${url}/v1/payment-requests`, {
          ...init,
          body: JSON.stringify(payment()),
        })
      ).status,
      401,
    );
  }
  assert.equal(exits(0, await stop()).stderr, "");
});

test("the console comes with a strict policy, and no other file is served", async (t) => {
  const { url } = await gateWorkspace(t).serve();
  const types = {
    "/": /^text\/html/,
    "/console/main.js": /^text\/javascript/,
    "/console/style.css": /^text\/css/,
  };
  for (const [path, type] of Object.entries(types)) {
    const { headers } = await fetch(url + path);
    assert.match(headers.get("content-type"), type);
    assert.match(
      headers.get("content-security-policy"),
      /^default-src 'none'; .*frame-ancestors 'none'/,
    );
    assert.doesNotMatch(headers.get("content-security-policy"), /'unsafe-/);
    assert.deepEqual(
      [headers.get("x-frame-options"), headers.get("x-content-type-options")],
      ["DENY", "nosniff"],
    );
  }
  for (const path of [
    "/console/../cli.js",
    "/console/..%2fcli.js",
    "/key.pem",
    "//console/main.js",
  ]) {
    const [response] = await once(
      request(url, { path, headers: AS_AGENT }).end(),
      "response",
    );
    assert.equal(response.resume().statusCode, 404, path);
  }
});

test("CORS admits the listed origins only, and lets them read the approval's id", async (t) => {
  const origin = "https://app.example.com";
  const { url } = await gateWorkspace(t, {
    serve: { allowedOrigins: [origin] },
    payments: cappedPolicy("10"),
  }).serve();
  const preflight = (base, from) =>
    fetch(`${base}/v1/payment-requests`, {
      method: "OPTIONS",
      headers: { origin: from, "access-control-request-method": "POST" },
    });
  const allowed = await preflight(url, origin);
  assert.deepEqual(
    [allowed.status, allowed.headers.get("access-control-allow-origin")],
    [204, origin],
  );
  assert.match(
    allowed.headers.get("access-control-allow-headers"),
    /authorization.*idempotency-key/,
  );
  for (const other of [
    `${origin}.example.net`,
    "http://app.example.com",
    "null",
  ]) {
    assert.equal(
      (await preflight(url, other)).headers.get("access-control-allow-origin"),
      null,
    );
  }
  const unlisted = await gateWorkspace(t).serve();
  assert.equal(
    (await preflight(unlisted.url, origin)).headers.get(
      "access-control-allow-origin",
    ),
    null,
  );

  const body = JSON.stringify(payment("5"));
  const { headers } = await fetch(`${url}/v1/payment-requests`, {
    method: "POST",
    headers: { ...AS_AGENT, origin },
    body,
  });
  assert.match(headers.get("x-approval-id"), /^[0-9a-f-]{36}$/);
  assert.match(
    headers.get("access-control-expose-headers"),
    /x-approval-id.*x-check-idempotency.*www-authenticate/,
  );
  assert.equal(headers.get("vary"), "origin");
});

test("a body is refused as soon as it passes the limit, and one at the limit is read", async (t) => {
  const { url, client, stop } = await gateWorkspace(t, {
    payments: cappedPolicy("10"),
  }).serve();
  const routes = [
    ["/api/proxy/sessions", MIB, { label: "large" }, 201],
    ["/v1/payment-requests", 2 * MIB, payment(), 200],
  ];
  for (const [path, limit, value, status] of routes) {
    const post = (size) =>
      fetch(url + path, {
        method: "POST",
        headers: AS_AGENT,
        body: JSON.stringify(value).padEnd(size),
      });
    assert.equal((await post(limit)).status, status);
    assert.equal((await post(limit + 1)).status, 413);
    assert.equal((await post(8 * limit)).status, 413);

    const neverEnded = request(url + path, {
      method: "POST",
      headers: AS_AGENT,
    });
    neverEnded.write(" ".repeat(limit + 1));
    const [response] = await once(neverEnded, "response");
    assert.deepEqual(
      [response.statusCode, response.headers.connection],
      [413, "close"],
    );
    neverEnded.destroy();
  }
  assert.equal((await client(KEYS.agent).health()).status, "ok");
  assert.equal(exits(0, await stop()).stderr, "");
});

test("a caller with no key is refused before its body is asked for or read", async (t) => {
  const { url, stop } = await gateWorkspace(t).serve();
  for (const path of ["/api/proxy/sessions", "/v1/payment-requests"]) {
    for (const asking of [{}, { expect: "100-continue" }]) {
      const headers = {
        "content-type": "application/json",
        "content-length": MIB,
        ...asking,
      };
      const unsent = request(url + path, { method: "POST", headers });
      unsent
        .on("continue", () =>
          unsent.destroy(new Error("the body was asked for")),
        )
        .flushHeaders();
      const [{ statusCode, headers: answered }] = await once(
        unsent,
        "response",
      );
      assert.deepEqual(
        [statusCode, answered.connection, answered["www-authenticate"]],
        [401, "close", "Bearer"],
      );
      unsent.destroy();
    }
  }
  assert.equal(exits(0, await stop()).stderr, "");
});

test("past 32 MiB of one user in flight a large body is not asked for until there is room, and small ones go on", async (t) => {
  const { url, client, stop } = await gateWorkspace(t).serve(["--memory"]);
  const headers = {
    ...AS_AGENT,
    "content-length": MIB,
    expect: "100-continue",
  };
  const invited = new Set();
  const callers = Array.from({ length: 70 }, () => {
    const caller = request(`${url}/api/proxy/sessions`, {
      method: "POST",
      headers,
    });
    return caller
      .on("error", () => {})
      .on("continue", () => invited.add(caller));
  });
  await t.waitFor(() => assert.ok(invited.size >= 32), { timeout: 20_000 });
  assert.equal(
    (await (await checksBy(client(KEYS.agent)))("read@1")).allowed,
    true,
  );
  assert.equal(invited.size, 32);

  // One that leaves while it waits must not keep its place either.
  const [waiting, ...leaving] = callers.filter(
    (caller) => !invited.has(caller),
  );
  const answered = once(waiting, "response");
  waiting.once("continue", () => waiting.end('{"label":"late"}'.padEnd(MIB)));
  for (const caller of [...leaving, ...invited]) caller.destroy();
  assert.equal((await answered)[0].resume().statusCode, 201);
  assert.equal(exits(0, await stop()).stderr, "");
});

test("health routes and the console answer HEAD, and a repeated key is no key", async (t) => {
  const { url } = await gateWorkspace(t).serve();
  for (const path of [
    "/healthz",
    "/readyz",
    "/v1/health",
    "/v1/healthz",
    "/",
  ]) {
    assert.equal(
      (await fetch(url + path, { method: "HEAD" })).status,
      200,
      path,
    );
  }
  const headers = {
    authorization: [AS_AGENT.authorization, `Bearer ${KEYS.admin}`],
  };
  const [response] = await once(
    request(`${url}/api/agents`, { headers }).end(),
    "response",
  );
  assert.equal(response.resume().statusCode, 401);
});

test("a PEM key whose line breaks became \\n or spaces works from a file and from the environment", async (t) => {
  const { serve, run, write, privateKey, publicKey } = gateWorkspace(t);
  await (await serve()).stop();
  for (const lineBreak of ["\\n", " "]) {
    const flattened = (pem) => pem.replaceAll("\n", lineBreak);
    write("key.pem", flattened(privateKey));
    write("public.pem", flattened(publicKey));
    for (const env of [
      {},
      { GOVERNED_TOOLS_SIGNING_KEY: flattened(privateKey) },
    ]) {
      const input = exits(0, await run(["export"], { env })).stdout;
      assert.match(
        exits(0, await run(["verify", "-", "--key", "public.pem"], { input }))
          .stdout,
        /key pinned/,
      );
    }
  }
});

/** A request that the server has begun, and whose body it awaits. */
async function begun(url, path) {
  const pending = request(url + path, {
    method: "POST",
    headers: { ...AS_AGENT, expect: "100-continue" },
  });
  await once(pending, "continue");
  return pending;
}

test("SIGTERM lets a request under way finish, and the state is there after a restart", async (t) => {
  const { serve, path } = gateWorkspace(t);
  const first = await serve();
  const check = await checksBy(first.client(KEYS.agent));
  const pending = await begun(
    first.url,
    `/api/proxy/sessions/${check.sessionId}/check`,
  );
  const stopped = first.stop();
  await t.waitFor(() => assert.rejects(fetch(`${first.url}/healthz`)), {
    timeout: 30_000,
  });
  const [response] = await once(
    pending.end(
      JSON.stringify({ agentName: "bot", skillRef: "pay@1", input: {} }),
    ),
    "response",
  );
  const { approvalId } = await json(response);
  assert.equal(exits(0, await stopped).stderr, "");
  assert.equal(existsSync(path("gate.db-wal")), false);

  const second = await serve();
  await second.client(KEYS.approver).approvals.decide(approvalId, "approved");
  assert.equal(
    (await check("pay@1", {}, second.client(KEYS.agent))).allowed,
    true,
  );
});

test("a caller that leaves in mid-request disturbs nothing", async (t) => {
  const { url, client, stop } = await gateWorkspace(t).serve();
  const pending = await begun(url, "/api/proxy/sessions");
  pending.on("error", () => {}).write('{"label":', () => pending.destroy());
  await new Promise((resolve) => pending.on("close", resolve));
  assert.deepEqual((await client(KEYS.admin).gate.sessions()).items, []);
  assert.equal(exits(0, await stop()).stderr, "");
});

test("the signing key and KeeperHub's key come from the environment", async (t) => {
  const { hub } = await keeperHubFor(t);
  const keeperhub = { webhookUrl: hub.webhookUrl };
  const { run, serve, privateKey } = gateWorkspace(t, {
    signingKeyFile: undefined,
    payments: cappedPolicy("10"),
    keeperhub,
  });
  assert.match(
    exits(2, await run(["serve"])).stderr,
    /GOVERNED_TOOLS_SIGNING_KEY/,
  );
  const env = { GOVERNED_TOOLS_SIGNING_KEY: privateKey };
  assert.match(
    exits(2, await run(["serve"], { env })).stderr,
    /GOVERNED_TOOLS_KEEPERHUB_TOKEN/,
  );
  env.GOVERNED_TOOLS_KEEPERHUB_TOKEN = hub.token;
  const { receipt } = await payer((await serve([], { env })).url).submit(
    payment(),
  );
  assert.equal(receipt.execution_ref, `kh-${hub.executions[0].id}`);
});

test("a serve that finds its port taken leaves the running gate's policy alone", async (t) => {
  const { run, serve, write, config } = gateWorkspace(t);
  const server = await serve();
  const before = await server.client(KEYS.admin).gate.policy();
  write("governed-tools.json", { ...config, policy: {} });
  assert.match(
    exits(1, await run(["serve", "--port", new URL(server.url).port])).stderr,
    /port is in use/,
  );
  assert.deepEqual(await server.client(KEYS.admin).gate.policy(), before);
});

test("serve says why it cannot start", async (t) => {
  const { run, serve, write, config } = gateWorkspace(t);
  const server = await serve();
  assert.match(
    exits(1, await run(["serve", "--port", new URL(server.url).port])).stderr,
    /port is in use/,
  );
  await server.stop();
  assert.match(
    exits(2, await run(["serve", "--port", "80a"])).stderr,
    /--port must be/,
  );

  write("other.pem", signingKeys().privateKey);
  const cases = [
    [{ signingKeyFile: "other.pem" }, 1, /^error: gate.db: .*key/],
    [{ signingKeyFile: "public.pem" }, 2, /^error: public.pem: /],
    [
      { database: "public.pem" },
      2,
      /cannot open the database public.pem: file is not a database/,
    ],
    [{ database: undefined }, 2, /database: is required.*--memory/],
    [{ users: [] }, 2, /nobody could call/],
  ];
  for (const [changes, code, message] of cases) {
    write("governed-tools.json", { ...config, ...changes });
    assert.match(
      exits(code, await run(["serve", "--port", "0"])).stderr,
      message,
    );
  }
});

test("on Node 20 serve offers --memory, which works and writes no file", async (t) => {
  const { run, serve, path } = gateWorkspace(t);
  const options = { node: node(20) };
  assert.match(
    exits(2, await run(["serve"], options)).stderr,
    /Node 22.13 or later, and this is v20.*--memory/,
  );
  const server = await serve(["--memory"], options);
  assert.equal(
    (await (await checksBy(server.client(KEYS.agent)))("read@1")).allowed,
    true,
  );
  exits(0, await server.stop());
  assert.equal(existsSync(path("gate.db")), false);
});
