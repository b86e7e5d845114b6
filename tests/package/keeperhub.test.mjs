import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createGate, verifyBundle } from "governed-tools";
import {
  createKeeperHub,
  sbo3lKeeperHubTool,
  verifyReceipt,
} from "governed-tools/sbo3l";
import {
  ask,
  cappedPolicy,
  keeperHubFor,
  MINUTE,
  payment,
} from "../support/payments.mjs";

/** A daily budget that one payment of 0.05 uses up. */
const payments = cappedPolicy("0.05");

/** In the first, a gate without KeeperHub plays the stock daemon. */
const PLACES = {
  "in the tool"(keeperhub, now) {
    const gate = createGate({ payments, now, store: "memory" });
    return {
      gate,
      tool: sbo3lKeeperHubTool({
        client: gate.paymentClient(),
        keeperhub,
        publicKey: gate.receiptPublicKey,
      }),
    };
  },
  "in the gate"(keeperhub, now) {
    const gate = createGate({ payments, keeperhub, now, store: "memory" });
    return {
      gate,
      tool: sbo3lKeeperHubTool({
        client: gate.paymentClient(),
        publicKey: gate.receiptPublicKey,
      }),
    };
  },
};

async function setUp(t, place, { now, ...options } = {}) {
  const { hub, keeperhub } = await keeperHubFor(t);
  return {
    hub,
    ...PLACES[place]({ ...keeperhub, retries: 0, ...options }, now),
  };
}

const FAILURES = [
  ["keeperhub.refused", "bad_request", { status: 400 }],
  ["keeperhub.refused", "unauthorized", { status: 401 }],
  [
    "keeperhub.refused",
    "wrong_key_type",
    { status: 401, body: { error: "No", code: "wrong_key_type" } },
  ],
  ["keeperhub.refused", "payment_required", { status: 402 }],
  ["keeperhub.refused", "forbidden", { status: 403 }],
  ["keeperhub.refused", "not_found", { status: 404 }],
  ["keeperhub.refused", "disabled", { status: 410 }],
  [
    "keeperhub.refused",
    "rate_limited",
    { status: 429, headers: { "retry-after": "30" } },
  ],
  [
    "keeperhub.outcome_unknown",
    "idempotency_conflict",
    { status: 409, body: { code: "idempotency_conflict" } },
  ],
  [
    "keeperhub.outcome_unknown",
    "idempotency_in_progress",
    { status: 409, body: { code: "idempotency_in_progress" } },
  ],
  ["keeperhub.outcome_unknown", "server_error", { status: 500 }],
  ["keeperhub.outcome_unknown", "server_error", { status: 503 }],
  [
    "keeperhub.refused",
    "halted",
    { status: 503, body: { error: "Workflow temporarily halted" } },
  ],
  ["keeperhub.outcome_unknown", "unexpected_answer", { status: 200, body: {} }],
  ["keeperhub.outcome_unknown", "no_answer", { drop: true }],
];

