// What one user may hold at /mcp, and what becomes of it when they leave or lose their key.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { node } from "../../../scripts/tools.mjs";
import { exits, gateWorkspace, KEYS } from "../../support/command.mjs";
import {
  mapped,
  odd,
  POLICY,
  responseIn,
  serveGateway,
} from "./gateway-harness.mjs";
import { noted, until } from "./harness.mjs";
import { saying, serveScript, textOf } from "./scripted-server.mjs";

const it = (name, body) => test(name, { timeout: 120_000 }, body);
const LISTEN = [
  "subscriptions/listen",
  { notifications: { toolsListChanged: true } },
];
const UNHURRIED = { rateLimit: { requestsPerSecond: 1_000_000 } };
const hang = (id) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name: "hang" },
});
const ping = { jsonrpc: "2.0", id: "ping", method: "ping" };
const hanging = (gateway) => noted(gateway.space.path("."), "ran").length;

/** A host that begins with `initialize`. Gives a function that sends a message, or without one opens a stream. */
async function olderHost(gateway, key = KEYS.agent) {
  const headers = {
    "content-type": "application/json",
    authorization: `Bearer ${key}`,
  };
  const send = (message, options) =>
    fetch(`${gateway.url}/mcp`, {
      headers,
      ...(message && { method: "POST", body: JSON.stringify(message) }),
      ...options,
    });
  const opened = await send({
    jsonrpc: "2.0",
    id: 0,
    method: "initialize",
    params: {},
  });
  headers["mcp-session-id"] = opened.headers.get("mcp-session-id");
  return Object.assign(send, { session: headers["mcp-session-id"] });
}

/** A POST as it goes over a socket. */
function rawPost(message, session) {
  const body = JSON.stringify(message);
  const headers = [
    `authorization: Bearer ${KEYS.agent}`,
    `mcp-session-id: ${session}`,
    "content-type: application/json",
    `content-length: ${body.length}`,
  ];
  return `POST /mcp HTTP/1.1\r\nhost: gate\r\n${headers.join("\r\n")}\r\n\r\n${body}`;
}

function assertTooMany(answer) {
  assert.equal(answer.status, 429);
  assert.match(answer.headers.get("retry-after"), /^\d+$/);
}

it("a user has 200 streams, of either protocol, and another user has their own", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const send = await olderHost(gateway);
  const streams = [];
  for (let count = 0; count < 100; count++)
    streams.push(await send(), await gateway.post(...LISTEN));
  assert.ok(streams.every(({ status }) => status === 200));
  assertTooMany(await send());
  const refused = await gateway.post(...LISTEN);
  assertTooMany(refused);
  assert.deepEqual((await refused.json()).error.data, { code: "rate_limited" });
  assert.equal(
    (await gateway.post(...LISTEN, { key: KEYS.admin })).status,
    200,
  );
  assert.match(
    await textOf(gateway.post("tools/call", { name: "echo" })),
    /tools\/call/,
  );

  // The end of a connection ends its streams.
  await send(undefined, { method: "DELETE" });
  await streams[0].text();
  assert.equal((await gateway.post(...LISTEN)).status, 200);
});

it("a user has 1,000 requests over all connections, hung up or not, and can still cancel", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } }, UNHURRIED);
  const [first, second] = [await olderHost(gateway), await olderHost(gateway)];
  const hangUp = new AbortController();
  const calls = Array.from({ length: 1_000 }, (_, index) => hang(index));
  assert.equal((await first([...calls, ping])).status, 400);
  const left = [
    first(calls.slice(1), { signal: hangUp.signal }),
    first(calls[0], { signal: hangUp.signal }),
  ];
  await until(() => hanging(gateway) === 1_000);
  hangUp.abort();
  await Promise.allSettled(left);
  assertTooMany(await second(ping));
  assert.equal(
    (await (await olderHost(gateway, KEYS.admin))(ping)).status,
    200,
  );
  const cancel = {
    jsonrpc: "2.0",
    method: "notifications/cancelled",
    params: { requestId: 0 },
  };
  assert.equal((await first(cancel)).status, 202);
  await until(async () => (await second(ping)).status === 200);
});

