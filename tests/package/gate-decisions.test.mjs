// What the recordings of the server cannot show: time, parallel calls, limits, and who may do what.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  applyPolicy,
  createClient,
  createGate,
  governedTool,
} from "governed-tools";
import {
  assertVerifies,
  DAY,
  eventsOf,
  ON_CHAIN,
  office,
  officePolicy,
  refusedWith,
} from "../support/gate.mjs";
import { post } from "../support/gate-requests.mjs";

function withQuota(window, max = 100) {
  const policy = officePolicy();
  policy.roles.clerk.limits.skills["spend@1"].quotas = [
    { key: "usd", field: "amount", max, window },
  ];
  return { policy };
}

const nested = (depth) =>
  JSON.parse(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`);

describe("once", () => {
  test("parallel checks in different sessions never overspend a quota", async () => {
    const { runner, check } = await office();
    const attempt = async () =>
      check(
        "spend@1",
        { amount: 7 },
        (await runner.proxy.openSession({ label: "p" })).session.id,
      );
    const results = await Promise.all(Array.from({ length: 50 }, attempt));
    assert.equal(results.filter((result) => result.allowed).length, 14);
  });

  for (const [window, last, first] of [
    ["day", "2030-01-16T23:59:59.999Z", "2030-01-17T00:00:00Z"],
    ["week", "2030-01-20T23:59:59.999Z", "2030-01-21T00:00:00Z"],
    ["month", "2030-01-31T23:59:59.999Z", "2030-02-01T00:00:00Z"],
  ]) {
    test(`a ${window} quota starts again at ${first}, and not when the clock is set back`, async () => {
      const { clock, check } = await office(withQuota(window));
      assert.equal((await check("spend@1", { amount: 100 })).allowed, true);
      clock.now = Date.parse(last);
      assert.equal((await check("spend@1", { amount: 1 })).code, "limit_quota");
      clock.now = Date.parse(first);
      assert.equal((await check("spend@1", { amount: 100 })).allowed, true);
      clock.now -= 40 * DAY;
      assert.equal((await check("spend@1", { amount: 1 })).code, "limit_quota");
    });
  }

  test("a total follows its agent when the window changes", async () => {
    const { admin, check } = await office(withQuota("session"));
    await check("spend@1", { amount: 60 });
    await applyPolicy(admin, withQuota("lifetime").policy);
    assert.match(
      (await check("spend@1", { amount: 41 })).reason,
      /\(lifetime\) .*used 60 \+ 41 > 100/,
    );
  });

  test("each agent, skill and key has a total of its own", async () => {
    const quotas = ["usd", "eur"].map((key) => ({
      key,
      field: key,
      max: 10,
      window: "day",
    }));
    const limits = { skills: { "a@1": { quotas }, "b@1": { quotas } } };
    const { proxy } = createGate({
      policy: {
        skills: { "a@1": {}, "b@1": {} },
        roles: { clerk: { grants: ["a@1", "b@1"], limits } },
        agents: { one: { role: "clerk" }, two: { role: "clerk" } },
      },
    }).client();
    const { session } = await proxy.openSession({ label: "totals" });
    const isAllowed = async (agentName, skillRef, usd, eur) =>
      (
        await proxy.check(session.id, {
          agentName,
          skillRef,
          input: { usd, eur },
        })
      ).allowed;
    assert.equal(await isAllowed("one", "a@1", 10, 0), true);
    assert.equal(await isAllowed("one", "a@1", 1, 0), false);
    assert.equal(await isAllowed("one", "a@1", 0, 10), true);
    assert.equal(await isAllowed("one", "b@1", 10, 0), true);
    assert.equal(await isAllowed("two", "a@1", 10, 0), true);
  });

  test("a total is summed exactly", async () => {
    const { check } = await office(withQuota("day", 1));
    for (let call = 0; call < 7; call++)
      await check("spend@1", { amount: 0.1 });
    assert.match(
      (await check("spend@1", { amount: 1 })).reason,
      /used 0\.7 \+/,
    );
  });
});

describe("fail closed", () => {
  test("a key with an agents list acts as no other agent", async () => {
    const { runner, sessionId } = await office();
    await assert.rejects(
      runner.proxy.check(sessionId, {
        agentName: "checker",
        skillRef: "read@1",
      }),
      refusedWith(403),
    );
  });

  test("every route but health needs a key", async () => {
    const { gate } = await office();
    const { fetch } = gate;
    for (const path of [
      "/api/roles",
      "/api/approvals",
      "/api/gate/export",
      "/api/flows",
      "/api/nothing",
    ]) {
      assert.equal((await fetch(`http://gate.test${path}`)).status, 401, path);
    }
    for (const path of ["/healthz", "/readyz", "/v1/health", "/v1/healthz"]) {
      assert.equal(
        (await fetch(new Request(`http://gate.test${path}`))).status,
        200,
        path,
      );
    }
  });

  test("only an administrator exports or changes the policy", async () => {
    const { gate, as } = await office();
    const download = (key) =>
      gate.fetch("/api/gate/export", {
        headers: { authorization: `Bearer ${key}` },
      });
    assert.equal((await download("key-first")).status, 403);
    assert.deepEqual(
      (await (await download("key-admin")).json()).events,
      eventsOf(gate),
    );
    await assert.rejects(
      applyPolicy(as("first"), officePolicy()),
      refusedWith(403),
    );
  });

  test("a full gate refuses checks, and still records and exports", async () => {
    const { gate, runner, sessionId, check } = await office({
      memoryLimit: 50_000,
      keep: ON_CHAIN,
    });
    await check("read@1", {
      filler: "x".repeat(50_000 - gate.exportBundle().length - 1_500),
    });
    const { checkId } = await check("read@1", { filler: "x".repeat(3_000) });
    await assert.rejects(check("read@1"), { code: "gate_full" });
    assert.deepEqual(
      await runner.proxy.record(sessionId, { checkId, output: 1 }),
      { ok: true },
    );
    await runner.proxy.closeSession(sessionId);
    await assertVerifies(gate);
  });

  test("a closed gate refuses calls, and still exports", async () => {
    const { gate, check } = await office();
    gate.close();
    gate.close();
    await assert.rejects(check("read@1"), { code: "gate_closed" });
    assert.equal((await gate.fetch("/healthz")).status, 503);
    await assertVerifies(gate);
  });
});

