// The wasm module's gzipped size, and what its bytes are spent on.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { pkg, symbols } from "../scripts/paths.mjs";

const TARGET_BYTES = 280_000;
const [CODE_SECTION, DATA_SECTION] = [10, 11];

const gzipped = (bytes) => gzipSync(bytes, { level: 9 }).length;
const kilobytes = (bytes) => `${Math.round(bytes / 1000)} KB`;

/** Reads a LEB128 number, and gives it with the bytes after it. */
function readNumber(bytes) {
  const length = bytes.findIndex((byte) => byte < 0x80) + 1;
  const number = bytes.subarray(0, length).reduceRight((high, byte) => high * 128 + (byte & 0x7f), 0);
  return [number, bytes.subarray(length)];
}

/** Splits a run of pieces, each led by `tagBytes` and its length. */
function* piecesOf(bytes, tagBytes) {
  for (let rest = bytes; rest.length > 0; ) {
    const [length, after] = readNumber(rest.subarray(tagBytes));
    yield [rest[0], after.subarray(0, length)];
    rest = after.subarray(length);
  }
}

/** The first of our modules that a function's name mentions, or else its crate. */
function ownerOf(name) {
  const own = /governed_tools\W+(\w+)/.exec(name)?.[1];
  const crate = /(\w+)::/.exec(name)?.[1] ?? "exports";
  if (own) return `src/${own}`;
  return ["core", "alloc", "std", "T"].includes(crate) ? "Rust's standard library" : crate;
}

export function contributors(wasm, owner = ownerOf) {
  const sections = new Map(piecesOf(wasm.subarray(8), 1));
  const [count, bodies] = readNumber(sections.get(CODE_SECTION));
  // The map lists the imported functions first.
  const names = readFileSync(symbols, "utf8").trimEnd().split("\n").slice(-count);
  const code = Map.groupBy(
    [...piecesOf(bodies, 0)].map(([, body]) => body),
    (_, index) => owner(names[index].replace(/\\(\w\w)/g, (_, hex) => Buffer.from(hex, "hex").toString())),
  );
  return [...code, ["Data: texts and tables", [sections.get(DATA_SECTION)]]]
    .map(([name, pieces]) => ({ name, bytes: gzipped(Buffer.concat(pieces)) }))
    .sort((a, b) => b.bytes - a.bytes);
}

export function run() {
  const wasm = readFileSync(join(pkg, "core.wasm"));
  const bytes = gzipped(wasm);
  return [
    {
      work: `The wasm module, gzipped (${kilobytes(wasm.length)} raw)`,
      ours: kilobytes(bytes),
      ratio: bytes / TARGET_BYTES,
      target: `at most ${kilobytes(TARGET_BYTES)}`,
      met: bytes <= TARGET_BYTES,
    },
    ...contributors(wasm)
      .slice(0, 10)
      .map((part) => ({
        work: `${part.name}, gzipped alone`,
        beside: "the module",
        ours: kilobytes(part.bytes),
        ratio: part.bytes / bytes,
      })),
  ];
}
