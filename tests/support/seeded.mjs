/** Repeatable randomness (mulberry32), so that a failing case can be found again from its seed. */
export function seeded(seed) {
  let state = seed;
  const fraction = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (bound) => Math.floor(fraction() * bound);
  const pick = (choices) => choices[below(choices.length)];
  return {
    fraction,
    below,
    pick,
    chance: (probability) => fraction() < probability,
    text: (alphabet, length) =>
      Array.from({ length }, () => pick(alphabet)).join(""),
  };
}

/** Every `[container, key]` in a JSON value. */
export function placesIn(value) {
  if (typeof value !== "object" || value === null) return [];
  return Object.keys(value).flatMap((key) => [
    [value, key],
    ...placesIn(value[key]),
  ]);
}
