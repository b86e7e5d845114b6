import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { verifyEvidence } from "governed-tools";
import {
  isCapsuleV1,
  isCapsuleV2,
  verify,
  verifyCapsule,
  verifyOrThrow,
} from "governed-tools/sbo3l";
import { recordedBundle } from "../support/bundles.mjs";
import {
  DAEMON_AUDIT_KEY,
  DAEMON_KEY,
  recording,
} from "../support/payments.mjs";
import { placesIn, seeded } from "../support/seeded.mjs";

const CORPUS = new URL(
  "../../../shared/vectors/sbo3l/test-corpus/",
  import.meta.url,
);
const { policy, auditChain, steps } = recording("audit-chain");
const normalisedPolicy = JSON.parse(
  JSON.stringify(policy, (_key, value) => value ?? undefined),
);
const keys = { publicKey: DAEMON_KEY, auditPublicKey: DAEMON_AUDIT_KEY };
const OTHER_KEY = recording("auth").env.SBO3L_JWT_PUBKEY_HEX;

/** A capsule around a decision and an audit chain that the real daemon signed. */
function capsuleWith(change = () => {}) {
  const [{ body: aprp, response }] = steps;
  const {
    receipt,
    decision,
    request_hash,
    policy_hash,
    audit_event_id,
    matched_rule_id,
  } = response;
  const [signed] = auditChain;
  const audit_segment = {
    bundle_type: "sbo3l.audit_bundle.v1",
    version: 1,
    exported_at: receipt.issued_at,
    receipt,
    audit_event: signed,
    audit_chain_segment: auditChain,
    verification_keys: {
      receipt_signer_pubkey_hex: DAEMON_KEY,
      audit_signer_pubkey_hex: DAEMON_AUDIT_KEY,
    },
    summary: {
      decision,
      request_hash,
      policy_hash,
      audit_event_id,
      audit_event_hash: signed.event_hash,
      audit_chain_root: signed.event_hash,
      audit_chain_latest: auditChain.at(-1).event_hash,
    },
  };
  const parts = {
    schema: "sbo3l.passport_capsule.v2",
    generated_at: receipt.issued_at,
    agent: { agent_id: aprp.agent_id, resolver: "offline-fixture" },
    request: { aprp, request_hash, nonce: aprp.nonce },
    policy: {
      policy_hash,
      policy_version: 1,
      source: "file",
      policy_snapshot: normalisedPolicy,
    },
    decision: {
      result: decision,
      matched_rule: matched_rule_id,
      receipt,
      receipt_signature: receipt.signature.signature_hex,
    },
    execution: {
      executor: "keeperhub",
      mode: "mock",
      status: "submitted",
      execution_ref: "kh-1",
    },
    audit: {
      audit_event_id,
      event_hash: signed.event_hash,
      prev_event_hash: signed.event.prev_event_hash,
      audit_segment,
    },
    verification: {
      doctor_status: "not_run",
      offline_verifiable: true,
      live_claims: [],
    },
  };
  const capsule = JSON.parse(JSON.stringify(parts));
  change(capsule);
  return capsule;
}

const setAt = (path, value) => (capsule) => {
  const names = path.split(".");
  const last = names.pop();
  names.reduce((part, name) => part[name], capsule)[last] = value;
};

const failedChecks = ({ checks }) =>
  Object.keys(checks).filter((name) => checks[name].status === "failed");

