// One user's uploads, reads, searches and texts are bounded, and hold up nobody else.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { sqliteStore } from "governed-tools";
import { checksBy, gateWorkspace, KEYS } from "../support/command.mjs";
import {
  eventsOf,
  newSigningKey,
  office,
  refusedWith,
} from "../support/gate.mjs";
import { everyPage, get, inParallel, post } from "../support/gate-requests.mjs";

const MIB = 2 ** 20;
const BULK = "x".repeat(MIB - 1_000);

describe("uploads", () => {
  /** Begins uploads of 1 MiB that send nothing until the test ends. */
  function idleUploads(t, gate, count, key = "key-runner") {
    const headers = {
      authorization: `Bearer ${key}`,
      "content-type": "application/json",
      "content-length": MIB,
    };
    const sources = [];
    const responses = Array.from({ length: count }, () => {
      const body = new ReadableStream({
        start: (controller) => void sources.push(controller),
      });
      return gate.fetch("/api/proxy/sessions", {
        method: "POST",
        headers,
        body,
        duplex: "half",
      });
    });
    const end = () => {
      for (const source of sources.splice(0)) source.close();
      return Promise.all(responses);
    };
    t.after(end);
    return { responses, end };
  }

  const openLarge = (gate, user) =>
    post(gate, user, "/api/proxy/sessions", '{"label":"x"}'.padEnd(MIB), {
      "content-length": MIB,
    });

  test("of one key that sit idle hold up no other user's", {
    timeout: 60_000,
  }, async (t) => {
    const { gate } = await office();
    idleUploads(t, gate, 300);
    await nextTurn();
    assert.equal((await openLarge(gate, "plain")).status, 201);
  });

  test("get 429 when too many wait, but a record waits its turn", {
    timeout: 60_000,
  }, async (t) => {
    const { gate, check, sessionId } = await office();
    const { checkId } = await check("read@1");
    const { responses, end } = idleUploads(t, gate, 32 + 4_096 + 1);
    const refused = await responses.at(-1);
    assert.deepEqual(
      [
        refused.status,
        refused.headers.get("retry-after"),
        (await refused.json()).code,
      ],
      [429, "1", "rate_limited"],
    );
    const body = JSON.stringify({ checkId, output: BULK });
    const path = `/api/proxy/sessions/${sessionId}/record`;
    const recorded = post(gate, "runner", path, body, {
      "content-length": body.length,
    });
    await nextTurn();
    await end();
    assert.equal((await recorded).status, 200);
  });

  test("of a revoked key take nothing of its user's share", {
    timeout: 60_000,
  }, async (t) => {
    const { gate, admin } = await office();
    const { apiKey, keyId } = await admin.users.issueKey("runner@example.test");
    await gate.fetch("/api/gate/me", {
      headers: { authorization: `Bearer ${apiKey}` },
    });
    await admin.users.revokeKey("runner@example.test", keyId);
    for (const { status } of await Promise.all(
      idleUploads(t, gate, 40, apiKey).responses,
    ))
      assert.equal(status, 401);
  });
});

describe("a large session", () => {
  test("is read one time after another, while checks and others' reads go on", async () => {
    const store = sqliteStore(new DatabaseSync(":memory:"));
    const { gate, check, sessionId } = await office({
      store,
      signingKey: newSigningKey(),
    });
    for (let count = 0; count < 12; count++) await check("read@1", { BULK });
    let checks = 0;
    let isReading = true;
    const checking = (async () => {
      const other = (
        await (
          await post(gate, "admin", "/api/proxy/sessions", { label: "x" })
        ).json()
      ).session;
      const body = { agentName: "bot", skillRef: "read@1" };
      for (; isReading; checks++)
        await post(
          gate,
          "admin",
          `/api/proxy/sessions/${other.id}/check`,
          body,
        );
    })();
    const ends = await inParallel(3, async () => {
      const { auditEvents, actions } = await gate
        .client({ as: "runner@example.test" })
        .proxy.getSession(sessionId);
      assert.deepEqual(
        [auditEvents.length, actions.length, auditEvents[12].payload.input],
        [13, 12, { BULK }],
      );
      return checks;
    });
    isReading = false;
    await checking;
    // A read gives way after each large event, so the checks between two ends show that one ran after the other.
    const [first, second, third] = ends.sort((a, b) => a - b);
    assert.ok(
      second - first >= 4 && third - second >= 4,
      `reads ended after ${ends} checks`,
    );
  });

  test("that nobody reads is made only a few times, and holds up no other user", async (t) => {
    const { url, client } = await gateWorkspace(t).serve();
    const agent = client(KEYS.agent);
    const check = await checksBy(agent);
    for (let count = 0; count < 20; count++) await check("read@1", { BULK });
    const [{ session }] = (await agent.gate.sessions()).items;
    const options = {
      headers: { authorization: `Bearer ${KEYS.agent}` },
      agent: false,
    };
    const readers = Array.from({ length: 16 }, () =>
      request(`${url}/api/proxy/sessions/${session.id}`, options)
        .on("error", () => {})
        .end(),
    );
    const responses = await Promise.all(
      readers.map(async (reader) => (await once(reader, "response"))[0]),
    );
    const answered = responses.filter(
      ({ statusCode }) => statusCode === 200,
    ).length;
    assert.ok(answered >= 1 && answered <= 2, `${answered} were answered`);
    assert.equal(
      responses.filter(({ statusCode }) => statusCode === 429).length,
      16 - answered,
    );
    assert.equal((await check("read@1")).allowed, true);
    assert.equal(
      (await client(KEYS.admin).proxy.getSession(session.id)).actions.length,
      21,
    );

    for (const reader of readers) reader.destroy();
    assert.equal((await agent.proxy.getSession(session.id)).actions.length, 21);
  });
});

