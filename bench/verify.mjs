// Bundle verification: speed beside the official verifier, and memory on a stream of 1 GB.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { closeSync, mkdtempSync, openSync, rmSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { verifyBundle } from "governed-tools";
import {
  bundleOf,
  ChainWriter,
  officialVerdict,
} from "../tests/support/bundles.mjs";

const EVENTS = 50_000;
const ROUNDS = 9;
const MB = 1e6;

const payload = (index) => ({
  skillRef: "read-invoice@1",
  checkId: `3f2b8c1d-0000-4000-8000-${String(index).padStart(12, "0")}`,
  agentName: "ap-bot",
  input: {
    invoice: `INV-${index}`,
    amount: index / 4,
    vendor: "Müller & Söhne",
  },
});

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function milliseconds(verify) {
  const start = performance.now();
  const { count } = await verify();
  const elapsed = performance.now() - start;
  assert.equal(count, EVENTS);
  return elapsed;
}

/** Rounds alternate between the two, so that a busy machine slows both alike. */
async function speed(layout, indent) {
  const bundle = bundleOf(
    Array.from({ length: EVENTS }, (_, index) => payload(index)),
  );
  const bytes = Buffer.from(JSON.stringify(bundle, null, indent));
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const theirs = await milliseconds(() => officialVerdict(bytes.toString()));
    rounds.push({
      theirs,
      ours: await milliseconds(() => verifyBundle(bytes)),
    });
  }
  const ratio = median(rounds.map(({ ours, theirs }) => theirs / ours));
  const time = (side) =>
    `${median(rounds.map((round) => round[side])).toFixed(0)} ms`;
  return {
    work: `Verify 50,000 events from bytes (${layout}, ${(bytes.length / MB).toFixed(0)} MB)`,
    beside: "@makerchecker/proof-verifier",
    ours: time("ours"),
    theirs: time("theirs"),
    ratio,
    target: "at least 4 times as fast",
    met: ratio >= 4,
  };
}

function writeBundle(path, size) {
  const [file, chain] = [openSync(path, "w"), new ChainWriter()];
  for (let written = 0, index = 0; written < size; ) {
    const batch = Array.from({ length: 1000 }, () =>
      JSON.stringify(chain.append(payload(index++)), null, 2),
    );
    written += writeSync(
      file,
      (written === 0 ? '{"events":[' : ",") + batch.join(),
    );
  }
  writeSync(file, `],"manifest":${JSON.stringify(chain.manifest())}}`);
  closeSync(file);
}

function inFreshProcess(...args) {
  const script = fileURLToPath(new URL("verify-stream.mjs", import.meta.url));
  return JSON.parse(
    execFileSync(process.execPath, [script, ...args], { encoding: "utf8" }),
  );
}

function streaming() {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-bench-"));
  try {
    const [small, large] = [100 * MB, 1000 * MB].map((size) => {
      const path = join(folder, "bundle.json");
      writeBundle(path, size);
      const { peakBytes, cpuSeconds } = inFreshProcess(path);
      return { peak: peakBytes / MB, rate: size / MB / cpuSeconds };
    });
    const idle = inFreshProcess().peakBytes / MB;
    return [
      {
        work: "Peak memory, verifying a 1 GB stream",
        beside: "an idle Node",
        ours: `${large.peak.toFixed(0)} MB`,
        theirs: `${idle.toFixed(0)} MB`,
        ratio: large.peak / idle,
        target: "at most 64 MB more",
        met: large.peak - idle <= 64,
      },
      {
        work: "Rate, verifying a 1 GB stream",
        beside: "a 100 MB stream",
        ours: `${large.rate.toFixed(0)} MB per CPU second`,
        theirs: `${small.rate.toFixed(0)} MB per CPU second`,
        ratio: large.rate / small.rate,
        target: "no slower, give or take 15%",
        met: large.rate / small.rate >= 0.85,
      },
    ];
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function run() {
  return [
    await speed("compact", 0),
    await speed("indented", 2),
    ...streaming(),
  ];
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.table(
    (await run()).map((row) => ({
      ...row,
      ratio: Number(row.ratio.toFixed(2)),
    })),
  );
}
