// A check whose answer does not come in time: a gate is asked again under the same claim, or gets its grant back.
import assert from "node:assert/strict";
import { describe, mock, test } from "node:test";
import { createClient, governedTool } from "governed-tools";
import { gateWorkspace, KEYS } from "../support/command.mjs";
import {
  openDatabase,
  scratchDatabasePath,
  storedIn,
} from "../support/databases.mjs";
import {
  assertVerifies,
  eventsOf,
  office,
  officePolicy,
} from "../support/gate.mjs";
import {
  inTurn,
  lostAnswer,
  never,
  settled,
  status,
  stubServer,
  unreachable,
} from "../support/stub-server.mjs";

const denialOf = (call) => call.then(assert.fail, (error) => error);
const outcomesIn = async (client) =>
  (await client.gate.calls()).items.map(({ outcome }) => outcome).reverse();
const spentOn = async (admin, skill) =>
  (await admin.gate.quotas()).items.find((quota) => quota.skill === skill)
    ?.used ?? 0;

/** An office that is reached over HTTP. `faults.check` and `faults.release` are `(serve) => Response`. */
async function remoteOffice({ hasAnswered = true, ...options } = {}) {
  const scene = await office();
  const faults = {};
  const requests = [];
  const recordErrors = [];
  async function fetch(url, { signal: _, ...init }) {
    const route = url.split("/").at(-1);
    requests.push({ route, claim: init.headers["idempotency-key"] });
    const serve = () => scene.gate.fetch(url, init);
    return faults[route] ? faults[route](serve) : serve();
  }
  const onRecordError = (error) => recordErrors.push(error);
  const client = createClient({
    baseUrl: "http://gate.test",
    apiKey: "key-runner",
    fetch,
    onRecordError,
    ...options,
  });
  if (hasAnswered) await client.proxy.getSession(scene.sessionId);
  requests.length = 0;
  const run = mock.fn(() => "ran");
  const tool = (skillRef) =>
    governedTool(client, scene.sessionId, "bot", skillRef, run);
  return { ...scene, client, faults, requests, recordErrors, run, tool };
}

const servedAndLost = (serve) => serve().then(unreachable);

describe("a check that times out on a locked store, and is committed afterwards", () => {
  const policy = officePolicy();
  policy.roles.clerk.limits.skills["pay@1"].quotas[0].max = 100;

  const PLACES = {
    async "in process"(t) {
      const path = scratchDatabasePath(t);
      const { gate, admin, as } = await office(
        storedIn(openDatabase(path), { policy }),
      );
      t.after(() => gate.close());
      const agent = gate.client({
        as: "runner@example.test",
        timeoutMs: 1000,
        onRecordError() {},
      });
      return { path, admin, agent, approver: as("first") };
    },
    async "behind serve"(t) {
      const { serve, path } = gateWorkspace(t, {
        policy: { ...policy, skills: { ...policy.skills, "wire@1": {} } },
      });
      const { url, client } = await serve();
      const agent = createClient({
        baseUrl: url,
        apiKey: KEYS.agent,
        timeoutMs: 1000,
        onRecordError() {},
      });
      return {
        path: path("gate.db"),
        admin: client(KEYS.admin),
        agent,
        approver: client(KEYS.approver),
      };
    },
  };

  for (const [place, start] of Object.entries(PLACES)) {
    test(`${place}, spends neither its approval nor its budget`, async (t) => {
      const { path, admin, agent, approver } = await start(t);
      const { session } = await agent.proxy.openSession(
        { label: "work" },
        { timeoutMs: 30_000 },
      );
      const run = mock.fn(() => "paid");
      const pay = governedTool(agent, session.id, "bot", "pay@1", run);
      await approver.approvals.decide(
        (await denialOf(pay({ amount: 100 }))).approvalId,
        "approved",
      );

      const other = openDatabase(path);
      other.exec("PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE");
      await assert.rejects(pay({ amount: 100 }), { code: "timeout" });
      other.exec("ROLLBACK");
      other.close();
      await agent.flush();
      assert.deepEqual(
        [await spentOn(admin, "pay@1"), run.mock.callCount()],
        [0, 0],
      );

      assert.equal(await pay({ amount: 100 }), "paid");
      assert.deepEqual(
        [await spentOn(admin, "pay@1"), run.mock.callCount()],
        [100, 1],
      );
    });
  }
});

