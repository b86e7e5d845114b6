// Unfinished payments in a gate's store: across restarts, between two gates, and settled by an operator.

import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { SBO3LClient, verifyReceipt } from "governed-tools/sbo3l";
import * as format1 from "../fixtures/format-1/options.mjs";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";
import { copyOfFormat1, format1Options } from "../support/format-1.mjs";
import {
  assertVerifies,
  eventsOf,
  newSigningKey,
  officeUsers,
} from "../support/gate.mjs";
import {
  cappedPolicy,
  heldFetch,
  isWaiting,
  keeperHubFor,
  MINUTE,
  movableClock,
  payment,
} from "../support/payments.mjs";

const signingKey = newSigningKey();
const payments = cappedPolicy("10");
const DIES = { drop: true, dies: true };
const UNKNOWN = { code: "keeperhub.outcome_unknown", status: 504 };
const PENDING = { code: "keeperhub.payment_pending", status: 409 };

/** Each `open` is another process on the same store. */
async function site(t) {
  const clock = movableClock(t);
  const { hub, keeperhub } = await keeperHubFor(t);
  const db = new DatabaseSync(":memory:");
  function open(changes) {
    const gate = createGate({
      store: sqliteStore(db),
      signingKey,
      payments,
      users: officeUsers(),
      keeperhub: { ...keeperhub, retries: 0, ...changes },
    });
    const admin = gate.client({ as: "admin@example.test" }).gate;
    return {
      gate,
      pay: (request, options) => gate.paymentClient().submit(request, options),
      settle: admin.settlePayment,
      spent: async () => (await admin.budgets()).items[0].spent_usd,
      latest: async () => (await admin.payments()).items[0],
    };
  }
  return { hub, clock, open };
}

describe("a restarted gate", () => {
  test("resends a payment only to the webhook that it first went to", async (t) => {
    const { hub, open } = await site(t);
    const request = payment();
    hub.failNext({ drop: true, after: true });
    await assert.rejects(open().pay(request), UNKNOWN);
    const moved = open({ webhookUrl: hub.webhookUrlOf("other") });
    await assert.rejects(moved.pay(request), {
      ...UNKNOWN,
      message: /webhook_changed.*payments settle/,
    });
    await assert.rejects(moved.pay(payment()), PENDING);
    assert.equal(
      (await open().pay(request)).receipt.execution_ref,
      `kh-${hub.executions[0].id}`,
    );
    assert.equal(hub.executions.length, 1);
    assert.equal(moved.gate.exportBundle().includes(hub.webhookUrl), false);
  });

  test("gives a payment no more time, even with its clock set back", async (t) => {
    const { hub, clock, open } = await site(t);
    const request = payment();
    hub.failNext(DIES);
    await assert.rejects(open().pay(request), UNKNOWN);
    clock.move(11 * MINUTE);
    await open().pay(payment("0.07"));
    clock.move(-10 * MINUTE);
    await assert.rejects(open().pay(request), {
      ...UNKNOWN,
      message: /receipt_too_old/,
    });
    assert.equal(hub.requests.length, 2);
  });

  test("records once that it will not resend a payment, however often it is asked", async (t) => {
    const { hub, clock, open } = await site(t);
    const [{ gate, pay }, request] = [open(), payment()];
    hub.failNext(DIES);
    await assert.rejects(pay(request), UNKNOWN);
    clock.move(11 * MINUTE);
    const before = eventsOf(gate).length;
    for (let repeat = 0; repeat < 3; repeat++)
      await assert.rejects(pay(request), UNKNOWN);
    assert.equal(eventsOf(gate).length, before + 1);
  });
});

test("an unfinished payment of format 1 is never sent again, and can be settled", async (t) => {
  const fetch = t.mock.fn(async () => Response.json({ executionId: "e2" }));
  const keeperhub = {
    webhookUrl: format1.webhookUrl,
    token: "wfb_test",
    fetch,
  };
  const gate = createGate({
    ...format1Options(copyOfFormat1(t).db),
    keeperhub,
  });
  const request = format1.paymentOf("unknown", "0.50");
  const { code, problem } = await gate
    .paymentClient()
    .submit(request)
    .catch((error) => error);
  assert.deepEqual([code, fetch.mock.callCount()], [UNKNOWN.code, 0]);
  await gate
    .client()
    .gate.settlePayment(
      problem.request_hash,
      { executionRef: "kh-e1" },
      "found it",
    );
  assert.equal(
    (await gate.paymentClient().submit(request)).receipt.execution_ref,
    "kh-e1",
  );
});

