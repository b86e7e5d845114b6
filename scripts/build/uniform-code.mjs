// Rewrites instructions so that gzip finds more repeats among them. It does not change what they do.
import { constant, editFunctions, I32, instruction, Op, readBody, writeBody } from "./wasm-format.mjs";

/** Few functions have more parameters than this. */
const FIRST_LOCAL = 9;
const SUMS = [Op.I32Add, Op.I32Sub];
const PROLOGUE = [[Op.GlobalGet], [Op.I32Const], SUMS, [Op.LocalTee], [Op.GlobalSet]];

/**
 * A function ends by adding its frame's size to the stack pointer again. This keeps the old pointer in `saved`
 * instead, which is the same code for every size. Gives the frame's local, if the function has exactly one frame.
 */
function withSavedStackPointer(instructions, saved) {
  const isPrologue = PROLOGUE.every((ops, place) => ops.includes(instructions[place]?.op));
  if (!isPrologue || instructions.filter(({ op }) => op === Op.GlobalGet).length > 1) return undefined;
  const frame = instructions[3].operand;
  for (let at = instructions.length - 4; at >= PROLOGUE.length; at--) {
    const [local, size, sum, store] = instructions.slice(at, at + 4);
    const isSum = size.op === Op.I32Const && SUMS.includes(sum?.op);
    if (local.op === Op.LocalGet && local.operand === frame && isSum && store?.op === Op.GlobalSet) {
      instructions.splice(at, 3, instruction(Op.LocalGet, saved));
    }
  }
  instructions.splice(1, 0, instruction(Op.LocalTee, saved));
  return frame;
}

/**
 * Locals are numbered after the parameters, so equal code in two functions has other bytes. This gives those
 * of the stack frame the same numbers in each, and the others the next ones, by how often they are used.
 */
function withUniformLocals({ locals, instructions }, parameters) {
  const saved = parameters + locals.length;
  const frame = withSavedStackPointer(instructions, saved);
  const ownUses = instructions.filter(
    ({ op, operand }) => op >= Op.LocalGet && op <= Op.LocalTee && operand >= parameters,
  );
  if (ownUses.length === 0) return { locals, instructions };
  const counts = new Map();
  for (const { operand } of ownUses) counts.set(operand, (counts.get(operand) ?? 0) + 1);
  const typeOf = (local) => locals[local - parameters] ?? I32;
  const others = [...counts.keys()].filter((local) => local !== saved && local !== frame);
  others.sort((a, b) => typeOf(b) - typeOf(a) || counts.get(b) - counts.get(a));
  const order = [...new Array(Math.max(0, FIRST_LOCAL - parameters)), saved, frame, ...others];
  for (const use of ownUses) Object.assign(use, instruction(use.op, parameters + order.indexOf(use.operand)));
  return { locals: order.map(typeOf), instructions };
}

/** A load, the store of the same width, and that width. */
const MOVES = [
  [Op.I32Load, Op.I32Store, 4],
  [Op.I64Load, Op.I64Store, 8],
];

/** Four instructions that copy a word from what one local points at to what another does. */
function moveAt(instructions, at) {
  const [to, from, load, store] = instructions.slice(at, at + 4);
  const [, , width] = MOVES.find(([loads, stores]) => load?.op === loads && store?.op === stores) ?? [];
  return width && to.op === Op.LocalGet && from.op === Op.LocalGet
    ? { to, from, load, store, width }
    : undefined;
}

/** Moving a string or a list takes two such copies, side by side. `callTo(body)` gives a call that does both. */
function withSharedMoves(instructions, callTo) {
  for (let at = 0; at < instructions.length; at++) {
    const moves = [moveAt(instructions, at), moveAt(instructions, at + 4)];
    if (!moves.every(Boolean)) continue;
    const [low, high] = [...moves].sort((a, b) => a.load.operand - b.load.operand);
    const isSame = (part) => low[part].operand === high[part].operand;
    const follows = (part) => low[part].operand + low.width === high[part].operand;
    if (!(isSame("to") && isSame("from") && follows("load") && follows("store"))) continue;
    const access = (move, { op }) => [op, 0, move === low ? 0 : low.width];
    const steps = moves.flatMap((move) => [
      Op.LocalGet,
      0,
      Op.LocalGet,
      1,
      ...access(move, move.load),
      ...access(move, move.store),
    ]);
    const address = (local, { operand }) =>
      operand === 0 ? [local] : [local, constant(operand), instruction(Op.I32Add)];
    instructions.splice(
      at,
      8,
      ...address(low.to, low.store),
      ...address(low.from, low.load),
      callTo([0, ...steps, Op.End]),
    );
  }
}

/** Makes code that does the same have the same bytes, for gzip to find. */
export const withUniformCode = (module) =>
  editFunctions(module, (functions, add) => {
    const shared = new Map();
    function callTo(code) {
      const name = `move_${code.join("_")}`;
      if (!shared.has(name)) shared.set(name, add({ name, body: Buffer.from(code) }));
      return instruction(Op.Call, shared.get(name));
    }
    for (const each of [...functions]) {
      const body = readBody(each.body);
      withSharedMoves(body.instructions, callTo);
      each.body = writeBody(withUniformLocals(body, each.parameters));
    }
  });