describe("at a gate", () => {
  const LOSSES = {
    "a dropped connection": servedAndLost,
    "a proxy's 502": (serve) => serve().then(status(502)),
  };
  for (const [name, loss] of Object.entries(LOSSES)) {
    test(`an ordinary check whose answer is lost to ${name} is repeated under its claim, and charged once`, async () => {
      const { gate, admin, faults, requests, run, tool } = await remoteOffice();
      faults.check = inTurn(loss, loss);
      assert.equal(await tool("spend@1")({ amount: 60 }), "ran");
      assert.deepEqual(
        requests.map(({ route }) => route),
        ["check", "check", "check", "record"],
      );
      assert.equal(
        new Set(requests.slice(0, 3).map(({ claim }) => claim)).size,
        1,
      );
      assert.deepEqual(
        [await spentOn(admin, "spend@1"), run.mock.callCount()],
        [60, 1],
      );
      assert.deepEqual(await outcomesIn(admin), ["succeeded"]);
      await assertVerifies(gate);
    });
  }

  test("equal calls have claims of their own", async () => {
    const { admin, tool } = await remoteOffice();
    await Promise.all([1, 2, 3].map(() => tool("spend@1")({ amount: 10 })));
    assert.equal(await spentOn(admin, "spend@1"), 30);
  });

  test("a release outlasts an outage, and goes ahead of the next check", async () => {
    const {
      gate,
      admin,
      client,
      faults,
      requests,
      recordErrors,
      sessionId,
      tool,
    } = await remoteOffice({
      retries: 0,
    });
    Object.assign(faults, { check: servedAndLost, release: unreachable });
    await assert.rejects(tool("spend@1")({ amount: 100 }), TypeError);
    const { code, records, message } = await denialOf(client.flush());
    assert.deepEqual(
      [code, records],
      ["records_undelivered", [{ sessionId, reason: "fetch failed" }]],
    );
    assert.ok(
      ![message, recordErrors[0].message].join().includes(requests[0].claim),
    );
    assert.equal(await spentOn(admin, "spend@1"), 100);

    Object.assign(faults, { check: undefined, release: undefined });
    assert.equal(await tool("spend@1")({ amount: 100 }), "ran");
    assert.deepEqual(await outcomesIn(admin), ["released", "succeeded"]);
    await assertVerifies(gate);
  });

  test("a check that arrives after its release is granted nothing", async () => {
    const { admin, client, faults, tool } = await remoteOffice({ retries: 0 });
    let arrive;
    faults.check = (serve) => {
      arrive = serve;
      return unreachable();
    };
    await assert.rejects(tool("spend@1")({ amount: 100 }), TypeError);
    await client.flush();
    assert.equal((await arrive()).status, 409);
    assert.equal(await spentOn(admin, "spend@1"), 0);
  });

  test("a page in place of the check's answer does not make the client forget its gate", async () => {
    const { admin, client, faults, tool } = await remoteOffice();
    faults.check = (serve) =>
      serve().then(() => new Response("<html>Please sign in</html>"));
    await assert.rejects(tool("spend@1")({ amount: 100 }), {
      code: "protocol_error",
    });
    await client.flush();
    assert.deepEqual(await outcomesIn(admin), ["released"]);
  });

  test("a lost allow is released if its repeat is denied", async () => {
    const { admin, client, faults, run, tool } = await remoteOffice();
    faults.check = inTurn(async (serve) => {
      await serve();
      await admin.gate.freeze("a drill");
      return unreachable();
    });
    await assert.rejects(tool("spend@1")({ amount: 100 }), {
      code: "gate_frozen",
    });
    await client.flush();
    assert.deepEqual(
      [await spentOn(admin, "spend@1"), run.mock.callCount()],
      [0, 0],
    );
  });

  test("an abort does not wait for the check's answer, and releases its grant", async () => {
    const { admin, client, faults, run, tool } = await remoteOffice();
    const controller = new AbortController();
    const reason = new Error("enough");
    faults.check = (serve) =>
      serve()
        .then(() => controller.abort(reason))
        .then(never);
    await assert.rejects(
      tool("spend@1")({ amount: 100 }, controller.signal),
      reason,
    );
    await client.flush();
    assert.deepEqual(
      [await outcomesIn(admin), run.mock.callCount()],
      [["released"], 0],
    );
  });

  test("an abort between the allow and the tool's start releases the grant", async () => {
    const { admin, runner, sessionId } = await office();
    const controller = new AbortController();
    const call = governedTool(
      runner,
      sessionId,
      "bot",
      "spend@1",
      assert.fail,
    )({ amount: 100 }, controller.signal);
    controller.abort();
    await assert.rejects(call, { name: "AbortError" });
    assert.deepEqual(
      [await outcomesIn(admin), await spentOn(admin, "spend@1")],
      [["released"], 0],
    );
  });

  test("a tool that has started is never released, whatever it throws", async () => {
    const { admin, runner, sessionId } = await office();
    const controller = new AbortController();
    function run() {
      controller.abort();
      throw controller.signal.reason;
    }
    const spend = governedTool(runner, sessionId, "bot", "spend@1", run);
    await assert.rejects(spend({ amount: 100 }, controller.signal), {
      name: "AbortError",
    });
    assert.deepEqual(
      [await outcomesIn(admin), await spentOn(admin, "spend@1")],
      [["failed"], 100],
    );
  });

  test("a plain denial or refusal releases nothing", async () => {
    const { client, faults, requests, tool } = await remoteOffice();
    await assert.rejects(tool("spend@1")({ amount: 101 }), {
      name: "GovernanceDeniedError",
    });
    faults.check = status(401);
    await assert.rejects(tool("spend@1")({ amount: 1 }), { status: 401 });
    await client.flush();
    assert.deepEqual(
      requests.map(({ route }) => route),
      ["check", "check"],
    );
  });

  test("proxy.check is repeated and released in the same way", async () => {
    const { admin, client, faults, sessionId } = await remoteOffice({
      retries: 1,
    });
    const check = () =>
      client.proxy.check(sessionId, {
        agentName: "bot",
        skillRef: "spend@1",
        input: { amount: 40 },
      });
    faults.check = inTurn(servedAndLost);
    assert.equal((await check()).allowed, true);
    faults.check = servedAndLost;
    await assert.rejects(check(), TypeError);
    await client.flush();
    assert.deepEqual(
      [await outcomesIn(admin), await spentOn(admin, "spend@1")],
      [["unrecorded", "released"], 40],
    );
  });

  test("a client's very first request is not repeated, and is released once an answer shows a gate", async () => {
    const { gate, admin, client, faults, requests, sessionId, tool } =
      await remoteOffice({
        hasAnswered: false,
      });
    faults.check = servedAndLost;
    await assert.rejects(tool("spend@1")({ amount: 100 }), TypeError);
    await settled();
    assert.deepEqual(
      [requests.length, eventsOf(gate, "proxy.check.allowed").length],
      [1, 1],
    );
    await client.proxy.getSession(sessionId);
    await client.flush();
    assert.deepEqual(await outcomesIn(admin), ["released"]);
  });

  test("is released at the close of a client that has had no other answer", async () => {
    const { client, admin, faults, tool } = await remoteOffice({
      hasAnswered: false,
    });
    faults.check = servedAndLost;
    for (const amount of [40, 60])
      await assert.rejects(tool("spend@1")({ amount }), TypeError);
    await client.close();
    assert.deepEqual(await outcomesIn(admin), ["released", "released"]);
  });
});

test("a server that takes a gate's place is known by the session that it opens", async () => {
  const fromGate = () =>
    Response.json({}, { headers: { "governed-tools-gate": "1" } });
  const server = stubServer({
    faults: { session: inTurn(fromGate), check: lostAnswer },
  });
  await server.client.health();
  await server.client.proxy.openSession({ label: "work" });
  await assert.rejects(server.tool(assert.fail)({}), TypeError);
  await server.client.close();
  assert.deepEqual(server.routesSeen(), ["session", "session", "check"]);
});

test("a MakerChecker server gets a lost check once, and no release", async () => {
  const server = stubServer({
    faults: { check: inTurn(lostAnswer, (serve) => serve(), lostAnswer) },
  });
  const tool = server.tool(() => "ran");
  await assert.rejects(tool({}), TypeError);
  assert.equal(await tool({}), "ran");
  await assert.rejects(tool({}), TypeError);
  await server.client.close();
  assert.deepEqual(server.routesSeen(), ["check", "check", "record", "check"]);
});
