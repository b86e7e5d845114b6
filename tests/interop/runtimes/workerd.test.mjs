import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { root } from "../../../scripts/paths.mjs";
import { outputOf } from "../../support/programs.mjs";
import { here, project, SMOKE_REPORT, startServer, tool } from "./harness.mjs";
import { API_KEY } from "./smoke.mjs";

const example = (file) =>
  readFileSync(join(root, "examples/worker", file), "utf8");
const sharedClient = readFileSync(
  join(here, "shared-client.worker.mjs"),
  "utf8",
);

/** Bundles with the example's settings, which have no `nodejs_compat`, and resolves to the Worker's URL. */
async function startWorker(t, code, serverUrl) {
  const settings = example("wrangler.jsonc");
  const cwd = project(t, { "worker.js": code, "wrangler.jsonc": settings });
  const env = {
    ...process.env,
    XDG_CONFIG_HOME: cwd,
    WRANGLER_HIDE_BANNER: "true",
  };
  await outputOf(tool("wrangler"), ["deploy", "--dry-run", "--outdir", "out"], {
    cwd,
    env,
  });
  const out = join(cwd, "out");
  const wasm = readdirSync(out).filter((file) => file.endsWith(".wasm"));
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      modulesRoot: out,
      modules: [
        { type: "ESModule", path: join(out, "worker.js") },
        ...wasm.map((file) => ({
          type: "CompiledWasm",
          path: join(out, file),
        })),
      ],
      compatibilityDate: /"compatibility_date": "(.*)"/.exec(settings)[1],
      bindings: { MAKERCHECKER_URL: serverUrl, MAKERCHECKER_API_KEY: API_KEY },
      host: "127.0.0.1",
      cf: false,
      telemetry: { enabled: false },
    }),
  );
  t.after(() => miniflare.dispose());
  return miniflare.ready;
}

const post = (url, body, signal) =>
  fetch(url, { method: "POST", body: JSON.stringify(body), signal });

async function eventsOfType(gate, sessionId, type) {
  const { auditEvents } = await gate.client().proxy.getSession(sessionId);
  return auditEvents.filter((event) => event.event_type === type);
}

const EVENTUALLY = { timeout: 60_000 };

test("the suite runs in workerd, on a gate made at module scope", async (t) => {
  const worker = await startWorker(t, sharedClient, (await startServer(t)).url);
  for (const _request of [1, 2])
    assert.deepEqual(await (await fetch(worker)).json(), SMOKE_REPORT);
});

test("of 50 requests on one client, an aborted one stops no other, and waitUntil delivers the records", async (t) => {
  const [checksMayPass, recordsMayPass] = [
    Promise.withResolvers(),
    Promise.withResolvers(),
  ];
  let checks = 0;
  const failedOnce = new Set();
  const { gate, url } = await startServer(t, async (request) => {
    if (request.url.endsWith("/check")) {
      checks += 1;
      await checksMayPass.promise;
    }
    if (!request.url.endsWith("/record")) return;
    // Each record is refused after its request was answered, so only a Worker kept alive can resend it.
    await recordsMayPass.promise;
    const { checkId } = await request.clone().json();
    if (failedOnce.has(checkId)) return;
    failedOnce.add(checkId);
    return Response.json(
      { error: "slow down" },
      { status: 429, headers: { "retry-after": "1" } },
    );
  });
  const worker = await startWorker(t, sharedClient, url);
  const { session } = await gate
    .client({ as: "agent@example.com" })
    .proxy.openSession({ label: "shared" });

  const impatient = new AbortController();
  const aborted = post(
    worker,
    { sessionId: session.id, amount: 0 },
    impatient.signal,
  );
  await t.waitFor(() => assert.equal(checks, 1), EVENTUALLY);
  const amounts = Array.from({ length: 49 }, (_, index) => index + 1);
  const answers = amounts.map(async (amount) =>
    (await post(worker, { sessionId: session.id, amount })).json(),
  );
  await t.waitFor(() => assert.equal(checks, 50), EVENTUALLY);
  impatient.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  checksMayPass.resolve();
  assert.deepEqual(await Promise.all(answers), amounts);

  recordsMayPass.resolve();
  await t.waitFor(async () => {
    const records = await eventsOfType(
      gate,
      session.id,
      "proxy.result.recorded",
    );
    // Whether the aborted call still runs is the runtime's choice.
    const outputs = records
      .map(({ payload }) => payload.output)
      .filter((amount) => amount !== 0);
    assert.deepEqual(
      outputs.sort((a, b) => a - b),
      amounts,
    );
  }, EVENTUALLY);
  assert.equal(
    await (await post(worker, { sessionId: session.id, amount: 7 })).json(),
    7,
  );
});

test("examples/worker refunds, refuses, and leaves closed sessions with their records", async (t) => {
  const { gate, url } = await startServer(t);
  const worker = await startWorker(t, example("worker.js"), url);
  assert.deepEqual(
    await (await post(worker, { order: "A-17", amount: 20 })).json(),
    {
      order: "A-17",
      refunded: 20,
    },
  );
  const refused = await post(worker, { order: "A-17", amount: 500 });
  assert.deepEqual(
    [refused.status, (await refused.json()).code],
    [403, "limit_amount"],
  );
  assert.equal((await fetch(worker)).status, 400);

  await t.waitFor(async () => {
    const { items } = await gate.client().gate.sessions();
    assert.deepEqual(
      items.map(({ session }) => session.status),
      ["closed", "closed"],
    );
    assert.equal(
      (await eventsOfType(gate, items[1].session.id, "proxy.result.recorded"))
        .length,
      1,
    );
  }, EVENTUALLY);
});
