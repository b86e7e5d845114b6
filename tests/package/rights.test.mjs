// Who may act as an agent, and who may read the rules.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { checksBy } from "../support/command.mjs";
import {
  eventsOf,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { clientWith, sharedStore } from "../support/shared-store.mjs";

const [FIRST, RUNNER, NEW] = ["first", "runner", "new"].map(
  (name) => `${name}@example.test`,
);

/** Whether the key can check and pay, which must agree with each other and with what the gate says of it. */
async function actsWith(gate, token) {
  const client = clientWith(gate, token);
  const auth = { kind: "bearer", token };
  const payer = new SBO3LClient({
    endpoint: "http://gate.invalid",
    auth,
    fetch: gate.fetch,
  });
  const attempts = await Promise.allSettled([
    checksBy(client).then((check) => check("read@1")),
    payer.submit(paymentOf("0.01")),
  ]);
  const [checks, pays] = attempts.map(({ status, reason }) => {
    if (reason)
      assert.match(reason.body ?? reason.message, /may not act as|auditor/);
    return status === "fulfilled";
  });
  const { email, caller } = await client.gate.me();
  const listed = (await gate.client().users.list()).users.find(
    (user) => user.email === email,
  );
  assert.deepEqual([pays, caller, listed.caller], [checks, checks, checks]);
  return checks;
}

describe("acting as an agent", () => {
  for (const [rights, acts] of [
    [{ approver: true }, false],
    [{ approver: true, caller: true }, true],
    [{ approver: true, admin: true }, true],
    [{ admin: true, caller: false }, false],
    [{ auditor: true }, false],
    [{ caller: false }, false],
    [{}, true],
  ]) {
    test(`a user with ${JSON.stringify(rights)} ${acts ? "checks and pays" : "neither checks nor pays"}`, async (t) => {
      const users = [
        { email: "listed@example.test", apiKey: "key-listed", ...rights },
      ];
      const { db, open } = sharedStore(t);
      const options = { users, payments: officePayments() };
      const first = open(options);
      const { apiKey } = await first
        .client()
        .users.create({ email: NEW, ...rights });
      for (const key of ["key-listed", apiKey])
        assert.equal(await actsWith(first, key), acts);
      first.close();
      db.exec("DELETE FROM governed_pages");
      const rebuilt = open(options);
      for (const key of ["key-listed", apiKey])
        assert.equal(await actsWith(rebuilt, key), acts);
    });
  }

  test("an approver in process acts as no agent either, and still votes", async () => {
    const { gate, as, check } = await office({ payments: officePayments() });
    await assert.rejects(
      (await checksBy(as("first")))("read@1"),
      refusedWith(403, /caller/),
    );
    assert.deepEqual(eventsOf(gate, "proxy.check.allowed"), []);
    await as("first").approvals.decide(
      (await check("pay@1", { amount: 1 })).approvalId,
      "approved",
    );
    assert.equal((await check("pay@1", { amount: 1 })).allowed, true);
  });

  test("taking a right away does not let a user act", async () => {
    const { gate, admin } = await office({ payments: officePayments() });
    const { apiKey } = await admin.users.create({ email: NEW, auditor: true });
    await admin.users.update(NEW, { auditor: false });
    await admin.users.update(FIRST, { approver: false });
    for (const key of [apiKey, "key-first"])
      assert.equal(await actsWith(gate, key), false);

    const agents = ["bot", "payer"];
    await assert.rejects(
      admin.users.update(FIRST, { agents }),
      refusedWith(400, /caller is false/),
    );
    await admin.users.update(FIRST, { agents, caller: true });
    assert.equal(await actsWith(gate, "key-first"), true);
    await admin.users.update(FIRST, { caller: false });
    assert.equal(await actsWith(gate, "key-first"), false);
  });
});

describe("an approver with agents", () => {
  test("is refused in the options and by each route", async () => {
    for (const more of [{}, { caller: true }, { admin: true }]) {
      const users = [{ email: NEW, approver: true, agents: ["bot"], ...more }];
      assert.throws(() => createGate({ users }), {
        code: "invalid_option",
        path: ["users", 0, "approver"],
      });
    }
    const { gate, admin } = await office();
    const before = eventsOf(gate).length;
    for (const attempt of [
      () => admin.users.create({ email: NEW, approver: true, agents: ["bot"] }),
      () => admin.users.update(FIRST, { agents: ["bot"] }),
      () => admin.users.update(FIRST, { agents: [] }),
      () => admin.users.update(RUNNER, { approver: true }),
    ]) {
      await assert.rejects(
        attempt,
        refusedWith(400, /never votes/),
        String(attempt),
      );
    }
    assert.equal(eventsOf(gate).length, before);
  });

  test("who comes of a config and an earlier change stays an agent's user, and can lose rights", async () => {
    const { gate, admin, as, check } = await office();
    const email = "plain@example.test";
    await admin.users.update(email, { agents: ["bot"], admin: true });
    const users = officeUsers().map((user) =>
      user.email === email ? { ...user, approver: true } : user,
    );
    await gate.reload({ users });
    await admin.users.update(email, { admin: false });
    const { approvalId } = await check("pay@1", { amount: 1 });
    await assert.rejects(
      as("plain").approvals.decide(approvalId, "approved"),
      refusedWith(403),
    );
    assert.equal((await (await checksBy(as("plain")))("read@1")).allowed, true);
  });
});

test("no read shows an agent's key a rule's text or a value", async () => {
  const rules = [
    {
      id: "known",
      skills: ["read@1"],
      unless: "args.to in values.vips || args.to == 'hush-rule'",
      effect: "ask",
    },
    {
      id: "watched",
      skills: ["read@1"],
      when: "args.to != 'hush-rule'",
      effect: "deny",
      observe: true,
    },
  ];
  const policy = { ...officePolicy(), rules, values: { vips: ["hush-value"] } };
  const users = [
    ...officeUsers(),
    { email: NEW, auditor: true, apiKey: "key-auditor" },
  ];
  const { gate, admin } = await office({ policy, users });
  const whole = (await admin.gate.policy()).policy;
  assert.deepEqual([whole.rules.length, whole.values], [2, policy.values]);
  for (const key of ["key-admin", "key-auditor", "key-first"])
    assert.deepEqual((await clientWith(gate, key).gate.policy()).policy, whole);

  const { paths } = await (
    await gate.fetch("/api/openapi.json", withKey("key-admin"))
  ).json();
  const { rules: _rules, values: _values, ...open } = whole;
  for (const key of ["key-runner", "key-plain"]) {
    const client = clientWith(gate, key);
    assert.deepEqual((await client.gate.policy()).policy, open);
    const check = await checksBy(client);
    const asked = await check("read@1", { to: "stranger" });
    const [[role], [agent], [skill]] = await Promise.all(
      ["roles", "agents", "skills"].map(
        async (name) => (await client[name].list())[name],
      ),
    );
    const answers = [JSON.stringify(asked)];
    for (const path of Object.keys(paths).filter((path) => paths[path].get)) {
      for (const id of [
        check.sessionId,
        asked.approvalId,
        role.id,
        agent.id,
        skill.id,
      ])
        answers.push(
          await (
            await gate.fetch(path.replace(/{\w+}/, id), withKey(key))
          ).text(),
        );
    }
    assert.match(answers.join(), /stranger/);
    assert.doesNotMatch(answers.join(), /hush/);
    await assert.rejects(
      client.gate.explain({ agentName: "bot", skillRef: "read@1" }),
      refusedWith(403),
    );
  }
});

function withKey(key) {
  return { headers: { authorization: `Bearer ${key}` } };
}
