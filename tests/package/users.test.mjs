// Users and keys at run time, and the auditor.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, governedTool } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { checksBy, sha256 } from "../support/command.mjs";
import {
  assertVerifies,
  eventsOf,
  HOUR,
  office,
  officePayments,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import {
  cappedPolicy,
  heldFetch,
  keeperHubFor,
  payment,
} from "../support/payments.mjs";
import { clientWith, sharedStore, slowPost } from "../support/shared-store.mjs";

const [ADMIN, FIRST, PLAIN, NEW] = ["admin", "first", "plain", "new"].map(
  (name) => `${name}@example.test`,
);
const REVOKED = refusedWith(401, /invalid or revoked/);
const me = (gate, key) => clientWith(gate, key).gate.me();
const listed = async (gate, email) =>
  (await gate.client().users.list()).users.find((user) => user.email === email);
const payerWith = (gate, token) =>
  new SBO3LClient({
    endpoint: "http://gate.invalid",
    auth: { kind: "bearer", token },
    fetch: gate.fetch,
  });

describe("users", () => {
  test("one whom the config has dropped can be removed, which ends the keys issued to them", async () => {
    const { gate, admin } = await office();
    const { apiKey } = await admin.users.issueKey(FIRST);
    await gate.reload({
      users: officeUsers().filter(({ email }) => email !== FIRST),
    });
    await admin.users.remove(FIRST);
    await assert.rejects(admin.users.remove(FIRST), refusedWith(404));
    await gate.reload({ users: officeUsers() });
    await assert.rejects(me(gate, apiKey), REVOKED);
  });

  test("a user is made, changed and removed, and the chain says by whom", async () => {
    const { gate, as, clock } = await office();
    const { users } = as("admin");
    const { user, keyId, apiKey } = await users.create({
      email: NEW,
      agents: ["bot"],
    });
    const key = {
      keyId,
      issuedAt: new Date(clock.now).toISOString(),
      issuedBy: ADMIN,
      expiresAt: null,
    };
    const rights = {
      email: NEW,
      admin: false,
      approver: false,
      auditor: false,
      caller: true,
      agents: ["bot"],
    };
    assert.deepEqual(user, { ...rights, source: "run_time", keys: [key] });
    assert.deepEqual(await listed(gate, NEW), user);

    const clients = [clientWith(gate, apiKey), gate.client({ as: NEW })];
    const check = await checksBy(clients[0], "checker");
    for (const client of clients)
      await assert.rejects(check("read@1", {}, client), refusedWith(403));
    assert.equal(
      (await users.update(NEW.toUpperCase(), { caller: true })).user.agents[0],
      "bot",
    );
    assert.deepEqual(
      (await users.update(NEW, { agents: null, approver: true })).user,
      {
        ...user,
        approver: true,
        agents: null,
      },
    );
    for (const client of clients)
      assert.equal((await check("read@1", {}, client)).allowed, true);

    await users.remove(NEW);
    for (const client of clients) {
      await assert.rejects(check("read@1", {}, client), REVOKED);
      await assert.rejects(client.gate.me(), REVOKED);
      await assert.rejects(
        governedTool(client, check.sessionId, "bot", "read@1", assert.fail)({}),
        REVOKED,
      );
    }
    assert.equal(await listed(gate, NEW), undefined);
    assert.throws(() => gate.client({ as: NEW }), { code: "invalid_option" });
    const events = eventsOf(gate).filter(
      (event) => event.entity_type === "user",
    );
    assert.deepEqual(
      events.map((event) => `${event.event_type} ${event.actor.name}`),
      [
        "created",
        "key_issued",
        "updated",
        "updated",
        "key_revoked",
        "removed",
      ].map((type) => `user.${type} ${ADMIN}`),
    );
    await assertVerifies(gate);
  });

  test("only an administrator changes users, and a mistake changes nothing", async () => {
    const { gate, admin, as } = await office();
    const before = eventsOf(gate).length;
    const { users } = as("first");
    for (const attempt of [
      users.list(),
      users.create({ email: NEW }),
      users.update(FIRST, { admin: true }),
      users.issueKey(ADMIN),
    ]) {
      await assert.rejects(attempt, refusedWith(403));
    }
    for (const [attempt, refusal] of [
      [
        () => admin.users.create({ email: PLAIN.toUpperCase() }),
        refusedWith(409, /already exists/),
      ],
      ...[
        "",
        "a b",
        "аdmin@example.test",
        "x".repeat(255),
        "Administrator",
        "config",
      ].map((email) => [
        () => admin.users.create({ email }),
        refusedWith(400, /email/),
      ]),
      [
        () => admin.users.create({ email: NEW, auditor: true, admin: true }),
        refusedWith(400, /only reads/),
      ],
      [
        () => admin.users.create({ email: NEW, agents: ["x".repeat(17_000)] }),
        refusedWith(400, /16 KiB/),
      ],
      [
        () => admin.users.create({ email: NEW, apiKey: "mine" }),
        { code: "invalid_option" },
      ],
      [
        () => admin.users.update(FIRST, { auditor: true }),
        refusedWith(400, /only reads/),
      ],
      [
        () => admin.users.update(FIRST, { aprover: false }),
        refusedWith(400, /approver/),
      ],
      [() => admin.users.update(FIRST, {}), refusedWith(400, /no fields/)],
      [() => admin.users.remove(NEW), refusedWith(404, /user not found/)],
      [
        () => admin.users.revokeKey(FIRST, "none"),
        refusedWith(404, /key not found/),
      ],
      [
        () =>
          admin.users.issueKey(FIRST, { expiresAt: "2020-01-01T00:00:00Z" }),
        refusedWith(400, /future/),
      ],
      [
        () => admin.users.issueKey(FIRST, { expiresAt: new Date(Number.NaN) }),
        { code: "invalid_argument", message: /expiresAt/ },
      ],
      [
        () => admin.users.issueKey(FIRST, { expiresAt: null }),
        refusedWith(400, /expiresAt/),
      ],
      [
        () => admin.users.issueKey(FIRST, { expires: "2031-01-01T00:00:00Z" }),
        { code: "invalid_option" },
      ],
      [
        () => admin.users.issueKey(FIRST, new Date("2031-01-01")),
        { code: "invalid_option" },
      ],
      [
        () => admin.users.issueKey(FIRST, "2031-01-01T00:00:00Z"),
        { code: "invalid_option" },
      ],
    ]) {
      await assert.rejects(attempt, refusal, String(attempt));
    }
    assert.equal(eventsOf(gate).length, before);
  });

  test("a key is replaced with no gap, and ends when it expires or is revoked", async () => {
    const { gate, admin, clock } = await office();
    const check = await checksBy(clientWith(gate, "key-plain"));
    const { apiKey } = await admin.users.issueKey(PLAIN, {
      expiresAt: new Date(clock.now + HOUR),
    });
    const [old, next] = [
      clientWith(gate, "key-plain"),
      clientWith(gate, apiKey),
    ];
    for (const client of [old, next])
      assert.equal((await check("read@1", {}, client)).allowed, true);

    await admin.users.revokeKey(
      PLAIN,
      (await listed(gate, PLAIN)).keys[0].keyId,
    );
    clock.now += HOUR - 1;
    assert.equal((await check("read@1", {}, next)).allowed, true);
    clock.now += 1;
    for (const key of ["key-plain", apiKey, "never-a-key"]) {
      const post = slowPost(
        gate,
        `/api/proxy/sessions/${check.sessionId}/check`,
        key,
        {},
      );
      assert.equal((await post.answer).status, 401);
      assert.equal(post.isRead, false);
    }
    for (let count = 1; count < 16; count++) await admin.users.issueKey(PLAIN);
    await assert.rejects(
      admin.users.issueKey(PLAIN),
      refusedWith(409, /16 keys/),
    );
  });

  test("the last administrator stays, with a key", async () => {
    const { gate, admin } = await office();
    const { users } = clientWith(gate, "key-admin");
    const { keyId } = (await listed(gate, ADMIN)).keys[0];
    const LAST = refusedWith(409, /no administrator/);
    await assert.rejects(users.remove(ADMIN), LAST);
    await assert.rejects(admin.users.remove(ADMIN), LAST);
    await assert.rejects(users.update(ADMIN, { admin: false }), LAST);
    await assert.rejects(users.revokeKey(ADMIN, keyId), LAST);

    const other = clientWith(
      gate,
      (await users.create({ email: NEW, admin: true })).apiKey,
    );
    const both = await Promise.allSettled([
      users.remove(ADMIN),
      other.users.remove(NEW),
    ]);
    assert.deepEqual(both.map(({ status }) => status).sort(), [
      "fulfilled",
      "rejected",
    ]);
  });

  test("a change binds every gate on the store, as a config's key does", async (t) => {
    const { open } = sharedStore(t);
    const [a, b] = [open(), open({ users: undefined })];
    const { users } = a.client();
    assert.equal((await me(b, "key-plain")).email, PLAIN);
    const keys = [
      await users.create({ email: NEW }),
      await users.issueKey(PLAIN),
    ];
    assert.equal((await b.client({ as: NEW }).gate.me()).email, NEW);
    const checks = await Promise.all(
      keys.map(({ apiKey }) => checksBy(clientWith(b, apiKey))),
    );
    for (const check of checks)
      assert.equal((await check("read@1")).allowed, true);

    await users.update(NEW, { agents: [] });
    await assert.rejects(checks[0]("read@1"), refusedWith(403));
    await users.revokeKey(PLAIN, keys[1].keyId);
    await assert.rejects(checks[1]("read@1"), REVOKED);
    await me(a, "key-first");
    await b.client().users.remove(FIRST);
    await assert.rejects(me(a, "key-first"), REVOKED);
  });

  test("a request whose body is slow is decided by the rights of its turn", async (t) => {
    const { open } = sharedStore(t);
    const [a, b] = [
      open({ payments: officePayments() }),
      open({ users: undefined }),
    ];
    const { apiKey } = await a
      .client()
      .users.create({ email: NEW, admin: true });
    const { sessionId } = await checksBy(clientWith(a, apiKey));
    const posts = [
      ["/api/gate/policy", { policy: { skills: { "new@1": {} } } }, 403],
      ["/api/gate/users", { email: "crony@example.test", admin: true }, 403],
      ["/api/roles", { name: "crony" }, 403],
      [
        `/api/proxy/sessions/${sessionId}/check`,
        { agentName: "bot", skillRef: "read@1" },
        403,
      ],
      ["/v1/payment-requests", paymentOf("1.00"), 401],
    ].map(([path, body, status]) => [slowPost(a, path, apiKey, body), status]);
    await Promise.all(posts.map(([post]) => post.asked));
    await b.client().users.update(NEW, { admin: false, agents: [] });
    for (const [post, status] of posts) {
      post.send();
      assert.equal((await post.answer).status, status);
    }
  });

  test("a payment under way is recorded although its key is revoked", async (t) => {
    const [{ keeperhub }, held] = [await keeperHubFor(t), heldFetch()];
    const gate = createGate({
      users: officeUsers(),
      payments: cappedPolicy("10"),
      store: "memory",
      keeperhub: { ...keeperhub, fetch: held.fetch },
    });
    const paying = payerWith(gate, "key-plain").submit(payment());
    await held.reached;
    await gate.client().users.remove(PLAIN);
    held.release();
    assert.ok((await paying).receipt.execution_ref);
    assert.equal(eventsOf(gate, "payment.executed")[0].actor.name, PLAIN);
    await assert.rejects(payerWith(gate, "key-plain").submit(payment()), {
      status: 401,
    });
  });

  for (const [name, options] of Object.entries({
    "a restart": {},
    "a restart with redact": { redact: () => ({}) },
  })) {
    test(`${name} brings back nothing that was revoked, even if the state is rebuilt`, async (t) => {
      const { db, open } = sharedStore(t);
      const first = open(options);
      const { users } = first.client();
      const kept = await users.create({ email: NEW, approver: true });
      const revoked = await users.issueKey(NEW);
      await users.revokeKey(NEW, revoked.keyId);
      await users.remove(PLAIN);
      await users.update(FIRST, { approver: false });
      await users.revokeKey(
        "second@example.test",
        (await listed(first, "second@example.test")).keys[0].keyId,
      );
      first.close();

      for (const isRebuilt of [false, true]) {
        if (isRebuilt) db.exec("DELETE FROM governed_pages");
        const gate = open(options);
        assert.equal((await me(gate, kept.apiKey)).approver, true);
        assert.equal((await me(gate, "key-first")).approver, false);
        for (const key of [revoked.apiKey, "key-plain", "key-second"])
          await assert.rejects(me(gate, key), REVOKED);
        const overruled = gate.warnings.filter((warning) =>
          warning.startsWith("$.users"),
        );
        assert.match(
          overruled.join("\n"),
          /^.*\[2\].*other rights.*\n.*\[3\].*revoked.*\n.*\[5\].*removed.*$/,
        );
        gate.close();
      }
      const moved = [
        { email: "x@example.test", apiKey: "key-plain" },
        { email: "y@example.test", apiKey: revoked.apiKey },
        { email: PLAIN, apiKey: "key-fresh" },
      ];
      const gate = open({ ...options, users: moved });
      await gate.client().users.create({ email: PLAIN });
      for (const { apiKey } of moved)
        await assert.rejects(me(gate, apiKey), REVOKED);
    });
  }

  test("taking a user out of the config ends the keys that were issued to them", async (t) => {
    const { open } = sharedStore(t);
    const other = open({ users: undefined });
    const { apiKey } = await open().client().users.issueKey(PLAIN);
    await me(other, apiKey);
    const restarted = open({
      users: officeUsers().filter(({ email }) => email !== PLAIN),
    });
    for (const gate of [restarted, other])
      await assert.rejects(me(gate, apiKey), REVOKED);
  });

  test("no key and no key's hash is exported, listed or shown to redact", async (t) => {
    const seen = [];
    const gate = sharedStore(t).open({
      redact: (payload) => seen[seen.push(payload) - 1],
    });
    const { users } = gate.client();
    const { apiKey } = await users.create({ email: NEW });
    seen.push(await users.list());
    for (const email of [NEW, PLAIN]) await users.remove(email);
    const shown = gate.exportBundle({ reveal: "all" }) + JSON.stringify(seen);
    for (const key of [apiKey, "key-plain"]) {
      for (const secret of [key, sha256(key).slice(0, 12)])
        assert.ok(!shown.includes(secret));
    }
  });
});

describe("votes", () => {
  test("a vote names its key, and who issued it", async () => {
    const { gate, as, check } = await office();
    const { keyId, apiKey } = await as("admin").users.issueKey(FIRST);
    const { approvalId } = await check("wire@1");
    for (const key of [apiKey, "key-second"])
      await clientWith(gate, key).approvals.decide(approvalId, "approved");
    const expected = [
      [keyId, ADMIN],
      [(await listed(gate, "second@example.test")).keys[0].keyId, "config"],
    ];
    assert.deepEqual(
      eventsOf(gate, "approval.decided").map(({ payload }) => [
        payload.keyId,
        payload.keyIssuedBy,
      ]),
      expected,
    );
    const { decisions } = (await as("first").approvals.get(approvalId))
      .approval;
    assert.deepEqual(
      decisions.map((vote) => [vote.key_id, vote.key_issued_by]),
      expected,
    );
  });

  for (const [voter, isCreated] of [
    [NEW, true],
    [FIRST, false],
  ]) {
    test(`the vote of a user ${isCreated ? "made at run time" : "from the config"} counts while they are an approver`, async (t) => {
      const { open } = sharedStore(t);
      const [a, b] = [open(), open({ users: undefined })];
      const { users } = a.client();
      if (isCreated) await users.create({ email: voter, approver: true });
      const check = await checksBy(a.client());
      const codesAfter = async (amount, change) => {
        const codes = [];
        const inputs = [
          { amount, gate: "a" },
          { amount, gate: "b" },
        ];
        for (const input of inputs)
          await a
            .client({ as: voter })
            .approvals.decide(
              (await check("pay@1", input)).approvalId,
              "approved",
            );
        await change();
        for (const [index, gate] of [a, b].entries())
          codes.push((await check("pay@1", inputs[index], gate.client())).code);
        return codes;
      };
      const ASKED = ["approval_required", "approval_required"];
      assert.deepEqual(
        await codesAfter(1, () =>
          open({ users: [...officeUsers(), { email: "x@example.test" }] }),
        ),
        [undefined, undefined],
      );
      assert.deepEqual(
        await codesAfter(2, () => users.update(voter, { approver: false })),
        ASKED,
      );
      await users.update(voter, { approver: true });
      const replace = () =>
        users
          .remove(voter)
          .then(() => users.create({ email: voter, approver: true }));
      assert.deepEqual(await codesAfter(3, replace), ASKED);
    });
  }
});

describe("an auditor", () => {
  const users = [
    ...officeUsers(),
    { email: "auditor@example.test", auditor: true, apiKey: "key-auditor" },
  ];

  test("reads and exports all but credentials", async () => {
    const { gate, admin, check, sessionId } = await office({
      users,
      payments: officePayments(),
    });
    const { approvalId } = await check("pay@1", { amount: 1 });
    await gate.paymentClient().submit(paymentOf("1.00"));
    const { agent } = await admin.agents.create({
      name: "keyed",
      roleName: "clerk",
      modelConfig: { token: "hunter2" },
    });
    const { skill } = await admin.skills.publish({
      name: "keyed",
      version: 1,
      description: "d",
      riskTier: "low",
      inputSchema: {},
      outputSchema: {},
      implementation: { type: "http", token: "hunter2" },
    });
    const auditor = clientWith(gate, "key-auditor");
    assert.equal((await auditor.gate.me()).auditor, true);
    for (const read of [
      ...[
        "sessions",
        "calls",
        "payments",
        "stats",
        "quotas",
        "budgets",
        "policy",
        "status",
      ].map((name) => (client) => client.gate[name]()),
      async (client) => (await client.gate.approvals()).total,
      async (client) => (await client.approvals.get(approvalId)).approval.input,
      (client) => client.proxy.getSession(sessionId),
      (client) => client.gate.sessionEvents(sessionId),
      (client) => client.reports.accessReview(),
      (client) => client.audit.verify(),
      (client) =>
        client.gate.explain({
          agentName: "bot",
          skillRef: "read@1",
          input: {},
        }),
      (client) => client.users.list(),
    ]) {
      assert.deepEqual(await read(auditor), await read(admin), String(read));
    }
    const exported = await gate.fetch("/api/gate/export", {
      headers: { authorization: "Bearer key-auditor" },
    });
    const bundle = await exported.text();
    assert.equal(bundle, gate.exportBundle());
    const shown = [
      await auditor.agents.list(),
      await auditor.agents.get(agent.id),
      await auditor.skills.list(),
      await auditor.skills.get(skill.id),
    ];
    assert.doesNotMatch(bundle + JSON.stringify(shown), /hunter2/);
  });

  test("changes nothing, checks nothing, pays nothing and does not vote", async () => {
    const { gate, as, check, sessionId } = await office({
      users,
      payments: officePayments(),
    });
    const [{ approvalId }, { checkId }] = [
      await check("pay@1", { amount: 1 }),
      await check("read@1"),
    ];
    const before = eventsOf(gate).length;
    for (const auditor of [as("auditor"), clientWith(gate, "key-auditor")]) {
      for (const attempt of [
        () => auditor.proxy.openSession({ label: "mine" }),
        () =>
          auditor.proxy.check(sessionId, {
            agentName: "bot",
            skillRef: "read@1",
          }),
        () =>
          governedTool(auditor, sessionId, "bot", "read@1", assert.fail)({}),
        () => auditor.proxy.record(sessionId, { checkId, output: 1 }),
        () => auditor.proxy.closeSession(sessionId),
        () => auditor.approvals.decide(approvalId, "rejected"),
        () => auditor.approvals.withdraw(approvalId),
        () => auditor.roles.create({ name: "mine" }),
        () => auditor.users.issueKey(ADMIN),
        () => auditor.gate.freeze("why not"),
      ]) {
        await assert.rejects(attempt, refusedWith(403), String(attempt));
      }
    }
    await assert.rejects(
      payerWith(gate, "key-auditor").submit(paymentOf("1.00")),
      { status: 403 },
    );
    assert.equal(eventsOf(gate).length, before);
    assert.throws(
      () =>
        createGate({ users: [{ email: NEW, auditor: true, approver: true }] }),
      /only reads/,
    );
  });
});
