// A gate in memory builds its history when somebody first asks. It must then be what a store would have kept.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openDatabase, storedIn } from "../support/databases.mjs";
import { eventsOf, HOUR, office } from "../support/gate.mjs";
import { everyPage, post } from "../support/gate-requests.mjs";
import { rollOver } from "../support/rollover.mjs";

const OUTCOMES = [
  "succeeded",
  "failed",
  "unrecorded",
  "paused",
  "released",
  "denied",
  "asked",
];

/** Makes a call with each outcome, and some that have been through several. */
async function work({ gate, runner, sessionId, check, clock }) {
  const send = (action, body, headers) =>
    post(
      gate,
      "runner",
      `/api/proxy/sessions/${sessionId}/${action}`,
      body,
      headers,
    );
  async function granted(name) {
    const claim = `${name}-at-${clock.now}`;
    const call = {
      agentName: "bot",
      skillRef: "read@1",
      input: { name },
      callRef: name,
    };
    const { checkId } = await (
      await send("check", call, { "idempotency-key": claim })
    ).json();
    return {
      record: (outcome) =>
        runner.proxy.record(sessionId, { checkId, ...outcome }),
      pause: () => send("pause", { claim }),
      release: () => send("release", { claim }),
    };
  }
  clock.now += HOUR;
  await granted("unrecorded");
  await (await granted("succeeded")).record({ output: 1 });
  await (await granted("failed")).record({ error: "no" });
  await (await granted(`paused-${clock.now}`)).pause();
  await (await granted("released")).release();
  for (const step of ["pause", "release"]) {
    const call = await granted(`recorded-after-${step}`);
    await call[step]();
    await call.record({ output: 1 });
  }
  await check("wipe@1");
  await check("pay@1", { amount: 1 });
}

async function historyOf({ admin, runner, sessionId }) {
  const filters = [
    ...OUTCOMES.map((outcome) => ({ outcome })),
    ...[
      {},
      { agent: "bot" },
      { skill: "pay@1" },
      { callRef: "failed" },
      { sessionId },
    ],
  ];
  const lists = [];
  for (const filter of filters) {
    const { items } = await runner.gate.calls(filter);
    assert.ok(items.length > 0, JSON.stringify(filter));
    lists.push(
      items.map(({ at, skill, input, outcome }) => ({
        at,
        skill,
        input,
        outcome,
      })),
    );
  }
  const { auditEvents } = await admin.proxy.getSession(sessionId);
  return {
    lists,
    events: auditEvents.map((event) => event.event_type),
    stats: await admin.gate.stats(),
  };
}

test("the history that is built late, and kept up from then on, equals a store's", async () => {
  const desks = [await office(), await office(storedIn(openDatabase()))];
  for (const _ of ["built", "kept up"]) {
    for (const desk of desks) await work(desk);
    assert.deepEqual(await historyOf(desks[0]), await historyOf(desks[1]));
  }
});

test("calls go on while a long history is built, and each is listed once", async () => {
  const { admin, check } = await office();
  for (let count = 0; count < 2000; count++) await check("read@1");
  let isBuilt = false;
  const asked = Promise.all([admin.gate.stats(), admin.gate.calls()]).then(
    () => (isBuilt = true),
  );
  let meanwhile = 0;
  // More calls arrive in each turn than one slice would hold by itself.
  while (!isBuilt) {
    for (let count = 0; count < 300; count++, meanwhile++)
      await check("read@1");
    await new Promise(setImmediate);
  }
  await asked;
  assert.ok(meanwhile > 300);
  const pages = await everyPage((cursor) =>
    admin.gate.calls({ cursor, limit: 200 }),
  );
  assert.equal(pages.flat().length, 2000 + meanwhile);
  assert.equal(
    (await admin.gate.stats()).hours.at(-1).allowed,
    2000 + meanwhile,
  );
});

test("an export of one session may be the first to ask", async () => {
  const desk = await office();
  await work(desk);
  const { events } = JSON.parse(
    desk.gate.exportBundle({ sessionId: desk.sessionId }),
  );
  assert.deepEqual(
    events,
    eventsOf(desk.gate).filter((event) => event.run_id === desk.sessionId),
  );
});

test("an erasure may be the first to ask", async () => {
  const { admin, runner, check, sessionId } = await office();
  await check("wipe@1", { folder: "private" });
  await runner.proxy.closeSession(sessionId);
  await admin.gate.erase({ sessionId }, "they asked");
  const { items } = await admin.gate.calls();
  assert.equal(items.length, 1);
  assert.doesNotMatch(JSON.stringify(items), /private/);
});

test("a rollover may be the first to ask, so the counts outlast their events", async () => {
  const desk = await office();
  await work(desk);
  await rollOver(desk.gate);
  const { allowed, denied } = (await desk.admin.gate.stats()).hours.at(-1);
  assert.deepEqual({ allowed, denied }, { allowed: 7, denied: 1 });
});
