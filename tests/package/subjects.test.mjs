// A session's `subject` and `onBehalfOf`.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { createClient, replayPolicy, testPolicy } from "governed-tools";
import { contentsOf, openDatabase, storedIn } from "../support/databases.mjs";
import {
  eventsOf,
  newSigningKey,
  office,
  officePolicy,
  refusedWith,
} from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";

const parties = { subject: "customer-7", onBehalfOf: "ann@example.test" };
const open = async ({ runner }, options = parties) =>
  (await runner.proxy.openSession({ label: "ticket", ...options })).session;
const tagOf = (gate, { id }) =>
  eventsOf(gate).find((event) => event.id === id).payload.subjectTag;

const policy = {
  ...officePolicy(),
  rules: [
    {
      id: "own-customer",
      skills: ["read@1"],
      unless: "args.of == session.subject && args.by == session.onBehalfOf",
      effect: "deny",
    },
  ],
};
const own = { of: parties.subject, by: parties.onBehalfOf };

test("both are read back, and neither is on the chain under any keep", async () => {
  const db = openDatabase();
  const scene = await office(storedIn(db, { keep: { input: "chain" } }));
  const session = await open(scene);
  const detail = await scene.runner.proxy.getSession(session.id);
  assert.deepEqual(detail.session, session);
  assert.deepEqual(
    [session.subject, session.on_behalf_of],
    Object.values(parties),
  );
  assert.doesNotMatch(JSON.stringify(detail), /secret|subjectSalt|Lookup/);
  assert.doesNotMatch(scene.gate.exportBundle(), /customer-7|ann@|Lookup/);

  const { governed_events, ...otherTables } = contentsOf(db);
  assert.doesNotMatch(JSON.stringify(otherTables), /customer-7|ann@/);
  const { subjectSalt } = JSON.parse(governed_events.at(-1).private).kept;
  assert.equal(
    tagOf(scene.gate, session),
    createHash("sha256").update(`${subjectSalt}customer-7`).digest("hex"),
  );
});

test("an approver sees on whose behalf a call asks", async () => {
  const scene = await office();
  const { id } = await open(scene);
  const { approvalId } = await scene.check("pay@1", { amount: 1 }, id);
  const { approval } = await scene.as("first").approvals.get(approvalId);
  assert.equal(approval.on_behalf_of, parties.onBehalfOf);
});

test("a tag and a reference outlast changes of key", async () => {
  const scene = await office(storedIn(openDatabase()));
  const options = { ...parties, externalRef: "ticket-1", reuse: true };
  const first = await open(scene, options);
  const tag = tagOf(scene.gate, first);
  for (const signingKey of [newSigningKey(), undefined, newSigningKey()]) {
    await rollOver(scene.gate, signingKey && { signingKey });
    assert.equal(tagOf(scene.gate, await open(scene)), tag);
    assert.equal((await open(scene, options)).id, first.id);
  }
  const erased = await scene.admin.gate.erase(
    { subject: "customer-7" },
    "asked",
  );
  assert.equal(erased.sessions, 4);
  assert.equal((await scene.admin.audit.verify()).ok, true);
});

test("erasing one session leaves the subject's tag to its others", async () => {
  const scene = await office();
  const first = await open(scene);
  await scene.admin.gate.erase({ sessionId: (await open(scene)).id }, "asked");
  assert.equal(tagOf(scene.gate, await open(scene)), tagOf(scene.gate, first));
});

test("redact neither sees them nor changes the tag", async () => {
  const seen = [];
  const redact = ({ subjectTag: _, ...payload }) => {
    seen.push(payload);
    return payload;
  };
  const scene = await office({ redact });
  const tags = [await open(scene), await open(scene)].map((session) =>
    tagOf(scene.gate, session),
  );
  assert.match(tags[0], /^[0-9a-f]{64}$/);
  assert.equal(tags[1], tags[0]);
  assert.doesNotMatch(JSON.stringify(seen), /customer-7|ann@/);
});

test("rules read them, and read the empty text where there is none", async () => {
  const scene = await office({ policy });
  const { id } = await open(scene);
  const allows = async (...call) =>
    (await scene.check("read@1", ...call)).allowed;
  assert.equal(await allows(own, id), true);
  assert.equal(await allows({ ...own, of: "customer-8" }, id), false);
  assert.equal(await allows({ ...own, by: "bo@example.test" }, id), false);
  assert.equal(await allows({ of: "", by: "" }), true);
});

test("explain reads the session's, or those that it is given", async () => {
  const scene = await office({ policy });
  const { id: sessionId } = await open(scene);
  const decision = async (options) => {
    const call = { agentName: "bot", skillRef: "read@1", input: own };
    return (await scene.admin.gate.explain({ ...call, ...options })).decision;
  };
  assert.equal(await decision({}), "deny");
  assert.equal(await decision(parties), "allow");
  assert.equal(await decision({ sessionId }), "allow");
  assert.equal(await decision({ sessionId, subject: "customer-8" }), "deny");
});

test("a policy test can give them", async () => {
  const step = { agent: "bot", skill: "read@1", args: own };
  const report = await testPolicy(policy, [
    { name: "own", ...parties, steps: [{ ...step, expect: "allow" }] },
    { name: "none", steps: [{ ...step, expect: "deny" }] },
  ]);
  assert.equal(report.ok, true, JSON.stringify(report));
});

test("a replay reads them at the gate, and does not guess them from a bundle", async () => {
  const scene = await office({ keep: { input: "chain" } });
  const { id } = await open(scene);
  await scene.check("read@1", own, id);
  await scene.check("read@1", { ...own, of: "customer-8" }, id);
  const atGate = await replayPolicy(policy, scene.gate);
  const ofBundle = await replayPolicy(policy, scene.gate.exportBundle());
  assert.deepEqual([atGate.unchanged, atGate.wouldDeny], [1, 1]);
  assert.deepEqual(ofBundle.unseen, { arguments: 0, context: 2 });
});

test("reuse refuses a session that concerns somebody else", async () => {
  const scene = await office();
  const options = { ...parties, externalRef: "ticket-1", reuse: true };
  await open(scene, options);
  for (const field of Object.keys(parties)) {
    await assert.rejects(
      open(scene, { ...options, [field]: "other@example.test" }),
      refusedWith(409, new RegExp(`another ${field}`)),
    );
  }
});

test("each must be text, and neither empty nor long", async () => {
  const scene = await office();
  for (const [field, longest] of [
    ["subject", 4096],
    ["onBehalfOf", 254],
  ]) {
    await open(scene, { [field]: "x".repeat(longest) });
    for (const value of ["", 7, "x".repeat(longest + 1)]) {
      await assert.rejects(
        open(scene, { [field]: value }),
        refusedWith(400, new RegExp(field)),
      );
    }
  }
});

test("a server that ignores them is not trusted with the session", async () => {
  const fetch = async () =>
    Response.json({ session: { id: "s", label: "ticket" } }, { status: 201 });
  const runner = createClient({ baseUrl: "http://server.invalid", fetch });
  for (const [field, value] of Object.entries(parties)) {
    await assert.rejects(open({ runner }, { [field]: value }), {
      code: "gate_required",
    });
  }
});