describe("requests", () => {
  const checkOf = (input) =>
    `{"agentName":"bot","skillRef":"read@1","input":${input}}`;
  const ofSize = (bytes) =>
    checkOf(`{"a":"${"x".repeat(bytes - checkOf('{"a":""}').length)}"}`);

  for (const [name, body, status, message] of [
    ["1 MiB", ofSize(2 ** 20), 200, /checkId/],
    ["1 MiB and a byte", ofSize(2 ** 20 + 1), 413, /1 MiB/],
    ["2,000 levels", checkOf(JSON.stringify(nested(2000))), 200, /checkId/],
    ["2,001 levels", checkOf(JSON.stringify(nested(2001))), 400, /too deeply/],
    ["a NUL", checkOf('{"a":"\\u0000"}'), 200, /checkId/],
    [
      "an overflowing number",
      checkOf('{"a":[1e999]}'),
      400,
      /body\/input\/a\/0/,
    ],
    [
      "bytes that are not UTF-8",
      Buffer.from(checkOf('{"a":"\xe9"}'), "latin1"),
      400,
      /UTF-8/,
    ],
    [
      "a number for a name",
      '{"agentName":7,"skillRef":"read@1"}',
      400,
      /agentName/,
    ],
    [
      "a version past 32 bits",
      '{"agentName":"bot","skillRef":"read@2147483648"}',
      400,
      /skillRef/,
    ],
  ]) {
    test(`a check with ${name} gets ${status}`, async () => {
      const { gate, sessionId } = await office();
      const response = await post(
        gate,
        "runner",
        `/api/proxy/sessions/${sessionId}/check`,
        body,
      );
      assert.equal(response.status, status);
      assert.match(await response.text(), message);
      await assertVerifies(gate);
    });
  }

  test("a body without an end is refused at the limit", async () => {
    const { gate, sessionId } = await office();
    const body = new ReadableStream({
      pull: (controller) => controller.enqueue(new Uint8Array(65_536)),
    });
    const headers = {
      authorization: "Bearer key-runner",
      "content-type": "application/json",
    };
    const init = { method: "POST", headers, body, duplex: "half" };
    assert.equal(
      (await gate.fetch(`/api/proxy/sessions/${sessionId}/check`, init)).status,
      413,
    );
  });

  test("of a repeated key, neither value is checked", async () => {
    const { gate, sessionId } = await office();
    const body =
      '{"agentName":"bot","skillRef":"spend@1","input":{"amount":999,"amount":5}}';
    assert.equal(
      (
        await post(
          gate,
          "runner",
          `/api/proxy/sessions/${sessionId}/check`,
          body,
        )
      ).status,
      400,
    );
    assert.equal(eventsOf(gate).at(-1).event_type, "proxy.session.opened");
  });

  test("flows need a server", async () => {
    await assert.rejects(
      createGate().client().flows.trigger("x"),
      refusedWith(501, /MakerChecker server/),
    );
  });

  test("a record finds its check however long ago that was", async () => {
    const { runner, sessionId, check } = await office();
    const { checkId } = await check("spend@1", { amount: 1 });
    for (let call = 0; call < 600; call++) await check("read@1");
    await runner.proxy.record(sessionId, { checkId, output: "late" });
    const { auditEvents } = await runner.proxy.getSession(sessionId);
    assert.deepEqual(auditEvents.at(-1).payload, {
      sessionId,
      checkId,
      skillRef: "spend@1",
      output: "late",
    });
    const forged = `${checkId[0] === "0" ? "1" : "0"}${checkId.slice(1)}`;
    await assert.rejects(
      runner.proxy.record(sessionId, { checkId: forged }),
      refusedWith(404),
    );
  });
});