it("a call whose older host has hung up is cancelled in the end, and recorded", async (t) => {
  const server = await serveScript(
    t,
    ({ method }) => method === "tools/call" || undefined,
  );
  const env = {
    NODE_OPTIONS: `--import=${new URL("short-waits.mjs", import.meta.url)}`,
  };
  const gateway = await serveGateway(
    t,
    { servers: { slow: { url: server.url, tools: mapped(["hang"]) } } },
    { env },
  );
  const hangUp = new AbortController();
  const call = (await olderHost(gateway))(hang(1), { signal: hangUp.signal });
  await until(() => server.callsSeen().length > 0);
  hangUp.abort();
  await Promise.allSettled([call]);
  const { error } = await until(async () =>
    (await gateway.calls()).find(({ outcome }) => outcome === "failed"),
  );
  assert.match(error.message, /^the client has left; .*may have done the work/);
  await until(() =>
    server.seen.some(({ method }) => method === "notifications/cancelled"),
  );
});

it("the bodies of a user's open calls count against their share, between rounds too", async (t) => {
  const inputRequests = {
    sure: { method: "elicitation/create", params: { message: "Sure?" } },
  };
  const script = ({ method, params }) =>
    method === "tools/call" && !params.inputResponses
      ? { resultType: "input_required", inputRequests }
      : undefined;
  const { url } = await serveScript(t, script, { isModern: true });
  const gateway = await serveGateway(t, {
    servers: { asking: { url, tools: mapped(["work"]) } },
  });
  const large = (key) =>
    gateway.post(
      "tools/call",
      { name: "work", padding: "x".repeat(9 * 2 ** 20) },
      { key },
    );
  const waiting = [];
  for (let count = 0; count < 3; count++)
    waiting.push((await responseIn(large())).result.requestState);
  assertTooMany(await large());
  assert.equal((await large(KEYS.admin)).status, 200);
  const answer = {
    name: "work",
    requestState: waiting[0],
    inputResponses: { sure: { action: "accept" } },
  };
  assert.equal(await textOf(gateway.post("tools/call", answer)), "done");
  assert.equal((await large()).status, 200);
});

it("a user's unread results are bounded, and their room comes back when the host hangs up", async (t) => {
  const rateLimit = { bytesPerMinute: 2 ** 40 };
  const gateway = await serveGateway(
    t,
    { servers: { odd: odd() } },
    { rateLimit },
  );
  const send = await olderHost(gateway);
  const params = { name: "large", arguments: { bytes: 10_000_000 } };
  const batch = Array.from({ length: 29 }, (_, id) => ({
    ...hang(id),
    params,
  }));
  const socket = connect(new URL(gateway.url).port, "127.0.0.1").pause();
  t.after(() => socket.destroy());
  socket.write(rawPost(batch, send.session));
  const succeeded = async () =>
    (await gateway.calls()).filter(({ outcome }) => outcome === "succeeded");
  await until(async () => (await succeeded()).length === batch.length);
  assertTooMany(await send(ping));
  const cancel = {
    jsonrpc: "2.0",
    method: "notifications/cancelled",
    params: { requestId: 0 },
  };
  assert.equal((await send(cancel)).status, 202);
  assert.equal(
    (await textOf(gateway.post("tools/call", params, { key: KEYS.admin })))
      .length,
    10_000_000,
  );
  await once(socket.destroy(), "close");
  await until(async () => (await send(ping)).status === 200);

  const responses = await responseIn(send(batch));
  const dropped = responses.filter(({ error }) => error);
  assert.equal(dropped.length, 2);
  assert.match(
    dropped[0].error.message,
    /was carried out, but its result was dropped/,
  );
  await until(async () => (await send(ping)).status === 200);
});

