// Verifies one file from a stream, in a process of its own, and prints what that cost. With no file it stays idle.

import assert from "node:assert/strict";
import { createReadStream, readFileSync } from "node:fs";

const [path] = process.argv.slice(2);
if (path) {
  const { verifyBundle } = await import("governed-tools");
  assert.equal((await verifyBundle(createReadStream(path))).ok, true);
}
const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
// On Linux maxRSS starts from the parent's size at the fork, which would hide ours.
const ownPeak =
  process.platform === "linux" &&
  /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1];
console.log(
  JSON.stringify({
    peakBytes: (ownPeak || maxRSS) * 1024,
    cpuSeconds: (userCPUTime + systemCPUTime) / 1e6,
  }),
);
