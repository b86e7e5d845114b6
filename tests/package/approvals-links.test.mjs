// An approval shows where a call's paths lead, and covers the call only while they lead there.
import assert from "node:assert/strict";
import { test } from "node:test";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";
import { ON_CHAIN, officePolicy } from "../support/gate.mjs";
import { sharedStore } from "../support/shared-store.mjs";

const PATH = "/srv/app/notes.txt";
const [SHOWN, OTHER] = [
  { [PATH]: "../payroll.csv" },
  { [PATH]: "../.ssh/authorized_keys" },
];
const CALL = {
  agentName: "bot",
  skillRef: "pay@1",
  input: { amount: 1, path: PATH },
};

/** Gives the answer's body, with its status. */
async function post(send, url, key, body) {
  const headers = {
    authorization: `Bearer ${key}`,
    "content-type": "application/json",
  };
  const answer = await send(url, {
    method: "POST",
    headers,
    body: JSON.stringify({ ...CALL, ...body }),
  });
  return { status: answer.status, ...(await answer.json()) };
}

async function asked(t, links, { keep, ...options } = {}) {
  const policy = officePolicy();
  if (keep) policy.skills["pay@1"].keep = keep;
  const store = sharedStore(t);
  const open = () => store.open({ policy, ...options });
  const gate = open();
  const [admin, approver] = [
    gate.client(),
    gate.client({ as: "first@example.test" }),
  ];
  const { session } = await admin.proxy.openSession({ label: "links" });
  const check = (links, more) =>
    post(gate.fetch, `/api/proxy/sessions/${session.id}/check`, "key-admin", {
      links,
      ...more,
    });
  const { approvalId } = await check(links);
  return {
    db: store.db,
    open,
    gate,
    admin,
    approver,
    sessionId: session.id,
    check,
    approvalId,
  };
}

for (const [name, before, after] of [
  ["leads elsewhere", SHOWN, OTHER],
  ["has appeared", undefined, OTHER],
  ["has gone", SHOWN, undefined],
]) {
  test(`an approved call asks afresh if a link ${name}`, async (t) => {
    const { approver, check, approvalId } = await asked(t, before);
    assert.deepEqual(
      (await approver.approvals.get(approvalId)).approval.links,
      before,
    );
    await approver.approvals.decide(approvalId, "approved");
    assert.equal((await check(after, { approvalId })).status, 409);
    const again = await check(after);
    assert.equal(again.code, "approval_required");
    assert.deepEqual(
      (await approver.approvals.get(again.approvalId)).approval.links,
      after,
    );
    await approver.approvals.decide(again.approvalId, "approved");
    assert.equal((await check(after)).allowed, true);
  });
}

test("a rejection stands wherever the links lead", async (t) => {
  const { approver, check, approvalId } = await asked(t, SHOWN);
  await approver.approvals.decide(approvalId, "rejected");
  for (const links of [SHOWN, OTHER, undefined])
    assert.equal((await check(links)).code, "approval_rejected");
});

for (const [name, options] of Object.entries({
  private: { keep: { input: "private" } },
  hashed: { keep: { input: "hash" } },
  redacted: { keep: ON_CHAIN, redact: ({ input: _, ...rest }) => rest },
})) {
  test(`the links of ${name} arguments are shown, stay off the chain, and are erased`, async (t) => {
    const { db, open, gate, admin, approver, sessionId, check, approvalId } =
      await asked(t, SHOWN, options);
    const shownLinks = async (client) =>
      (await client.approvals.get(approvalId)).approval.links;
    assert.equal((await check(SHOWN)).approvalId, approvalId);
    assert.deepEqual(await shownLinks(approver), SHOWN);
    await approver.approvals.decide(approvalId, "approved");
    assert.equal((await check(SHOWN)).allowed, true);
    assert.deepEqual(
      await shownLinks(approver),
      name === "hashed" ? undefined : SHOWN,
    );
    assert.doesNotMatch(gate.exportBundle(), /payroll/);

    await admin.proxy.closeSession(sessionId);
    await admin.gate.erase({ sessionId }, "asked for");
    gate.close();
    for (const table of ["governed_events", "governed_pages"])
      assert.doesNotMatch(
        JSON.stringify(db.prepare(`SELECT * FROM ${table}`).all()),
        /payroll/,
      );
    db.exec("DELETE FROM governed_pages");
    const rebuilt = open().client();
    assert.equal(await shownLinks(rebuilt), undefined);
    assert.equal((await rebuilt.audit.verify()).ok, true);
  });
}

test("the command says where a path leads", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const { proxy } = server.client(KEYS.agent);
  const { session } = await proxy.openSession({ label: "links" });
  const links = { ...OTHER, "/srv/locked": null };
  await post(
    fetch,
    `${server.url}/api/proxy/sessions/${session.id}/check`,
    KEYS.agent,
    { links },
  );
  const { stdout } = exits(
    0,
    await space.run(
      ["approvals", "list", "--url", server.url],
      withKey(KEYS.approver),
    ),
  );
  assert.match(
    stdout,
    /links +"\/srv\/app\/notes.txt" is a link to "..\/.ssh\/authorized_keys"; "\/srv\/locked" could not be read/,
  );
});
