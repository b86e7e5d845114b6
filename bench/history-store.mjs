// The stores that history.mjs measures: many sessions that were never closed, behind a few rare entries.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { createGate, governedTool, sqliteStore } from "governed-tools";
import { signingKey } from "../tests/fixtures/format-1/options.mjs";
import { openDatabase } from "../tests/support/databases.mjs";
import { officePayments, paymentOf } from "../tests/support/gate.mjs";
import { inParallel } from "../tests/support/gate-requests.mjs";
import { inputOf } from "./workload.mjs";

export const STARTED_AT = Date.parse("2030-01-16T12:00:00Z");
export const PAGE = 50;
export const INPUT = inputOf(200);

const skills = {
  "common@1": {},
  "rare@1": {},
  "held@1": { approval: {} },
  "rarely-held@1": { approval: {} },
};
const options = {
  signingKey,
  policy: {
    skills,
    roles: { clerk: { grants: Object.keys(skills) } },
    agents: { common: { role: "clerk" }, rare: { role: "clerk" } },
  },
  users: [{ email: "rare" }, { email: "approver", approver: true }],
  payments: officePayments({ budgets: [] }),
};

/** The clock moves a millisecond each time it is read, so no approval expires in a run. */
export function openStore(path, now = STARTED_AT + 3_600_000) {
  const db = openDatabase(path);
  const gate = createGate({
    ...options,
    store: sqliteStore(db),
    now: () => now++,
  });
  return { gate, db, close: () => [gate.close(), db.close()] };
}

/** A page of each thing that a filter can ask for. They are the oldest entries, so a scan finds them last. */
async function addRareEntries(gate) {
  const [{ proxy }, approver] = [
    gate.client({ as: "rare" }),
    gate.client({ as: "approver" }),
  ];
  for (let count = 0; count < PAGE; count++) {
    const { session } = await proxy.openSession({ label: "rare" });
    const check = (skillRef) =>
      proxy.check(session.id, { agentName: "rare", skillRef, input: INPUT });
    await proxy.record(session.id, {
      checkId: (await check("rare@1")).checkId,
      error: { message: "no" },
    });
    await check("absent@1");
    await approver.approvals.decide(
      (await check("rarely-held@1")).approvalId,
      "rejected",
    );
    await gate
      .paymentClient({ as: "rare" })
      .submit(paymentOf("1", { agent_id: "rare" }));
  }
}

/** One session in 10 has a governed call, and one in 200 an approval and a payment. */
async function addSession(gate, admin, number, opening) {
  const { session } = await admin.proxy.openSession(opening);
  if (number % 10 === 0)
    await governedTool(
      admin,
      session.id,
      "common",
      "common@1",
      () => "done",
    )(INPUT);
  if (number % 200 > 0) return;
  await admin.proxy.check(session.id, {
    agentName: "common",
    skillRef: "held@1",
    input: INPUT,
  });
  assert.equal(
    (await gate.paymentClient().submit(paymentOf("1"))).decision,
    "allow",
  );
}

/** Leaves a store of each size in `folder`, named by its size. Gives this process's memory at each. */
export async function fill(folder, sizes, contextBytes, together) {
  const path = join(folder, String(sizes.at(-1)));
  const { gate, db, close } = openStore(path, STARTED_AT);
  const [admin, memory] = [gate.client(), []];
  const opening = {
    label: "l".repeat(20),
    ...(contextBytes && { context: { text: "c".repeat(contextBytes) } }),
  };
  await addRareEntries(gate);
  let sessions = 0;
  for (const size of sizes) {
    while (sessions < size)
      await inParallel(together, () =>
        addSession(gate, admin, sessions++, opening),
      );
    globalThis.gc();
    memory.push(process.memoryUsage.rss());
    if (size === sizes.at(-1)) break;
    db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    copyFileSync(path, join(folder, String(size)));
  }
  close();
  return memory;
}
