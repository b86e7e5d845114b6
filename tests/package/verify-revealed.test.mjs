// An export shows private values only when asked, and a verifier checks each against the chain.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { describe, test } from "node:test";
import { replayPolicy, verifyBundle } from "governed-tools";
import { officialVerdict } from "../support/bundles.mjs";
import { office, officePolicy } from "../support/gate.mjs";

/** An office with a recorded call, a call that waits and a denied one. */
async function worked(options) {
  const desk = await office(options);
  const { checkId } = await desk.check("spend@1", { amount: 7, to: "Ada" });
  await desk.runner.proxy.record(desk.sessionId, {
    checkId,
    output: { receipt: 'a "quoted"\nline \u{1F9FE}' },
  });
  await desk.check("pay@1", { amount: 30, to: "Bea" });
  await desk.check("spend@1", { amount: 500, to: "Cy" });
  return desk;
}

const changed = (text, change) => {
  const bundle = JSON.parse(text);
  change(bundle);
  return JSON.stringify(bundle);
};
const rowWith = ({ revealed }, text) =>
  revealed.find(({ row }) => row.includes(text));

describe("reveal", () => {
  test("adds rows that match the chain, and the official verifier accepts the file", async () => {
    const { gate, sessionId } = await worked();
    const plain = gate.exportBundle();
    assert.doesNotMatch(plain, /Ada|Bea|"Cy|quoted/);
    assert.equal("revealed" in (await verifyBundle(plain)), false);

    for (const options of [{}, { sessionId }]) {
      const text = gate.exportBundle({ ...options, reveal: "all" });
      const bundle = JSON.parse(text);
      for (const value of ["Ada", "Bea", "Cy", "quoted"]) {
        const { seq, row } = rowWith(bundle, value);
        const { payload } = bundle.events.find((event) => event.seq === seq);
        assert.equal(hash("sha256", row), payload.privateSha256);
      }
      assert.deepEqual(
        bundle.events,
        JSON.parse(gate.exportBundle(options)).events,
      );
      assert.equal((await officialVerdict(text)).ok, true);
      async function* byteByByte() {
        for (const byte of Buffer.from(text)) yield Uint8Array.of(byte);
      }
      const { revealed, ...rest } = bundle;
      for (const source of [
        text,
        byteByByte(),
        JSON.stringify(bundle, null, 2),
        { ...rest, revealed },
      ])
        assert.equal((await verifyBundle(source)).revealed, revealed.length);
    }
  });

  test("shows no credential and none of the gate's secrets", async () => {
    const policy = officePolicy();
    policy.rules = [
      {
        id: "each-payee",
        skills: ["spend@1"],
        over: { sum: "args.amount", per: "args.to", window: "day", max: 50 },
        effect: "deny",
      },
    ];
    const { gate, admin, runner, sessionId } = await worked({ policy });
    await admin.skills.publish({
      name: "mail",
      version: 1,
      description: "",
      inputSchema: {},
      outputSchema: {},
      implementation: { token: "hunter2" },
      riskTier: "low",
    });
    await runner.proxy.check(sessionId, {
      agentName: "bot",
      skillRef: "read@1",
      input: {},
      meta: { token: "hunter2" },
    });
    const [{ id }] = await admin.approvals.list().then((all) => all.approvals);
    const vote = await gate.fetch(`/api/approvals/${id}/decision`, {
      method: "POST",
      headers: {
        authorization: "Bearer key-first",
        "content-type": "application/json",
      },
      body: JSON.stringify({ decision: "approved", reason: "known payee" }),
    });
    assert.equal(vote.status, 200);

    const text = gate.exportBundle({ reveal: "all" });
    assert.doesNotMatch(text, /hunter2|keySha256/);
    assert.ok(!text.includes(hash("sha256", "key-first")));
    const { revealed, events } = JSON.parse(text);
    // The reason is shown without the key's hash beside it, and the call without its `_meta`.
    assert.ok(rowWith({ revealed }, "known payee"));
    assert.equal(events.filter(({ payload }) => payload.keptSha256).length, 2);
    assert.deepEqual(
      revealed.map(({ seq }) => seq),
      events
        .filter(({ run_id, payload }) => run_id && payload.privateSha256)
        .map(({ seq }) => seq),
    );
    for (const { seq } of revealed)
      assert.equal(events[seq - 1].run_id, sessionId);
    assert.equal((await verifyBundle(text)).ok, true);
  });

  test("shows nothing that redact hid", async () => {
    const redact = (payload) =>
      JSON.parse(JSON.stringify(payload).replace(/Ada|Bea|Cy/g, "***"));
    const { gate } = await worked({ redact });
    const text = gate.exportBundle({ reveal: "all" });
    assert.doesNotMatch(text, /Ada|Bea|"Cy/);
    assert.ok(rowWith(JSON.parse(text), "***"));
    assert.equal((await verifyBundle(text)).ok, true);
  });

  test("leaves out what is erased", async () => {
    const { gate, admin, runner, sessionId } = await worked();
    await runner.proxy.closeSession(sessionId);
    await admin.gate.erase({ sessionId }, "asked for");
    assert.equal(
      (await verifyBundle(gate.exportBundle({ reveal: "all" }))).revealed,
      0,
    );
  });

  test("refuses whatever could be read in two ways", async () => {
    const { gate } = await worked();
    for (const reveal of [
      true,
      "ALL",
      "Ada",
      {},
      { subject: undefined },
      { subject: "" },
      { subject: 7 },
      { subject: "a", all: true },
    ])
      assert.throws(() => gate.exportBundle({ reveal }), {
        code: "invalid_option",
        message: /reveal/,
      });
    const get = (query, key = "admin") =>
      gate.fetch(`/api/gate/export?${query}`, {
        headers: { authorization: `Bearer key-${key}` },
      });
    for (const query of [
      "reveal=",
      "reveal=false",
      "subject=",
      "reveal=all&subject=a",
      "subject=a&subject=b",
      "reveal=all&subjct=a",
    ])
      assert.equal((await get(query)).status, 400, query);
    assert.equal((await get("reveal=all", "runner")).status, 403);
    assert.equal(
      await (await get("reveal=all")).text(),
      gate.exportBundle({ reveal: "all" }),
    );
  });
});

describe("a verifier", () => {
  test("finds a row that is changed, moved, made up or out of place", async () => {
    const { gate } = await worked();
    const text = gate.exportBundle({ reveal: "all" });
    const verdict = await verifyBundle(text.replace("Ada", "Eve"));
    assert.deepEqual(
      [verdict.code, verdict.failedSeq],
      ["revealed_mismatch", rowWith(JSON.parse(text), "Ada").seq],
    );

    const madeUp = (seq) => ({ seq, sha256: hash("sha256", "{}"), row: "{}" });
    const changes = {
      revealed_mismatch: [
        (bundle) => {
          const entry = rowWith(bundle, "Ada");
          entry.row = entry.row.replace("Ada", "Eve");
          entry.sha256 = hash("sha256", entry.row);
        },
        ({ revealed }) => {
          const [a, b] = revealed;
          revealed.splice(0, 2, { ...b, seq: a.seq }, { ...a, seq: b.seq });
        },
        ({ revealed }) => revealed.unshift(madeUp("1")),
        ({ revealed }) => revealed.push(madeUp("9999")),
      ],
      revealed_malformed: [
        ({ revealed }) => revealed.reverse(),
        ({ revealed }) => revealed.push(revealed.at(-1)),
        ({ revealed }) => revealed.push(null),
        ({ revealed }) => Object.assign(revealed[0], { note: "approved" }),
        (bundle) => Object.assign(bundle, { revealed: {} }),
        (bundle) => {
          const { revealed } = bundle;
          delete bundle.revealed;
          bundle.revealed = revealed;
        },
      ],
    };
    for (const [code, list] of Object.entries(changes))
      for (const change of list)
        assert.equal(
          (await verifyBundle(changed(text, change))).code,
          code,
          String(change),
        );
  });
});

test("a replay reads a bundle's revealed values as it reads the gate's own", async () => {
  const { gate, runner, check } = await worked();
  const { session } = await runner.proxy.openSession({
    label: "night",
    context: { shift: "night" },
  });
  await check("read@1", {}, session.id);
  const policy = {
    ...officePolicy(),
    rules: [
      {
        id: "payees",
        skills: ["spend@1", "pay@1"],
        when: 'args.to in ["Ada", "Bea"]',
        effect: "deny",
      },
      {
        id: "nights",
        skills: ["read@1"],
        when: 'context.shift == "night"',
        effect: "deny",
      },
    ],
  };
  const report = await replayPolicy(
    policy,
    gate.exportStream({ reveal: "all" }),
  );
  assert.equal(report.wouldDeny, 3);
  assert.deepEqual(report, await replayPolicy(policy, gate));
  assert.equal((await replayPolicy(policy, gate.exportStream())).wouldDeny, 0);
});
