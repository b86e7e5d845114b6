// examples/durable-object, bundled by wrangler from the packed tarball and run in workerd.

import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createClient } from "governed-tools";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { root } from "../../../scripts/paths.mjs";
import { officialVerdict } from "../../support/bundles.mjs";
import { checksBy, KEYS, sha256, signingKeys, USERS } from "../../support/command.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";

const acmeKeys = signingKeys();
const OTHER_KEY = "mk_other_tenant";
const TENANTS = JSON.stringify({
  acme: { signingKey: acmeKeys.privateKey, users: USERS },
  other: {
    signingKey: signingKeys().privateKey,
    users: [{ email: "agent@example.org", apiKeySha256: sha256(OTHER_KEY) }],
  },
});

/** Gives a function that starts the example, always on the same storage. */
async function bundleExample(t) {
  const cwd = scratchFolder(t, join(import.meta.dirname, ".work"), {});
  cpSync(join(root, "examples/durable-object"), cwd, { recursive: true });
  const wrangler = join(import.meta.dirname, "node_modules/.bin/wrangler");
  const env = { ...process.env, XDG_CONFIG_HOME: cwd, WRANGLER_HIDE_BANNER: "true" };
  await outputOf(wrangler, ["deploy", "--dry-run", "--outdir", "out"], { cwd, env });
  const out = join(cwd, "out");
  const settings = JSON.parse(readFileSync(join(cwd, "wrangler.jsonc"), "utf8").replace(/^ *\/\/.*/gm, ""));
  const [{ name, class_name: className }] = settings.durable_objects.bindings;
  const options = convertV4MiniflareOptions({
    modulesRoot: out,
    modules: [
      { type: "ESModule", path: join(out, "worker.js") },
      {
        type: "CompiledWasm",
        path: join(
          out,
          readdirSync(out).find((file) => file.endsWith(".wasm")),
        ),
      },
    ],
    compatibilityDate: settings.compatibility_date,
    durableObjects: {
      [name]: { className, useSQLite: settings.migrations[0].new_sqlite_classes.includes(className) },
    },
    resourcePersistencePath: join(cwd, "storage"),
    bindings: { TENANTS },
    host: "127.0.0.1",
    cf: false,
    telemetry: { enabled: false },
  });
  return async (use) => {
    const miniflare = new Miniflare(options);
    try {
      const { origin } = await miniflare.ready;
      return await use((tenant, apiKey) => createClient({ baseUrl: `${origin}/${tenant}`, apiKey }), origin);
    } finally {
      await miniflare.dispose();
    }
  };
}

const allowedOf = async (checks) => (await Promise.all(checks)).filter(({ allowed }) => allowed).length;

test("a tenant's session, quota, approval and chain outlive a restart, apart from other tenants'", async (t) => {
  const whileRunning = await bundleExample(t);

  const { check, approvalId, before } = await whileRunning(async (client) => {
    const check = await checksBy(client("acme", KEYS.agent), "support-bot");
    assert.equal(
      await allowedOf([check("refund@1", { amount: 100 }), check("refund@1", { amount: 100 })]),
      2,
    );
    const { approvalId } = await check("refund@1", { amount: 200 });
    return { check, approvalId, before: await client("acme", KEYS.admin).audit.verify() };
  });

  await whileRunning(async (client, origin) => {
    const agent = client("acme", KEYS.agent);
    assert.deepEqual(await agent.audit.verify(), before);
    await client("acme", KEYS.approver).approvals.decide(approvalId, "approved");
    assert.equal((await check("refund@1", { amount: 200 }, agent)).allowed, true);
    // 400 of the 500 are spent.
    assert.equal(
      await allowedOf(Array.from({ length: 20 }, () => check("refund@1", { amount: 25 }, agent))),
      4,
    );

    const elsewhere = await checksBy(client("other", OTHER_KEY), "support-bot");
    assert.equal((await elsewhere("refund@1", { amount: 100 })).allowed, true);
    await assert.rejects(client("other", KEYS.admin).agents.list(), { status: 401 });
    await assert.rejects(client("constructor", KEYS.admin).health(), { status: 404 });

    const exported = await fetch(`${origin}/acme/api/gate/export`, {
      headers: { authorization: `Bearer ${KEYS.admin}` },
    });
    const bundle = await exported.text();
    assert.equal((await officialVerdict(bundle, { expectedPublicKeyPem: acmeKeys.publicKey })).ok, true);
    assert.equal(JSON.parse(bundle).events[before.count - 1].hash, before.headHash);
  });
});
