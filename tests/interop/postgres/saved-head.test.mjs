// Replicas on a PostgreSQL server that has been put back to an earlier state.
import assert from "node:assert/strict";
import { test } from "node:test";
import { checksBy, gateWorkspace, KEYS } from "../../support/command.mjs";
import { readFeed } from "../../support/operating.mjs";
import { startPostgres } from "../../support/postgres.mjs";

test("replicas that start together on a restored database freeze it once", async (t) => {
  const server = await startPostgres();
  const database = await server.newDatabase();
  const space = gateWorkspace(t, { database: database.url });
  t.after(() => server.remove());
  const serve = () =>
    space.serve([], { env: { PGPASSWORD: database.password } });

  const first = await serve();
  const check = await checksBy(first.client(KEYS.agent));
  const { approvalId } = await check("pay@1");
  await first.client(KEYS.approver).approvals.decide(approvalId, "approved");
  await first.stop();
  await server.stop();
  const restore = server.snapshot();
  await server.start();

  const second = await serve();
  const used = await check("pay@1", {}, second.client(KEYS.agent));
  assert.equal(used.allowed, true);
  await second.stop("SIGKILL");
  await server.stop();
  restore();
  await server.start();

  const replicas = await Promise.all([serve(), serve()]);
  const admin = replicas[0].client(KEYS.admin);
  const { items } = await readFeed(admin, undefined, 200);
  assert.deepEqual(
    items.slice(-4).map((event) => event.event_type),
    ["approval.resolved", "store.restored", "gate.frozen", "approval.expired"],
  );
  await admin.gate.unfreeze("go on");
  const again = await check("pay@1", {}, replicas[1].client(KEYS.agent));
  assert.equal(again.code, "approval_required");
});
