// A user who leaves a config's list has their sessions closed.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { newSigningKey, office, officeUsers } from "../support/gate.mjs";

const without = (name) =>
  officeUsers().filter(({ email }) => !email.startsWith(name));

const statusOf = async (gate, id) =>
  (await gate.client().proxy.getSession(id)).session.status;

test("a reload closes the sessions of the user whom it drops", async () => {
  const { gate, as, sessionId } = await office();
  const { session } = await as("plain").proxy.openSession({ label: "x" });
  await gate.reload({ users: without("plain") });
  assert.equal(await statusOf(gate, session.id), "closed");
  assert.equal(await statusOf(gate, sessionId), "open");
});

test("so does a start, unless it leaves the list out", async () => {
  const stored = {
    store: sqliteStore(new DatabaseSync(":memory:")),
    signingKey: newSigningKey(),
  };
  const { gate, sessionId } = await office(stored);
  gate.close();
  assert.equal(await statusOf(createGate(stored), sessionId), "open");
  const next = createGate({ ...stored, users: without("runner") });
  assert.equal(await statusOf(next, sessionId), "closed");
});

test("an administrator who removes their own user has their sessions closed too", async () => {
  const { gate, admin, as } = await office();
  await admin.users.update("plain@example.test", { admin: true });
  const { session } = await as("plain").proxy.openSession({ label: "x" });
  await as("plain").users.remove("plain@example.test");
  assert.equal(await statusOf(gate, session.id), "closed");
});
