// A client in the gate's process takes a shorter way to it than one over HTTP, and must hear the same.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { officePayments, officeUsers, paymentOf } from "../support/gate.mjs";

const KEY = "the-key-of-the-first";
const allowed = paymentOf("1");
const asked = paymentOf("3");
const STEPS = [
  [allowed, KEY],
  [allowed, ` ${KEY} `],
  [allowed],
  [allowed, ""],
  [paymentOf("1"), KEY],
  [paymentOf("1"), "short"],
  [paymentOf("1"), `${KEY}é`],
  [paymentOf("-1"), KEY],
  [paymentOf("-1"), `${KEY}-2`],
  [paymentOf("1"), `${KEY}-2`],
  [paymentOf("1", { agent_id: "stranger", more: 1 })],
  [paymentOf("1", { task_id: "\ud800" })],
  [paymentOf("1", { expiry: "2001-01-01T00:00:00Z" })],
  [asked],
  [asked],
  [[]],
  [undefined],
];

async function answersTo(clientOf) {
  const client = clientOf(
    createGate({
      payments: officePayments(),
      users: officeUsers(),
      now: () => 1.9e12,
    }),
  );
  const answers = [];
  for (const [request, idempotencyKey] of STEPS) {
    const answer = await client
      .submit(request, { idempotencyKey })
      .catch((error) => error);
    const {
      decision,
      request_hash,
      message,
      problem,
      approvalId,
      approvalStatus,
    } = answer;
    answers.push({
      decision,
      request_hash,
      message,
      problem,
      isAsked: Boolean(approvalId),
      approvalStatus,
    });
  }
  return answers;
}

test("decisions and problems are the same in process and over HTTP", async () => {
  const direct = await answersTo((gate) =>
    gate.paymentClient({ as: "runner@example.test" }),
  );
  const served = await answersTo(
    (gate) =>
      new SBO3LClient({
        endpoint: "http://gate.test",
        auth: "key-runner",
        fetch: gate.fetch,
      }),
  );
  assert.deepEqual(direct, served);
  assert.deepEqual(
    [direct[0].decision, direct[1].decision],
    ["allow", "allow"],
  );
});
