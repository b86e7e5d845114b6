// `rateLimit`: whom it refuses and how, and what it never refuses.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient, createGate, governedTool } from "governed-tools";
import { gateWorkspace, KEYS, sha256 } from "../support/command.mjs";
import {
  eventsOf,
  office,
  officePayments,
  paymentOf,
  revealedEventsOf,
} from "../support/gate.mjs";
import { get, inParallel, post } from "../support/gate-requests.mjs";

const MIB = 2 ** 20;
const PAYMENTS = "/v1/payment-requests";

/** The office's clock stands still, so nothing that has been used comes back until a test moves it. */
async function limited(rateLimit, options) {
  const desk = await office({ rateLimit, ...options });
  const send = (action, body) =>
    post(
      desk.gate,
      "runner",
      `/api/proxy/sessions/${desk.sessionId}/${action}`,
      body,
    );
  const check = (more) =>
    send("check", { agentName: "bot", skillRef: "read@1", ...more });
  const allow = async (more) => (await (await check(more)).json()).checkId;
  return { ...desk, check, allow, record: (body) => send("record", body) };
}

const statusesOf = (responses) => responses.map(({ status }) => status).sort();
const records = (gate) => revealedEventsOf(gate, "proxy.result.recorded");

describe("past the limit", () => {
  test("a request gets 429 with the time to wait, writes nothing, and passes after that time", async () => {
    const { gate, clock, check } = await limited({ requestsPerSecond: 3 });
    assert.deepEqual(
      statusesOf(await inParallel(5, () => check())),
      [200, 200, 200, 429, 429],
    );
    const [before, refused] = [eventsOf(gate).length, await check()];
    assert.equal(refused.headers.get("retry-after"), "1");
    assert.deepEqual(await refused.json(), {
      error:
        "this user is past the gate's rateLimit.requestsPerSecond; try again in 1 s",
      code: "rate_limited",
    });
    for (const path of ["/api/gate/calls", "/api/gate/export", "/metrics"])
      assert.equal((await get(gate, "runner", path)).status, 429, path);
    assert.equal(eventsOf(gate).length, before);
    clock.now += 1_000;
    assert.equal((await check()).status, 200);
  });

  test("large denied checks stop, also when they come at once and while the gate is frozen", async () => {
    const { gate, clock, admin, check } = await limited({
      bytesPerMinute: MIB,
    });
    await admin.gate.freeze("a drill");
    const large = () => check({ input: { text: "x".repeat(0.75 * MIB) } });
    assert.deepEqual(
      statusesOf(await inParallel(4, large)),
      [200, 200, 429, 429],
    );
    assert.equal((await get(gate, "runner", "/api/gate/sessions")).status, 200);
    assert.equal((await large()).headers.get("retry-after"), "31");
    clock.now += 31_000;
    assert.equal((await large()).status, 200);
  });

  test("other users and clients in process go on, and a second key of the same user does not", async () => {
    const { gate, admin, runner, check } = await limited({
      requestsPerSecond: 1,
    });
    const { apiKey } = await admin.users.issueKey("runner@example.test");
    await check();
    const withSecondKey = { headers: { authorization: `Bearer ${apiKey}` } };
    assert.equal(
      (await gate.fetch("/api/gate/calls", withSecondKey)).status,
      429,
    );
    assert.equal((await get(gate, "first", "/api/gate/calls")).status, 200);
    assert.equal((await runner.gate.calls()).items.length, 1);
  });

  test("a revoked key cannot use up what its user's next key needs", async () => {
    const { gate, admin, clock } = await limited({ requestsPerSecond: 3 });
    const { apiKey, keyId } = await admin.users.issueKey("runner@example.test");
    const junk = () =>
      post(gate, "", "/api/proxy/sessions", "{", {
        authorization: `Bearer ${apiKey}`,
      });
    assert.equal((await junk()).status, 400);
    await admin.users.revokeKey("runner@example.test", keyId);
    clock.now += 1_000;
    for (let count = 0; count < 5; count++)
      assert.equal((await junk()).status, 401);
    assert.equal((await get(gate, "runner", "/api/gate/calls")).status, 200);
  });

  test("an administrator can still freeze the gate and revoke a key, and nobody else gains by asking", async () => {
    const { gate, admin } = await limited({
      requestsPerSecond: 1,
      bytesPerMinute: 1,
    });
    const email = "admin@example.test";
    const { keyId } = await admin.users.issueKey(email);
    for (const user of ["admin", "plain"])
      await post(gate, user, "/api/proxy/sessions", { label: "all of it" });
    const reason = { reason: "a key has leaked" };
    assert.equal(
      (await post(gate, "admin", "/api/gate/freeze", reason)).status,
      200,
    );
    assert.equal(
      (
        await post(gate, "admin", "/api/gate/users/revoke-key", {
          email,
          keyId,
        })
      ).status,
      200,
    );
    assert.equal(
      (await (await get(gate, "admin", "/api/gate/status")).json()).frozen
        .reason,
      reason.reason,
    );
    assert.equal(
      (await post(gate, "admin", "/api/gate/unfreeze", reason)).status,
      429,
    );
    assert.equal(
      (await post(gate, "plain", "/api/gate/freeze", reason)).status,
      429,
    );
  });
});

