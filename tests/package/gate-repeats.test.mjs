// What a gate does with a check or a record that is sent again.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  assertVerifies,
  eventsOf,
  office,
  refusedWith,
} from "../support/gate.mjs";
import { inParallel, post } from "../support/gate-requests.mjs";

describe("a check with an Idempotency-Key", () => {
  const KEY = "a-key-of-this-call";
  const CHECK = { agentName: "bot", skillRef: "pay@1", input: { amount: 400 } };

  /** An office in which `CHECK` has been approved. `send` posts it with the key, but for what `changes` gives. */
  async function approved(options) {
    const scene = await office(options);
    const request = ({
      gate = scene.gate,
      user = "runner",
      key = KEY,
      session = scene.sessionId,
      check = CHECK,
    } = {}) =>
      post(
        gate,
        user,
        `/api/proxy/sessions/${session}/check`,
        check,
        key === null ? {} : { "idempotency-key": key },
      );
    const send = async (changes) => (await request(changes)).json();
    const asked = await request();
    await scene
      .as("first")
      .approvals.decide((await asked.json()).approvalId, "approved");
    return { ...scene, asked, request, send };
  }

  test("is offered with approval_required, which the key does not hold on to", async () => {
    const { asked, send } = await approved();
    assert.equal(asked.headers.get("x-check-idempotency"), "1");
    assert.equal((await send()).allowed, true);
  });

  test("gets the same allow again, with no new event and no second charge", async () => {
    const { gate, admin, send } = await approved();
    const [allow, written] = [await send(), eventsOf(gate).length];
    assert.equal(allow.allowed, true);
    assert.deepEqual(
      await send({
        check: { input: { amount: 4e2 }, skillRef: "pay@1", agentName: "bot" },
      }),
      allow,
    );
    assert.equal(eventsOf(gate).length, written);
    assert.equal(
      (await admin.gate.quotas()).items.find((quota) => quota.skill === "pay@1")
        .used,
      400,
    );
    assert.ok(!gate.exportBundle().includes(KEY));
    await assertVerifies(gate);
  });

  test("is one check when its repeats arrive together", async () => {
    const { gate, send } = await approved(storedIn(openDatabase()));
    const answers = await inParallel(10, () => send());
    const [{ id: checkId }, ...others] = eventsOf(gate, "proxy.check.allowed");
    assert.deepEqual(
      [answers, others],
      [Array(10).fill({ allowed: true, checkId }), []],
    );
  });

  for (const [name, redact] of Object.entries({
    off: undefined,
    "hiding everything": () => ({}),
  })) {
    test(`gets it from another gate on the store, with redact ${name}`, async () => {
      const db = openDatabase();
      const { send } = await approved(storedIn(db, { redact }));
      const allow = await send();
      assert.deepEqual(
        await send({ gate: (await office(storedIn(db, { redact }))).gate }),
        allow,
      );
    });
  }

  test("is another check with another key, caller or session", async () => {
    const { runner, send } = await approved();
    const { session } = await runner.proxy.openSession({ label: "other" });
    const allow = await send();
    for (const changes of [
      { key: null },
      { key: `${KEY}2` },
      { user: "admin" },
      { session: session.id },
    ]) {
      assert.equal(
        (await send(changes)).code,
        "approval_required",
        JSON.stringify(changes),
      );
    }
    assert.deepEqual(await send(), allow);
  });

  test("is not repeated for a number that only rounds to the approved one", async () => {
    const { send } = await approved();
    await send();
    const check =
      '{"agentName":"bot","skillRef":"pay@1","input":{"amount":400.00000000000000001}}';
    assert.equal((await send({ check })).allowed ?? false, false);
  });

  test("is refused with another agent, skill, input, link or callRef", async () => {
    const { request, send } = await approved();
    const allow = await send();
    for (const changes of [
      { agentName: "payer" },
      { skillRef: "wire@1" },
      { input: { amount: 401 } },
      { links: { "/a": "/b" } },
      { callRef: "another" },
    ]) {
      const answer = await request({ check: { ...CHECK, ...changes } });
      assert.equal(answer.status, 409, JSON.stringify(changes));
      assert.match(
        (await answer.json()).error,
        /belongs to a check with another/,
      );
    }
    assert.deepEqual(await send(), allow);
  });

  test("is refused once the call is recorded, or its session is closed", async () => {
    for (const end of ["record", "close"]) {
      const { runner, sessionId, request, send } = await approved();
      const { checkId } = await send();
      await (end === "record"
        ? runner.proxy.record(sessionId, { checkId })
        : runner.proxy.closeSession(sessionId));
      assert.equal((await request()).status, 409, end);
    }
  });

  test("is refused, with nothing spent, if the key is not 16 to 64 characters", async () => {
    const { request, send } = await approved();
    for (const key of ["k".repeat(15), "k".repeat(65), "é".repeat(16)])
      assert.equal((await request({ key })).status, 400);
    assert.equal((await send({ key: "k".repeat(64) })).allowed, true);
  });
});

describe("a check's records", () => {
  for (const [name, redact] of Object.entries({
    off: undefined,
    "hiding errors": ({ error: _error, ...rest }) => rest,
  })) {
    test(`the first is the outcome, and later ones name it, with redact ${name}`, async () => {
      const db = openDatabase();
      const { gate, runner, check, sessionId } = await office(
        storedIn(db, { redact }),
      );
      const { checkId } = await check("read@1");
      await runner.proxy.record(sessionId, {
        checkId,
        error: { message: "it failed" },
      });
      const reopened = await office(storedIn(db, { redact }));
      for (const { proxy } of [runner, reopened.runner]) {
        assert.deepEqual(
          await proxy.record(sessionId, { checkId, output: "it worked" }),
          { ok: true },
        );
      }
      const records = eventsOf(gate, "proxy.result.recorded");
      assert.deepEqual(
        records.map(({ payload }) => payload.repeatOf),
        [undefined, records[0].id, records[0].id],
      );
      const [{ outcome, output }] = (await reopened.runner.gate.calls()).items;
      assert.deepEqual(
        { outcome, output },
        { outcome: "failed", output: undefined },
      );
      await assertVerifies(gate);
    });
  }

  test("there are at most 16, also when they arrive together", async () => {
    const { gate, runner, check, sessionId } = await office(
      storedIn(openDatabase()),
    );
    const { checkId } = await check("read@1");
    const record = () => runner.proxy.record(sessionId, { checkId });
    const answers = await inParallel(20, () =>
      record().then(
        ({ ok }) => ok,
        (error) => error.status,
      ),
    );
    assert.deepEqual(answers, [...Array(16).fill(true), ...Array(4).fill(409)]);
    await assert.rejects(record(), refusedWith(409, /16/));
    assert.equal(
      eventsOf(gate, "proxy.result.recorded").filter(
        ({ payload }) => !payload.repeatOf,
      ).length,
      1,
    );
    assert.deepEqual(
      await runner.proxy.record(sessionId, {
        checkId: (await check("read@1")).checkId,
      }),
      {
        ok: true,
      },
    );
  });

  test("a full gate takes the first, and no repeat", async () => {
    const { runner, check, sessionId } = await office({ memoryLimit: 100_000 });
    const [first, second] = [await check("read@1"), await check("read@1")];
    await runner.proxy.record(sessionId, {
      checkId: first.checkId,
      output: "x".repeat(100_000),
    });
    await assert.rejects(
      runner.proxy.record(sessionId, { checkId: first.checkId }),
      { code: "gate_full" },
    );
    assert.deepEqual(
      await runner.proxy.record(sessionId, { checkId: second.checkId }),
      { ok: true },
    );
  });
});
