// A payment whose outcome is unknown is never made twice, whether the tool or the gate executes it.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { SBO3LClient, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { startKeeperHubStandIn } from "../../examples/keeperhub-stand-in.mjs";
import {
  ask,
  cappedPolicy,
  HOUR,
  heldFetch,
  isWaiting,
  keeperHubFor,
  MINUTE,
  movableClock,
  payment,
} from "../support/payments.mjs";

const payments = cappedPolicy("10");
const DIES = { drop: true, dies: true };

const PLACES = {
  tool(keeperhub) {
    const gate = createGate({ payments, store: "memory" });
    const tool = sbo3lKeeperHubTool({
      client: gate.paymentClient(),
      keeperhub,
      publicKey: gate.receiptPublicKey,
    });
    return {
      tool,
      settle: tool.settlePayment,
      settling: /settlePayment\("([0-9a-f]{64})"\)/,
    };
  },
  gate(keeperhub) {
    const gate = createGate({ payments, keeperhub, store: "memory" });
    return {
      tool: sbo3lKeeperHubTool({ client: gate.paymentClient() }),
      settle: (hash) =>
        gate
          .client()
          .gate.settlePayment(
            hash,
            { executed: false },
            "no run has this hash",
          ),
      settling: /governed-tools payments settle ([0-9a-f]{64})/,
    };
  },
};