for (const place of Object.keys(PLACES)) {
  describe(`the executor ${place}`, () => {
    test("posts what to pay, with a receipt that the workflow can check", async (t) => {
      const { hub, gate, tool } = await setUp(t, place);
      const request = payment();
      const envelope = await ask(tool, request);
      const [{ id, input, idempotencyKey }] = hub.executions;
      assert.equal(envelope.kh_execution_ref, `kh-${id}`);
      assert.equal(idempotencyKey, `sbo3l-${envelope.request_hash}`);
      const { sbo3l_receipt: receipt, ...fields } = input;
      assert.deepEqual(
        verifyReceipt(receipt, { publicKey: gate.receiptPublicKey, request }),
        { ok: true },
      );
      assert.deepEqual(fields, {
        agent_id: request.agent_id,
        intent: request.intent,
        sbo3l_request: request,
        sbo3l_request_hash: envelope.request_hash,
        sbo3l_policy_hash: envelope.policy_hash,
        sbo3l_audit_event_id: receipt.audit_event_id,
        sbo3l_receipt_signature: receipt.signature.signature_hex,
      });
    });

    test("posts nothing for a deny, a requires_human or a replayed nonce", async (t) => {
      const { hub, tool } = await setUp(t, place);
      assert.equal((await ask(tool, payment("50"))).decision, "deny");
      assert.equal((await ask(tool, payment("5"))).decision, "requires_human");
      assert.equal(hub.requests.length, 0);
      const request = payment();
      await ask(tool, request);
      assert.equal((await ask(tool, request)).error, "protocol.nonce_replay");
      assert.equal(hub.requests.length, 1);
    });

    for (const [error, reason, fault] of FAILURES) {
      test(`${reason} (${fault.status ?? "no status"}) is ${error}`, async (t) => {
        const { hub, tool } = await setUp(t, place);
        hub.failNext(fault);
        const envelope = await ask(tool, payment());
        assert.deepEqual(
          [envelope.error, envelope.decision, envelope.kh_execution_ref],
          [error, undefined, undefined],
        );
        assert.match(envelope.detail, new RegExp(reason));
      });
    }

    test("never repeats the webhook key, even when KeeperHub does", async (t) => {
      const { hub, gate, tool } = await setUp(t, place);
      hub.failNext({
        status: 401,
        body: { error: `unknown key ${hub.token}` },
      });
      assert.equal(
        `${await tool.func(payment())}${gate.exportBundle()}`.includes(
          hub.token,
        ),
        false,
      );
    });

    test("resends the same bytes by itself when an answer is lost", async (t) => {
      const { hub, tool } = await setUp(t, place, { retries: 1 });
      hub.failNext({ drop: true, after: true });
      assert.equal(
        (await ask(tool, payment())).kh_execution_ref,
        `kh-${hub.executions[0].id}`,
      );
      assert.deepEqual(
        [hub.executions.length, hub.requests[1].body],
        [1, hub.requests[0].body],
      );
    });

    test("an unknown outcome stays charged, refuses its twin, and is resumed by the same request", async (t) => {
      const { hub, tool } = await setUp(t, place);
      const request = payment();
      hub.failNext({ drop: true, after: true }, { status: 401 });
      assert.equal(
        (await ask(tool, request)).error,
        "keeperhub.outcome_unknown",
      );

      const twin = await ask(tool, payment("0.050"));
      assert.equal(twin.error, "keeperhub.payment_pending");
      assert.match(twin.detail, new RegExp(request.nonce));
      assert.equal(
        (await ask(tool, payment("0.05", { task_id: "another" }))).deny_code,
        "policy.budget_exceeded",
      );

      assert.equal(
        (await ask(tool, request)).error,
        "keeperhub.outcome_unknown",
        "a later refusal proves nothing",
      );
      assert.equal(
        (await ask(tool, request)).kh_execution_ref,
        `kh-${hub.executions[0].id}`,
      );
      assert.equal(hub.executions.length, 1);
      assert.equal(
        (await ask(tool, payment())).deny_code,
        "policy.budget_exceeded",
        "the twin is decided again",
      );
    });

    test("a twin is refused while a lost trigger waits to be sent again", async (t) => {
      const { hub, tool } = await setUp(t, place, { retries: 2 });
      hub.failNext({ drop: true, after: true }, { drop: true, after: true });
      const first = ask(tool, payment());
      while (hub.requests.length < 2) await setTimeout(10);
      assert.equal(
        (await ask(tool, payment())).error,
        "keeperhub.payment_pending",
      );
      assert.equal(
        (await first).kh_execution_ref,
        `kh-${hub.executions[0].id}`,
      );
      assert.equal(
        (await ask(tool, payment())).deny_code,
        "policy.budget_exceeded",
      );
    });

    test("a webhook that stays silent is given up on", async (t) => {
      const { hub, tool } = await setUp(t, place, { timeoutMs: 50 });
      hub.failNext({ hang: true });
      assert.equal(
        (await ask(tool, payment())).error,
        "keeperhub.outcome_unknown",
      );
    });
  });
}

test("the tool does not post a receipt that was over 9 minutes old when it asked", async (t) => {
  const { hub, tool } = await setUp(t, "in the tool", {
    now: () => Date.now() - 9.5 * MINUTE,
  });
  const { reason, detail } = await ask(tool, payment());
  assert.deepEqual([reason, hub.requests.length], ["receipt_too_old", 0]);
  assert.match(detail, /reconciled by hand/);
});

test("the tool does not post a receipt that a gate has executed, or one under another key", async (t) => {
  const { hub, keeperhub } = await keeperHubFor(t);
  const gate = createGate({ payments, keeperhub, store: "memory" });
  const executed = sbo3lKeeperHubTool({
    client: gate.paymentClient(),
    keeperhub,
    publicKey: gate.receiptPublicKey,
  });
  assert.equal(
    (await ask(executed, payment())).kh_execution_ref,
    `kh-${hub.executions[0].id}`,
  );
  const stranger = sbo3lKeeperHubTool({
    client: createGate({ payments, store: "memory" }).paymentClient(),
    keeperhub,
    publicKey: gate.receiptPublicKey,
  });
  assert.equal((await ask(stranger, payment())).error, "invalid_receipt");
  assert.equal(hub.requests.length, 1);
});

