// Two savings that wasm-opt has no pass for. Neither changes what the module does.

const [CUSTOM_SECTION, CODE_SECTION, FUNCTION_NAMES] = [0, 10, 1];
const HEADER_BYTES = 8;

/** Reads the LEB128 numbers and length-prefixed parts that a wasm module is made of. */
function reader(bytes, at = 0) {
  function number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }
  function part() {
    const length = number();
    at += length;
    return bytes.subarray(at - length, at);
  }
  const list = (item) => Array.from({ length: number() }, item);
  function sections() {
    const found = [];
    while (at < bytes.length) found.push({ id: number(), content: part() });
    return found;
  }
  return { number, part, list, sections };
}

const number = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...number(value >>> 7)]);
const part = (bytes) => Buffer.concat([Buffer.from(number(bytes.length)), bytes]);
const list = (items) => Buffer.concat([Buffer.from(number(items.length)), ...items]);
const section = ({ id, content }) => Buffer.concat([Buffer.from([id]), part(content)]);
const NAME_SECTION = part(Buffer.from("name"));

/** Lets `change` replace the body and the name of each function. The module must have its names. */
function editFunctions(module, change) {
  const sections = reader(module, HEADER_BYTES).sections();
  const code = sections.find(({ id }) => id === CODE_SECTION);
  const naming = sections.find(
    ({ id, content }) => id === CUSTOM_SECTION && content.indexOf(NAME_SECTION) === 0,
  );
  const nameLists = reader(naming.content, NAME_SECTION.length).sections();
  const [bodies, named] = [code, nameLists.find(({ id }) => id === FUNCTION_NAMES)].map(({ content }) =>
    reader(content),
  );
  const names = new Map(named.list(() => [named.number(), named.part().toString()]));
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(module));
  const first = imports.filter(({ kind }) => kind === "function").length;
  const functions = bodies.list((_, place) => ({
    body: bodies.part(),
    name: names.get(first + place) ?? "",
  }));

  change(functions);
  code.content = list(functions.map(({ body }) => part(body)));
  const entry = ({ name }, place) =>
    Buffer.concat([Buffer.from(number(first + place)), part(Buffer.from(name))]);
  naming.content = Buffer.concat([
    NAME_SECTION,
    section({ id: FUNCTION_NAMES, content: list(functions.map(entry)) }),
  ]);
  return Buffer.concat([module.subarray(0, HEADER_BYTES), ...sections.map(section)]);
}

const PANICS =
  /panicking::|slice_error_fail|slice_index_fail|len_mismatch_fail|unwrap_failed|expect_failed|panic_already|panic_access_error|handle_alloc_error|raw_vec::handle_error|capacity_overflow/;
/** No locals, `unreachable`, `end`. */
const TRAP = Buffer.from([0, 0, 11]);

/** A panic traps and prints nothing. Once it traps at once, wasm-opt can drop the code that words it. */
export const withoutPanicMessages = (module) =>
  editFunctions(module, (functions) => {
    for (const each of functions) if (PANICS.test(each.name)) each.body = TRAP;
  });

/** gzip finds a repeat only within the last 32 KB, and codes a near one more cheaply. */
const NEAR_BYTES = 16_000;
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
  const weights = functions.map(({ body }) => (body.length + 40) ** -0.7);
  function move(place, step) {
    for (const run of shared[place]) {
      run.nearCopies += step;
      if (run.nearCopies !== Math.max(step, 0)) continue;
      for (const holder of run.holders)
        likeness[holder] += (step * weights[holder]) / Math.sqrt(run.holders.length);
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
