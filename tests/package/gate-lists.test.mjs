// `client.gate.calls` and `.approvals`, beside a plain filter over the exported chain.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient } from "governed-tools";
import { openDatabase, storedIn } from "../support/databases.mjs";
import {
  HOUR,
  office,
  officePolicy,
  paymentOf,
  revealedEventsOf,
} from "../support/gate.mjs";
import { everyPage, get, inParallel } from "../support/gate-requests.mjs";
import { seeded } from "../support/seeded.mjs";

// Some names begin with others, which an index that is searched by prefix could confuse.
const AGENTS = ["bot", "bot-2", "bot/read@1", "nobody"];
const SKILLS = [
  "read@1",
  "read@10",
  "spend@1",
  "wipe@1",
  "pay@1",
  "refund@1",
  "wire@1",
];
const OUTCOMES = ["succeeded", "failed", "unrecorded", "denied", "asked"];
const STATUSES = [
  "pending",
  "approved",
  "rejected",
  "expired",
  "used",
  "withdrawn",
];
const WORDS = ["acme", "globex", "initech"];

const defined = (fields) =>
  Object.fromEntries(
    Object.entries(fields).filter(([, value]) => value !== undefined),
  );

/** A busy day in the office, with a restart in the middle and a clock that sometimes runs backwards. */
async function busyDay(seed, db) {
  const [random, policy] = [seeded(seed), officePolicy()];
  policy.skills["read@10"] = {};
  policy.roles.clerk.grants.push("read@10");
  policy.agents["bot-2"] = policy.agents["bot/read@1"] = { role: "clerk" };
  const open = (clock) => office({ ...(db && storedIn(db)), policy }, clock);
  let scene = await open();
  const [sessions, allowed, asked] = [[], [], []];
  const unlessRefused = (call) =>
    call.catch((error) =>
      assert.ok([403, 409].includes(error.status), error.message),
    );

  async function check(call) {
    const answer = await unlessRefused(
      scene.as(call.user).proxy.check(call.id, call.check),
    );
    if (answer?.allowed) allowed.push({ ...call, checkId: answer.checkId });
    if (answer?.approvalId)
      asked.push({ ...call, approvalId: answer.approvalId });
  }
  async function openSession() {
    const user = random.pick(["runner", "plain", "admin"]);
    sessions.push({
      user,
      id: (await scene.as(user).proxy.openSession({ label: "day" })).session.id,
    });
  }
  const recent = (items) => random.pick(items.slice(-6));
  const newCheck = () => {
    const input = { amount: random.pick([5, 150]), to: random.pick(WORDS) };
    return check({
      ...recent(sessions),
      check: {
        agentName: random.pick(AGENTS),
        skillRef: random.pick(SKILLS),
        input,
      },
    });
  };
  const record = () => {
    const { user, id, checkId } = recent(allowed);
    const outcome = random.pick([
      { output: { step: allowed.length } },
      { error: { message: "no" } },
    ]);
    return unlessRefused(
      scene.as(user).proxy.record(id, { checkId, ...outcome }),
    );
  };
  const vote = () => {
    const decision = random.chance(0.8) ? "approved" : "rejected";
    return unlessRefused(
      scene
        .as(random.pick(["first", "second"]))
        .approvals.decide(recent(asked).approvalId, decision),
    );
  };
  const steps = [
    [40, newCheck],
    [3, openSession],
    [12, () => allowed.length > 0 && record()],
    [12, () => asked.length > 0 && vote()],
    [10, () => asked.length > 0 && check(recent(asked))],
    [
      2,
      () =>
        asked.length > 0 &&
        unlessRefused(scene.admin.approvals.withdraw(recent(asked).approvalId)),
    ],
    [
      1,
      () =>
        unlessRefused(scene.admin.proxy.closeSession(random.pick(sessions).id)),
    ],
    [
      2,
      () =>
        db &&
        scene.gate
          .paymentClient({ as: "runner@example.test" })
          .submit(paymentOf("5")),
    ],
    [
      6,
      () => (scene.clock.now += random.pick([1, 60_000, HOUR / 2, -HOUR / 4])),
    ],
  ].flatMap(([weight, step]) => Array(weight).fill(step));

  await inParallel(3, openSession);
  for (let count = 0; count < 900; count++) {
    await random.pick(steps)();
    if (db && count === 450) {
      scene.gate.close();
      scene = await open(scene.clock);
    }
  }
  await scene.check("read@1", {});
  return { ...scene, random, sessions, events: revealedEventsOf(scene.gate) };
}