describe("an agent's key", () => {
  async function withLargeRequests() {
    const desk = await office();
    for (let amount = 1; amount <= 20; amount++)
      await desk.check("pay@1", { amount, BULK });
    return desk;
  }

  /** How many requests pass before the first 429. */
  async function passing(gate, user, path, most) {
    let count = 0;
    while (count < most && (await get(gate, user, path)).status === 200)
      count++;
    return count;
  }

  test("verifies and searches 256 MiB a minute, which binds no other read and no administrator", async () => {
    const { gate, clock } = await withLargeRequests();
    const [verify, search] = [
      "/api/audit/verify",
      "/api/gate/approvals?text=absent",
    ];
    assert.ok((await passing(gate, "runner", verify, 14)) < 14);
    for (const path of [verify, search, "/api/gate/inbox?text=absent"]) {
      const refused = await get(gate, "runner", path);
      assert.deepEqual(
        [refused.status, (await refused.json()).code],
        [429, "rate_limited"],
      );
    }
    assert.equal(
      (await get(gate, "runner", "/api/gate/approvals?limit=1")).status,
      200,
    );
    assert.equal((await get(gate, "admin", verify)).status, 200);
    clock.now +=
      1_000 * (await get(gate, "runner", search)).headers.get("retry-after");
    assert.equal(await passing(gate, "runner", search, 3), 1);
  });

  test("gets a search in pages that each read a bounded part", async () => {
    const { runner } = await withLargeRequests();
    const pages = await everyPage((cursor) =>
      runner.gate.approvals({ text: '"amount":1,', cursor }),
    );
    assert.deepEqual(pages, [[], []]);
  });
});

test("a label, a reference and a reason take 4,096 bytes, and one more is refused by name", async () => {
  const { gate, runner, admin, as, check, sessionId } = await office();
  const asked = async (amount) => (await check("pay@1", { amount })).approvalId;
  const [voted, withdrawn] = [await asked(1), await asked(2)];
  const closed = (await runner.proxy.openSession({ label: "x" })).session.id;
  await runner.proxy.closeSession(closed);
  const stores = [
    ["label", (label) => runner.proxy.openSession({ label })],
    [
      "externalRef",
      (externalRef) => runner.proxy.openSession({ label: "x", externalRef }),
    ],
    [
      "reason",
      (reason) => as("first").approvals.decide(voted, "rejected", reason),
    ],
    ["reason", (reason) => runner.approvals.withdraw(withdrawn, reason)],
    ["reason", (reason) => admin.gate.erase({ sessionId: closed }, reason)],
  ];
  const longest = "é".repeat(2_048);
  for (const [name, store] of stores) {
    const before = eventsOf(gate).length;
    await assert.rejects(
      store(`${longest}x`),
      refusedWith(400, RegExp(`${name} must be at most 4,096 bytes`)),
    );
    assert.equal(eventsOf(gate).length, before);
    await store(longest);
  }
  const settlement = { executed: false, reason: `${longest}x` };
  assert.equal(
    (await post(gate, "admin", "/api/gate/payments/none/settle", settlement))
      .status,
    400,
  );
  const sharedWith = [`${"x".repeat(250)}@example.test`];
  await assert.rejects(
    runner.proxy.openSession({ label: sessionId, sharedWith }),
    refusedWith(400, /sharedWith/),
  );
});
