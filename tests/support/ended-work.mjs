// What must hold of work that has left the signed state, on every store.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, HOUR, refusedWith } from "./gate.mjs";
import { post } from "./gate-requests.mjs";

/** `office(t)` is that of `store-suite.mjs`. */
export function endedWorkTests(office) {
  const send = async ({ gate, sessionId }, route, body, claim) => {
    const answer = await post(
      gate,
      "runner",
      `http://gate.invalid/api/proxy/sessions/${sessionId}/${route}`,
      body,
      claim && { "idempotency-key": claim },
    );
    return { status: answer.status, ...(await answer.json()) };
  };
  const claim = "one-call's-random-claim";
  const spend = (people, amount) =>
    send(
      people,
      "check",
      { agentName: "bot", skillRef: "spend@1", input: { amount } },
      claim,
    );
  const spent = async ({ admin }) =>
    (await admin.gate.quotas()).items.find(({ skill }) => skill === "spend@1")
      .used;
  /** Moves the clock, and adds an event at that time. */
  const liveUntil = async (people, ms) => {
    await people.moveClock(ms);
    await people.runner.proxy.openSession({ label: "time passes" });
  };

  test("takes a late record, and then a repeat, long after the session has closed", async (t) => {
    const one = await office(t);
    const { checkId } = await one.check("read@1", {});
    await one.runner.proxy.closeSession(one.sessionId);
    for (const hours of [1, 2, 3]) await liveUntil(one, hours * HOUR);

    const two = await one.another();
    for (const output of ["first", "second"])
      await two.runner.proxy.record(two.sessionId, { checkId, output });
    const records = (await two.events()).filter(
      (event) => event.event_type === "proxy.result.recorded",
    );
    assert.deepEqual(
      records.map(({ payload }) => payload.repeatOf),
      [undefined, records[0].id],
    );
    const [call] = (await two.admin.gate.calls()).items;
    assert.deepEqual([call.outcome, call.output], ["succeeded", "first"]);
    await assert.rejects(two.check("read@1", {}), refusedWith(409, /closed/));
  });

  test("refunds a release that follows the close, and charges a record weeks after that", async (t) => {
    const one = await office(t);
    const { checkId } = await spend(one, 60);
    await one.runner.proxy.closeSession(one.sessionId);
    await send(one, "release", { claim });
    assert.equal(await spent(one), 0);

    for (let days = 1; days <= 14; days++) await liveUntil(one, days * DAY);
    await one.runner.proxy.record(one.sessionId, { checkId, output: "ran" });
    await one.moveClock(0);
    assert.equal(await spent(await one.another()), 60);
  });

  test("forgets no claim and no total when the clock jumps a year and comes back", async (t) => {
    const one = await office(t);
    const { checkId } = await spend(one, 100);
    await one.runner.proxy.record(one.sessionId, { checkId, output: "done" });
    for (let step = 0; step < 5; step++)
      await liveUntil(one, 365 * DAY + step * 1000);
    assert.equal((await spend(one, 100)).status, 409);

    await one.moveClock(1000);
    const two = await one.another();
    assert.equal((await spend(two, 100)).status, 409);
    assert.equal(
      (await two.check("spend@1", { amount: 1 })).code,
      "limit_quota",
    );
  });

  test("tells a check and a voter what became of an approval that has left", async (t) => {
    const one = await office(t);
    const input = { amount: 5 };
    const { approvalId } = await one.check("pay@1", input);
    await one.as("first").approvals.decide(approvalId, "approved");
    const { checkId } = await one.check("pay@1", input);
    await one.runner.proxy.record(one.sessionId, { checkId, output: "paid" });

    const two = await one.another();
    const call = { agentName: "bot", skillRef: "pay@1", input, approvalId };
    assert.equal((await send(two, "check", call)).code, "approval_used");
    for (const _ of [1, 2])
      await assert.rejects(
        two.as("second").approvals.decide(approvalId, "approved"),
        refusedWith(409, /already used/),
      );
    const refusals = (await two.events()).filter(
      (event) => event.event_type === "approval.decision_denied",
    );
    assert.equal(refusals.length, 1);
  });
}
