// examples/durable-object, bundled by wrangler from the packed tarball and run in workerd.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createClient } from "governed-tools";
import { officialVerdict } from "../../support/bundles.mjs";
import {
  checksBy,
  KEYS,
  sha256,
  signingKeys,
  USERS,
} from "../../support/command.mjs";
import { bundleExample } from "./harness.mjs";

const acmeKeys = signingKeys();
const OTHER_KEY = "mk_other_tenant";
const TENANTS = JSON.stringify({
  acme: { signingKey: acmeKeys.privateKey, users: USERS },
  other: {
    signingKey: signingKeys().privateKey,
    users: [{ email: "agent@example.org", apiKeySha256: sha256(OTHER_KEY) }],
  },
});

/** Gives a function that runs the example for a while, always on the same storage. */
async function example(t) {
  const start = await bundleExample(t, { bindings: { TENANTS } });
  return async (use) => {
    const miniflare = start();
    try {
      const { origin } = await miniflare.ready;
      return await use(
        (tenant, apiKey) =>
          createClient({ baseUrl: `${origin}/${tenant}`, apiKey }),
        origin,
      );
    } finally {
      await miniflare.dispose();
    }
  };
}

const allowedOf = async (checks) =>
  (await Promise.all(checks)).filter(({ allowed }) => allowed).length;

test("a tenant's session, quota, approval and chain outlive a restart, apart from other tenants'", async (t) => {
  const whileRunning = await example(t);

  const { check, approvalId, before } = await whileRunning(async (client) => {
    const check = await checksBy(client("acme", KEYS.agent), "support-bot");
    assert.equal(
      await allowedOf([
        check("refund@1", { amount: 100 }),
        check("refund@1", { amount: 100 }),
      ]),
      2,
    );
    const { approvalId } = await check("refund@1", { amount: 200 });
    return {
      check,
      approvalId,
      before: await client("acme", KEYS.admin).audit.verify(),
    };
  });

  await whileRunning(async (client, origin) => {
    const agent = client("acme", KEYS.agent);
    assert.deepEqual(await agent.audit.verify(), before);
    await client("acme", KEYS.approver).approvals.decide(
      approvalId,
      "approved",
    );
    assert.equal(
      (await check("refund@1", { amount: 200 }, agent)).allowed,
      true,
    );
    // 400 of the 500 are spent.
    assert.equal(
      await allowedOf(
        Array.from({ length: 20 }, () =>
          check("refund@1", { amount: 25 }, agent),
        ),
      ),
      4,
    );

    const elsewhere = await checksBy(client("other", OTHER_KEY), "support-bot");
    assert.equal((await elsewhere("refund@1", { amount: 100 })).allowed, true);
    await assert.rejects(client("other", KEYS.admin).agents.list(), {
      status: 401,
    });
    await assert.rejects(client("constructor", KEYS.admin).health(), {
      status: 404,
    });

    const exported = await fetch(`${origin}/acme/api/gate/export`, {
      headers: { authorization: `Bearer ${KEYS.admin}` },
    });
    const bundle = await exported.text();
    assert.equal(
      (
        await officialVerdict(bundle, {
          expectedPublicKeyPem: acmeKeys.publicKey,
        })
      ).ok,
      true,
    );
    assert.equal(
      JSON.parse(bundle).events[before.count - 1].hash,
      before.headHash,
    );
  });
});
