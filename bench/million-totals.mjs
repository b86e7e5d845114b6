// Prints the heap and wasm memory in use once a rule has a total for 100,000 customers, and for a million.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { createGate, sqliteStore } from "governed-tools";
import { newSigningKey } from "../tests/support/gate.mjs";
import { GRANTED, policyOf } from "./workload.mjs";

const AT_ONCE = 100;

const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
try {
  const db = new DatabaseSync(join(folder, "totals.db"));
  db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF");
  const rules = [
    {
      id: "once",
      over: { per: "args.customer", max: 1, window: "lifetime" },
      effect: "deny",
    },
  ];
  const { proxy } = createGate({
    policy: { ...policyOf(), rules },
    store: sqliteStore(db),
    signingKey: newSigningKey(),
  }).client();
  const { session } = await proxy.openSession({ label: "bench" });
  const [agentName, skillRef] = GRANTED[0];
  const isAllowed = async (customer) =>
    (
      await proxy.check(session.id, {
        agentName,
        skillRef,
        input: { customer },
      })
    ).allowed;

  const sizes = [];
  for (let count = AT_ONCE; count <= 1_000_000; count += AT_ONCE) {
    const answers = await Promise.all(
      Array.from({ length: AT_ONCE }, (_, index) => isAllowed(count - index)),
    );
    assert.ok(answers.every(Boolean));
    if (count === 100_000 || count === 1_000_000) {
      globalThis.gc();
      const { heapUsed, external } = process.memoryUsage();
      sizes.push(heapUsed + external);
    }
  }
  assert.equal(await isAllowed(1), false);
  console.log(JSON.stringify(sizes));
} finally {
  rmSync(folder, { recursive: true });
}
