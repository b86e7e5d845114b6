// A session's context, finding a session again, sharing one, and exporting one.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import {
  nodeCrypto,
  verifyBundle as officialVerify,
} from "@makerchecker/proof-verifier";
import { createClient, sqliteStore, verifyBundle } from "governed-tools";
import {
  eventsOf,
  newSigningKey,
  ON_CHAIN,
  office,
  refusedWith,
} from "../support/gate.mjs";

const durable = () => ({
  store: sqliteStore(new DatabaseSync(":memory:")),
  signingKey: newSigningKey(),
});
const ticket = { label: "Ticket 7", externalRef: "ticket-7", reuse: true };

describe("context", () => {
  test("is refused if JSON would lose a part of it", async () => {
    const { admin } = await office();
    for (const blocked of [
      new Set(["eve"]),
      new Map([["eve", 1]]),
      Number.NaN,
    ]) {
      const [context, refusal] = [
        { blocked },
        { code: "invalid_argument", message: /blocked.* must be plain JSON/ },
      ];
      await assert.rejects(
        admin.proxy.openSession({ label: "a", context }),
        refusal,
      );
      await assert.rejects(
        admin.gate.explain({ agentName: "bot", skillRef: "read@1", context }),
        refusal,
      );
    }
  });

  test("is given back, survives a restart, and stays off the chain and away from redact", async () => {
    const seen = [];
    const options = {
      ...durable(),
      keep: ON_CHAIN,
      redact: (payload) => seen.push(payload) && payload,
    };
    const { gate, runner } = await office(options);
    const context = { customer: "zelda@example.test" };
    const { session } = await runner.proxy.openSession({ label: "a", context });
    assert.deepEqual(session.context, context);
    assert.deepEqual(
      (await (await office(options)).runner.proxy.getSession(session.id))
        .session,
      session,
    );
    assert.doesNotMatch(gate.exportBundle() + JSON.stringify(seen), /zelda/);
  });

  test("is an object of at most 256 KiB", async () => {
    const { runner } = await office();
    const ofSize = (bytes) => ({
      label: "a",
      context: { a: "x".repeat(bytes - '{"a":""}'.length) },
    });
    await runner.proxy.openSession(ofSize(256 * 1024));
    await assert.rejects(
      runner.proxy.openSession(ofSize(256 * 1024 + 1)),
      refusedWith(400, /256 KiB/),
    );
    await assert.rejects(
      runner.proxy.openSession({ label: "a", context: [] }),
      refusedWith(400, /context/),
    );
  });
});

describe("reuse", () => {
  test("gives parallel opens on two gates one session, until it is closed", async () => {
    const options = durable();
    const [one, two] = [await office(options), await office(options)];
    const opens = await Promise.all(
      [one, two, one, two].map(({ runner }) =>
        runner.proxy.openSession(ticket),
      ),
    );
    const [id, ...others] = new Set(opens.map(({ session }) => session.id));
    assert.deepEqual(
      [others, opens.filter(({ reused }) => !reused).length],
      [[], 1],
    );

    assert.notEqual(
      (await one.as("plain").proxy.openSession(ticket)).session.id,
      id,
    );
    await one.runner.proxy.closeSession(id);
    assert.equal((await two.runner.proxy.openSession(ticket)).reused, false);
  });

  test("refuses another context or other sharers, and takes the session's when none is given", async () => {
    const { runner } = await office();
    const open = (more) => runner.proxy.openSession({ ...ticket, ...more });
    const { session } = await open({
      context: { a: 1, b: 2 },
      sharedWith: ["plain@example.test"],
    });
    assert.deepEqual(
      (await open({ context: { b: 2, a: 1 } })).session,
      session,
    );
    assert.deepEqual((await open()).session, session);
    await assert.rejects(
      open({ context: { a: 2 } }),
      refusedWith(409, /another context/),
    );
    await assert.rejects(
      open({ sharedWith: [] }),
      refusedWith(409, /another sharedWith/),
    );
    await assert.rejects(
      open({ externalRef: undefined }),
      refusedWith(400, /externalRef/),
    );
  });
});

test("a shared session lets a conflict of duties fire between two keys, and only its owner closes it", async () => {
  const { as, runner, check } = await office();
  const { session } = await runner.proxy.openSession({
    label: "a",
    sharedWith: ["Plain@Example.test"],
  });
  await check("read@1", {}, session.id);
  const asChecker = (name) =>
    as(name).proxy.check(session.id, {
      agentName: "checker",
      skillRef: "read@1",
    });
  assert.equal((await asChecker("plain")).code, "sod_violation");
  await as("admin").users.update("first@example.test", { caller: true });
  await assert.rejects(asChecker("first"), refusedWith(404));
  assert.equal((await as("plain").gate.calls()).items.length, 2);
  assert.equal(
    (await as("plain").gate.sessions()).items[0].session.id,
    session.id,
  );
  await assert.rejects(
    as("plain").proxy.closeSession(session.id),
    refusedWith(403),
  );
});

