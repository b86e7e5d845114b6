// What ends with a user or a key, and does not come back.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import { checksBy, sha256 } from "../support/command.mjs";
import {
  assertVerifies,
  eventsOf,
  HOUR,
  newSigningKey,
  office,
  officePayments,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";
import { clientWith, sharedStore } from "../support/shared-store.mjs";

const [FIRST, PLAIN, NEW] = ["first", "plain", "new"].map(
  (name) => `${name}@example.test`,
);
const INPUT = { amount: 1 };
const payerWith = (gate, token) =>
  new SBO3LClient({
    endpoint: "http://gate.invalid",
    auth: { kind: "bearer", token },
    fetch: gate.fetch,
  });
const keysOf = async (gate, email) =>
  (await gate.client().users.list()).users.find((user) => user.email === email)
    .keys;

describe("a user who is created again", () => {
  /** Leaves a session, a share, a call, an approval and a payment to the old user of `PLAIN`. */
  async function replaced() {
    const scene = await office({ payments: officePayments() });
    const { gate, admin, runner } = scene;
    const old = clientWith(gate, "key-plain");
    const opening = { label: "old", externalRef: "job", reuse: true };
    const own = (await old.proxy.openSession(opening)).session.id;
    const sharing = {
      label: "shared",
      externalRef: "shared",
      sharedWith: [PLAIN],
      reuse: true,
    };
    const shared = (await runner.proxy.openSession(sharing)).session.id;
    const { approvalId } = await old.proxy.check(own, {
      agentName: "bot",
      skillRef: "pay@1",
      input: INPUT,
    });
    const { request_hash } = await payerWith(gate, "key-plain").submit(
      paymentOf("1.00"),
    );
    await admin.users.remove(PLAIN);
    const { apiKey } = await admin.users.create({ email: PLAIN.toUpperCase() });
    await scene.check("read@1", {}, shared);
    const clients = [clientWith(gate, apiKey), gate.client({ as: PLAIN })];
    return {
      ...scene,
      apiKey,
      clients,
      opening,
      sharing,
      own,
      shared,
      approvalId,
      request_hash,
    };
  }

  test("can neither read nor use what the old one had", async () => {
    const { clients, own, shared, approvalId, request_hash, admin } =
      await replaced();
    for (const client of clients) {
      for (const attempt of [
        ...[own, shared].flatMap((id) => [
          () => client.proxy.getSession(id),
          () => client.gate.sessionEvents(id),
          () =>
            client.proxy.check(id, { agentName: "bot", skillRef: "read@1" }),
          () => client.proxy.closeSession(id),
        ]),
        () => client.approvals.get(approvalId),
        () => client.approvals.withdraw(approvalId),
        () => client.gate.paymentEvents(request_hash),
      ]) {
        await assert.rejects(attempt, refusedWith(404), String(attempt));
      }
      for (const list of ["sessions", "calls", "approvals", "payments"])
        assert.deepEqual((await client.gate[list]()).items, [], list);
      assert.deepEqual((await client.approvals.list()).approvals, []);
      assert.equal((await client.gate.approvals()).total, 0);
      assert.equal((await client.gate.inbox()).waiting, 0);
    }
    assert.equal((await admin.proxy.getSession(own)).session.status, "closed");
  });

  test("gets sessions of their own under the old refs", async () => {
    const { gate, apiKey, clients, runner, opening, sharing, own, shared } =
      await replaced();
    const [client] = clients;
    const [mine, ours] = [
      await client.proxy.openSession(opening),
      await runner.proxy.openSession(sharing),
    ];
    assert.deepEqual([mine.reused, ours.reused], [false, false]);
    assert.notDeepEqual([mine.session.id, ours.session.id], [own, shared]);
    assert.equal(
      (await client.proxy.openSession(opening)).session.id,
      mine.session.id,
    );
    for (const { session } of [mine, ours])
      await client.proxy.check(session.id, {
        agentName: "bot",
        skillRef: "pay@1",
        input: INPUT,
      });
    await payerWith(gate, apiKey).submit(paymentOf("1.00"));
    const lists = ["sessions", "calls", "approvals", "payments"].map((list) =>
      client.gate[list](),
    );
    assert.deepEqual(
      (await Promise.all(lists)).map(({ items }) => items.length),
      [2, 2, 2, 1],
    );
    assert.equal(
      (await client.gate.approvals({ status: "pending", agent: "bot" })).total,
      2,
    );
  });
});

describe("a client in process", () => {
  const others = officeUsers().filter(({ email }) => email !== PLAIN);
  const REPLACEMENTS = {
    async "listed again"(gate) {
      await gate.reload({ users: others });
      await gate.reload({ users: [...others, { email: PLAIN, admin: true }] });
    },
    async "created again"(gate) {
      await gate.client().users.remove(PLAIN);
      await gate.client().users.create({ email: PLAIN, admin: true });
    },
  };
  for (const [how, replace] of Object.entries(REPLACEMENTS)) {
    for (const [where, options] of Object.entries({
      "in memory": { store: "memory" },
      "on a store": {},
    })) {
      test(`does not become the user who is ${how} ${where}`, async (t) => {
        const gate = sharedStore(t).open(options);
        const early = gate.client({ as: PLAIN });
        const used = gate.client({ as: PLAIN });
        await used.gate.me();
        const unused = gate.client({ as: PLAIN });
        await replace(gate);
        for (const client of [early, used, unused])
          await assert.rejects(client.users.list(), refusedWith(401));
        assert.equal((await gate.client({ as: PLAIN }).gate.me()).admin, true);
      });
    }
  }

  test("acts as a user whom another gate has just listed", async (t) => {
    const { open } = sharedStore(t);
    const gate = open();
    open({ users: others });
    open();
    assert.equal((await gate.client({ as: PLAIN }).gate.me()).email, PLAIN);
  });
});

describe("a user who is listed again", () => {
  const NONE = {
    admin: false,
    approver: false,
    auditor: false,
    caller: false,
    agents: null,
  };
  for (const [before, change, again, rights] of [
    [{ admin: true }, { admin: false }, { admin: true }, { caller: true }],
    [{}, { admin: true }, {}, { caller: true }],
    [{}, { auditor: true }, {}, {}],
    [
      { approver: true },
      { approver: false, caller: true },
      { approver: true },
      {},
    ],
    [{}, { agents: ["bot"] }, {}, { caller: true, agents: ["bot"] }],
    [
      {},
      { agents: ["bot"] },
      { approver: true },
      { approver: true, agents: ["bot"] },
    ],
    [
      { agents: ["bot"] },
      { agents: null },
      { agents: ["bot"] },
      { caller: true, agents: ["bot"] },
    ],
    [
      {},
      { agents: ["bot", "other"] },
      { agents: ["bot"] },
      { caller: true, agents: ["bot"] },
    ],
  ]) {
    test(`as ${JSON.stringify(again)} keeps only what ${JSON.stringify(change)} took away`, async (t) => {
      const { open } = sharedStore(t);
      const listing = (user) => ({
        users: [...officeUsers(), { email: NEW, ...user }],
      });
      await open(listing(before)).client().users.update(NEW, change);
      open();
      const { users } = await open(listing(again)).client().users.list();
      const {
        email: _email,
        source: _source,
        keys: _keys,
        ...found
      } = users.find(({ email }) => email === NEW);
      assert.deepEqual({ ...NONE, ...found }, { ...NONE, ...rights });
    });
  }
});

describe("a vote", () => {
  const withKey = (apiKey) =>
    officeUsers().map((user) =>
      user.email === FIRST ? { ...user, apiKey } : user,
    );

  for (const source of ["issued", "from the config"]) {
    test(`whose key is ${source} and revoked runs no call and makes no payment, on any gate`, async (t) => {
      const { db, open } = sharedStore(t);
      const payments = officePayments();
      const first = open({ payments });
      const { users } = first.client();
      const { keyId, apiKey } =
        source === "issued"
          ? await users.issueKey(FIRST)
          : { ...(await keysOf(first, FIRST))[0], apiKey: "key-first" };
      const [check, request] = [
        await checksBy(first.client()),
        paymentOf("5.00"),
      ];
      const asked = [
        await check("pay@1", INPUT),
        await first.paymentClient().submit(request),
      ];
      for (const { approvalId } of asked)
        await clientWith(first, apiKey).approvals.decide(
          approvalId,
          "approved",
        );
      await users.revokeKey(FIRST, keyId);
      assert.ok(
        !first.exportBundle({ reveal: "all" }).includes(sha256(apiKey)),
      );
      await assertVerifies(first);
      first.close();

      db.exec("DELETE FROM governed_pages");
      const other = open({ payments, users: undefined });
      const again = [
        await check("pay@1", INPUT, other.client()),
        await other.paymentClient().submit(request),
      ];
      assert.deepEqual(
        [again[0].code, again[1].decision],
        ["approval_required", "requires_human"],
      );
      for (const { approvalId } of again)
        await other
          .client({ as: "second@example.test" })
          .approvals.decide(approvalId, "approved");
      assert.equal((await check("pay@1", INPUT, other.client())).allowed, true);
      assert.equal(
        (await other.paymentClient().submit(request)).decision,
        "allow",
      );
    });
  }

  test("whose key is revoked completes no quorum, and its voter can vote again with another", async () => {
    const { gate, admin, check } = await office();
    const { keyId, apiKey } = await admin.users.issueKey(FIRST);
    const { approvalId } = await check("wire@1");
    const vote = (key) =>
      clientWith(gate, key).approvals.decide(approvalId, "approved");
    await vote(apiKey);
    await admin.users.revokeKey(FIRST, keyId);
    await vote("key-second");
    assert.equal((await check("wire@1")).code, "approval_required");
    await vote("key-first");
    assert.equal((await check("wire@1")).allowed, true);
  });

  for (const [change, code, act] of [
    [
      "the config gives the user another key",
      "approval_required",
      ({ gate }) => gate.reload({ users: withKey("key-next") }),
    ],
    [
      "the config gives the user no key",
      "approval_required",
      ({ gate }) => gate.reload({ users: withKey(undefined) }),
    ],
    [
      "the config gives nobody a key",
      "approval_required",
      ({ gate }) =>
        gate.reload({
          users: officeUsers().map(({ apiKey: _key, ...user }) => user),
        }),
    ],
    [
      "another key of the user is revoked",
      undefined,
      async ({ admin }) =>
        admin.users.revokeKey(FIRST, (await admin.users.issueKey(FIRST)).keyId),
    ],
    [
      "the signing key changes",
      undefined,
      ({ gate }) => rollOver(gate, { signingKey: newSigningKey() }),
    ],
  ]) {
    test(`${code ? "falls" : "stands"} when ${change}`, async () => {
      const scene = await office();
      const { approvalId } = await scene.check("pay@1", INPUT);
      await clientWith(scene.gate, "key-first").approvals.decide(
        approvalId,
        "approved",
      );
      await act(scene);
      assert.equal((await scene.check("pay@1", INPUT)).code, code);
    });
  }

  test("that is tied to no key falls with any key of its voter that is revoked later", async () => {
    const { as, admin, check } = await office();
    const revokeAKey = async () =>
      admin.users.revokeKey(FIRST, (await admin.users.issueKey(FIRST)).keyId);
    const approve = async () =>
      as("first").approvals.decide(
        (await check("pay@1", INPUT)).approvalId,
        "approved",
      );
    await approve();
    await revokeAKey();
    assert.equal((await check("pay@1", INPUT)).code, "approval_required");
    await approve();
    assert.equal((await check("pay@1", INPUT)).allowed, true);
  });

  test("keeps its reason, and its session can be erased and replayed", async (t) => {
    const { db, open } = sharedStore(t);
    const gate = open();
    const [admin, check] = [gate.client(), await checksBy(gate.client())];
    const { approvalId } = await check("pay@1", INPUT);
    await clientWith(gate, "key-first").approvals.decide(
      approvalId,
      "rejected",
      "too much",
    );
    assert.match((await check("pay@1", INPUT)).reason, /too much/);
    await admin.proxy.closeSession(check.sessionId);
    await admin.gate.erase({ sessionId: check.sessionId }, "asked for");
    gate.close();
    db.exec("DELETE FROM governed_pages");
    assert.equal((await open().client().audit.verify()).ok, true);
  });
});

describe("a key that has expired", () => {
  for (const [seenBy, see] of Object.entries({
    "its own request": (gate, apiKey) =>
      assert.rejects(clientWith(gate, apiKey).gate.me(), refusedWith(401)),
    "any other operation": (gate) => gate.client().gate.status(),
  })) {
    test(`stays expired when the clock is set back after ${seenBy}`, async (t) => {
      const [{ db, open }, start] = [
        sharedStore(t),
        Date.parse("2030-01-16T12:00:00Z"),
      ];
      let time = start;
      const [gate, other] = [
        open({ now: () => time }),
        open({ now: () => start }),
      ];
      const { users } = gate.client();
      const [brief, lasting] = [
        await users.issueKey(PLAIN, { expiresAt: new Date(start + HOUR) }),
        await users.issueKey(PLAIN, { expiresAt: new Date(start + 2 * HOUR) }),
      ];
      for (const each of [gate, other])
        await clientWith(each, brief.apiKey).gate.me();
      time += HOUR;
      await see(gate, brief.apiKey);
      time = start;
      const onlyLastingWorks = async (each) => {
        await assert.rejects(
          clientWith(each, brief.apiKey).gate.me(),
          refusedWith(401),
        );
        await clientWith(each, lasting.apiKey).gate.me();
        assert.deepEqual(
          (await keysOf(each, PLAIN)).map(({ expired }) => expired),
          [undefined, true, undefined],
        );
      };
      for (const each of [gate, other]) await onlyLastingWorks(each);
      for (const each of [gate, other]) each.close();
      db.exec("DELETE FROM governed_pages");
      const rebuilt = open({ now: () => time });
      await onlyLastingWorks(rebuilt);

      time = start + 2 * HOUR;
      await rebuilt.client().gate.status();
      const ended = eventsOf(rebuilt, "user.key_expired").map(
        ({ payload }) => payload.keyId,
      );
      assert.deepEqual(ended, [brief.keyId, lasting.keyId]);
    });
  }

  test("does not count as the last administrator's way in", async () => {
    const { gate, admin, clock } = await office();
    const [email, [{ keyId }]] = [
      "admin@example.test",
      await keysOf(gate, "admin@example.test"),
    ];
    await admin.users.issueKey(email, {
      expiresAt: new Date(clock.now + HOUR),
    });
    clock.now += HOUR;
    await admin.users.create({ email: NEW });
    clock.now -= HOUR;
    await assert.rejects(
      clientWith(gate, "key-admin").users.revokeKey(email, keyId),
      refusedWith(409),
    );
  });
});
