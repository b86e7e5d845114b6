// What the payment tool tells a model that asks again after a person has said no.
import assert from "node:assert/strict";
import { test } from "node:test";
import { SBO3LClient, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { office, officePayments, paymentOf } from "../support/gate.mjs";
import { ask } from "../support/payments.mjs";

const REASON = "we have this report already, café included";

const CLIENTS = {
  "in process": (gate) => gate.paymentClient({ as: "runner@example.test" }),
  "over HTTP": (gate) =>
    new SBO3LClient({
      endpoint: "http://gate.test",
      auth: "key-runner",
      fetch: gate.fetch,
    }),
};

for (const [way, clientOf] of Object.entries(CLIENTS)) {
  /** Each call of `askAgain` makes a new tool, so only the gate can remember the rejection. */
  async function rejected(options) {
    const { gate, as } = await office({ payments: officePayments() });
    const askAgain = (request) =>
      ask(sbo3lKeeperHubTool({ client: clientOf(gate), ...options }), request);
    const request = paymentOf("5.00");
    await as("first").approvals.decide(
      (await askAgain(request)).approval_id,
      "rejected",
      REASON,
    );
    return { askAgain, request };
  }

  test(`${way}, the same request and an equal one hear that a person said no, and why`, async () => {
    const { askAgain, request } = await rejected();
    const equal = paymentOf("5.00", { task_id: request.task_id });
    for (const [repeat, code] of [
      [request, "protocol.nonce_replay"],
      [equal, "approval_rejected"],
    ]) {
      const { error, detail } = await askAgain(repeat);
      assert.equal(error, code);
      assert.match(detail, /a person rejected/i);
      assert.ok(detail.includes(REASON), detail);
    }
  });

  test(`${way}, so does a repeat under the first key`, async () => {
    const { askAgain, request } = await rejected({
      idempotencyKey: ({ nonce }) => nonce,
    });
    const { decision, approval_status, approval_reason } =
      await askAgain(request);
    assert.deepEqual(
      [decision, approval_status, approval_reason],
      ["requires_human", "rejected", REASON],
    );
  });
}