describe("upstream's corpus", {
  skip:
    !existsSync(CORPUS) && "upstream's corpus is not part of this repository",
}, () => {
  function load(fixture) {
    // Upstream generates this one: the first golden capsule with its segment padded past 1 MiB.
    if (!fixture.includes("segment_too_large"))
      return JSON.parse(readFileSync(new URL(fixture, CORPUS), "utf8"));
    const capsule = load("passport/v2_golden_001_minimal.json");
    capsule.audit.audit_segment.padding = "x".repeat(1 << 20);
    return capsule;
  }

  for (const {
    fixture,
    typescript,
    rustStructuralError,
    rustStrict,
  } of recording("oracles/capsule-verdicts").cases) {
    test(fixture, () => {
      const { ok, schemaVersion, checks, failures } = verify(load(fixture));
      const codes = checks.map(({ code }) => code);
      assert.deepEqual(
        {
          ok,
          schemaVersion,
          checks: codes,
          failures: failures.map(({ code, detail }) => ({ code, detail })),
        },
        typescript,
      );

      const report = verifyCapsule(load(fixture));
      const statuses = Object.entries(report.checks).map(
        ([name, { status }]) => [name, status.toUpperCase()],
      );
      assert.deepEqual(Object.fromEntries(statuses), rustStrict);
      assert.equal(report.checks.structural.code ?? null, rustStructuralError);
      assert.equal(report.fullyOk, false);
    });
  }
});

describe("verifyCapsule", () => {
  test("is fully ok only under keys that the caller gave", () => {
    const summary = (options) => {
      const { ok, fullyOk, pinned } = verifyCapsule(capsuleWith(), options);
      return { ok, fullyOk, pinned };
    };
    assert.deepEqual(summary(), { ok: true, fullyOk: false, pinned: false });
    assert.deepEqual(summary({ publicKey: DAEMON_KEY }), {
      ok: true,
      fullyOk: false,
      pinned: true,
    });
    assert.deepEqual(summary(keys), { ok: true, fullyOk: true, pinned: true });
    assert.equal(summary({ ...keys, publicKey: OTHER_KEY }).ok, false);
    assert.equal(summary({ ...keys, auditPublicKey: OTHER_KEY }).ok, false);
    assert.throws(() => summary({ publicKey: "" }), { code: "invalid_option" });
  });

  test("a given policy replaces the embedded one", () => {
    const bare = capsuleWith(setAt("policy.policy_snapshot", null));
    const status = (options) =>
      verifyCapsule(bare, options).checks.policy_hash_recompute.status;
    assert.deepEqual(
      [
        status({}),
        status({ policy }),
        status({ policy: { ...policy, version: 9 } }),
      ],
      ["skipped", "passed", "failed"],
    );
  });

  const edits = [
    ["request.aprp.amount.value", "500", "request_hash_recompute"],
    ["request.nonce", "01JB8Z5Q4W7N3XK6M2R9TVD0HC", "request_hash_recompute"],
    ["decision.receipt_signature", "0".repeat(128), "receipt_signature"],
    ["decision.deny_code", "policy.invented", "receipt_signature"],
    ["policy.policy_version", 2, "receipt_signature"],
    ["decision.matched_rule", "another-rule", "audit_event_link"],
    ["audit.event_hash", "0".repeat(64), "audit_event_link"],
    ["audit.prev_event_hash", "1".repeat(64), "audit_event_link"],
    [
      "audit.audit_segment.audit_chain_segment.1.event.actor",
      "someone",
      "audit_chain",
    ],
  ];
  for (const [path, value, check] of edits) {
    test(`an edit to ${path} fails ${check}`, () => {
      assert.deepEqual(
        failedChecks(verifyCapsule(capsuleWith(setAt(path, value)), keys)),
        [check],
      );
    });
  }

  test("every string that can be edited unnoticed is listed as unsigned", () => {
    const stringsIn = (value, path) =>
      typeof value === "object"
        ? Object.entries(value ?? {}).flatMap(([name, member]) =>
            stringsIn(member, [...path, name]),
          )
        : [[path.join("."), value]].filter(() => typeof value === "string");
    const { unsignedFields } = verifyCapsule(capsuleWith());
    const unlisted = stringsIn(capsuleWith(), []).filter(([path, text]) => {
      const edited = text.replace(/[0-9a-z]/i, (first) =>
        first === "1" ? "2" : "1",
      );
      const isListed = unsignedFields.some((field) =>
        `${path.replace(/\.\d+\./, ".*.")}.`.startsWith(`${field}.`),
      );
      return (
        !isListed && verifyCapsule(capsuleWith(setAt(path, edited)), keys).ok
      );
    });
    assert.deepEqual(unlisted, []);
  });
});