/** Newest first, each with the `owner` of its session. */
function callsIn(events) {
  const ofType = (pattern) =>
    events.filter((event) => pattern.test(event.event_type));
  const owners = new Map(
    ofType(/session.opened/).map((event) => [event.id, event.actor.name]),
  );
  const firstRecords = new Map(
    ofType(/recorded/)
      .reverse()
      .map(({ payload }) => [payload.checkId, payload]),
  );
  const approversOf = (approvalId) =>
    ofType(/approval.decided/)
      .filter(({ payload }) => payload.approvalId === approvalId)
      .map(({ actor }) => actor.name);
  return ofType(/check.allowed|^enforcement/)
    .reverse()
    .map(({ id, occurred_at: at, actor, payload }) => {
      const {
        sessionId,
        agentName: agent,
        skillRef: skill,
        input,
        code,
        reason,
        approvalId,
      } = payload;
      const { output, error } = firstRecords.get(id) ?? {};
      const ended = error ? "failed" : output ? "succeeded" : "unrecorded";
      const outcome = !code
        ? ended
        : code === "approval_required"
          ? "asked"
          : "denied";
      const call = defined({
        id,
        at,
        sessionId,
        agent,
        skill,
        input,
        outcome,
        code,
        reason,
        approvalId,
        user: actor.name,
        subject: null,
        onBehalfOf: null,
        approvers: code ? [] : approversOf(approvalId),
        policyHash: payload.policyHash,
        output,
        error,
      });
      return { call, owner: owners.get(sessionId) };
    });
}

/** Oldest first. The status is worked out from the events alone. */
function approvalsIn(events) {
  const approvals = new Map();
  const end = (approval, status) => {
    if (["pending", "approved"].includes(approval?.status))
      approval.status = status;
  };
  for (const {
    id,
    event_type: type,
    occurred_at: at,
    actor,
    payload,
  } of events) {
    for (const approval of approvals.values()) {
      const isSessionOver =
        type === "proxy.session.closed" &&
        payload.sessionId === approval.sessionId;
      if (isSessionOver || at >= approval.expiresAt) end(approval, "expired");
    }
    const approval = approvals.get(payload.approvalId);
    if (type === "approval.requested")
      approvals.set(id, {
        ...payload,
        id,
        owner: actor.name,
        status: "pending",
      });
    else if (type === "approval.resolved") end(approval, payload.outcome);
    else if (type === "approval.withdrawn") end(approval, "withdrawn");
    else if (type === "proxy.check.allowed") end(approval, "used");
  }
  return [...approvals.values()];
}

/** Every subset of the filters, each with a value that `choices` offers. */
const everyCombination = (choices, random) =>
  Object.entries(choices).reduce(
    (filters, [name, values]) =>
      filters.flatMap((filter) => [
        filter,
        { ...filter, [name]: random.pick(values) },
      ]),
    [{}],
  );
const eachAlone = (choices) =>
  Object.entries(choices).flatMap(([name, values]) =>
    values.map((value) => ({ [name]: value })),
  );