// Node 24 tells an answer that waits behind another when their connection ends, and Node 20 does not.
it("pipelined streams end with their connection, and hold up no shutdown", async (t) => {
  const space = gateWorkspace(t, {
    policy: POLICY,
    mcp: { agent: "bot", servers: { odd: odd() } },
  });
  const gateway = await space.serve(["--memory"], { node: node(20) });
  const send = await olderHost(gateway);
  const head = `GET /mcp HTTP/1.1\r\nhost: gate\r\nauthorization: Bearer ${KEYS.agent}`;
  const socket = connect(new URL(gateway.url).port, "127.0.0.1");
  socket.write(
    `${head}\r\nmcp-session-id: ${send.session}\r\n\r\n`.repeat(200),
  );
  await once(socket, "data");
  assertTooMany(await send());
  socket.destroy();
  const streams = [
    await until(() => send().then((answer) => answer.ok && answer)),
  ];
  while (streams.length < 200) streams.push(await send());
  assert.ok(streams.every(({ ok }) => ok));
  exits(0, await gateway.stop());
});

it("large calls that come at once all reach a server that is reading", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const call = {
    name: "large",
    arguments: { bytes: 7, padding: "x".repeat(900_000) },
  };
  const texts = await Promise.all(
    Array.from({ length: 60 }, () => textOf(gateway.post("tools/call", call))),
  );
  assert.deepEqual(new Set(texts), new Set(['"id":0,']));
});

it("the rate limit covers /mcp, and an allowed call keeps its record", async (t) => {
  const rateLimit = { requestsPerSecond: 1 };
  const gateway = await serveGateway(
    t,
    { servers: { odd: odd() } },
    { rateLimit },
  );
  const answers = await Promise.all(
    Array.from({ length: 40 }, () =>
      gateway.post("tools/call", { name: "echo" }),
    ),
  );
  const passed = answers.filter(({ status }) => status === 200);
  assertTooMany(answers.find(({ status }) => status !== 200));
  await Promise.all(passed.map((answer) => answer.text()));
  assert.deepEqual(
    (await gateway.calls()).map(({ outcome }) => outcome),
    passed.map(() => "succeeded"),
  );
});

it("a revoked key's streams end and hear no result, and the user's other key goes on", async (t) => {
  const held = Promise.withResolvers();
  const server = await serveScript(t, ({ method }) =>
    method === "tools/call" ? held.promise : undefined,
  );
  const gateway = await serveGateway(t, {
    servers: { slow: { url: server.url, tools: mapped(["work"]) } },
  });
  const { users } = gateway.client(KEYS.admin);
  const { apiKey: key, keyId } = await users.issueKey("agent@example.com");
  const streams = [
    await gateway.post(...LISTEN, { key }),
    await (await olderHost(gateway, key))(),
  ];
  const [revoked, other] = [key, KEYS.agent].map((key) =>
    gateway.post("tools/call", { name: "work" }, { key }),
  );
  await until(() => server.callsSeen().length === 2);
  await users.revokeKey("agent@example.com", keyId);
  for (const answer of [...streams, revoked])
    assert.match((await responseIn(answer)).error.message, /no longer works/);
  held.resolve(saying("secret"));
  assert.equal(await textOf(other), "secret");
  await until(async () =>
    (await gateway.calls()).every(({ outcome }) => outcome === "succeeded"),
  );
});

it("a removed user's streams end, and one made again has new servers and a new session", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const { users } = gateway.client(KEYS.admin);
  const email = "temp@example.com";
  const hire = async () => {
    await users.create({ email });
    const { apiKey: key } = await users.issueKey(email);
    await textOf(gateway.post("tools/call", { name: "echo" }, { key }));
    return key;
  };
  const stream = await gateway.post(...LISTEN, { key: await hire() });
  await users.remove(email);
  assert.match((await responseIn(stream)).error.message, /no longer works/);
  await hire();
  const [before, after] = await gateway.calls();
  assert.notEqual(before.sessionId, after.sessionId);
  assert.equal(noted(gateway.space.path("."), "pid").length, 2);
});

it("an approver's key starts no server", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  assert.equal(
    (await gateway.post("tools/list", {}, { key: KEYS.approver })).status,
    403,
  );
  assert.deepEqual(noted(gateway.space.path("."), "pid"), []);
});
