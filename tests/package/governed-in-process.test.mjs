// A governed call reaches a gate in the same process without a request. It must not be told anything else for that.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient, governedTool } from "governed-tools";
import { eventsOf, office } from "../support/gate.mjs";

const overHttp = (gate, fetch = gate.fetch) =>
  createClient({ baseUrl: "http://gate.test", apiKey: "key-runner", fetch });

const UNKNOWN_SESSION = "00000000-0000-4000-8000-000000000099";
const CALLS = [
  { input: { z: [1.5, "é\n"], a: { y: null, b: 1e21 } }, fn: (input) => input },
  { fn: () => {} },
  { fn: () => null },
  { fn: () => assert.fail("broke") },
  { fn: () => 1n },
  { skillRef: "wipe@1" },
  { skillRef: "spend@1", input: { amount: 101 } },
  { skillRef: "no version" },
  { agentName: "checker" },
  { agentName: "" },
  { agentName: "b\0t" },
  { session: UNKNOWN_SESSION },
  { session: "not a uuid" },
  { session: ".." },
];

async function transcript(clientOf) {
  const { gate, runner, sessionId } = await office();
  const client = clientOf(gate, runner);
  const results = [];
  for (const {
    session = sessionId,
    agentName = "bot",
    skillRef = "read@1",
    input,
    fn = assert.fail,
  } of CALLS) {
    const call = governedTool(client, session, agentName, skillRef, fn)(input);
    results.push(
      await call.catch(({ name, code, status, body, message }) => ({
        name,
        code,
        status,
        body,
        message,
      })),
    );
  }
  const events = eventsOf(gate).filter(
    ({ payload }) => payload.sessionId === sessionId,
  );
  const withoutIds = ({
    sessionId,
    checkId,
    claimTag,
    fingerprint,
    privateSha256,
    ...payload
  }) => payload;
  return {
    results,
    events: events.map(({ event_type, payload }) => [
      event_type,
      withoutIds(payload),
    ]),
  };
}

test("calls end and are recorded the same in process as over HTTP", async () => {
  const inProcess = await transcript((_, runner) => runner);
  assert.equal(
    inProcess.events.filter(([type]) => type === "proxy.result.recorded")
      .length,
    5,
  );
  assert.deepEqual(inProcess, await transcript((gate) => overHttp(gate)));
});

test("a closed gate runs nothing", async () => {
  const { gate, runner, sessionId } = await office();
  gate.close();
  await assert.rejects(
    governedTool(runner, sessionId, "bot", "read@1", assert.fail)({}),
    {
      code: "gate_closed",
    },
  );
});

test("Once: a gate whose allow is lost gives it again, so the approved call runs, one time", async () => {
  const { gate, as, sessionId } = await office();
  let [checks, runs] = [0, 0];
  const losingSecondCheck = async (url, init) => {
    const response = await gate.fetch(url, init);
    if (url.endsWith("/check") && ++checks === 2)
      throw new TypeError("fetch failed");
    return response;
  };
  const onRequest = ({ approvalId }) =>
    as("first").approvals.decide(approvalId, "approved");
  const approval = { waitMs: 60_000, onRequest };
  await governedTool(
    overHttp(gate, losingSecondCheck),
    sessionId,
    "bot",
    "pay@1",
    () => ++runs,
    {
      approval,
    },
  )({ amount: 5 });
  const count = (type) => eventsOf(gate, type).length;
  assert.deepEqual(
    [
      checks,
      runs,
      count("proxy.check.allowed"),
      count("proxy.result.recorded"),
    ],
    [3, 1, 1, 1],
  );
});

test("the client's newer methods reach a gate", async () => {
  const { runner, admin, check } = await office();
  const { approvalId } = await check("pay@1", { amount: 5 });
  assert.deepEqual(await runner.approvals.withdraw(approvalId, "not needed"), {
    ok: true,
  });
  const { items, total } = await admin.gate.approvals({ status: "withdrawn" });
  assert.deepEqual([items.map(({ id }) => id), total], [[approvalId], 1]);
  assert.deepEqual(
    (await admin.gate.calls({ skill: "pay@1" })).items.map(
      ({ outcome }) => outcome,
    ),
    ["asked"],
  );
});