for (const [place, seed, dbOf] of [
  ["in memory", 5, () => undefined],
  ["on SQLite", 6, openDatabase],
]) {
  describe(`after a busy day ${place}`, () => {
    let built;
    const day = () => (built ??= busyDay(seed, dbOf()));

    test("calls are those on the chain, for every filter and every reader", async () => {
      const { as, random, sessions, events } = await day();
      const calls = callsIn(events);
      assert.deepEqual(
        new Set(calls.map(({ call }) => call.outcome)),
        new Set(OUTCOMES),
      );
      const times = Array.from({ length: 4 }, () => random.pick(calls).call.at);
      const sessionId = sessions.slice(0, 4).map(({ id }) => id);
      const choices = {
        agent: AGENTS,
        skill: SKILLS,
        outcome: OUTCOMES,
        sessionId,
        user: ["runner@example.test", "admin@example.test"],
        from: times,
        to: times,
      };
      for (const filter of [
        ...eachAlone(choices),
        ...everyCombination(choices, random),
        { ruleId: "none" },
      ]) {
        for (const user of [
          "admin",
          random.pick(["runner", "plain", "first"]),
        ]) {
          const { from = "", to = "9", ...equal } = filter;
          const expected = calls
            .filter(
              ({ owner }) =>
                user === "admin" || owner === `${user}@example.test`,
            )
            .map(({ call }) => call)
            .filter((call) => call.at >= from && call.at < to)
            .filter((call) =>
              Object.entries(equal).every(
                ([name, value]) => call[name] === value,
              ),
            );
          const limit = random.pick([7, 50, 200]);
          const pages = await everyPage((cursor) =>
            as(user).gate.calls({ ...filter, cursor, limit }),
          );
          assert.ok(pages.every((items) => items.length <= limit));
          const listed = pages.flat().map(defined);
          assert.deepEqual(
            { user, filter, calls: listed },
            { user, filter, calls: expected },
          );
        }
      }
    });

    test("approvals are those on the chain, for every filter and every reader", async () => {
      const { as, random, events } = await day();
      const approvals = approvalsIn(events);
      assert.deepEqual(
        new Set(approvals.map(({ status }) => status)),
        new Set(STATUSES),
      );
      const choices = {
        status: STATUSES,
        agent: [...AGENTS, "payer"],
        skill: SKILLS.slice(3),
        text: WORDS,
      };
      const combinations = [1, 2, 3].flatMap(() =>
        everyCombination(choices, random),
      );
      for (const filter of [...eachAlone(choices), ...combinations]) {
        for (const user of [
          random.pick(["admin", "first"]),
          random.pick(["runner", "plain"]),
        ]) {
          const counted = approvals
            .filter(
              ({ owner }) =>
                ["admin", "first"].includes(user) ||
                owner === `${user}@example.test`,
            )
            .filter(({ status, agentName: agent, stepKey: skill }) =>
              Object.entries({ status, agent, skill }).every(
                ([name, value]) => (filter[name] ?? value) === value,
              ),
            );
          const found = counted.filter(({ input }) =>
            JSON.stringify(input).includes(filter.text ?? ""),
          );
          const [limit, totals] = [random.pick([3, 50]), new Set()];
          const pages = await everyPage(async (cursor) => {
            const page = await as(user).gate.approvals({
              ...filter,
              cursor,
              limit,
            });
            totals.add(page.total);
            return page;
          });
          const brief = ({ id, status, input }) => ({ id, status, input });
          const expected = (
            filter.status === "pending" ? found : found.toReversed()
          ).map(brief);
          assert.deepEqual(
            {
              user,
              filter,
              totals: [...totals],
              approvals: pages.flat().map(brief),
            },
            { user, filter, totals: [counted.length], approvals: expected },
          );
        }
      }
    });
  });
}

test("a listed approval is what approvals.get gives, in process and over HTTP", async () => {
  const { gate, as, check } = await office();
  const { approvalId } = await check("wire@1", { to: "a&b=c d+é" });
  await as("first").approvals.decide(approvalId, "approved", "fine");
  const expected = {
    items: [(await as("first").approvals.get(approvalId)).approval],
    next: null,
    prunedBefore: null,
    total: 1,
  };
  const remote = createClient({
    baseUrl: "http://gate.test",
    apiKey: "key-first",
    fetch: gate.fetch,
  });
  for (const client of [as("first"), remote]) {
    assert.deepEqual(
      await client.gate.approvals({ skill: "wire@1", text: "a&b=c d+é" }),
      expected,
    );
  }
});

