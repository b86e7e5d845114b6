// Twenty equal periods, each rolled over and pruned, and how long checks take beside long work.
// CALLS_IN_PERIOD sets the size, and STORES chooses among SQLite,PostgreSQL,Memory.
// Each store is measured in a process of its own, for its memory.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const PROGRAM = fileURLToPath(new URL("retention-store.mjs", import.meta.url));
const CALLS_IN_PERIOD = Number(process.env.CALLS_IN_PERIOD ?? 2_000);
const MOST_GROWTH = 1.3;
const MOST_SLOWING = 10;

const mib = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const ms = (time) => `${time.toFixed(2)} ms`;

const row = (work, beside, [ours, theirs], shown, most) => ({
  work,
  beside,
  ours: shown(ours),
  theirs: shown(theirs),
  ratio: ours / theirs,
  target: `at most ${most} times`,
  met: ours / theirs <= most,
});

function rowsOf(store) {
  const { periods, slowest } = JSON.parse(
    execFileSync(
      process.execPath,
      ["--expose-gc", PROGRAM, store, String(CALLS_IN_PERIOD)],
      { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] },
    ),
  );
  const size = `period ${periods.length} of ${CALLS_IN_PERIOD.toLocaleString("en")} calls`;
  const growth = [
    ["bytes in use", "bytes", mib],
    ["the process's memory", "memory", mib],
    ["a rollover's pause", "pauseMs", ms],
  ]
    .filter(([, key]) => key in periods[1])
    .map(([what, key, shown]) =>
      row(
        `${store}: ${what}, ${size}`,
        "Period 2",
        [periods.at(-1)[key], periods[1][key]],
        shown,
        MOST_GROWTH,
      ),
    );
  const slowing = Object.entries(slowest)
    .filter(([work]) => work !== "idle")
    .map(([work, time]) =>
      row(
        `${store}: a check's slowest 1% during ${work}`,
        "Idle",
        [time, slowest.idle],
        ms,
        MOST_SLOWING,
      ),
    );
  return [...growth, ...slowing];
}

export const run = () =>
  (
    process.env.STORES?.split(",") ?? ["SQLite", "PostgreSQL", "Memory"]
  ).flatMap(rowsOf);
