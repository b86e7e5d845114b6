import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { describe, test } from "node:test";
import { SBO3LClient, sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import { testDroppedConnections } from "../../support/paid-once.mjs";
import {
  AGENT,
  ask,
  cappedPolicy,
  DAEMON_KEY,
  keeperHubFor,
  payment,
} from "../../support/payments.mjs";
import { startDaemon } from "./daemon.mjs";

test("the client gets verified decisions and typed problems from the daemon", async (t) => {
  const client = new SBO3LClient({
    endpoint: await startDaemon(t),
    publicKey: DAEMON_KEY,
  });
  assert.equal(await client.health(), true);
  const [request, idempotencyKey] = [
    payment("0.05", { provider_url: "https://api.example.com/é 😀" }),
    "key-0000000000000001",
  ];
  const answer = await client.submit(request, { idempotencyKey });
  assert.equal(answer.decision, "allow");
  assert.deepEqual(await client.submit(request, { idempotencyKey }), answer);
  await assert.rejects(client.submit(request), {
    name: "SBO3LError",
    code: "protocol.nonce_replay",
    status: 409,
  });
  assert.equal(
    (await client.submit(payment("0.05", { chain: "other" }))).deny_code,
    "policy.deny_recipient_not_allowlisted",
  );
});

test("the daemon accepts a JWT from a supplier", async (t) => {
  const { privateKey, publicKey } = generateKeyPairSync("ed25519");
  const keyHex = Buffer.from(
    publicKey.export({ format: "jwk" }).x,
    "base64url",
  ).toString("hex");
  const endpoint = await startDaemon(t, undefined, {
    SBO3L_JWT_PUBKEY_HEX: keyHex,
  });
  const signed = [{ alg: "EdDSA", typ: "JWT" }, { sub: AGENT }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const supplier = () =>
    `${signed}.${sign(null, Buffer.from(signed), privateKey).toString("base64url")}`;
  assert.equal(
    (
      await new SBO3LClient({
        endpoint,
        auth: { kind: "jwt-supplier", supplier },
      }).submit(payment())
    ).decision,
    "allow",
  );
  await assert.rejects(new SBO3LClient({ endpoint }).submit(payment()), {
    code: "auth.required",
  });
});

test("the daemon only decides; the tool's executor pays for an allow and nothing else", async (t) => {
  const client = new SBO3LClient({
    endpoint: await startDaemon(t, cappedPolicy("1")),
  });
  const { decision, kh_execution_ref } = await ask(
    sbo3lKeeperHubTool({ client }),
    payment(),
  );
  assert.deepEqual([decision, kh_execution_ref], ["allow", null]);

  const { hub, keeperhub } = await keeperHubFor(t);
  const tool = sbo3lKeeperHubTool({ client, keeperhub, publicKey: DAEMON_KEY });
  const references = [];
  for (const value of ["0.05", "5", "50", "1"])
    references.push((await ask(tool, payment(value))).kh_execution_ref);
  assert.deepEqual(references, [
    `kh-${hub.executions[0].id}`,
    null,
    null,
    null,
  ]);
  assert.equal(hub.requests.length, 1);
});

describe("Once: payments that the daemon decides and the tool executes", () => {
  testDroppedConnections(async (t, policy, keeperhub) => ({
    client: { endpoint: await startDaemon(t, policy), fetch },
    tool: { keeperhub, publicKey: DAEMON_KEY },
  }));
});
