// A payment decision with a signed receipt, beside the real daemon on loopback.
import assert from "node:assert/strict";
import { createGate } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { startDaemon } from "../tests/interop/daemon/daemon.mjs";
import { officePayments, paymentOf } from "../tests/support/gate.mjs";
import { interleave, timeCalls, timesAsFast } from "./measure.mjs";

const payments = officePayments({
  budgets: [{ agent_id: "payer", scope: "daily", cap_usd: "1000000.00" }],
});

const timeOf = (client, count) =>
  timeCalls(count, async () =>
    assert.equal((await client.submit(paymentOf("0.05"))).decision, "allow"),
  );

export async function run() {
  let stop;
  const endpoint = await startDaemon(
    { after: (hook) => (stop = hook) },
    payments,
  );
  try {
    const [gate, daemon] = [
      createGate({ payments }).paymentClient(),
      new SBO3LClient({ endpoint }),
    ];
    const rounds = await interleave({
      ours: () => timeOf(gate, 2000),
      theirs: () => timeOf(daemon, 500),
    });
    return [
      timesAsFast(
        rounds,
        {
          work: "A payment decision, gate in memory",
          beside: "sbo3l-server on loopback",
        },
        10,
      ),
    ];
  } finally {
    await stop();
  }
}