describe("a record", () => {
  test("of an allowed call is taken whole, with the look-ups before it, and later checks pay for it", async () => {
    const { gate, clock, sessionId, allow, check, record } = await limited({
      requestsPerSecond: 1,
      bytesPerMinute: 10_000,
    });
    const [checkId, output] = [
      await allow({ callRef: "mine" }),
      "x".repeat(100_000),
    ];
    const found = await get(
      gate,
      "runner",
      "/api/gate/calls?callRef=mine&outcome=unrecorded&limit=1",
    );
    assert.equal((await found.json()).items[0].id, checkId);
    const isRecorded = async () =>
      (
        await (
          await get(
            gate,
            "runner",
            `/api/proxy/sessions/${sessionId}?checkId=${checkId}`,
          )
        ).json()
      ).recorded;
    assert.equal(await isRecorded(), false);
    assert.equal((await record({ checkId, output })).status, 200);
    assert.deepEqual(
      [await isRecorded(), records(gate)[0].payload.output],
      [true, output],
    );
    clock.now += 60_000;
    assert.match((await (await check()).json()).error, /bytesPerMinute/);
  });

  test("is taken once: repeats, and records of no allowed call, are refused", async () => {
    const { gate, runner, allow, record, check } = await limited({
      requestsPerSecond: 2,
    });
    const checkId = await allow();
    await check({ skillRef: "unknown@1" });
    const [denied] = (await runner.gate.calls({ outcome: "denied" })).items;
    const statuses = statusesOf(
      await inParallel(16, () => record({ checkId, output: "again" })),
    );
    assert.deepEqual(statuses, [200, ...Array(15).fill(429)]);
    for (const other of [checkId, denied.id, crypto.randomUUID(), "", 7])
      assert.equal((await record({ checkId: other })).status, 429, other);
    assert.equal(records(gate).length, 1);
  });

  test("keeps its outcome, but not its bulk, once saved-up allows have written 1 GiB past the limit", async () => {
    // The chain is spared the gibibyte, and only the last two payloads are kept.
    let isKept = false;
    const redact = (payload) => (isKept ? payload : {});
    const { gate, runner, sessionId, record } = await limited(
      { bytesPerMinute: 1 },
      { redact },
    );
    const allowed = () =>
      runner.proxy.check(sessionId, { agentName: "bot", skillRef: "read@1" });
    for (let count = 0; count < 1_025; count++) {
      const { checkId } = await allowed();
      assert.equal(
        (await record(JSON.stringify({ checkId }).padEnd(MIB))).status,
        200,
      );
    }
    isKept = true;
    const [long, failed, short] = await inParallel(3, allowed);
    const text = "x".repeat(2_000);
    await record({ checkId: long.checkId, output: text });
    await record({ checkId: failed.checkId, error: text });
    await record({ checkId: short.checkId, output: "short" });
    const [first, second, third] = records(gate)
      .slice(-3)
      .map(({ payload }) => payload);
    assert.deepEqual(
      [
        first.output.unrecorded,
        first.output.sha256,
        second.error.bytes,
        third.output,
      ],
      [true, sha256(JSON.stringify(text)), 2_002, "short"],
    );
    assert.equal(
      (await runner.gate.calls({ outcome: "failed" })).items[0].id,
      failed.checkId,
    );

    const { checkId } = await allowed();
    assert.equal(
      (await record({ checkId, output: "done", answers: [text] })).status,
      200,
    );
    const { output, privateSha256 } = records(gate).at(-1).payload;
    assert.deepEqual([output, typeof privateSha256], ["done", "string"]);
  });
});

