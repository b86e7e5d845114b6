// Calls that arrive as JSON text, as they do at the MCP gateway and the hook.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient, createGate } from "governed-tools";
import { CallText, checkCall, memberTexts } from "../../pkg/internal.js";
import { ON_CHAIN } from "../support/gate.mjs";

const LONG = '{"channel": 1234567890123456789}';
const policy = {
  skills: {
    "post@1": {},
    "quiet@1": { keep: { input: "hash" } },
    "held@1": { approval: {} },
    "ruled@1": {},
  },
  roles: { clerk: { grants: ["post@1", "quiet@1", "held@1", "ruled@1"] } },
  agents: { bot: { role: "clerk" } },
  rules: [
    {
      id: "real-channel",
      skills: ["ruled"],
      unless: "args.channel > 0",
      effect: "deny",
    },
  ],
};
const users = [
  { email: "agent@example.com", apiKey: "key" },
  { email: "approver@example.com", approver: true },
];
const overHttp = (fetch) =>
  createClient({
    baseUrl: "http://gate.invalid",
    apiKey: "key",
    fetch,
    retries: 0,
  });
const CLIENTS = {
  "in process": (gate) => gate.client(),
  "over HTTP": (gate) => overHttp(gate.fetch),
};

async function open(clientOf, options) {
  const gate = createGate({ policy, users, keep: ON_CHAIN, ...options });
  const client = clientOf(gate);
  const sessionId = (await client.proxy.openSession({ label: "text" })).session
    .id;
  const check = (skillRef, text, refusal) =>
    checkCall(
      client,
      { sessionId, agentName: "bot", skillRef },
      new CallText(text, refusal),
    );
  const calls = async () => (await gate.client().gate.calls()).items.reverse();
  return { gate, check, calls, chain: async () => gate.exportBundle() };
}

for (const [way, clientOf] of Object.entries(CLIENTS)) {
  test(`a repeated key and a refusal are denied, and are on the chain: ${way}`, async () => {
    const { check, calls } = await open(clientOf);
    const cases = [
      ["post@1", '{"to":"a","to":"b"}', undefined, "repeated_key"],
      ["post@1", '{"list":[{"to":1,"t\\u006f":1}]}', undefined, "repeated_key"],
      ["post@1", "{}", "tool_changed", "tool_changed"],
      ["Web Search", '{"q":"a"}', "unmapped_tool", "unmapped_tool"],
      ["unstorable", '{"q":"\\u0000"}', "unmapped_tool", "unmapped_tool"],
      [
        "large",
        JSON.stringify({ q: "a".repeat(2 ** 21) }),
        "unmapped_tool",
        "unmapped_tool",
      ],
    ];
    for (const [skill, text, refusal, code] of cases)
      await assert.rejects(check(skill, text, refusal), { code });
    const checkId = await check("post@1", '{"to":{"to":1},"cc":{"to":2}}');
    const listed = await calls();
    assert.equal(listed.pop().id, checkId);
    assert.deepEqual(
      listed.map(({ skill, outcome, code }) => [skill, outcome, code]),
      cases.map(([skill, , , code]) => [skill, "denied", code]),
    );
  });

  test(`a long number is never taken for its neighbour: ${way}`, async () => {
    const { check, chain } = await open(clientOf);
    await assert.rejects(check("ruled@1", LONG), { code: "rule_unreadable" });
    await assert.rejects(check("held@1", LONG), { code: "input_inexact" });
    await check("quiet@1", LONG);
    assert.doesNotMatch(await chain(), /12345678901234/);
    await check("post@1", LONG);
    assert.match(await chain(), /inputAsSent.*1234567890123456789/);
  });
}

test("the text of a long number does not get past redact", async () => {
  const redact = ({ input: _, ...rest }) => rest;
  const { check, chain } = await open(CLIENTS["in process"], { redact });
  await check("post@1", LONG);
  assert.doesNotMatch(await chain(), /12345678901234/);
});

test("a server that ignores a refusal cannot allow the call", async () => {
  const client = overHttp(async () =>
    Response.json({ allowed: true, checkId: "1" }),
  );
  const context = { sessionId: "s", agentName: "bot", skillRef: "post@1" };
  await assert.rejects(
    checkCall(client, context, new CallText('{"a":1,"a":2}')),
    {
      code: "repeated_key",
      reason: /could not be put on the audit trail/,
    },
  );
});

test("an object's members are cut out as they were written", () => {
  const members = memberTexts(
    ' { "a" : [1, {"b": "]\\\\"}] , "\\u0063":"x\\",:" ,"n":1.50,"n":1e400, "e":{} }',
  );
  assert.deepEqual(Object.fromEntries(members), {
    a: '[1, {"b": "]\\\\"}]',
    c: '"x\\",:"',
    n: "1e400",
    e: "{}",
  });
  assert.equal(memberTexts('["a","b"]').size, 0);
});