for (const gates of ["one gate", "two gates on one store"]) {
  /** The first gate's first trigger is in flight until `held.release()`. */
  async function paying(t, options, heldOptions) {
    const { open, ...rest } = await site(t);
    const held = heldFetch(heldOptions);
    const one = open({ fetch: held.fetch });
    const other = gates === "one gate" ? one : open();
    const request = payment();
    const first = one.pay(request, options).catch((error) => error);
    await held.reached;
    return { ...rest, held, one, other, request, first };
  }

  describe(`with ${gates}`, () => {
    test("an equal payment waits, and is a separate one if the first is answered", async (t) => {
      const { hub, held, other, first } = await paying(t);
      const second = other.pay(payment());
      assert.equal(await isWaiting(second), true);
      held.release();
      assert.deepEqual(
        [(await first).decision, (await second).decision],
        ["allow", "allow"],
      );
      assert.equal(hub.executions.length, 2);
    });

    test("an equal payment waits, and is pending if the first ends unknown", async (t) => {
      const { hub, held, other } = await paying(t);
      const second = other.pay(payment());
      assert.equal(await isWaiting(second), true);
      hub.failNext(DIES);
      held.release();
      await assert.rejects(second, PENDING);
      assert.deepEqual(
        [hub.executions.length, await other.spent()],
        [1, "0.05"],
      );
    });

    test("an equal payment is pending once the first attempt is overdue", async (t) => {
      const { clock, held, other, first } = await paying(t);
      clock.move(MINUTE);
      await assert.rejects(other.pay(payment()), PENDING);
      held.release();
      await first;
    });

    test("an equal payment is pending until a caller who gave up has come back", async (t) => {
      const caller = new AbortController();
      const { hub, held, other, request, first } = await paying(t, {
        signal: caller.signal,
      });
      caller.abort();
      await first;
      const second = other.pay(payment());
      held.release();
      await assert.rejects(second, {
        ...PENDING,
        message: /has already been made/,
      });
      assert.equal(
        (await other.pay(request)).receipt.execution_ref,
        `kh-${hub.executions[0].id}`,
      );
      await assert.rejects(other.pay(request), {
        code: "protocol.nonce_replay",
      });
      assert.equal(hub.requests.length, 1);
      assert.equal((await other.pay(payment())).decision, "allow");
    });

    test("an equal payment whose own caller gives up while it waits is never decided", async (t) => {
      const { hub, held, other, first } = await paying(t);
      await assert.rejects(other.pay(payment(), { timeoutMs: 10 }), {
        name: "SBO3LTransportError",
      });
      held.release();
      await first;
      await other.pay(payment());
      assert.deepEqual(
        [hub.executions.length, await other.spent()],
        [2, "0.1"],
      );
    });

    test("one execution is one allow, also when each caller repeats its own key", async (t) => {
      const keys = ["the-key-of-the-first", "the-key-of-the-other"].map(
        (idempotencyKey) => ({
          idempotencyKey,
        }),
      );
      const { hub, held, one, other, request, first } = await paying(
        t,
        keys[0],
        { isDelivered: true },
      );
      const second = await other.pay(request, keys[1]).catch((error) => error);
      held.release();
      const outcomes = [await first, second].map(
        ({ decision, code }) => decision ?? code,
      );
      assert.deepEqual(outcomes.toSorted(), ["allow", "protocol.nonce_replay"]);
      const repeats = keys.map((key) =>
        one.pay(request, key).then(
          ({ decision }) => decision,
          ({ code }) => code,
        ),
      );
      assert.deepEqual(await Promise.all(repeats), outcomes);
      assert.equal(hub.executions.length, 1);
    });

    test("a payment cannot be settled while it is being sent", async (t) => {
      const { held, other, first } = await paying(t);
      const { request_hash } = await other.latest();
      await assert.rejects(
        other.settle(request_hash, { executed: false }, "too early"),
        { status: 409 },
      );
      held.release();
      assert.equal((await first).decision, "allow");
    });
  });
}

test("a caller who hangs up on gate.fetch has gone", async (t) => {
  const { open } = await site(t);
  const [held, caller] = [heldFetch(), new AbortController()];
  const { gate, pay } = open({ fetch: held.fetch });
  const first = gate.fetch("http://gate.test/v1/payment-requests", {
    method: "POST",
    headers: {
      authorization: "Bearer key-plain",
      "content-type": "application/json",
    },
    body: JSON.stringify(payment()),
    signal: caller.signal,
  });
  await held.reached;
  caller.abort();
  held.release();
  await Promise.allSettled([first]);
  await assert.rejects(pay(payment()), PENDING);
});

