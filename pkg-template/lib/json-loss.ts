// What `JSON.stringify` drops without a word: it writes a Set as `{}`, and NaN as `null`.

const { getPrototypeOf } = Object;

/**
 * Returns an object's tag, such as "Set". Unlike `instanceof`, it works for the
 * objects of any realm.
 */
export const tagOf = (value: object): string =>
  Object.prototype.toString.call(value).slice(8, -1);

/** Returns whether this is `Object.prototype`, of any realm. */
export const isRoot = (prototype: object | null) =>
  prototype !== null && getPrototypeOf(prototype) === null;

export function instanceName(prototype: {
  constructor?: { name?: unknown };
}): string {
  const name = prototype.constructor?.name;
  return typeof name === "string" && name
    ? `an instance of ${name.slice(0, 100)}`
    : "an instance of a class";
}

const BOXES = ["Number", "String", "Boolean", "BigInt"];

/**
 * Returns the primitive in a wrapper such as `new Number(1)`. Any other object
 * is returned as it is.
 */
export const unboxed = (value: object): unknown =>
  BOXES.includes(tagOf(value)) ? value.valueOf() : value;

/** An invalid date's `toJSON` returns `null`. */
export const isInvalidDate = (value: unknown): boolean =>
  typeof value === "object" &&
  value !== null &&
  tagOf(value) === "Date" &&
  Number.isNaN(Number(value));

/** Names a value of which JSON would keep nothing. Its `toJSON`, if it has one, has been called already. */
export function lostInJson(value: unknown): string | undefined {
  if (typeof value === "number")
    return Number.isFinite(value) ? undefined : String(value);
  if (typeof value !== "object" || value === null || Array.isArray(value))
    return undefined;
  const prototype = getPrototypeOf(value);
  const isPlain =
    prototype === null || (isRoot(prototype) && !(Symbol.toStringTag in value));
  if (isPlain || BOXES.includes(tagOf(value))) return undefined;
  const isCollection = ["Set", "Map"].includes(tagOf(value));
  return isCollection || Object.keys(value).length === 0
    ? instanceName(prototype)
    : undefined;
}

/** @internal `JSON.stringify` for a request, where an emptied limit or expiry would be taken for none. */
export function stringifyWhole(request: unknown): string | undefined {
  return JSON.stringify(
    request,
    function (this: Record<string, unknown>, key, value) {
      const lost =
        value === null && isInvalidDate(this[key])
          ? "an invalid Date"
          : lostInJson(value);
      if (lost)
        throw new TypeError(
          `${key ? JSON.stringify(key.slice(0, 100)) : "it"} is ${lost}`,
        );
      return value;
    },
  );
}
