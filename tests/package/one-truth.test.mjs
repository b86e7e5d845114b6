// The latest users, payment policy and `paymentApproval` bind every gate on a store.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { checksBy, exits, gateWorkspace, sha256 } from "../support/command.mjs";
import {
  assertVerifies,
  eventsOf,
  officePayments,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";
import { clientWith, sharedStore } from "../support/shared-store.mjs";

const [FIRST, PLAIN] = ["first@example.test", "plain@example.test"];
const me = (gate, key) => clientWith(gate, key).gate.me();
const without = (email) => officeUsers().filter((user) => user.email !== email);
const pay = (gate, amount = "1.00") =>
  gate.paymentClient().submit(paymentOf(amount));

describe("payments", () => {
  for (const [how, options] of Object.entries({
    "as it is": {},
    "with redact": { redact: () => ({}) },
  })) {
    test(`a gate with none pays by the store's policy, ${how}, also from a snapshot`, async (t) => {
      const { db, open } = sharedStore(t);
      const first = open({
        ...options,
        payments: officePayments(),
        paymentApproval: { minApprovals: 2 },
      });
      const { receipt } = await pay(first);
      await rollOver(first);
      first.close();
      db.exec("DELETE FROM governed_pages");
      const gate = open({ users: undefined });
      assert.equal((await pay(gate)).receipt.policy_hash, receipt.policy_hash);
      const { approvalId } = await pay(gate, "5.00");
      assert.equal(
        (await clientWith(gate, "key-admin").approvals.get(approvalId)).approval
          .required_approvals,
        2,
      );
    });
  }

  test("a start keeps the section that it leaves out, and a reload that loses one resets it", async (t) => {
    const { open } = sharedStore(t);
    const first = open({
      payments: officePayments(),
      paymentApproval: { minApprovals: 2 },
    });
    const votesNeeded = async () =>
      (
        await first
          .client()
          .approvals.get((await pay(first, "5.00")).approvalId)
      ).approval.required_approvals;
    const other = open({ payments: officePayments({ version: 2 }) });
    assert.equal(await votesNeeded(), 2);
    open({ paymentApproval: { minApprovals: 3 } });
    assert.equal(await votesNeeded(), 3);
    await open().reload({});
    assert.equal((await pay(first)).receipt.policy_version, 2);
    await first.reload({ payments: officePayments() });
    assert.equal(await votesNeeded(), 1);
    await other.reload({});
    assert.equal((await pay(first)).decision, "deny");
  });
});

describe("users", () => {
  test("a key that one gate replaces ends on all, and an empty list ends every key", async (t) => {
    const { open } = sharedStore(t);
    const stale = open();
    await me(stale, "key-plain");
    open({ users: [...without(PLAIN), { email: PLAIN, apiKey: "key-next" }] });
    await assert.rejects(me(stale, "key-plain"), refusedWith(401));
    assert.equal((await me(stale, "key-next")).email, PLAIN);
    open({ users: [] });
    await assert.rejects(me(stale, "key-admin"), refusedWith(401));
  });

  test("nothing that the chain shows depends on a key alone", async (t) => {
    const seen = [];
    const redact = (payload) => seen[seen.push(payload) - 1];
    const gates = [
      sharedStore(t).open(),
      sharedStore(t).open(),
      sharedStore(t).open({ redact }),
    ];
    const payloads = gates.map(
      (gate) => eventsOf(gate, "users.configured")[0].payload,
    );
    for (const payload of payloads)
      assert.deepEqual(Object.keys(payload), ["privateSha256", "users"]);
    assert.equal(
      new Set(payloads.map((payload) => payload.privateSha256)).size,
      3,
    );
    const shown =
      gates.map((gate) => gate.exportBundle()).join() + JSON.stringify(seen);
    for (const { apiKey } of officeUsers()) {
      for (const secret of [apiKey, sha256(apiKey).slice(0, 12)])
        assert.ok(!shown.includes(secret));
    }
    await assertVerifies(gates[0]);
  });

  test("one who is deleted and listed again gets no session, key, right or vote of the old one", async (t) => {
    const { db, open } = sharedStore(t);
    const first = open();
    const { users } = first.client();
    const opening = { label: "old", externalRef: "job", reuse: true };
    const sharing = {
      label: "shared",
      externalRef: "shared",
      sharedWith: [PLAIN],
      reuse: true,
    };
    const own = (
      await clientWith(first, "key-plain").proxy.openSession(opening)
    ).session.id;
    const shared = (await first.client().proxy.openSession(sharing)).session.id;
    const { apiKey } = await users.issueKey(PLAIN);
    await users.update(PLAIN, { admin: true });
    const check = await checksBy(clientWith(first, "key-runner"));
    const { approvalId } = await check("pay@1", { amount: 1 });
    await clientWith(first, "key-first").approvals.decide(
      approvalId,
      "approved",
    );

    open({ users: without(PLAIN).filter(({ email }) => email !== FIRST) });
    open();
    open({ users: [...officeUsers(), { email: "later@example.test" }] });
    async function assertNew(gate) {
      const client = clientWith(gate, "key-plain");
      await assert.rejects(me(gate, apiKey), refusedWith(401));
      assert.equal((await client.gate.me()).admin, false);
      for (const id of [own, shared])
        await assert.rejects(client.proxy.getSession(id), refusedWith(404));
      assert.notEqual(
        (await client.proxy.openSession(opening)).session.id,
        own,
      );
      assert.notEqual(
        (await gate.client().proxy.openSession(sharing)).session.id,
        shared,
      );
      assert.equal(
        (await check("pay@1", { amount: 1 }, clientWith(gate, "key-runner")))
          .allowed,
        false,
      );
      const listed = (await gate.client().users.list()).users.find(
        ({ email }) => email === PLAIN,
      );
      assert.deepEqual([listed.source, listed.keys.length], ["config", 1]);
    }
    await assertNew(first);
    first.close();
    db.exec("DELETE FROM governed_pages");
    await assertNew(open({ users: undefined }));
  });
});

test("a command does not take a store that a program has set up", async (t) => {
  const space = gateWorkspace(t);
  const db = new DatabaseSync(space.path("gate.db"));
  createGate({
    store: sqliteStore(db),
    signingKey: space.privateKey,
    policy: {},
  }).close();
  db.close();
  assert.match(
    exits(2, await space.run(["serve", "--port", "0"])).stderr,
    /opened in code.*--take-over/,
  );
});