describe("settlePayment", () => {
  async function unknown(t) {
    const { hub, open } = await site(t);
    const [opened, request] = [open(), payment()];
    hub.failNext(DIES);
    await assert.rejects(opened.pay(request), UNKNOWN);
    return {
      ...opened,
      hub,
      open,
      request,
      hash: (await opened.latest()).request_hash,
    };
  }

  test("as not executed gives the budget back, and says on the chain who and why", async (t) => {
    const { hub, gate, open, pay, settle, spent, latest, request, hash } =
      await unknown(t);
    assert.deepEqual(
      await settle(hash, { executed: false }, "no run has this hash"),
      { ok: true },
    );
    const { event_type, entity_id, actor, payload } = eventsOf(gate).at(-1);
    assert.deepEqual(
      [event_type, entity_id, actor.name, payload.executed, payload.reason],
      [
        "payment.settled",
        hash,
        "admin@example.test",
        false,
        "no run has this hash",
      ],
    );
    assert.deepEqual(
      [await spent(), (await latest()).outcome],
      ["0", "refused"],
    );
    await assert.rejects(pay(request), { code: "protocol.nonce_replay" });
    assert.equal(hub.requests.length, 1);
    assert.equal((await open().pay(payment())).decision, "allow");
    await assertVerifies(gate);
  });

  test("as executed keeps the charge, and the request then gets its receipt", async (t) => {
    const { hub, gate, pay, settle, spent, latest, request, hash } =
      await unknown(t);
    const reference = `kh-${hub.executions[0].id}`;
    await settle(hash, { executionRef: hub.executions[0].id }, "found it");
    const { outcome, execution_ref } = await latest();
    assert.deepEqual(
      [outcome, execution_ref, await spent()],
      ["executed", reference, "0.05"],
    );
    assert.equal((await pay(payment())).decision, "allow");
    const { receipt } = await pay(request);
    assert.equal(receipt.execution_ref, reference);
    assert.deepEqual(
      verifyReceipt(receipt, { publicKey: gate.receiptPublicKey, request }),
      { ok: true },
    );
    await assert.rejects(pay(request), { code: "protocol.nonce_replay" });
    assert.equal(hub.executions.length, 2);
  });

  test("is for administrators, needs one outcome and a reason, and works once", async (t) => {
    const { gate, settle, spent, hash } = await unknown(t);
    const runner = gate.client({ as: "runner@example.test" }).gate;
    await assert.rejects(
      runner.settlePayment(hash, { executed: false }, "mine"),
      { status: 403 },
    );
    for (const [settlement, reason] of [
      [{}, "why"],
      [{ executed: true }, "why"],
      [{ executed: false, executionRef: "kh-1" }, "why"],
      [{ executionRef: "kh-" }, "why"],
      [{ executed: false }, " "],
      [{ executed: false }, undefined],
    ]) {
      await assert.rejects(settle(hash, settlement, reason), { status: 400 });
    }
    await assert.rejects(settle("0".repeat(64), { executed: false }, "why"), {
      status: 404,
    });
    await settle(hash, { executionRef: "kh-1" }, "found it");
    await assert.rejects(
      settle(hash, { executed: false }, "on second thought"),
      { status: 409 },
    );
    assert.equal(await spent(), "0.05");
  });

  test("is overruled by KeeperHub's own answer, should a stalled gate still bring one", async (t) => {
    const { clock, open } = await site(t);
    const held = heldFetch({ isDelivered: true });
    const first = open({ fetch: held.fetch }).pay(payment(), {
      timeoutMs: 60 * MINUTE,
    });
    await held.reached;
    clock.move(MINUTE);
    const { settle, spent, latest } = open();
    await settle(
      (await latest()).request_hash,
      { executed: false },
      "a mistake",
    );
    held.release();
    await first;
    assert.deepEqual(
      [(await latest()).outcome, await spent()],
      ["executed", "0.05"],
    );
  });
});

describe("governed-tools serve", () => {
  async function serving(t) {
    const { hub } = await keeperHubFor(t);
    const keeperhub = { webhookUrl: hub.webhookUrl, retries: 0 };
    const space = gateWorkspace(t, { payments, keeperhub });
    const env = { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token };
    const { url } = await space.serve([], { env });
    const client = new SBO3LClient({ endpoint: url, auth: KEYS.agent });
    const settle = (key, ...args) =>
      space.run(["payments", "settle", ...args], {
        env: { ...env, ...withKey(key).env },
      });
    return { hub, url, client, settle };
  }

  test("names the command that ends an unknown outcome, which works by URL and on the database", async (t) => {
    const { hub, url, client, settle } = await serving(t);
    for (const flags of [
      ["--not-executed", "--url", url],
      ["--execution-ref", "kh-1"],
    ]) {
      hub.failNext({ drop: true });
      const { message } = await client
        .submit(payment())
        .catch((error) => error);
      const [, hash] = /governed-tools payments settle (\w+)/.exec(message);
      assert.match(
        exits(2, await settle(KEYS.admin, hash, "--reason", "why")).stderr,
        /either/,
      );
      assert.match(
        exits(2, await settle(KEYS.admin, hash, ...flags)).stderr,
        /--reason/,
      );
      exits(1, await settle(KEYS.agent, hash, ...flags, "--reason", "why"));
      await assert.rejects(client.submit(payment()), PENDING);
      assert.match(
        exits(0, await settle(KEYS.admin, hash, ...flags, "--reason", "why"))
          .stdout,
        /^Settled/,
      );
      assert.equal((await client.submit(payment())).decision, "allow");
    }
  });
});