describe("the gate", () => {
  const idempotencyKey = "key-0000000000000001";

  test("signs the reference into its receipt, and keeps both receipts on the chain", async (t) => {
    const { hub, gate } = await setUp(t, "in the gate");
    const request = payment();
    const answer = await gate
      .paymentClient()
      .submit(request, { idempotencyKey });
    assert.equal(answer.receipt.execution_ref, `kh-${hub.executions[0].id}`);
    assert.deepEqual(
      verifyReceipt(answer.receipt, {
        publicKey: gate.receiptPublicKey,
        request,
      }),
      {
        ok: true,
      },
    );
    assert.deepEqual(
      await gate.paymentClient().submit(request, { idempotencyKey }),
      answer,
    );
    assert.equal(hub.requests.length, 1);
    const bundle = gate.exportBundle();
    for (const { signature } of [
      answer.receipt,
      hub.executions[0].input.sbo3l_receipt,
    ]) {
      assert.ok(bundle.includes(signature.signature_hex));
    }
    assert.equal((await verifyBundle(bundle)).ok, true);
  });

  test("gives the budget back after a refusal, and never replays it as an allow", async (t) => {
    const { hub, gate } = await setUp(t, "in the gate");
    const [client, request] = [gate.paymentClient(), payment()];
    hub.failNext({ status: 410 });
    await assert.rejects(client.submit(request, { idempotencyKey }), {
      code: "keeperhub.refused",
      status: 502,
    });
    await assert.rejects(client.submit(request, { idempotencyKey }), {
      name: "SBO3LError",
    });
    assert.equal((await client.submit(payment())).decision, "allow");
    assert.equal(hub.executions.length, 1);
  });

  test("resumes after the request has expired, but not after 9 minutes", async (t) => {
    let minutesLater = 0;
    const now = () =>
      Date.parse("2030-01-01T00:00:00Z") + minutesLater * MINUTE;
    const { hub, gate } = await setUp(t, "in the gate", { now });
    const client = gate.paymentClient();
    const [resumed, abandoned] = ["0.01", "0.02"].map((value) =>
      payment(value, { expiry: "2030-01-01T00:05:00Z" }),
    );
    hub.failNext({ drop: true }, { drop: true });
    for (const request of [resumed, abandoned]) {
      await assert.rejects(client.submit(request), {
        code: "keeperhub.outcome_unknown",
        status: 504,
      });
    }
    minutesLater = 8.9;
    assert.equal((await client.submit(resumed)).decision, "allow");
    minutesLater = 9.1;
    await assert.rejects(client.submit(abandoned), {
      code: "keeperhub.outcome_unknown",
      message: /reconciled by hand/,
    });
    assert.equal(hub.requests.length, 3);
    await assert.rejects(
      client.submit(payment("0.02", { expiry: "2030-01-02T00:00:00Z" })),
      {
        code: "keeperhub.payment_pending",
      },
    );
  });
});

describe("createKeeperHub", () => {
  async function started(t, options) {
    const { hub, keeperhub } = await keeperHubFor(t, options);
    const { receipt } = await createGate({
      payments,
      keeperhub,
      store: "memory",
    })
      .paymentClient()
      .submit(payment());
    const { executions } = createKeeperHub({
      apiKey: hub.apiKey,
      baseUrl: hub.baseUrl,
    });
    return { hub, executions, reference: receipt.execution_ref };
  }

  test("get, wait and logs follow an execution by its reference or its id", async (t) => {
    const { hub, executions, reference } = await started(t, {
      runningPolls: 3,
      pollHintSeconds: 0.01,
    });
    assert.equal((await executions.get(reference)).status, "running");
    const { status, transactionHashes } = await executions.wait(reference);
    assert.deepEqual(
      [status, transactionHashes.length, hub.executions[0].polls],
      ["success", 1, 4],
    );
    assert.equal(
      (await executions.logs(hub.executions[0].id)).execution.status,
      "success",
    );
  });

  test("wait lets the hint decide about a status it does not know", async (t) => {
    const { hub, executions, reference } = await started(t);
    hub.failNext({
      status: 200,
      body: { status: "archived" },
      headers: { "x-poll-interval-hint": "0" },
    });
    assert.equal((await executions.wait(reference)).status, "archived");
  });

  test("wait knows every final status, and the hint in the body", async (t) => {
    const { hub, executions, reference } = await started(t);
    const waitFor = async (...bodies) => {
      hub.failNext(...bodies.map((body) => ({ status: 200, body })));
      return (await executions.wait(reference)).status;
    };
    for (const status of [
      "error",
      "system_error",
      "cancelled",
      "skipped",
      "not_landed",
    ]) {
      assert.equal(await waitFor({ status }), status);
    }
    assert.equal(
      await waitFor({ status: "archived", pollIntervalHint: 0 }),
      "archived",
    );
    assert.equal(
      await waitFor({ status: "not_landed", pollIntervalHint: 0.0001 }),
      "success",
    );
  });

  test("wait ends at its timeout or signal", async (t) => {
    const { executions, reference } = await started(t, {
      runningPolls: Infinity,
    });
    await assert.rejects(executions.wait(reference, { timeoutMs: 30 }), {
      code: "timeout",
    });
    await assert.rejects(
      executions.wait(reference, { signal: AbortSignal.timeout(30) }),
      {
        name: "TimeoutError",
      },
    );
  });

  test("errors have a code and a reason", async (t) => {
    const { hub, executions, reference } = await started(t);
    await assert.rejects(executions.get("kh-missing"), {
      code: "keeperhub_error",
      reason: "not_found",
      status: 404,
    });
    await assert.rejects(executions.get("kh-../../keys"), {
      code: "invalid_id",
    });
    await assert.rejects(executions.get(null), { code: "invalid_id" });
    hub.failNext({ status: 200, body: "not an execution" });
    await assert.rejects(executions.get(reference), { code: "protocol_error" });
    assert.throws(() => createKeeperHub({ apiKey: hub.token }), {
      code: "invalid_option",
    });
  });
});
