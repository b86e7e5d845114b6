import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { describe, test } from "node:test";
import { createGate, verifyBundle, verifyEvidence } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  assertJwtSubMatches,
  authHeader,
  decodeJwtClaims,
} from "governed-tools/sbo3l/auth";
import * as crossAgent from "governed-tools/sbo3l/cross-agent";
import { officePayments, paymentOf } from "../support/gate.mjs";
import { recording } from "../support/payments.mjs";

const {
  buildChallenge,
  jcsBytes,
  signChallenge,
  verifyChallenge,
  REJECTION_REASONS,
} = crossAgent;

describe("auth helpers", () => {
  const jwt = (payload) =>
    `e30.${Buffer.from(payload).toString("base64url")}.c2ln`;

  test("authHeader handles each kind", async () => {
    const configs = [
      "a",
      { kind: "bearer", token: "a" },
      { kind: "jwt", token: "a" },
      { kind: "jwt-supplier", supplier: () => "a" },
    ];
    for (const config of configs)
      assert.equal(await authHeader(config), "Bearer a");
    assert.equal(await authHeader({ kind: "none" }), undefined);
    await assert.rejects(
      authHeader({ kind: "jwt-supplier", supplier: () => undefined }),
      {
        code: "invalid_option",
      },
    );
  });

  test("claims are decoded and compared, with the official messages", () => {
    assert.deepEqual(decodeJwtClaims(jwt('{"sub":"zoë"}')), { sub: "zoë" });
    assert.equal(assertJwtSubMatches(jwt('{"sub":"bot"}'), "bot"), undefined);
    const refusals = {
      "a.b": "invalid JWT: expected three dot-separated segments",
      "a..c": "invalid JWT: empty payload segment",
      [jwt("[]")]: "invalid JWT: payload is not a JSON object",
      [jwt("{}")]: "invalid JWT: missing or non-string 'sub' claim",
      [jwt('{"sub":"x"}')]:
        "JWT 'sub' claim 'x' does not match expected agent_id 'bot'",
    };
    for (const [token, message] of Object.entries(refusals)) {
      assert.throws(() => assertJwtSubMatches(token, "bot"), {
        code: "invalid_jwt",
        message,
      });
    }
    assert.throws(() => decodeJwtClaims(undefined), { code: "invalid_jwt" });
  });
});

describe("keys and tokens at a gate", () => {
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  const [privatePem, publicPem] = [
    privateKey.export({ type: "pkcs8", format: "pem" }),
    publicKey.export({ type: "spki", format: "pem" }),
  ];

  function pay(gate, header, options) {
    const signed = [header, { sub: "payer" }]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const auth = `${signed}.${sign(null, Buffer.from(signed), privateKey).toString("base64url")}`;
    return new SBO3LClient({
      endpoint: "http://gate.test",
      fetch: gate.fetch,
      auth,
      ...options,
    }).submit(paymentOf("1.00"));
  }

  test("a JWT's alg is EdDSA or Ed25519, and it has no critical extension", async () => {
    const gate = createGate({
      payments: officePayments(),
      jwtPublicKey: publicPem,
    });
    for (const alg of ["EdDSA", "Ed25519"])
      assert.equal((await pay(gate, { alg })).decision, "allow");
    for (const header of [
      { alg: "Ed448" },
      { alg: "none" },
      { alg: "EdDSA", crit: ["bound"], bound: 1 },
      { alg: "EdDSA", crit: [] },
    ])
      await assert.rejects(pay(gate, header), { code: "auth.invalid_token" });
  });

  for (const lineBreak of ["\\n", "\\r\\n", "\\\\n", " ", ""]) {
    test(`a PEM key is read when its line breaks have become '${lineBreak}'`, async () => {
      const [signingKey, key] = [privatePem, publicPem].map((pem) =>
        pem.replaceAll("\n", lineBreak),
      );
      const gate = createGate({
        payments: officePayments(),
        signingKey,
        jwtPublicKey: key,
      });
      assert.equal(gate.publicKeyPem, publicPem);
      const answer = await pay(gate, { alg: "EdDSA" }, { publicKey: key });
      assert.equal(
        (await verifyEvidence(answer, { publicKey: key })).verdict.ok,
        true,
      );
      assert.equal(
        (await verifyBundle(gate.exportBundle(), { expectedPublicKeyPem: key }))
          .pinned,
        true,
      );
    });
  }
});

describe("cross-agent challenges", () => {
  const oracle = recording("oracles/ts-sdk").verifyChallenge;
  for (const { name, signed, resolver, verifiedAtMs, result } of oracle) {
    test(`gives the official result: ${name}`, async () => {
      const resolve = async () =>
        resolver?.throws ? Promise.reject(new Error("no such name")) : resolver;
      assert.deepEqual(
        await verifyChallenge(signed, resolve, verifiedAtMs),
        result,
      );
    });
  }

  test("REJECTION_REASONS lists the reasons that are given", () => {
    const given = new Set(
      oracle.map(({ result }) => result.rejection_reason).filter(Boolean),
    );
    assert.deepEqual(new Set(Object.values(REJECTION_REASONS)), given);
  });

  const { privateKey } = generateKeyPairSync("ed25519");
  const { d, x } = privateKey.export({ format: "jwk" });
  const seed = Buffer.from(d, "base64url");
  const resolver = () => Buffer.from(x, "base64url").toString("hex");
  const challenge = buildChallenge({
    agentFqdn: "bot.example.eth",
    auditChainHeadHex: "ab",
    nonceHex: "cd",
  });

  test("a challenge is signed as node:crypto signs it, and verifies now", async () => {
    const signed = await signChallenge(challenge, seed);
    assert.deepEqual(signed, {
      challenge,
      signature_hex: `0x${sign(null, jcsBytes(challenge), privateKey).toString("hex")}`,
    });
    assert.equal((await verifyChallenge(signed, resolver)).valid, true);
  });

  test("a challenge without ts_ms is never fresh", async () => {
    const signed = await signChallenge(
      { ...challenge, ts_ms: undefined },
      seed,
    );
    assert.equal(
      (await verifyChallenge(signed, resolver)).rejection_reason,
      REJECTION_REASONS.expiredOrFutureChallenge,
    );
  });

  test("bad arguments are named", async () => {
    await assert.rejects(signChallenge(challenge, seed.subarray(1)), {
      message: "cross-agent: secret seed must be 32 bytes, got 31",
    });
    await assert.rejects(signChallenge(challenge, "s".repeat(32)), {
      code: "invalid_argument",
    });
    assert.throws(() => jcsBytes(undefined), {
      message: "cross-agent: JCS canonicalisation returned undefined",
    });
    assert.equal(
      (await verifyChallenge(null, resolver)).rejection_reason,
      REJECTION_REASONS.schemaMismatch,
    );
  });
});
