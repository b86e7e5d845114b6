// An exception that passed through the core would skip its destructors. These tests try to cause one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient, createGate, governedTool, verifyBundle } from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { assertVerifies, eventsOf, office, officePayments, paymentOf } from "../support/gate.mjs";
import { stubServer } from "../support/stub-server.mjs";

/**
 * Overflows the stack, and on the way back tries `action` with ever more room. The depths are close
 * together where the core would run out, and further apart from there on.
 */
async function atEveryDepth(action) {
  const results = [];
  let frames = 0;
  const descend = () => {
    try {
      descend();
    } catch {
      // This is the deepest frame.
    }
    if (frames++ % (frames < 600 ? 2 : 40) !== 0 || frames > 4_000) return;
    try {
      results.push(action());
    } catch (error) {
      results.push({ thrown: error });
    }
  };
  descend();
  const settled = await Promise.allSettled(results);
  const errors = settled.flatMap(({ reason, value }) => reason ?? value?.thrown ?? []);
  assert.deepEqual(errors.filter((error) => !(error instanceof RangeError)).map(String), []);
  assert.ok(errors.length < results.length, "no attempt had room");
}

test("a stack overflow anywhere in a governed call leaves the gate working and the record true", async () => {
  const { gate, runner, sessionId } = await office();
  let runs = 0;
  const tool = governedTool(runner, sessionId, "bot", "read@1", () => ++runs);
  // The second and third rounds run on code that the engine has optimised.
  for (let round = 0; round < 3; round++) {
    await atEveryDepth(() => tool({ round }));
    for (let call = 0; call < 2_000; call++) await tool({});
  }
  await runner.close();
  const counts = ["proxy.check.allowed", "proxy.result.recorded"].map((type) => eventsOf(gate, type).length);
  assert.deepEqual(counts, [runs, runs]);
  await assertVerifies(gate);
});

test("the same holds for every other way into the core", async () => {
  const { gate, check, admin } = await office({ payments: officePayments({ budgets: [] }) });
  const bundle = gate.exportBundle();
  const payments = gate.paymentClient();
  const paymentTool = sbo3lKeeperHubTool({ client: payments });
  const remote = stubServer();
  const actions = [
    () => check("read@1", {}),
    () => admin.audit.verify(),
    () => gate.fetch("/readyz"),
    () => gate.exportBundle().length,
    () => gate.publicKeyPem,
    () => createGate().close(),
    () => payments.submit(paymentOf("1.00")),
    () => paymentTool.func(JSON.stringify(paymentOf("1.00"))),
    () => verifyBundle(bundle),
    () => remote.tool(() => "ran")({}),
  ];
  for (const action of actions) {
    await action();
    await atEveryDepth(action);
  }
  assert.equal((await check("read@1", {})).allowed, true);
  assert.equal(JSON.parse(await paymentTool.func(JSON.stringify(paymentOf("1.00")))).decision, "allow");
  assert.equal((await verifyBundle(gate.exportBundle())).ok, true);
  await remote.client.close();
  assert.equal(remote.records.length, remote.checks.length);
});

test("an answer that throws when it is read fails only its own call", { timeout: 20_000 }, async () => {
  const failure = new Error("unreadable");
  const fail = () => assert.fail(failure);
  const answering = (answer) =>
    createClient({ baseUrl: "http://stub.test", retries: 0, fetch: () => answer });
  for (const name of ["then", "constructor"]) {
    const promise = Object.defineProperty(Promise.resolve(Response.json({})), name, { get: fail });
    await assert.rejects(answering(promise).health(), (error) => error === failure);
  }
  await assert.rejects(answering(Object.create(Response.prototype)).health(), { code: "protocol_error" });
});
