// Comparing an answer with one that an earlier release gave.

/** What `actual` holds in the places that `expected` has, since an answer may gain fields. */
export function inShapeOf(expected, actual) {
  if (
    typeof expected !== "object" ||
    expected === null ||
    typeof actual !== "object" ||
    actual === null
  ) {
    return actual;
  }
  if (Array.isArray(actual))
    return actual.map((item, index) => inShapeOf(expected[index], item));
  const keys = Object.keys(expected);
  return keys.length === 0
    ? actual
    : Object.fromEntries(
        keys.map((key) => [key, inShapeOf(expected[key], actual[key])]),
      );
}
