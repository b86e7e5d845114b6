// A governed call on the gate in memory, beside Microsoft's SDK and Cedar.
import assert from "node:assert/strict";
import { interleave, timeCalls, timesAsFast } from "./measure.mjs";
import { createPeer as createOurs } from "./ours.mjs";
import { createPeer as createCedar } from "./peers/cedar.mjs";
import { createPeer as createMicrosoft } from "./peers/microsoft.mjs";
import { GRANTED, ROLES, UNGRANTED } from "./workload.mjs";

const CALLS = 10_000;
const MICROSOFT_LOG_ENTRIES = 10_000;

const timeOf = (call, count = CALLS) =>
  timeCalls(count, async (index) => {
    const [role, skill] = GRANTED[index % GRANTED.length];
    if (!(await call(role, skill)))
      assert.fail(`${skill} was denied to ${role}`);
  });

export async function run() {
  const [ours, microsoft, cedar] = [
    await createOurs(),
    createMicrosoft(),
    createCedar(),
  ];
  for (const call of [ours, microsoft, cedar])
    assert.equal(await call(...UNGRANTED), false);
  await timeOf(microsoft, ROLES.length * MICROSOFT_LOG_ENTRIES);
  const rounds = await interleave({
    ours: () => timeOf(ours),
    full: () => timeOf(microsoft),
    fresh: () => timeOf(createMicrosoft()),
    cedar: () => timeOf(cedar, CALLS / 10),
  });
  const work = "A governed call, gate in memory";
  return [
    timesAsFast(
      rounds,
      { work, beside: "Microsoft's SDK, log full", theirs: "full" },
      1.5,
    ),
    timesAsFast(rounds, {
      work,
      beside: "Microsoft's SDK, first 10,000 calls",
      theirs: "fresh",
    }),
    timesAsFast(
      rounds,
      { work, beside: "Cedar, decision only", theirs: "cedar" },
      5,
    ),
  ];
}
