// A thread that spends from a shared store as fast as it can, and reports what was allowed.
import { DatabaseSync } from "node:sqlite";
import { parentPort, threadId, workerData } from "node:worker_threads";
import { sqliteStore } from "governed-tools";
import { office, officePayments, paymentOf } from "./gate.mjs";

const store = sqliteStore(new DatabaseSync(workerData.path));
const { gate, check } = await office({
  store,
  signingKey: workerData.signingKey,
  payments: officePayments(),
});
const allowed = { checks: 0, payments: 0 };
for (let round = 0; round < 60; round++) {
  if ((await check("spend@1", { amount: 1 })).allowed) allowed.checks++;
  const nonce = String(threadId * 1000 + round).padStart(26, "0");
  if (
    (await gate.paymentClient().submit(paymentOf("0.25", { nonce })))
      .decision === "allow"
  )
    allowed.payments++;
}
gate.close();
parentPort.postMessage(allowed);
