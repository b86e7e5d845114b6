// Keys as users paste them, against Node's own reading of each.
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { test } from "node:test";
import { createGate, verifyBundle } from "governed-tools";

const { privateKey, publicKey } = generateKeyPairSync("ed25519");
const privatePem = privateKey.export({ type: "pkcs8", format: "pem" });
const publicPem = publicKey.export({ type: "spki", format: "pem" });

const PASTINGS = {
  "as exported": (pem) => pem,
  "with a byte order mark and CRLF": (pem) =>
    `\uFEFF${pem.replaceAll("\n", "\r\n")}`,
  "with escaped line breaks, in quotes": (pem) =>
    JSON.stringify(pem.replaceAll("\n", "\r\n")),
  "with spaces for line breaks": (pem) => pem.replaceAll("\n", " "),
  "with no line breaks": (pem) => pem.replaceAll("\n", ""),
  "indented, among other text": (pem) =>
    `Bag Attributes\n  ${pem.replaceAll("\n", "\n  ")}\nmore`,
};

for (const [name, paste] of Object.entries(PASTINGS)) {
  test(`a key ${name} is read`, async () => {
    const gate = createGate({ signingKey: paste(privatePem) });
    assert.equal(gate.publicKeyPem, publicPem);
    const verdict = await verifyBundle(gate.exportBundle(), {
      expectedPublicKeyPem: paste(publicPem),
    });
    assert.deepEqual([verdict.ok, verdict.pinned], [true, true]);
  });
}

const armoured = (der) =>
  `-----BEGIN PRIVATE KEY-----\n${der.toString("base64")}\n-----END PRIVATE KEY-----\n`;

/** Version 2 of PKCS#8, which has the public key after the private one. */
function withPublicKey(key) {
  const members = privateKey
    .export({ type: "pkcs8", format: "der" })
    .subarray(5);
  const point = key.export({ type: "spki", format: "der" }).subarray(-32);
  return armoured(
    Buffer.concat([
      Buffer.from("3051020101", "hex"),
      members,
      Buffer.from("812100", "hex"),
      point,
    ]),
  );
}

test("a private key may bring its own public key, but no other", () => {
  assert.equal(
    createGate({ signingKey: withPublicKey(publicKey) }).publicKeyPem,
    publicPem,
  );
  const signingKey = withPublicKey(generateKeyPairSync("ed25519").publicKey);
  assert.throws(() => createGate({ signingKey }), {
    code: "invalid_option",
    path: ["signingKey"],
  });
});

test("a key of another algorithm is refused", () => {
  const signingKey = generateKeyPairSync("x25519").privateKey.export({
    type: "pkcs8",
    format: "pem",
  });
  assert.throws(() => createGate({ signingKey }), {
    code: "invalid_option",
    message: /Ed25519/,
  });
});