for (const [place, start] of Object.entries(PLACES)) {
  async function setUp(t, options) {
    const clock = movableClock(t);
    const { hub, keeperhub } = await keeperHubFor(t);
    return { hub, clock, ...start({ ...keeperhub, retries: 0, ...options }) };
  }

  describe(`a payment that the ${place} executes`, () => {
    test("is resent until 9 minutes after its first attempt, and not after", async (t) => {
      const { hub, clock, tool, settling } = await setUp(t);
      const request = payment();
      hub.failNext(DIES);
      await ask(tool, request);
      clock.move(8.5 * MINUTE);
      assert.match(
        (await ask(tool, request)).detail,
        /idempotency_in_progress/,
      );
      clock.move(2.5 * MINUTE);
      const { error, detail } = await ask(tool, request);
      assert.deepEqual(
        [error, hub.requests.length, hub.executions.length],
        ["keeperhub.outcome_unknown", 2, 1],
      );
      assert.match(detail, settling);
    });

    test("is not retried once the 9 minutes have passed during an attempt", async (t) => {
      const slow = (url, init) =>
        fetch(url, init).finally(() => clock.move(11 * MINUTE));
      const { hub, clock, tool } = await setUp(t, { retries: 1, fetch: slow });
      hub.failNext(DIES);
      assert.equal(
        (await ask(tool, payment())).error,
        "keeperhub.outcome_unknown",
      );
      assert.equal(hub.requests.length, 1);
    });

    test("gets no more time when the clock is set back", async (t) => {
      const { hub, clock, tool } = await setUp(t);
      const request = payment();
      hub.failNext(DIES);
      await ask(tool, request);
      for (const minutes of [11, -10]) {
        clock.move(minutes * MINUTE);
        assert.match((await ask(tool, request)).detail, /receipt_too_old/);
      }
      assert.equal(hub.requests.length, 1);
    });

    test("gets no more time when the clock is set back while nobody looks", async (t) => {
      const { hub, tool } = await setUp(t);
      const request = payment();
      hub.failNext(DIES);
      await ask(tool, request);
      const later = performance.now() + 11 * MINUTE;
      t.mock.method(performance, "now", () => later);
      assert.match((await ask(tool, request)).detail, /receipt_too_old/);
      assert.equal(hub.requests.length, 1);
    });

    test("holds equal payments back until it is settled, however long that takes", async (t) => {
      const { hub, clock, tool, settle, settling } = await setUp(t);
      hub.failNext({ drop: true });
      await ask(tool, payment());
      clock.move(100 * HOUR);
      const { error, detail } = await ask(tool, payment());
      assert.equal(error, "keeperhub.payment_pending");
      await settle(settling.exec(detail)[1]);
      assert.equal(
        (await ask(tool, payment())).kh_execution_ref,
        `kh-${hub.executions[0].id}`,
      );
    });

    const ENDINGS = [
      [
        "ends unknown",
        [DIES],
        { next: "keeperhub.payment_pending", executions: 1 },
      ],
      ["is answered", [], { next: "allow", executions: 2 }],
      ["is refused", [{ status: 402 }], { next: "allow", executions: 1 }],
    ];
    for (const [ending, faults, expected] of ENDINGS) {
      test(`makes an equal payment wait, which is ${expected.next} if the first ${ending}`, async (t) => {
        const held = heldFetch();
        const { hub, tool } = await setUp(t, { fetch: held.fetch });
        const first = ask(tool, payment());
        await held.reached;
        const second = ask(tool, payment());
        assert.deepEqual(
          [await isWaiting(second), hub.requests.length],
          [true, 0],
        );
        hub.failNext(...faults);
        held.release();
        const [{ error, decision }] = await Promise.all([second, first]);
        assert.deepEqual(
          { next: error ?? decision, executions: hub.executions.length },
          expected,
        );
      });
    }

    test("holds an equal payment back until a caller who gave up has come back", async (t) => {
      const held = heldFetch();
      const { hub, tool } = await setUp(t, { fetch: held.fetch });
      const [request, caller] = [payment(), new AbortController()];
      const first = tool.func(request, { signal: caller.signal });
      await held.reached;
      caller.abort();
      const second = ask(tool, payment());
      held.release();
      await first;
      assert.equal((await second).error, "keeperhub.payment_pending");
      assert.equal(
        (await ask(tool, request)).kh_execution_ref,
        `kh-${hub.executions[0].id}`,
      );
      assert.equal(hub.requests.length, 1);
      assert.equal((await ask(tool, payment())).decision, "allow");
    });

    test("is refused by a halted workflow, unless an earlier attempt may have run", async (t) => {
      const { hub, tool } = await setUp(t);
      const halted = {
        status: 503,
        body: { error: "Workflow temporarily halted" },
      };
      hub.failNext(halted, DIES, halted);
      const request = payment();
      assert.equal((await ask(tool, payment())).error, "keeperhub.refused");
      await ask(tool, request);
      assert.equal(
        (await ask(tool, request)).error,
        "keeperhub.outcome_unknown",
      );
    });

    test("names the cause of a failed fetch and of a 403", async (t) => {
      const { hub, tool } = await setUp(t);
      hub.failNext(
        { status: 403, body: { error: "Forbidden" } },
        { status: 403, body: "<html>" },
      );
      assert.match(
        (await ask(tool, payment())).detail,
        /403 Forbidden.*another organisation/,
      );
      assert.match(
        (await ask(tool, payment())).detail,
        /403.*proxy or firewall/,
      );
      const closed = await startKeeperHubStandIn();
      await closed.close();
      const unreachable = start({
        webhookUrl: closed.webhookUrl,
        token: closed.token,
        retries: 0,
      });
      assert.match(
        (await ask(unreachable.tool, payment())).detail,
        /fetch failed: .*ECONNREFUSED/,
      );
    });
  });
}

