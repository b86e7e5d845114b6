// Savings that wasm-opt has no pass for. None changes what the module does.
import { dataSegments, editFunctions } from "./wasm-format.mjs";

const PANICS =
  /panicking::|slice_error_fail|slice_index_fail|len_mismatch_fail|unwrap_failed|expect_failed|panic_already|panic_access_error|handle_alloc_error|raw_vec::handle_error|capacity_overflow/;
/** No locals, `unreachable`, `end`. */
const TRAP = Buffer.from([0, 0, 11]);

/** Only panics print a text with `{:?}`, but a table of functions keeps this code from being dropped. */
const DEBUG_TEXT = /^<(str|char) as core\S*::fmt::Debug>::fmt|::fmt::builders::.*write_str/;
/** No locals, `i32.const 0`, `end`: it succeeds, having printed nothing. */
const PRINT_NOTHING = Buffer.from([0, 0x41, 0, 11]);
/** A file's name, its length, a line and a column, of four bytes each. */
const LOCATION_BYTES = 16;

/** Only a panic reads its place in the source. The names would also give away the folders of whoever built this. */
function blankLocations({ address, bytes }) {
  const names = [];
  for (let at = 0; at + LOCATION_BYTES <= bytes.length; at += 4) {
    const start = bytes.readUInt32LE(at) - address;
    const name = start < 0 ? undefined : bytes.subarray(start, start + bytes.readUInt32LE(at + 4) + 1);
    if (!name || name.length > 1024 || !/^[^\0]+\.rs\0$/.test(name.toString())) continue;
    names.push(name);
    bytes.fill(0, at, at + LOCATION_BYTES);
  }
  for (const name of names) name.fill(0);
}

/** A panic traps and prints nothing. Once it traps at once, wasm-opt can drop the code that words it. */
export function withoutPanicMessages(module) {
  dataSegments(module).forEach(blankLocations);
  return editFunctions(module, (functions) => {
    for (const each of functions) {
      if (PANICS.test(each.name)) each.body = TRAP;
      else if (DEBUG_TEXT.test(each.name)) each.body = PRINT_NOTHING;
    }
  });
}

/** wasm-bindgen ends each import's name in a hash. This numbers them instead, in the module and in its glue. */
export function withoutImportHashes(files) {
  const hashes = [];
  const numbered = (_, name, hash) => {
    if (!hashes.includes(hash)) hashes.push(hash);
    return name + String(hashes.indexOf(hash)).padStart(hash.length, "0");
  };
  return files.map((bytes) =>
    Buffer.from(bytes.toString("latin1").replace(/(__wbg_\w+?_)([0-9a-f]{16})/g, numbered), "latin1"),
  );
}

/** gzip finds a repeat only within the last 32 KB, and codes a near one more cheaply. */
const NEAR_BYTES = 24_000;
const RUN_BYTES = 6;
/** A run of bytes that more functions have than this is near wherever they stand. */
const COMMON = 200;

/** For each function, the runs of bytes that it shares with a few others, and who those are. */
function sharedRuns(functions) {
  const runs = new Map();
  functions.forEach(({ body }, place) => {
    for (let at = 0; at + RUN_BYTES <= body.length; at++) {
      const key = body.toString("latin1", at, at + RUN_BYTES);
      if (!runs.has(key)) runs.set(key, { holders: [], nearCopies: 0 });
      const { holders } = runs.get(key);
      if (holders.at(-1) !== place) holders.push(place);
    }
  });
  const shared = functions.map(() => []);
  for (const run of runs.values())
    if (run.holders.length > 1 && run.holders.length <= COMMON)
      for (const place of run.holders) shared[place].push(run);
  return shared;
}

/** Again and again takes the function that has most in common with those just before it. */
function likeBesideLike(functions) {
  const [shared, likeness] = [sharedRuns(functions), new Float64Array(functions.length)];
  const weights = functions.map(({ body }) => (body.length + 15) ** -0.8);
  function move(place, step) {
    for (const run of shared[place]) {
      run.nearCopies += step;
      if (run.nearCopies !== Math.max(step, 0)) continue;
      for (const holder of run.holders)
        likeness[holder] += (step * weights[holder]) / run.holders.length ** 0.3;
    }
    return step * functions[place].body.length;
  }
  const order = [];
  for (let oldest = 0, nearBytes = 0; order.length < functions.length; ) {
    const best = likeness.reduce((best, score, place) => (score > likeness[best] ? place : best), 0);
    likeness[best] = Number.NEGATIVE_INFINITY;
    order.push(best);
    nearBytes += move(best, 1);
    while (nearBytes > NEAR_BYTES && oldest < order.length - 1) nearBytes += move(order[oldest++], -1);
  }
  return order;
}

/** Starts each name with a rank, so that wasm-opt's --reorder-functions-by-name gives an order that gzips well. */
export const rankedForGzip = (module) =>
  editFunctions(module, (functions) => {
    likeBesideLike(functions).forEach((place, rank) => {
      functions[place].name = `${String(rank).padStart(6, "0")}_${functions[place].name}`;
    });
  });
