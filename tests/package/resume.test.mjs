// `governed.resume`: running an approved call from a process that did not ask for it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPolicy, createClient, governedTool } from "governed-tools";
import {
  createClient as createSmallClient,
  governedTool as smallGovernedTool,
} from "governed-tools/client";
import { checksBy } from "../support/command.mjs";
import {
  eventsOf,
  office,
  officePolicy,
  refusedWith,
} from "../support/gate.mjs";
import { clientWith, sharedStore } from "../support/shared-store.mjs";

const INPUT = { amount: 5, to: { name: "Zoë" } };

/** An office in which one call of `pay@1` waits for approval. `runs` has the arguments of each run. */
async function asked(options) {
  const place = await office(options);
  const { approvalId } = await place.check("pay@1", INPUT);
  const runs = [];
  const fn = async (...args) => runs.push(args);
  const pay = governedTool(place.runner, place.sessionId, "bot", "pay@1", fn, {
    approval: { waitMs: 60_000 },
  });
  const decide = (decision) =>
    place.as("first").approvals.decide(approvalId, decision);
  return {
    ...place,
    approvalId,
    runs,
    fn,
    pay,
    decide,
    requests: () => eventsOf(place.gate, "approval.requested").length,
  };
}

test("runs the approved arguments once, with the further arguments, and records the result", async () => {
  const { admin, approvalId, pay, runs, decide, requests } = await asked({
    redact: ({ input: _, ...rest }) => rest,
  });
  await decide("approved");
  assert.equal(await pay.resume(approvalId, "secret"), 1);
  await assert.rejects(pay.resume(approvalId), {
    name: "GovernanceDeniedError",
    code: "approval_used",
  });
  assert.deepEqual(runs, [[INPUT, "secret"]]);
  const [call] = (await admin.gate.calls({ outcome: "succeeded" })).items;
  assert.deepEqual(
    [call.approvalId, call.output, requests()],
    [approvalId, 1, 1],
  );
});

test("of many that resume at once, on several gates, one runs and none asks again", async (t) => {
  const { open } = sharedStore(t);
  const gates = [open(), open()];
  const check = await checksBy(clientWith(gates[0], "key-runner"));
  const { approvalId } = await check("pay@1", INPUT);
  await clientWith(gates[1], "key-first").approvals.decide(
    approvalId,
    "approved",
  );
  const tools = gates.flatMap((gate) => [
    governedTool(
      gate.client({ as: "runner@example.test" }),
      check.sessionId,
      "bot",
      "pay@1",
      () => "ran",
    ),
    smallGovernedTool(
      createSmallClient({
        baseUrl: "http://gate.invalid",
        apiKey: "key-runner",
        fetch: gate.fetch,
      }),
      check.sessionId,
      "bot",
      "pay@1",
      () => "ran",
    ),
  ]);
  const ends = await Promise.all(
    [...tools, ...tools].map((tool) =>
      tool.resume(approvalId).catch((error) => error.code),
    ),
  );
  assert.deepEqual(ends.sort(), [...Array(7).fill("approval_used"), "ran"]);
  assert.equal(eventsOf(gates[0], "approval.requested").length, 1);
});

test("does not wait for a pending approval, although the tool's calls do, and opens no request", async () => {
  const { approvalId, pay, runs, requests } = await asked();
  for (const _ of [1, 2, 3])
    await assert.rejects(pay.resume(approvalId), { code: "approval_required" });
  assert.deepEqual([runs, requests()], [[], 1]);
});

test("refuses an approval of another session, agent, skill, input or user", async () => {
  const { as, runner, sessionId, approvalId, fn, runs, decide, requests } =
    await asked();
  await decide("approved");
  const { session } = await runner.proxy.openSession({
    label: "another ticket",
  });
  const ANOTHER = refusedWith(409, /another session, agent, skill or input/);
  for (const names of [
    [session.id, "bot", "pay@1"],
    [sessionId, "payer", "pay@1"],
    [sessionId, "bot", "read@1"],
  ]) {
    await assert.rejects(
      governedTool(runner, ...names, fn).resume(approvalId),
      ANOTHER,
    );
  }
  await assert.rejects(
    runner.proxy.check(sessionId, {
      agentName: "bot",
      skillRef: "pay@1",
      input: { amount: 6 },
      approvalId,
    }),
    ANOTHER,
  );
  await as("admin").users.update("first@example.test", { caller: true });
  for (const user of ["plain", "first"]) {
    await assert.rejects(
      governedTool(as(user), sessionId, "bot", "pay@1", fn).resume(approvalId),
      refusedWith(404),
    );
  }
  await assert.rejects(
    governedTool(runner, sessionId, "bot", "pay@1", fn).resume(),
    { code: "invalid_id" },
  );
  assert.deepEqual([runs, requests()], [[], 1]);
});