test("past the limit a new payment gets a problem document, and the repeat of an allowed one its answer", async () => {
  const { gate } = await limited(
    { requestsPerSecond: 2 },
    { payments: officePayments() },
  );
  const pay = (payment) =>
    post(gate, "runner", PAYMENTS, payment, {
      "idempotency-key": `the-key-of-${payment.nonce}`,
    });
  const [allowed, held] = [paymentOf("1"), paymentOf("5")];
  const answer = await (await pay(allowed)).json();
  assert.equal((await (await pay(held)).json()).decision, "requires_human");
  const before = eventsOf(gate).length;
  for (const payment of [
    paymentOf("1"),
    held,
    { ...allowed, task_id: "another" },
  ]) {
    const refused = await pay(payment);
    assert.deepEqual(
      [
        refused.status,
        refused.headers.get("retry-after"),
        (await refused.json()).code,
      ],
      [429, "1", "rate_limited"],
    );
  }
  assert.deepEqual(await (await pay(allowed)).json(), answer);
  assert.equal(eventsOf(gate).length, before);
});

test("our client waits out a 429, so each call runs once and has one record", async () => {
  const { gate, sessionId } = await limited(
    { requestsPerSecond: 3 },
    { now: Date.now },
  );
  const client = createClient({
    baseUrl: "http://gate.invalid",
    apiKey: "key-runner",
    fetch: gate.fetch,
  });
  let runs = 0;
  const tool = governedTool(client, sessionId, "bot", "read@1", () => ++runs);
  await inParallel(5, () => tool({}));
  await client.flush();
  assert.deepEqual([runs, records(gate).length], [5, 5]);
});

describe("the option", () => {
  test("must hold whole numbers from 1, under its two names", () => {
    for (const [rateLimit, message] of [
      [{ requestsPerSecond: 0 }, /rateLimit\.requestsPerSecond.*at least 1/],
      [{ bytesPerMinute: "1MB" }, /rateLimit\.bytesPerMinute.*at least 1/],
      [{ requestsPerMinute: 5 }, /requestsPerSecond/],
    ]) {
      assert.throws(() => createGate({ rateLimit }), {
        code: "invalid_option",
        message,
      });
    }
  });

  test("is off in code, and `{}` gives the defaults", async () => {
    for (const [rateLimit, refused] of [
      [undefined, 0],
      [{}, 1],
    ]) {
      const { gate } = await limited(rateLimit);
      const responses = await inParallel(1_001, () =>
        get(gate, "runner", "/api/gate/sessions/none/events"),
      );
      assert.equal(
        responses.filter(({ status }) => status === 429).length,
        refused,
      );
    }
  });

  test("is on in serve, and a reload changes it", async (t) => {
    const space = gateWorkspace(t);
    const server = await space.serve();
    const headers = {
      authorization: `Bearer ${KEYS.agent}`,
      "content-type": "application/json",
    };
    const body = "x".repeat(MIB);
    const send = async () => {
      const response = await fetch(`${server.url}/api/proxy/sessions`, {
        method: "POST",
        headers,
        body,
      });
      await response.text();
      return response.status;
    };
    let sent = 0;
    while (sent < 2_000 && (await send()) === 400) sent++;
    assert.ok(sent >= 256 && sent < 2_000, `${sent} MiB were taken`);
    space.write("governed-tools.json", {
      ...space.config,
      rateLimit: { bytesPerMinute: 2 ** 40 },
    });
    assert.match(await server.reload(), /Reloaded/);
    for (let count = 0; count < 10; count++) assert.equal(await send(), 400);
  });
});