describe("verify", () => {
  test("passes a sound capsule, and one whose snapshot is null", () => {
    const capsule = capsuleWith(setAt("policy.policy_snapshot", null));
    assert.equal(verifyOrThrow(capsule), capsule);
    assert.deepEqual(
      [isCapsuleV1(capsule), isCapsuleV2(capsule)],
      [false, true],
    );
  });

  test("verifyOrThrow lists the codes", () => {
    assert.throws(
      () =>
        verifyOrThrow(capsuleWith(setAt("decision.receipt_signature", "x"))),
      {
        name: "PassportVerificationError",
        codes: ["capsule.receipt_signature_shape"],
        message:
          "passport verification failed: shape mismatch [capsule.receipt_signature_shape]",
      },
    );
  });
});

test("verify and verifyCapsule give a verdict for any input", () => {
  const cycle = { schema: "sbo3l.passport_capsule.v2" };
  cycle.agent = cycle;
  for (const input of [
    undefined,
    null,
    1,
    1n,
    "text",
    () => {},
    [],
    {},
    { schema: cycle.schema },
    cycle,
  ]) {
    assert.equal(verify(input).ok, false);
    assert.equal(verifyCapsule(input).ok, false);
  }
  assert.equal(
    verify(1).failures[0].detail,
    "capsule is not an object: typeof=number",
  );

  const random = seeded(6);
  for (let round = 0; round < 300; round++) {
    const capsule = capsuleWith();
    const [container, key] = random.pick(placesIn(capsule));
    container[key] = random.pick([undefined, null, 1e300, "\uD800", [], {}]);
    const { ok, failures } = verify(capsule);
    assert.equal(ok, failures.length === 0);
    const report = verifyCapsule(capsule);
    assert.equal(report.ok, failedChecks(report).length === 0);
  }
});

describe("verifyEvidence tells the three kinds apart", () => {
  const { response } = steps[0];
  const saved = (value) =>
    Buffer.from(
      `\uFEFF${JSON.stringify(value, null, 2).replaceAll("\n", "\r\n")}\r\n`,
    );

  test("a bundle", async () => {
    const { kind, verdict } = await verifyEvidence(recordedBundle("run.json"), {
      publicKey: recordedBundle("public-key.pem"),
    });
    assert.deepEqual(
      [kind, verdict.ok, verdict.pinned],
      ["bundle", true, true],
    );
  });

  test("a capsule", async () => {
    assert.deepEqual(await verifyEvidence(saved(capsuleWith()), keys), {
      kind: "capsule",
      verdict: verifyCapsule(capsuleWith(), keys),
    });
  });

  test("a receipt, alone or in its answer, which needs a key", async () => {
    for (const document of [response.receipt, response]) {
      const { kind, verdict, receipt } = await verifyEvidence(saved(document), {
        publicKey: DAEMON_KEY,
      });
      assert.deepEqual(
        { kind, verdict, receipt },
        { kind: "receipt", verdict: { ok: true }, receipt: response.receipt },
      );
      assert.equal(
        (await verifyEvidence(document)).verdict.code,
        "key_required",
      );
    }
  });

  test("anything else fails as a bundle, and so does a key that is no key", async () => {
    assert.equal(
      (await verifyEvidence({ hello: 1 })).verdict.code,
      "not_a_bundle",
    );
    assert.equal(
      (await verifyEvidence(capsuleWith(), { publicKey: "" })).verdict.code,
      "invalid_pin",
    );
  });

  test("a key written twice cannot show a reader one value and the verifier another", async () => {
    const twice = (document) =>
      JSON.stringify(document).replace(
        '"agent_id":',
        '"agent_id":"forged","agent_id":',
      );
    assert.equal(
      (await verifyEvidence(twice(response.receipt), keys)).verdict.ok,
      false,
    );
    assert.equal(
      (await verifyEvidence(twice(capsuleWith()), keys)).verdict.ok,
      false,
    );
  });
});
