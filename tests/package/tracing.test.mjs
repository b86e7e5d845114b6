import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { context, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { createClient, governedTool } from "governed-tools";
import * as small from "governed-tools/client";
import {
  eventsOf,
  office,
  officePolicy,
  revealedEventsOf,
} from "../support/gate.mjs";

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

const overHttp = (gate, tracer) => ({
  baseUrl: "http://gate.invalid",
  apiKey: "key-runner",
  fetch: gate.fetch,
  tracer,
});
const CLIENTS = {
  "in process": (gate, tracer) =>
    gate.client({ as: "runner@example.test", tracer }),
  "over HTTP": (gate, tracer) => createClient(overHttp(gate, tracer)),
  "from governed-tools/client": (gate, tracer) =>
    small.createClient(overHttp(gate, tracer)),
};

async function traced(makeClient = CLIENTS["in process"], processors = []) {
  const exporter = new InMemorySpanExporter();
  const spanProcessors = [new SimpleSpanProcessor(exporter), ...processors];
  const tracer = new BasicTracerProvider({ spanProcessors }).getTracer("test");
  const rules = [
    {
      id: "no-big",
      skills: ["read@1"],
      when: "args.?n.orValue(0) > 100",
      effect: "deny",
    },
  ];
  const at = await office({ policy: { ...officePolicy(), rules } });
  const client = makeClient(at.gate, tracer);
  return {
    ...at,
    tracer,
    tool: (skillRef, fn) =>
      governedTool(client, at.sessionId, "bot", skillRef, fn),
    spans: (prefix = "execute_tool") =>
      exporter.getFinishedSpans().filter(({ name }) => name.startsWith(prefix)),
  };
}

const parentOf = (span) => span.parentSpanContext?.spanId;
const idOf = (span) => span.spanContext().spanId;

for (const [name, makeClient] of Object.entries(CLIENTS)) {
  test(`calls that start together ${name} each get a span, between their caller's and their tool's`, async () => {
    const { tracer, tool, spans, gate, sessionId } = await traced(makeClient);
    const read = tool("read@1", async ({ n }) => {
      await nextTurn();
      tracer.startSpan(`inner ${n}.`).end();
    });
    const numbers = Array.from({ length: 20 }, (_, n) => n);
    await Promise.all(
      numbers.map((n) =>
        tracer.startActiveSpan(`outer ${n}.`, (span) =>
          read({ n }).then(() => span.end()),
        ),
      ),
    );
    assert.equal(spans().length, 20);
    for (const { payload } of revealedEventsOf(gate, "proxy.check.allowed")) {
      const [[outer], [inner]] = ["outer", "inner"].map((kind) =>
        spans(`${kind} ${payload.input.n}.`),
      );
      const span = spans().find((each) => idOf(each) === parentOf(inner));
      assert.deepEqual(
        [span.name, span.kind, span.status.code, parentOf(span)],
        [
          "execute_tool read",
          SpanKind.INTERNAL,
          SpanStatusCode.UNSET,
          idOf(outer),
        ],
      );
      assert.deepEqual(span.attributes, {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read",
        "gen_ai.tool.type": "function",
        "gen_ai.agent.name": "bot",
        "governed_tools.skill": "read@1",
        "governed_tools.session.id": sessionId,
        "governed_tools.decision": "allowed",
        "governed_tools.check.id": payload.checkId,
      });
    }
  });
}

const summary = ({ attributes: all, status }) => [
  all["governed_tools.decision"],
  all["governed_tools.code"],
  all["governed_tools.rule.id"],
  all["error.type"],
  status.code === SpanStatusCode.ERROR,
];
const NONE = undefined;

test("a span says how its call was decided and how it failed, and has no argument or message", async () => {
  const { tool, spans, as, gate } = await traced();
  const [read, pay] = [
    tool("read@1", () => "personal"),
    tool("pay@1", () => "paid"),
  ];
  await assert.rejects(read({ n: 101, to: "personal" }), {
    code: "rule_denied",
  });
  const { approvalId } = await pay({ amount: 1, to: "personal" }).catch(
    (error) => error,
  );
  await as("first").approvals.decide(approvalId, "approved");
  assert.equal(await pay.resume(approvalId), "paid");
  const failure = new RangeError("personal");
  await assert.rejects(
    tool("read@1", () => Promise.reject(failure))({}),
    (error) => error === failure,
  );
  await assert.rejects(tool("read@1", () => read({ n: 101 }))({}), {
    code: "rule_denied",
  });
  gate.close();
  await assert.rejects(read({}), { code: "gate_closed" });

  const denied = ["denied", "rule_denied", "no-big", "rule_denied", true];
  assert.deepEqual(spans().map(summary), [
    denied,
    ["asked", "approval_required", NONE, NONE, false],
    ["allowed", NONE, NONE, NONE, false],
    ["allowed", NONE, NONE, "RangeError", true],
    denied,
    ["allowed", NONE, NONE, "GovernanceDeniedError", true],
    [NONE, NONE, NONE, "gate_closed", true],
  ]);
  for (const span of spans().slice(1, 3))
    assert.equal(span.attributes["governed_tools.approval.id"], approvalId);
  const told = spans().map(({ attributes, status, events }) => [
    attributes,
    status,
    events,
  ]);
  assert.doesNotMatch(JSON.stringify(told), /personal/);
});

test("a generator's span lasts to its end, and is the parent of each step's spans", async () => {
  const { tracer, tool, spans } = await traced();
  const stream = tool("read@1", async function* ({ fails }) {
    for (const n of [1, 2]) {
      tracer.startSpan("step").end();
      yield n;
    }
    if (fails) throw new TypeError("broken");
  });
  for await (const _ of stream({})) assert.deepEqual(spans(), []);
  assert.deepEqual(spans("step").map(parentOf), [
    idOf(spans()[0]),
    idOf(spans()[0]),
  ]);
  for await (const _ of stream({})) break;
  await assert.rejects(Array.fromAsync(stream({ fails: true })), TypeError);
  assert.deepEqual(
    spans().map(({ attributes }) => attributes["error.type"]),
    [NONE, NONE, "TypeError"],
  );
});

test("a span processor that throws costs a call neither its result nor its record", async () => {
  const broken = {
    onStart() {},
    onEnd: () => assert.fail("broken"),
    forceFlush() {},
    shutdown() {},
  };
  const { tool, gate } = await traced(undefined, [broken]);
  assert.equal(await tool("read@1", () => "done")({}), "done");
  assert.equal(eventsOf(gate, "proxy.result.recorded").length, 1);
});

test("what is no tracer is refused when the client is made", async () => {
  const { gate } = await office();
  for (const makeClient of Object.values(CLIENTS)) {
    assert.throws(() => makeClient(gate, new BasicTracerProvider()), {
      code: "invalid_option",
      path: ["tracer"],
    });
  }
});
