// What a repeated payment gets after a rollover depends on the store alone, and not on what a gate has read before.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { openDatabase, scratchDatabasePath } from "../support/databases.mjs";
import {
  DAY,
  newSigningKey,
  officePayments,
  paymentOf,
} from "../support/gate.mjs";
import { rollOverAndPrune } from "../support/rollover.mjs";

function twoGates(t) {
  const path = scratchDatabasePath(t);
  const signingKey = newSigningKey();
  const clock = { now: Date.parse("2030-01-16T12:00:00Z") };
  const open = () => {
    const store = sqliteStore(openDatabase(path));
    const gate = createGate({
      store,
      signingKey,
      payments: officePayments(),
      now: () => clock.now,
    });
    t.after(() => gate.close());
    return gate;
  };
  const request = paymentOf("1");
  const pay = (gate) =>
    gate
      .paymentClient()
      .submit(request, { idempotencyKey: "the-key-of-this-payment" })
      .then(
        ({ decision }) => decision,
        ({ code }) => code,
      );
  return { gates: [open(), open()], clock, pay };
}

for (const [age, ms, answer] of [
  ["under a day old is kept", DAY - 1, "allow"],
  ["a day old is archived", DAY, "event_archived"],
]) {
  test(`an allow that is ${age}, also for a gate that did not roll over`, async (t) => {
    const { gates, clock, pay } = twoGates(t);
    for (const gate of [...gates, ...gates])
      assert.equal(await pay(gate), "allow");
    clock.now += ms;
    await rollOverAndPrune(gates[0]);
    for (const gate of gates) assert.equal(await pay(gate), answer);
  });
}