test("tells another call nothing about a pending approval", async () => {
  const { runner, sessionId, approvalId, fn } = await asked();
  const { session } = await runner.proxy.openSession({
    label: "another ticket",
  });
  for (const names of [
    [session.id, "bot", "pay@1"],
    [sessionId, "payer", "pay@1"],
    [sessionId, "bot", "read@1"],
  ]) {
    await assert.rejects(
      governedTool(runner, ...names, fn).resume(approvalId),
      refusedWith(409),
    );
  }
});

for (const [votes, code] of [
  [{ first: "approved", second: "approved" }, "approval_used"],
  [{ first: "approved" }, "approval_withdrawn"],
  [{ first: "rejected" }, "approval_rejected"],
]) {
  test(`gives ${code} after a check under a policy that has stopped asking`, async () => {
    const { admin, as, check, runner, sessionId } = await office();
    const { approvalId } = await check("wire@1");
    for (const [voter, vote] of Object.entries(votes))
      await as(voter).approvals.decide(approvalId, vote);
    const policy = officePolicy();
    policy.skills["wire@1"] = {};
    await applyPolicy(admin, policy, { prune: true });
    assert.equal((await check("wire@1")).allowed, code !== "approval_rejected");
    const wire = governedTool(runner, sessionId, "bot", "wire@1", () =>
      assert.fail("it ran twice"),
    );
    await assert.rejects(wire.resume(approvalId), { code });
  });
}

const overHttp = (fetch) =>
  createClient({ baseUrl: "http://gate.invalid", apiKey: "key-runner", fetch });

for (const [way, clientOf] of [
  ["over HTTP", (client) => client],
  [
    "through a user's own client",
    ({ proxy, approvals }) => ({ proxy: { ...proxy }, approvals }),
  ],
]) {
  test(`a waiting call that another has resumed does not run when the policy stops asking, ${way}`, async () => {
    const { gate, admin, as, runner, sessionId } = await office();
    let runs = 0;
    const wire = (client, options) =>
      governedTool(client, sessionId, "bot", "wire@1", () => ++runs, options);
    // The waiting call reads "approved", and is overtaken before it checks again.
    async function overtaken(url, init) {
      const answer = await gate.fetch(url, init);
      const { approval } = await answer.clone().json();
      if (approval?.status === "approved")
        await wire(runner).resume(approval.id);
      return answer;
    }
    async function onRequest({ approvalId }) {
      const policy = officePolicy();
      policy.skills["wire@1"] = {};
      await applyPolicy(admin, policy, { prune: true });
      for (const voter of ["first", "second"])
        await as(voter).approvals.decide(approvalId, "approved");
    }
    const waiting = wire(clientOf(overHttp(overtaken)), {
      approval: { waitMs: 60_000, onRequest },
    });
    await assert.rejects(waiting({}), {
      code: "approval_used",
      message: /has let an equal call run/,
    });
    assert.equal(runs, 1);
  });
}

test("a 400 after a wait is not answered by a check that forgets the wait", async () => {
  const { gate, as, sessionId } = await office();
  const refusal = {
    error: "Bad Request",
    message: "body/waitedFor is not a known field",
  };
  const refusing = (url, init) =>
    init.body?.includes("waitedFor")
      ? Response.json(refusal, { status: 400 })
      : gate.fetch(url, init);
  const onRequest = ({ approvalId }) =>
    as("first").approvals.decide(approvalId, "approved");
  const pay = governedTool(
    overHttp(refusing),
    sessionId,
    "bot",
    "pay@1",
    assert.fail,
    {
      approval: { waitMs: 60_000, onRequest },
    },
  );
  await assert.rejects(pay(INPUT), { status: 400 });
});

test("an allow whose answer is lost is asked for again, and a generator stays one", async () => {
  const { gate, sessionId, approvalId, decide } = await asked();
  await decide("approved");
  let checks = 0;
  async function lossy(url, init) {
    const answer = await gate.fetch(url, init);
    if (String(url).endsWith("/check") && ++checks === 1)
      throw new TypeError("reset");
    return answer;
  }
  const stream = governedTool(
    overHttp(lossy),
    sessionId,
    "bot",
    "pay@1",
    async function* ({ amount }) {
      yield amount;
    },
  );
  const yielded = [];
  for await (const value of stream.resume(approvalId)) yielded.push(value);
  assert.deepEqual([yielded, checks], [[5], 2]);
});

test("says that it needs a gate", async () => {
  const fetch = async () =>
    Response.json(
      { message: "Route not found", error: "Not Found", statusCode: 404 },
      { status: 404 },
    );
  const resumeWith = (client) =>
    governedTool(client, "s", "bot", "pay@1", assert.fail).resume("a");
  await assert.rejects(
    resumeWith(createClient({ baseUrl: "http://server.invalid", fetch })),
    {
      code: "gate_required",
    },
  );
  await assert.rejects(
    resumeWith({ proxy: { check: assert.fail, record: assert.fail } }),
    {
      code: "invalid_argument",
    },
  );
});
