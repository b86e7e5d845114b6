// Reads a value once, into a copy that nobody else holds and whose JSON text says all that is in it.
import { instanceName, isRoot, tagOf } from "./json-loss.js";

type Step = string | number;

/** The copy and its text; or where copying stopped and, unless size was the cause, what was there. */
export type Snapshot =
  | { copy: unknown; text: string | undefined }
  | { path: Step[]; found?: string };

/** Unwinds the walk. It is not an Error, so it costs no stack trace. */
class Stop {
  constructor(readonly found?: string) {}
}

const { getPrototypeOf } = Object;

class Walk {
  readonly path: Step[] = [];
  readonly ancestors: object[] = [];

  /** `room` counts down by no more than the text takes, so shared references cannot blow the copy up. */
  constructor(
    private room: number,
    private readonly maxDepth: number,
  ) {}

  private spend(bytes: number): void {
    this.room -= bytes;
    if (this.room < 0) throw new Stop();
  }

  copy(value: unknown): unknown {
    this.spend(typeof value === "string" ? value.length + 2 : 1);
    switch (typeof value) {
      case "object":
        return value === null ? null : this.copyObject(value);
      case "number":
        if (!Number.isFinite(value)) throw new Stop(String(value));
        return value;
      case "bigint":
        throw new Stop("a BigInt");
      case "function":
      case "symbol":
        throw new Stop(`a ${typeof value}`);
      default:
        return value;
    }
  }

  private copyObject(value: object): unknown {
    const prototype = getPrototypeOf(value);
    // `Array.prototype` is itself an array, and a subclass's prototype is not.
    const isArray = Array.isArray(value) && Array.isArray(prototype);
    if (!isArray && prototype !== null && !isRoot(prototype))
      return this.copyInstance(value, prototype);
    if ("toJSON" in value && typeof value.toJSON === "function")
      throw new Stop("an object with toJSON");
    if (this.ancestors.push(value) > this.maxDepth) throw new Stop();
    const copy = isArray
      ? this.copyItems(value)
      : this.copyMembers(value, prototype === null);
    this.ancestors.pop();
    return copy;
  }

  private copyItems(items: unknown[]): unknown[] {
    const copy = [];
    for (let index = 0, length = items.length; index < length; index++) {
      this.path.push(index);
      copy.push(this.copy(items[index]));
      this.path.pop();
    }
    return copy;
  }

  private copyMembers(members: object, bare: boolean): object {
    const copy = bare ? Object.create(null) : {};
    for (const key of Object.keys(members)) {
      this.path.push(key);
      const value = this.copy((members as Record<string, unknown>)[key]);
      if (value !== undefined) this.spend(key.length + 3);
      // Assigning to this one key would set the copy's prototype, out of sight of the text.
      if (key === "__proto__")
        Object.defineProperty(copy, key, { value, enumerable: true });
      else copy[key] = value;
      this.path.pop();
    }
    return copy;
  }

  private copyInstance(value: object, prototype: object): Date | URL {
    if (Object.hasOwn(value, "toJSON")) throw new Stop("an object with toJSON");
    if (prototype === URL.prototype) {
      const { href } = value as URL;
      this.spend(href.length);
      return new URL(href);
    }
    const isDate = tagOf(value) === "Date" && isRoot(getPrototypeOf(prototype));
    if (!isDate) throw new Stop(instanceName(prototype));
    const time = Date.prototype.getTime.call(value);
    if (Number.isNaN(time)) throw new Stop("an invalid Date");
    this.spend(24);
    return new Date(time);
  }

  /** A cycle always runs into a limit, so it is looked for only then. */
  explain({ found }: Stop): Snapshot {
    const seen = new Set<object>();
    const repeat = this.ancestors.findIndex(
      (value, depth) => seen.add(value).size === depth,
    );
    return repeat < 0
      ? { path: this.path, found }
      : { path: this.path.slice(0, repeat), found: "a cycle" };
  }
}

/** Copies `value` within the limits. If one of its getters throws, so does this. */
export function snapshot(
  value: unknown,
  maxBytes: number,
  maxDepth: number,
): Snapshot {
  const walk = new Walk(maxBytes, maxDepth);
  try {
    const copy = walk.copy(value);
    return { copy, text: JSON.stringify(copy) };
  } catch (error) {
    if (error instanceof Stop) return walk.explain(error);
    throw error;
  }
}
