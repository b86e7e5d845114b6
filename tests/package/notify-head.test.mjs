// The hourly notification of the chain's signed head.
import assert from "node:assert/strict";
import { verify } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createGate, sqliteStore } from "governed-tools";
import { eventsOf, HOUR, newSigningKey, office } from "../support/gate.mjs";
import { receiver } from "../support/receiver.mjs";

async function untilReleased(gate, count) {
  while (eventsOf(gate, "notification.released").length < count)
    await sleep(20);
}

test("a signed head is sent at once and then hourly, by one of the gates", async (t) => {
  const hook = await receiver(t);
  const options = {
    store: sqliteStore(new DatabaseSync(":memory:")),
    signingKey: newSigningKey(),
    notify: [{ url: hook.url, on: ["chain.head", "gate.frozen"] }],
  };
  const { gate, clock, admin } = await office(options);
  const replica = createGate({ ...options, now: () => clock.now });
  t.after(() => [gate, replica].map((each) => each.close()));
  await untilReleased(gate, 1);
  // A gate that sends this has looked for a head to send as well.
  clock.now += HOUR - 1;
  await admin.gate.freeze("a drill");
  await untilReleased(gate, 2);
  clock.now += 1;
  await untilReleased(gate, 3);

  const bodies = await hook.received(3);
  assert.deepEqual(
    bodies.map(({ type }) => type),
    ["chain.head", "gate.frozen", "chain.head"],
  );
  const { storeId, instanceId, restores, seq, hash, publicKey, signature } =
    bodies[2].data;
  assert.equal(eventsOf(gate)[seq - 1].hash, hash);
  assert.ok(seq > bodies[0].data.seq);
  assert.equal(publicKey, gate.receiptPublicKey);
  const signed = [storeId, instanceId, restores, seq, hash].join(":");
  assert.ok(
    verify(
      null,
      Buffer.from(`governed-tools chain.head:${signed}`),
      gate.publicKeyPem,
      Buffer.from(signature, "hex"),
    ),
  );
  assert.match(await admin.metrics(), /type="chain.head"\} 0/);
});

test("a head that is refused is sent again, and Slack is told its seq and hash", async (t) => {
  t.mock.method(console, "warn", () => {});
  const hook = await receiver(t, (count) => (count === 1 ? 500 : 204));
  const { gate } = await office({
    notify: [{ url: hook.url, on: ["chain.head"], format: "slack" }],
  });
  t.after(() => gate.close());
  const [first, second] = await hook.received(2);
  assert.deepEqual(second, first);
  const [{ seq, hash }] = eventsOf(gate, "notification.claimed");
  assert.equal(first.text, `The audit chain has reached event ${seq}`);
  assert.match(JSON.stringify(first.blocks), new RegExp(`Hash: ${hash}`));
});
