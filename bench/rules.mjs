// What rules add to a governed call, and what their totals add to a gate's memory.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { interleave, timeCalls, timesAsLong } from "./measure.mjs";
import { createPeer } from "./ours.mjs";
import { GRANTED, policyOf, SKILLS } from "./workload.mjs";

const [role, skill] = GRANTED[0];

/** None of them stops the workload's input, so each is evaluated in full. */
const TYPICAL = [
  { id: "large", when: "args.amount > 5000", effect: "ask" },
  {
    id: "currency",
    unless: "args.currency in values.currencies",
    effect: "deny",
  },
  {
    id: "invoice",
    unless: "args.invoice.startsWith('INV-') && args.lines.all(n, n > 0)",
    effect: "deny",
  },
  {
    id: "tainted",
    when: `session.ran.exists(s, s == '${SKILLS[2]}')`,
    effect: "ask",
  },
  {
    id: "daily",
    over: { sum: "args.amount", per: "args.vendor", max: 1e15, window: "day" },
    effect: "deny",
  },
].map((rule) => ({ ...rule, skills: [skill] }));

const ELSEWHERE = Array.from({ length: 10_000 }, (_, index) => ({
  id: `rule-${index}`,
  skills: [SKILLS[1 + (index % (SKILLS.length - 1))]],
  when: `args.amount > ${index}`,
  effect: "deny",
}));

async function timerWith(rules) {
  const call = await createPeer({
    policy: { ...policyOf(), rules, values: { currencies: ["USD", "EUR"] } },
  });
  return () => timeCalls(5_000, async () => assert.ok(await call(role, skill)));
}

function memory() {
  const script = fileURLToPath(new URL("million-totals.mjs", import.meta.url));
  const [early, late] = JSON.parse(
    execFileSync(process.execPath, ["--expose-gc", script], {
      encoding: "utf8",
    }),
  );
  return {
    work: "Memory with a total for 1,000,000 customers, SQLite",
    beside: "for 100,000",
    ours: `${(late / 1e6).toFixed(1)} MB`,
    theirs: `${(early / 1e6).toFixed(1)} MB`,
    ratio: late / early,
    target: "at most 1.3 times as much",
    met: late / early <= 1.3,
  };
}

export async function speed() {
  const rounds = await interleave({
    typical: await timerWith(TYPICAL),
    elsewhere: await timerWith(ELSEWHERE),
    theirs: await timerWith([]),
  });
  const beside = "with no rules";
  return [
    timesAsLong(
      rounds,
      {
        work: "A governed call with five rules, one a total",
        beside,
        ours: "typical",
      },
      1.3,
    ),
    timesAsLong(
      rounds,
      {
        work: "A governed call with 10,000 rules on other skills",
        beside,
        ours: "elsewhere",
      },
      1.1,
    ),
  ];
}

export const run = async () => [...(await speed()), memory()];