describe("anyone can check", () => {
  test("awkward payloads verify with the official verifier, as text and as a stream", async () => {
    const { gate, sessionId } = await office();
    const client = createClient({
      baseUrl: "http://gate.test",
      apiKey: "key-runner",
      fetch: gate.fetch,
    });
    const echo = governedTool(
      client,
      sessionId,
      "bot",
      "read@1",
      (input) => input,
    );
    await echo({
      "😀": 1,
      "\ufb33": 2,
      10: 3,
      9: 4,
      big: 1e21,
      zero: -0,
      tiny: 1e-7,
      text: '"\\\n\u2028\u007f',
    });
    await echo(nested(200));
    await assertVerifies(gate);
    assert.equal(
      await new Response(gate.exportStream()).text(),
      gate.exportBundle(),
    );
    assert.equal(
      (await client.audit.verify()).headHash,
      eventsOf(gate).at(-1).hash,
    );
  });

  test("an export is the chain as it was when it began", async () => {
    const { gate, check } = await office();
    for (let call = 0; call < 100; call++) await check("read@1");
    const [expected, stream] = [gate.exportBundle(), gate.exportStream()];
    await check("read@1");
    assert.equal(await new Response(stream).text(), expected);
  });
});

describe("redact", () => {
  const dropInput = ({ input: _input, output: _output, ...rest }) => rest;

  test("hides values from the chain while limits still see them", async () => {
    const { gate, runner, sessionId, check } = await office({
      redact: dropInput,
    });
    await governedTool(
      runner,
      sessionId,
      "bot",
      "spend@1",
      () => "hidden-output",
    )({ amount: 99, to: "hidden-input" });
    assert.equal((await check("spend@1", { amount: 2 })).code, "limit_quota");
    assert.doesNotMatch(
      gate.exportBundle() +
        JSON.stringify(await runner.proxy.getSession(sessionId)),
      /hidden-/,
    );
    await assertVerifies(gate);
  });

  for (const [name, fail] of [
    ["throws", () => assert.fail("no")],
    ["returns nothing", () => {}],
    ["is async", async (payload) => payload],
  ]) {
    test(`refuses the call, and charges nothing, if it ${name}`, async () => {
      let redact = (payload) => payload;
      const { check } = await office({ redact: (payload) => redact(payload) });
      redact = fail;
      await assert.rejects(check("spend@1", { amount: 100 }), {
        code: "callback_failed",
      });
      redact = (payload) => payload;
      assert.equal((await check("spend@1", { amount: 100 })).allowed, true);
    });
  }

  test("that calls the gate gets a typed error, and breaks nothing", async () => {
    let reenter = () => {};
    const { gate, check } = await office({
      redact: (payload) => reenter() ?? payload,
    });
    reenter = () => gate.exportBundle();
    await assert.rejects(
      check("read@1"),
      (error) => error.cause.code === "gate_busy",
    );
    reenter = () => {};
    assert.equal((await check("read@1")).allowed, true);
  });

  test("is not needed to keep a skill's or a model's credentials off the chain", async () => {
    const { gate, admin } = await office();
    const implementation = {
      type: "http",
      headers: { authorization: "hidden-1" },
    };
    const fields = {
      name: "s",
      version: 1,
      description: "",
      inputSchema: {},
      outputSchema: {},
      riskTier: "low",
    };
    const { skill } = await admin.skills.publish({ ...fields, implementation });
    const { agent } = await admin.agents.create({
      name: "a",
      roleName: "clerk",
      modelConfig: { key: "hidden-2" },
    });
    const updated = await admin.agents.update(agent.id, {
      modelConfig: { key: "hidden-3" },
    });
    assert.deepEqual(
      [skill.implementation, updated.agent.model_config],
      [implementation, { key: "hidden-3" }],
    );
    assert.doesNotMatch(gate.exportBundle({ reveal: "all" }), /hidden-/);
  });
});
