// A body that names a key twice could be checked as one thing and acted on as another.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventsOf,
  office,
  officePayments,
  paymentOf,
  revealedEventsOf,
} from "../support/gate.mjs";
import { post } from "../support/gate-requests.mjs";

const call = (input, more = "") =>
  `{"agentName":"bot","skillRef":"spend@1","input":${input}${more}}`;

test("it is refused at any depth and however it is spelt, and nothing is written", async () => {
  const { gate, sessionId, check } = await office({
    payments: officePayments(),
  });
  const { approvalId } = await check("pay@1", { amount: 1 });
  const checks = `/api/proxy/sessions/${sessionId}/check`;
  const deep = `{"amount":1,"a":${"[".repeat(1_990)}{"b":1,"b":1}${"]".repeat(1_990)}}`;
  const before = eventsOf(gate).length;
  for (const [user, path, body, place] of [
    ["runner", checks, call('{"amount":5000,"amount":1}'), "/input/amount"],
    [
      "runner",
      checks,
      call('{"amount":5000,"\\u0061mount":1}'),
      "/input/amount",
    ],
    [
      "runner",
      checks,
      call('{"amount":1,"to":[{},{"id":1,"id":2}]}'),
      "/input/to/1/id",
    ],
    ["runner", checks, call(deep), `/input/a${"/0".repeat(1_990)}/b`],
    [
      "runner",
      checks,
      call('{"amount":5000}', ',"input":{"amount":1}'),
      "/input",
    ],
    [
      "admin",
      "/api/gate/explain",
      call('{"amount":5000,"amount":1}'),
      "/input/amount",
    ],
    [
      "runner",
      "/api/proxy/sessions",
      '{"label":"x","context":{"tier":1,"tier":2}}',
      "/context/tier",
    ],
    [
      "first",
      `/api/approvals/${approvalId}/decision`,
      '{"decision":"rejected","decision":"approved"}',
      "/decision",
    ],
    [
      "admin",
      "/api/gate/users",
      '{"email":"new@example.test","admin":false,"admin":true}',
      "/admin",
    ],
    [
      "admin",
      "/api/gate/policy",
      '{"policy":{"skills":{"new@1":{"approval":{}},"new@1":{}}}}',
      "/policy/skills/new@1",
    ],
  ]) {
    const response = await post(gate, user, path, body);
    assert.deepEqual(
      [response.status, (await response.json()).message],
      [400, `body${place} is given twice in one object`],
    );
  }
  const payment = JSON.stringify(paymentOf("1")).replace(
    '"value":',
    '"value":"5000","value":',
  );
  const response = await post(gate, "runner", "/v1/payment-requests", payment);
  assert.equal(response.status, 400);
  assert.match(await response.text(), /\$\.amount\.value twice/);
  assert.equal(eventsOf(gate).length, before);
});

test("a call that ran keeps its record, and a call that its caller refuses gets its denial", async () => {
  const { gate, sessionId, check } = await office();
  const send = (action, body) =>
    post(gate, "runner", `/api/proxy/sessions/${sessionId}/${action}`, body);
  const { checkId } = await check("read@1");
  assert.equal(
    (
      await send(
        "record",
        `{"checkId":"${checkId}","output":0,"output":{"1":"a","1":"b"}}`,
      )
    ).status,
    200,
  );
  assert.deepEqual(
    revealedEventsOf(gate, "proxy.result.recorded")[0].payload.output,
    {
      1: "b",
    },
  );
  const refused = await send(
    "check",
    call('{"amount":5000,"amount":1}', ',"refusal":"repeated_key"'),
  );
  assert.equal((await refused.json()).code, "repeated_key");
});
