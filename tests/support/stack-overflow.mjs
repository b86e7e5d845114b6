// A program that enters the core with the stack nearly full. It runs the scenario that its argument names.
import assert from "node:assert/strict";
import { createGate, governedTool, verifyBundle } from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import {
  assertVerifies,
  eventsOf,
  office,
  officePayments,
  paymentOf,
} from "./gate.mjs";
import { underRules } from "./rules.mjs";
import { stubServer } from "./stub-server.mjs";

/** Node's own `Request` wraps an overflow in another error. */
const isOverflow = (error) => (error.cause ?? error) instanceof RangeError;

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
  const errors = settled.flatMap(
    ({ reason, value }) => reason ?? value?.thrown ?? [],
  );
  assert.deepEqual(
    errors.filter((error) => !isOverflow(error)).map(String),
    [],
  );
  assert.ok(errors.length < results.length, "no attempt had room");
}

async function governedCalls() {
  const { gate, runner, sessionId } = await office();
  let runs = 0;
  const tool = governedTool(runner, sessionId, "bot", "read@1", () => ++runs);
  // The second and third rounds run on code that the engine has optimised.
  for (let round = 0; round < 3; round++) {
    await atEveryDepth(() => tool({ round }));
    for (let call = 0; call < 2_000; call++) await tool({});
  }
  await runner.close();
  const counts = ["proxy.check.allowed", "proxy.result.recorded"].map(
    (type) => eventsOf(gate, type).length,
  );
  assert.deepEqual(counts, [runs, runs]);
  await assertVerifies(gate);
}

async function otherWaysIn() {
  const { gate, check, admin } = await office({
    payments: officePayments({ budgets: [] }),
  });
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
  assert.equal(
    JSON.parse(await paymentTool.func(JSON.stringify(paymentOf("1.00"))))
      .decision,
    "allow",
  );
  assert.equal((await verifyBundle(gate.exportBundle())).ok, true);
  await remote.client.close();
  assert.equal(remote.records.length, remote.checks.length);
}

/** A parsed depth must cost the core no stack. The text is ready, so JavaScript itself does not recurse. */
async function deepText() {
  const { gate, sessionId } = await office();
  const deep = `${'{"a":'.repeat(1_990)}"\\u0001"${"}".repeat(1_990)}`;
  const body = `{"agentName":"bot","skillRef":"read@1","input":${deep}}`;
  const headers = {
    authorization: "Bearer key-runner",
    "content-type": "application/json",
  };
  const answer = await gate.fetch(`/api/proxy/sessions/${sessionId}/check`, {
    method: "POST",
    headers,
    body,
  });
  assert.equal((await answer.json()).allowed, true);
  assert.equal((await verifyBundle(gate.exportBundle())).ok, true);
}

/** A pattern is compiled at its first use, which here is deep in an expression and with little stack left. */
async function deepPattern() {
  const pattern = `${"(a|b".repeat(32)}${"){1,}".repeat(32)}`;
  const when = `${"!(".repeat(60)}args.text.matches("${pattern}")${")".repeat(60)}`;
  const { outcome } = await underRules([{ id: "r", when, effect: "deny" }]);
  await atEveryDepth(() => outcome("mail@1", { text: "ba" }));
  assert.equal(await outcome("mail@1", { text: "ba" }), "rule_denied r");
  assert.equal(await outcome("mail@1", { text: "c" }), "allowed");
  await assert.rejects(
    underRules([
      { id: "r", when: `args.text.matches("(${pattern})")`, effect: "deny" },
    ]),
    {
      code: "invalid_policy",
      message: /more than 32 levels deep/,
    },
  );
}

// Node's own tracking of rejections overflows too, and may then miss that one was handled.
process.on("unhandledRejection", (error) =>
  assert.ok(isOverflow(error), error),
);
await { governedCalls, otherWaysIn, deepText, deepPattern }[process.argv[2]]();
console.log("sound");
