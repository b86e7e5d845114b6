// The gzipped sizes of the downloads, and what the full module's bytes are spent on.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { pkg, root, symbols } from "../scripts/paths.mjs";

const [CODE_SECTION, DATA_SECTION] = [10, 11];

const gzipped = (bytes) => gzipSync(bytes, { level: 9 }).length;
const kilobytes = (bytes) => `${Math.round(bytes / 1000)} KB`;

/** Reads a LEB128 number, and gives it with the bytes after it. */
function readNumber(bytes) {
  const length = bytes.findIndex((byte) => byte < 0x80) + 1;
  const number = bytes
    .subarray(0, length)
    .reduceRight((high, byte) => high * 128 + (byte & 0x7f), 0);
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
  const crate = /([a-zA-Z]\w*)::/.exec(name)?.[1] ?? "exports";
  if (own) return `src/${own}`;
  return ["core", "alloc", "std", "T"].includes(crate)
    ? "Rust's standard library"
    : crate;
}

export function contributors(wasm, owner = ownerOf) {
  const sections = new Map(piecesOf(wasm.subarray(8), 1));
  const [count, bodies] = readNumber(sections.get(CODE_SECTION));
  // The map lists the imported functions first.
  const names = readFileSync(symbols, "utf8")
    .trimEnd()
    .split("\n")
    .slice(-count);
  const code = Map.groupBy(
    [...piecesOf(bodies, 0)].map(([, body]) => body),
    (_, index) =>
      owner(
        names[index].replace(/\\(\w\w)/g, (_, hex) =>
          Buffer.from(hex, "hex").toString(),
        ),
      ),
  );
  return [...code, ["Data: texts and tables", [sections.get(DATA_SECTION)]]]
    .map(([name, pieces]) => ({ name, bytes: gzipped(Buffer.concat(pieces)) }))
    .sort((a, b) => b.bytes - a.bytes);
}

function clientBundle() {
  const contents =
    'export { createClient, governedTool } from "governed-tools/client";';
  const options = {
    bundle: true,
    minify: true,
    format: "esm",
    platform: "browser",
    write: false,
  };
  return buildSync({ stdin: { contents, resolveDir: root }, ...options })
    .outputFiles[0].contents;
}

const downloadRow = (name, content) => ({
  work: `${name}, gzipped (${kilobytes(content.length)} raw)`,
  ours: kilobytes(gzipped(content)),
});

export function run() {
  const wasm = readFileSync(join(pkg, "core.wasm"));
  const bytes = gzipped(wasm);
  return [
    downloadRow("governed-tools/client, bundled for a browser", clientBundle()),
    downloadRow("The full wasm module", wasm),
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
