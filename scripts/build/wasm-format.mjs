// Reads and writes as much of WebAssembly's binary format as shrink.mjs and uniform-code.mjs need.

const Section = { Custom: 0, Types: 1, Functions: 3, Code: 10, Data: 11 };
const FUNCTION_NAMES = 1;
const HEADER_BYTES = 8;

export const Op = {
  End: 0x0b,
  BrTable: 0x0e,
  Call: 0x10,
  LocalGet: 0x20,
  LocalTee: 0x22,
  GlobalGet: 0x23,
  GlobalSet: 0x24,
  I32Load: 0x28,
  I64Load: 0x29,
  I32Store: 0x36,
  I64Store: 0x37,
  I32Const: 0x41,
  I32Add: 0x6a,
  I32Sub: 0x6b,
  Misc: 0xfc,
  Simd: 0xfd,
};
export const I32 = 0x7f;

/** Reads the LEB128 numbers and length-prefixed parts that a module is made of. */
function reader(bytes, at = 0) {
  const take = (length) => {
    at += length;
    return bytes.subarray(at - length, at);
  };
  function number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }
  const part = () => take(number());
  const list = (item) => Array.from({ length: number() }, item);
  /** Reads items to the end, and gives each with its bytes. */
  function rest(item) {
    const found = [];
    for (let from = at; at < bytes.length; from = at)
      found.push({ ...item(), bytes: bytes.subarray(from, at) });
    return found;
  }
  return { take, number, part, list, rest };
}

const number = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...number(value >>> 7)]);
const signed = (value) => (value < 64 ? [value] : [(value & 127) | 128, ...signed(value >>> 7)]);
const part = (bytes) => Buffer.concat([Buffer.from(number(bytes.length)), bytes]);
const list = (items) => Buffer.concat([Buffer.from(number(items.length)), ...items]);
const section = ({ id, content }) => Buffer.concat([Buffer.from([id]), part(content)]);
const NAME_SECTION = part(Buffer.from("name"));

function sectionsOf(bytes, at) {
  const input = reader(bytes, at);
  return input.rest(() => ({ id: input.number(), content: input.part() }));
}

const find = (sections, wanted) => sections.find(({ id }) => id === wanted);

/**
 * Lets `change` replace the `body` and the `name` of each function. The module must have its names. `change` also
 * gets `add`, which adds a function that takes two addresses, and gives its index.
 */
export function editFunctions(module, change) {
  const sections = sectionsOf(module, HEADER_BYTES);
  const naming = sections.find(
    ({ id, content }) => id === Section.Custom && content.indexOf(NAME_SECTION) === 0,
  );
  const named = reader(find(sectionsOf(naming.content, NAME_SECTION.length), FUNCTION_NAMES).content);
  const names = new Map(named.list(() => [named.number(), named.part().toString()]));
  const [types, declared, bodies] = [Section.Types, Section.Functions, Section.Code].map((id) =>
    reader(find(sections, id).content),
  );
  const signatures = types.list(() => [types.number(), types.part(), types.part()].slice(1));
  const typeOf = declared.list(declared.number);
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(module));
  const first = imports.filter(({ kind }) => kind === "function").length;
  const functions = bodies.list((_, place) => ({
    body: bodies.part(),
    name: names.get(first + place) ?? "",
    type: typeOf[place],
    parameters: signatures[typeOf[place]][0].length,
  }));

  const type = signatures.findIndex(
    ([given, results]) => given.equals(Buffer.from([I32, I32])) && results.length === 0,
  );
  change(functions, (added) => first + functions.push({ ...added, type }) - 1);
  find(sections, Section.Functions).content = list(functions.map((each) => Buffer.from(number(each.type))));
  find(sections, Section.Code).content = list(functions.map(({ body }) => part(body)));
  const entry = ({ name }, place) =>
    Buffer.concat([Buffer.from(number(first + place)), part(Buffer.from(name))]);
  naming.content = Buffer.concat([
    NAME_SECTION,
    section({ id: FUNCTION_NAMES, content: list(functions.map(entry)) }),
  ]);
  return Buffer.concat([module.subarray(0, HEADER_BYTES), ...sections.map(section)]);
}

/** Each data segment with its address. Writing to `bytes` changes the module. */
export function dataSegments(module) {
  const input = reader(find(sectionsOf(module, HEADER_BYTES), Section.Data).content);
  return input.list(() => {
    const [_flags, _const, address, _end] = [input.number(), input.number(), input.number(), input.number()];
    return { address, bytes: input.part() };
  });
}

const within = (value, first, last) => value >= first && value <= last;

/** Reads what follows an opcode, for the features that core.mjs enables. Gives the numbers among it. */
function readOperands(op, input) {
  const numbers = (count) => Array.from({ length: count }, input.number);
  if (op === Op.BrTable) return numbers(input.number() + 1);
  if (op === Op.Misc) {
    const inner = input.number();
    return numbers(inner < 8 ? 0 : [8, 10, 12, 14].includes(inner) ? 2 : 1);
  }
  if (op === Op.Simd) {
    const inner = input.number();
    const accessesMemory = inner <= 11 || within(inner, 84, 93);
    const hasLane = within(inner, 21, 34) || within(inner, 84, 91);
    return [...numbers(accessesMemory ? 2 : 0), input.take(within(inner, 12, 13) ? 16 : Number(hasLane))];
  }
  if (within(op, 0x43, 0x44)) return [input.take(op === 0x43 ? 4 : 8)];
  if (op === 0x11 || op === 0x1c || within(op, 0x28, 0x3e)) return numbers(2);
  const hasOne =
    within(op, 0x02, 0x04) ||
    within(op, 0x20, 0x26) ||
    within(op, 0x3f, 0x42) ||
    [0x0c, 0x0d, 0x10, 0xd0, 0xd2].includes(op);
  return numbers(Number(hasOne));
}

/** The type of each local that is no parameter, and the instructions. */
export function readBody(body) {
  const input = reader(body);
  const locals = input.list(() => new Array(input.number()).fill(input.take(1)[0])).flat();
  const instructions = input.rest(() => {
    const [op] = input.take(1);
    // Of a load or a store, the last is the offset.
    return { op, operand: readOperands(op, input).at(-1) };
  });
  return { locals, instructions };
}

export const instruction = (op, operand) => ({
  op,
  operand,
  bytes: Buffer.from([op, ...(operand === undefined ? [] : number(operand))]),
});
/** For a value that is not negative. */
export const constant = (value) => ({ op: Op.I32Const, bytes: Buffer.from([Op.I32Const, ...signed(value)]) });

export function writeBody({ locals, instructions }) {
  const starts = locals.flatMap((type, place) => (type === locals[place - 1] ? [] : place));
  const runs = starts.map((start, run) => [
    ...number((starts[run + 1] ?? locals.length) - start),
    locals[start],
  ]);
  return Buffer.concat([
    list(runs.map((run) => Buffer.from(run))),
    ...instructions.map(({ bytes }) => bytes),
  ]);
}
