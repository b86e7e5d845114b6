// CEL's own conformance cases. Each gives CEL's answer or one of our two added errors, or is refused at load.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "@bufbuild/cel";
import { getConformanceSuite } from "@bufbuild/cel-spec/testdata/tests.js";
import { ADDED_ERROR, evaluate, literal, TypeName } from "./evaluate.mjs";

const TYPES = [
  "null_type",
  "bool",
  "int",
  "double",
  "string",
  "list",
  "map",
  "type",
];
const CONSTANTS = [
  "nullValue",
  "boolValue",
  "int64Value",
  "doubleValue",
  "stringValue",
];
const OPERATORS =
  "!_ -_ _*_ _/_ _%_ _+_ _-_ _<_ _<=_ _>_ _>=_ _==_ _!=_ @in _&&_ _||_ _?_:_ _[_] @not_strictly_false";
const FUNCTIONS =
  "size contains startsWith endsWith matches lowerAscii upperAscii trim split int double string type";
const CALLS = `${OPERATORS} ${FUNCTIONS}`.split(" ");

/** Whether a tree from the other implementation's parser uses only what the docs list. */
function usesOnlySubset({ exprKind: { case: kind, value } }, names) {
  const all = (parts, more = []) =>
    parts.every((part) => !part || usesOnlySubset(part, [...names, ...more]));
  switch (kind) {
    case "constExpr":
      return CONSTANTS.includes(value.constantKind.case);
    case "identExpr":
      return names.includes(value.name);
    case "selectExpr":
      return all([value.operand]);
    case "callExpr":
      return (
        CALLS.includes(value.function) && all([value.target, ...value.args])
      );
    case "listExpr":
      return all(value.elements);
    case "structExpr":
      return (
        !value.messageName &&
        all(
          value.entries.flatMap((entry) => [entry.keyKind.value, entry.value]),
        )
      );
    default:
      return (
        all([value.iterRange]) &&
        all([value.loopStep], [value.iterVar, value.accuVar])
      );
  }
}

function isInSubset(source, names) {
  try {
    return usesOnlySubset(parse(source).expr, [...TYPES, ...names]);
  } catch {
    return false;
  }
}

/** Undefined for a value that the subset has no type for. */
function plainValue({ kind: { case: kind, value } }) {
  const whole = (parts, container) =>
    parts.includes(undefined) ? undefined : container;
  if (kind === "nullValue") return null;
  if (kind === "typeValue")
    return TYPES.includes(value) ? new TypeName(value) : undefined;
  if (kind === "listValue")
    return whole(value.values.map(plainValue), value.values.map(plainValue));
  if (kind !== "mapValue") return CONSTANTS.includes(kind) ? value : undefined;
  const entries = value.entries.map((entry) =>
    [entry.key, entry.value].map(plainValue),
  );
  return whole(entries.flat(), new Map(entries));
}

function expectedOf({ resultMatcher: { case: kind, value } }) {
  if (kind === undefined) return true;
  const result = { value, typedResult: value.result }[kind];
  return result && plainValue(result);
}

/** A rule has no variables of its own, so a loop over one item binds each of a case's. */
function withBindings({ expr, bindings, container }) {
  // In a container, which a rule cannot have, a name stands for a longer one.
  const bound = Object.entries(container ? {} : bindings)
    .map(([name, { kind }]) => [
      name,
      kind.case === "value" ? plainValue(kind.value) : undefined,
    ])
    .filter(
      ([name, value]) =>
        value !== undefined &&
        /^\w+$/.test(name) &&
        !["true", "false", "null"].includes(name),
    );
  const source = bound.reduce(
    (body, [name, value]) => `[${literal(value)}].map(${name}, ${body}\n)[0]`,
    expr,
  );
  return { source, names: bound.map(([name]) => name) };
}

const casesOf = (suite, path) => [
  ...suite.tests.map(({ name, original }) => [`${path}/${name}`, original]),
  ...suite.suites.flatMap((inner) => casesOf(inner, `${path}/${inner.name}`)),
];

/** The name of the count that a case belongs to, or undefined if it is a failure. */
async function classify(original) {
  const { source, names } = withBindings(original);
  const outcome = await evaluate(source, expectedOf(original));
  const expectsError = original.resultMatcher.case === "evalError";
  // The other parser lacks `.?`, and takes a name in backquotes for any other.
  const isInside = original.expr.includes(".?")
    ? !outcome.refused
    : isInSubset(original.expr, names) && !/\.`/.test(source);
  if (!isInside) return outcome.refused && "outside the subset, and refused";
  if (outcome.isExpected) return "CEL's value";
  if (outcome.error && expectsError) return "CEL's error";
  if (outcome.error)
    return ADDED_ERROR.test(outcome.error) ? "an added error" : undefined;
  if (outcome.refused && expectsError) return "CEL's error, found at load";
  if (/cannot compare/.test(outcome.refused))
    return "an added error, found at load";
  if (outcome.refused && original.disableCheck)
    return "refused at load, as by CEL's type checker";
}

test("every conformance case has CEL's answer or an added error, or is refused", async (t) => {
  const [counts, failures] = [{}, []];
  for (const [name, original] of casesOf(getConformanceSuite(), "")) {
    // These name no value, only a type for CEL's checker to deduce.
    const kind = original.checkOnly
      ? "only for a type checker"
      : await classify(original);
    if (kind) counts[kind] = (counts[kind] ?? 0) + 1;
    else failures.push(`${name}: ${original.expr}`);
  }
  t.diagnostic(JSON.stringify(counts));
  assert.deepEqual(failures, []);
  assert.ok(counts["CEL's value"] > 500);
});