describe("the tool", () => {
  /** Each tool stands for a new process that uses the same idempotency keys. */
  async function restartable(t) {
    const clock = movableClock(t);
    const { hub, keeperhub } = await keeperHubFor(t);
    const gate = createGate({ payments, store: "memory" });
    const restart = (changes) =>
      sbo3lKeeperHubTool({
        client: gate.paymentClient(),
        publicKey: gate.receiptPublicKey,
        idempotencyKey: ({ nonce }) => nonce,
        keeperhub: { ...keeperhub, retries: 0, ...changes },
      });
    return { hub, clock, restart };
  }

  test("resumes after a restart at the same webhook, and at no other", async (t) => {
    const { hub, restart } = await restartable(t);
    const request = payment();
    hub.failNext({ drop: true, after: true });
    await ask(restart(), request);
    const elsewhere = await ask(
      restart({ webhookUrl: hub.webhookUrlOf("other") }),
      request,
    );
    assert.equal(elsewhere.error, "protocol.nonce_replay");
    assert.equal(
      (await ask(restart(), request)).kh_execution_ref,
      `kh-${hub.executions[0].id}`,
    );
    assert.equal(hub.executions.length, 1);
  });

  test("gets no more time from a restart", async (t) => {
    const { hub, clock, restart } = await restartable(t);
    const request = payment();
    hub.failNext(DIES);
    await ask(restart(), request);
    clock.move(6 * MINUTE);
    const restarted = restart();
    assert.equal(
      (await ask(restarted, request)).reason,
      "idempotency_in_progress",
    );
    clock.move(5 * MINUTE);
    assert.equal((await ask(restarted, request)).reason, "receipt_too_old");
    assert.equal(hub.executions.length, 1);
  });

  test("pays a lost decision that it recovers late, since nothing was sent before", async (t) => {
    const clock = movableClock(t);
    const { hub, keeperhub } = await keeperHubFor(t);
    const gate = createGate({ payments, store: "memory" });
    const losses = [Object.assign(new Error("reset"), { code: "ECONNRESET" })];
    async function submit(request, options) {
      const answer = await gate.paymentClient().submit(request, options);
      return losses.length ? Promise.reject(losses.pop()) : answer;
    }
    const tool = sbo3lKeeperHubTool({
      client: { submit },
      keeperhub,
      publicKey: gate.receiptPublicKey,
    });
    const request = payment();
    assert.equal((await ask(tool, request)).error, "ECONNRESET");
    clock.move(HOUR);
    assert.equal(
      (await ask(tool, request)).kh_execution_ref,
      `kh-${hub.executions[0].id}`,
    );
  });

  test("begins no payment for a caller who gave up while it waited", async (t) => {
    const held = heldFetch();
    const { hub, keeperhub } = await keeperHubFor(t);
    const { tool } = PLACES.tool({ ...keeperhub, fetch: held.fetch });
    const first = ask(tool, payment());
    await held.reached;
    assert.equal(
      JSON.parse(
        await tool.func(payment(), { signal: AbortSignal.timeout(10) }),
      ).error,
      "aborted",
    );
    held.release();
    await first;
    assert.equal(hub.requests.length, 1);
  });

  test("settles only a payment that it holds and no call is working on", async (t) => {
    const held = heldFetch({ isDelivered: true });
    const { hub, keeperhub } = await keeperHubFor(t);
    const { tool } = PLACES.tool({ ...keeperhub, fetch: held.fetch });
    const paying = ask(tool, payment());
    await held.reached;
    const hash = hub.executions[0].input.sbo3l_request_hash;
    assert.throws(() => tool.settlePayment(hash), {
      code: "invalid_argument",
      message: /still working/,
    });
    held.release();
    await paying;
    assert.throws(() => tool.settlePayment(hash), {
      code: "invalid_argument",
      message: /no unfinished/,
    });
    assert.deepEqual(Object.keys(tool), [
      "name",
      "description",
      "parameters",
      "func",
    ]);
  });

  test("begins no new payment while it has 10,000 unfinished, and forgets none", async () => {
    const submit = () =>
      Promise.reject(Object.assign(new Error("reset"), { code: "ECONNRESET" }));
    const tool = sbo3lKeeperHubTool({ client: { submit } });
    const requestOf = (task, nonce = "1") => ({
      agent_id: "a",
      task_id: `${task}`,
      amount: { value: "1" },
      nonce,
    });
    for (let task = 0; task < 10_000; task++) await tool.func(requestOf(task));
    assert.equal(
      (await ask(tool, requestOf("one more"))).error,
      "too_many_unfinished",
    );
    assert.equal(
      (await ask(tool, requestOf(0, "2"))).error,
      "keeperhub.payment_pending",
    );
  });

  test("names the cause when its endpoint cannot be reached, or answers 403", async () => {
    const closed = await startKeeperHubStandIn();
    await closed.close();
    const detailWith = async (options) => {
      const client = new SBO3LClient({ endpoint: closed.baseUrl, ...options });
      return (await ask(sbo3lKeeperHubTool({ client }), payment())).detail;
    };
    assert.match(
      await detailWith(),
      /^fetch failed: connect ECONNREFUSED 127\.0\.0\.1/,
    );
    const forbidden = async () => new Response("", { status: 403 });
    assert.match(
      await detailWith({ fetch: forbidden }),
      /403.*endpoint.*proxy or firewall/,
    );
  });
});
