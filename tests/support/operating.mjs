// The feed of events, and a removed user's sessions, on every store. `office` is the store suite's.
import assert from "node:assert/strict";
import { test } from "node:test";

/** Reads the feed to its end, and gives its events and the cursor there. */
export async function readFeed(client, cursor, limit = 3) {
  const items = [];
  for (;;) {
    const page = await client.gate.events({ cursor, limit });
    items.push(...page.items);
    cursor = page.next;
    if (!page.hasMore) return { items, cursor };
  }
}

const statusOf = async ({ admin }, id) =>
  (await admin.proxy.getSession(id)).session.status;

export function operatingTests(office) {
  test("the feed gives every event once, through any gate", async (t) => {
    const one = await office(t);
    const { approvalId } = await one.check("pay@1", {
      amount: 1,
      to: "personal",
    });
    await one.as("first").approvals.decide(approvalId, "approved");
    const earlier = await readFeed(one.admin);
    const two = await one.another();
    await two.admin.gate.freeze("a drill");
    const later = await readFeed(two.admin, earlier.cursor);
    assert.deepEqual(
      later.items.map((event) => event.event_type),
      ["gate.frozen"],
    );
    assert.deepEqual([...earlier.items, ...later.items], await one.events());
    assert.doesNotMatch(JSON.stringify(earlier.items), /personal/);
  });

  test("removing a user closes all of their sessions, and nobody else's", async (t) => {
    const one = await office(t);
    const open = async (name) =>
      (await one.as(name).proxy.openSession({ label: name })).session.id;
    const others = await open("plain");
    const theirs = await Promise.all(
      Array.from({ length: 20 }, () => open("runner")),
    );
    const { approvalId } = await one.check("pay@1", { amount: 1 });
    await one.admin.users.remove("Runner@example.test");
    for (const id of [one.sessionId, ...theirs])
      assert.equal(await statusOf(one, id), "closed");
    assert.equal(await statusOf(one, others), "open");
    const { approval } = await one.admin.approvals.get(approvalId);
    assert.equal(approval.expiry_cause, "session_closed");
  });
}