test("every pending request can be reached, and deciding some does not shift the pages", async () => {
  const { as, check } = await office();
  await inParallel(450, (place) => check("wire@1", { place }));
  const pages = await everyPage(async (cursor) => {
    const page = await as("first").gate.approvals({
      status: "pending",
      cursor,
      limit: 999,
    });
    for (const { id } of page.items.slice(-5))
      await as("first").approvals.decide(id, "rejected");
    return page;
  });
  assert.deepEqual(
    pages.map((items) => items.length),
    [200, 200, 50],
  );
  assert.deepEqual(
    pages.flat().map(({ input }) => input.place),
    [...Array(450).keys()],
  );
});

test("large entries make pages short, and hide nothing behind them", async () => {
  const { admin, runner, check, sessionId } = await office();
  const large = "x".repeat(1_000_000);
  for (let place = 0; place < 20; place++) {
    await check("wire@1", { large });
    await check("wire@1", { place, large });
    await runner.proxy.record(sessionId, {
      checkId: (await check("read@1")).checkId,
      output: large,
    });
    for (const label of "abcd")
      await runner.proxy.openSession({
        label,
        context: { part: large.slice(-250_000) },
      });
  }
  for (const [list, filter, count] of [
    ["approvals", { status: "pending" }, 21],
    ["calls", { outcome: "succeeded" }, 20],
    ["sessions", {}, 81],
  ]) {
    const pages = await everyPage((cursor) =>
      admin.gate[list]({ ...filter, cursor }),
    );
    assert.equal(pages.flat().length, count, list);
    assert.ok(
      pages.every((items) => JSON.stringify(items).length < 8 * 2 ** 20),
      list,
    );
  }
});

test("calls show no more than redact lets the chain show", async () => {
  const { runner, check, sessionId } = await office({
    redact: ({ input: _input, output: _output, ...rest }) => rest,
  });
  const { checkId } = await check("spend@1", { amount: 12.25, to: "hidden" });
  await runner.proxy.record(sessionId, { checkId, output: "hidden" });
  const { items } = await runner.gate.calls({
    skill: "spend@1",
    outcome: "succeeded",
  });
  assert.equal(items[0].id, checkId);
  assert.doesNotMatch(JSON.stringify(items), /hidden|12\.25/);
});

test("from and to take any offset", async () => {
  const { runner, check } = await office();
  await check("read@1");
  const count = async (filter) =>
    (await runner.gate.calls(filter)).items.length;
  assert.equal(
    await count({
      from: "2030-01-16T14:00:00+02:00",
      to: "2030-01-16T07:00:00.001-05:00",
    }),
    1,
  );
  assert.equal(await count({ to: "2030-01-16T14:00:00+02:00" }), 0);
});

test("a filter that is unknown or cannot be read is refused by name, never ignored", async () => {
  const { gate, admin } = await office();
  for (const [list, name, value] of [
    ["calls", "agnet", "bot"],
    ["calls", "outcome", "allowed"],
    ["calls", "from", "yesterday"],
    ["calls", "to", "2030-01-16"],
    ["calls", "cursor", "nonsense"],
    ["calls", "limit", "-1"],
    ["approvals", "outcome", "denied"],
    ["approvals", "status", "open"],
    ["approvals", "cursor", "nonsense"],
  ]) {
    const response = await get(
      gate,
      "admin",
      `/api/gate/${list}?${name}=${value}`,
    );
    assert.equal(response.status, 400, `${list} ${name}`);
    assert.match(await response.text(), new RegExp(name));
    await assert.rejects(admin.gate[list]({ [name]: value }), (error) =>
      (error.body ?? error.message).includes(name),
    );
  }
});