test("in a shared session, a key cannot record the call of an agent that it may not act as", async () => {
  const { as, admin } = await office();
  const { session } = await as("runner").proxy.openSession({
    label: "a",
    sharedWith: ["plain@example.test"],
  });
  const { checkId } = await as("plain").proxy.check(session.id, {
    agentName: "checker",
    skillRef: "read@1",
  });
  await assert.rejects(
    as("runner").proxy.record(session.id, {
      checkId,
      error: { message: "made up" },
    }),
    refusedWith(403, /may not act as/),
  );
  await as("plain").proxy.record(session.id, { checkId, output: "true" });
  assert.equal((await admin.gate.calls()).items[0].outcome, "succeeded");
});

test("those who share a session can read its approvals, and cannot withdraw another's", async () => {
  const { as, runner, check } = await office();
  const { session } = await runner.proxy.openSession({
    label: "a",
    sharedWith: ["plain@example.test"],
  });
  const { approvalId } = await check("pay@1", { amount: 1 }, session.id);
  await as("first").approvals.decide(approvalId, "approved");
  assert.equal(
    (await as("plain").approvals.get(approvalId)).approval.status,
    "approved",
  );
  await assert.rejects(
    as("plain").approvals.withdraw(approvalId),
    refusedWith(403),
  );
  await assert.rejects(
    as("plain").approvals.get((await check("pay@1", { amount: 1 })).approvalId),
    refusedWith(404),
  );
});

for (const options of [{ context: {} }, { reuse: true }, { sharedWith: [] }]) {
  const [name] = Object.keys(options);
  test(`${name} fails against a server that ignores it, and a gate that does not know it`, async () => {
    for (const answer of [
      Response.json({ session: { id: "s" } }, { status: 201 }),
      Response.json(
        { message: `body/${name} unknown key; expected one of: label` },
        { status: 400 },
      ),
    ]) {
      const { proxy } = createClient({
        baseUrl: "http://server.test",
        fetch: async () => answer,
      });
      await assert.rejects(
        proxy.openSession({ label: "a", externalRef: "r", ...options }),
        {
          code: "gate_required",
        },
      );
    }
  });
}

describe("one session's bundle", () => {
  test("holds its calls and approvals, no other session, and passes both verifiers", async () => {
    const { gate, as, runner, sessionId, check } = await office(durable());
    const other = (await runner.proxy.openSession({ label: "Unrelated" }))
      .session.id;
    for (let call = 0; call < 20; call++)
      await check("read@1", { call }, call % 2 ? other : sessionId);
    await as("first").approvals.decide(
      (await check("pay@1", { amount: 1 })).approvalId,
      "approved",
    );

    const text = gate.exportBundle({ sessionId });
    const [bundle, pinned] = [
      JSON.parse(text),
      { expectedPublicKeyPem: gate.publicKeyPem },
    ];
    assert.deepEqual(
      bundle.events,
      eventsOf(gate).filter((event) => event.payload.sessionId === sessionId),
    );
    assert.doesNotMatch(text, new RegExp(`Unrelated|${other}`));
    for (const verdict of [
      await officialVerify(bundle, nodeCrypto, pinned),
      await verifyBundle(text, pinned),
    ])
      assert.deepEqual(
        [verdict.ok, verdict.bundleKind, verdict.count],
        [true, "run", 15],
      );
    assert.equal(
      await new Response(gate.exportStream({ sessionId })).text(),
      text,
    );
  });

  test("over HTTP is for administrators, and a mistaken filter never gives the whole chain", async () => {
    const { gate, sessionId } = await office();
    const get = (query, key = "admin") =>
      gate.fetch(`/api/gate/export?${query}`, {
        headers: { authorization: `Bearer key-${key}` },
      });
    assert.equal(
      (await (await get(`sessionId=${sessionId}`)).json()).manifest.runId,
      sessionId,
    );
    assert.equal((await get(`sessionId=${sessionId}`, "runner")).status, 403);
    assert.equal((await get("sessionId=")).status, 404);
    assert.equal((await get(`session=${sessionId}`)).status, 400);
    assert.throws(() => gate.exportBundle({ session: sessionId }), {
      code: "invalid_option",
    });
  });
});
