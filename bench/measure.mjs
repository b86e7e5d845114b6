// Interleaved rounds, so that a busy machine slows every side alike.

export const median = (values) =>
  values.toSorted((a, b) => a - b)[values.length >> 1];

/** Microseconds a call, over `count` calls in a row. */
export async function timeCalls(count, call) {
  const start = performance.now();
  for (let index = 0; index < count; index++) await call(index);
  return ((performance.now() - start) * 1000) / count;
}

/** Each side gives one round's time. The first round only warms up. */
export async function interleave(sides, rounds = 9) {
  const results = [];
  for (let round = 0; round <= rounds; round++) {
    const times = {};
    for (const [name, side] of Object.entries(sides))
      times[name] = await side();
    if (round > 0) results.push(times);
  }
  return results;
}

const shown = (microseconds) =>
  microseconds < 1000
    ? `${microseconds.toFixed(1)} µs`
    : `${(microseconds / 1000).toFixed(2)} ms`;

function row(
  rounds,
  { work, beside, ours = "ours", theirs = "theirs" },
  ratioOf,
) {
  const time = (side) => shown(median(rounds.map((round) => round[side])));
  const ratio = median(
    rounds.map((round) => ratioOf(round[ours], round[theirs])),
  );
  return { work, beside, ours: time(ours), theirs: time(theirs), ratio };
}

export function timesAsFast(rounds, names, atLeast) {
  const result = row(rounds, names, (ours, theirs) => theirs / ours);
  return atLeast
    ? {
        ...result,
        target: `at least ${atLeast} times as fast`,
        met: result.ratio >= atLeast,
      }
    : { ...result, target: "none: times as fast" };
}

export function timesAsLong(rounds, names, atMost) {
  const result = row(rounds, names, (ours, theirs) => ours / theirs);
  return {
    ...result,
    target: `at most ${atMost} times as long`,
    met: result.ratio <= atMost,
  };
}
