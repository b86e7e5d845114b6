// Reads a tool's result into a copy whose JSON text hides nothing, and does not spell out bulk bytes.
import { isInvalidDate, lostInJson, tagOf, unboxed } from "./json-loss.js";
import { core } from "./wasm.js";

/** How much binary data of one result is written out. JSON takes up to 12 characters for a byte. */
const WRITTEN_BYTES = 64 * 1024;

/**
 * This has the form of `Unstorable` in src/govern/stand_in.rs, which stands in
 * for a whole output.
 */
const standIn = (found: string) => ({
  unrecorded: true,
  reason: `it is ${found}`,
});

const isCode = (value: unknown) =>
  typeof value === "function" || typeof value === "symbol";

function bytesOf(value: object): Uint8Array | undefined {
  const isView = ArrayBuffer.isView(value);
  if (!isView && !tagOf(value).endsWith("ArrayBuffer")) return undefined;
  const buffer = isView ? value.buffer : (value as ArrayBuffer);
  // A buffer that was transferred, as to a worker, has no bytes left and takes no new view.
  if (buffer.byteLength === 0) return new Uint8Array();
  return isView
    ? new Uint8Array(buffer, value.byteOffset, value.byteLength)
    : new Uint8Array(buffer);
}

/** JSON writes a Buffer and the numbers of a typed array, but nothing of an ArrayBuffer or a DataView. */
const isWrittenInJson = (binary: object) =>
  "toJSON" in binary || typeof (binary as Uint8Array)[0] === "number";

class Walk {
  private readonly ancestors: object[] = [];
  private binaryRoom = WRITTEN_BYTES;
  /** The stand-ins of binary values, so that one which a result holds many times is hashed once. */
  hashed: Map<object, object> | undefined;

  copy(value: unknown, key: string | number): unknown {
    if (typeof value !== "object" || value === null)
      return this.copyJson(value);
    // This comes first, since the `toJSON` of a Buffer makes a list of all its bytes.
    const binary = this.standInForBinary(value);
    if (binary) return binary;
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== "function") return this.copyJson(value);
    const json: unknown = toJSON.call(value, String(key));
    if (json === null && isInvalidDate(value))
      return standIn("an invalid Date");
    return (
      (typeof json === "object" &&
        json !== null &&
        this.standInForBinary(json)) ||
      this.copyJson(json)
    );
  }

  private standInForBinary(value: object): object | undefined {
    const bytes = bytesOf(value);
    if (!bytes) return undefined;
    if (isWrittenInJson(value) && bytes.length <= this.binaryRoom) {
      this.binaryRoom -= bytes.length;
      return undefined;
    }
    this.hashed ??= new Map();
    const found = this.hashed.get(value) ?? {
      ...standIn("binary data"),
      bytes: bytes.length,
      sha256: core().sha256OfBytes(bytes),
    };
    this.hashed.set(value, found);
    return found;
  }

  private copyJson(value: unknown): unknown {
    if (isCode(value)) return standIn(`a ${typeof value}`);
    if (typeof value !== "object" || value === null) {
      const lost = lostInJson(value);
      return lost ? standIn(lost) : value;
    }
    if (this.ancestors.includes(value))
      throw new TypeError("it has a circular reference");
    this.ancestors.push(value);
    const contents = contentsOf(value);
    let copy: unknown;
    if (Array.isArray(contents)) {
      const items = [];
      for (let index = 0; index < contents.length; index++)
        items.push(this.copy(contents[index], index));
      copy = items;
    } else if (
      typeof contents === "object" &&
      contents !== null &&
      !isRawJson?.(contents)
    ) {
      const members: Record<string, unknown> = {};
      for (const key of Object.keys(contents)) {
        const member = (contents as Record<string, unknown>)[key];
        // A method is no part of the result.
        if (isCode(member)) continue;
        const copied = this.copy(member, key);
        // Assigning to this one key would set the copy's prototype.
        if (key === "__proto__")
          Object.defineProperty(members, key, {
            value: copied,
            enumerable: true,
          });
        else members[key] = copied;
      }
      copy = members;
    } else copy = contents;
    this.ancestors.pop();
    return copy;
  }
}

const { isRawJSON: isRawJson } = JSON as {
  isRawJSON?: (value: unknown) => boolean;
};

/** Returns what an object holds, in a form that JSON can see. */
function contentsOf(value: object): unknown {
  switch (value instanceof Error ? "Error" : tagOf(value)) {
    case "Set":
      return [...(value as Set<unknown>)];
    case "Map": {
      const entries = [...(value as Map<unknown, unknown>)];
      // As an object, its members are found by a `redact` that goes by their names.
      return entries.every(([key]) => typeof key === "string")
        ? Object.fromEntries(entries)
        : entries;
    }
    case "Error":
      return {
        name: (value as Error).name,
        message: (value as Error).message,
        ...value,
      };
    default: {
      // Nothing else is opened, since it may hold what nobody meant to record, as Headers holds cookies.
      const lost = lostInJson(value);
      return lost ? standIn(lost) : unboxed(value);
    }
  }
}

/**
 * Returns what the record keeps of a value. It throws on a cycle, and if a
 * getter or a `toJSON` does.
 */
export const recordable = (value: unknown): unknown =>
  new Walk().copy(value, "");

/**
 * Returns JSON text in place of a thrown value whose string form would spell
 * out bulk bytes.
 */
export function bulkThrown(thrown: unknown): string | undefined {
  try {
    if (!ArrayBuffer.isView(thrown) && !Array.isArray(thrown)) return undefined;
    const walk = new Walk();
    const copy = walk.copy(thrown, "");
    return walk.hashed && JSON.stringify(copy);
  } catch {
    return undefined;
  }
}
