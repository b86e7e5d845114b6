// A tool that stops to ask someone, as an adapter reports it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "governed-tools";
import { govern } from "../../pkg/internal.js";
import { office } from "../support/gate.mjs";
import { stubServer, unreachable } from "../support/stub-server.mjs";

/** The tool pauses unless its second argument has an `answer`. */
const toolOf = (client, sessionId) =>
  govern(
    client,
    { sessionId, agentName: "bot", skillRef: "spend@1" },
    (_input, { answer }) => answer,
    {
      extras: ({ callRef }) => ({ callRef }),
      classify: ({ value }) =>
        value === undefined ? { paused: true } : undefined,
    },
  );

const clientOf = (fetch, options) =>
  createClient({
    baseUrl: "http://gate.test",
    apiKey: "key-runner",
    fetch,
    onRecordError() {},
    ...options,
  });
const callsIn = async (client) =>
  (await client.gate.calls()).items.map(({ outcome, output }) => [
    outcome,
    output,
  ]);

test("another client resumes it under its callRef, with one charge and one outcome", async () => {
  const { gate, admin, sessionId } = await office();
  await toolOf(clientOf(gate.fetch, { record: "background" }), sessionId)(
    { amount: 100 },
    { callRef: "call-1" },
  );
  assert.deepEqual(await callsIn(admin), [["paused", undefined]]);
  await toolOf(clientOf(gate.fetch), sessionId)(
    { amount: 100 },
    { callRef: "call-1", answer: "yes" },
  );
  assert.deepEqual(await callsIn(admin), [["succeeded", "yes"]]);
});

test("a pause that did not arrive goes ahead of the check that resumes the call", async () => {
  const { gate, admin, sessionId } = await office();
  let isDown = true;
  const fetch = (url, init) =>
    isDown && url.endsWith("/pause") ? unreachable() : gate.fetch(url, init);
  const tool = toolOf(clientOf(fetch), sessionId);
  await tool({ amount: 100 }, { callRef: "call-1" });
  isDown = false;
  await tool({ amount: 100 }, { callRef: "call-1", answer: "yes" });
  assert.deepEqual(await callsIn(admin), [["succeeded", "yes"]]);
});

test("a call is not resumed, nor charged again, while the gate has not taken its pause", async () => {
  const { gate, admin, sessionId } = await office();
  let isDown = true;
  const fetch = (url, init) =>
    isDown && url.endsWith("/pause") ? unreachable() : gate.fetch(url, init);
  const tool = toolOf(clientOf(fetch), sessionId);
  await tool({ amount: 10 }, { callRef: "call-1" });
  const resume = () =>
    tool({ amount: 10 }, { callRef: "call-1", answer: "yes" });
  await assert.rejects(resume(), {
    code: "records_undelivered",
    message: /pause.*fetch failed/,
  });
  assert.equal(
    await tool({ amount: 10 }, { callRef: "call-2", answer: "other" }),
    "other",
  );
  isDown = false;
  await resume();
  assert.deepEqual(await callsIn(admin), [
    ["succeeded", "other"],
    ["succeeded", "yes"],
  ]);
});

test("with no callRef it cannot be resumed, and is recorded as interrupted", async () => {
  const { admin, runner, sessionId } = await office();
  await toolOf(runner, sessionId)({ amount: 1 }, {});
  assert.deepEqual(await callsIn(admin), [
    ["succeeded", { interrupted: true }],
  ]);
});

test("a MakerChecker server gets no callRef, and records it as interrupted", async () => {
  const strict = (serve, { init }) =>
    "callRef" in JSON.parse(init.body)
      ? Response.json(
          { message: "body must NOT have additional properties" },
          { status: 400 },
        )
      : serve();
  const { client, records } = stubServer({ faults: { check: strict } });
  await toolOf(client, "s1")({}, { callRef: "call-1" });
  assert.deepEqual(records, [
    { checkId: "check-1", output: { interrupted: true } },
  ]);
});
