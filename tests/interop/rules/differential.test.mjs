// Random expressions and patterns, against another implementation of CEL.
import assert from "node:assert/strict";
import { test } from "node:test";
import { isCelError, isCelList, isCelMap, isCelType, run } from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import { seeded } from "../../support/seeded.mjs";
import {
  ADDED_ERROR,
  condition,
  evaluate,
  literal,
  TypeName,
} from "./evaluate.mjs";

const ROUNDS = Number(process.env.RULES_ROUNDS ?? 2000);

const ARGS = {
  n: 2,
  half: -0.5,
  s: "a,B é ",
  digits: "12",
  yes: true,
  none: null,
};
const NESTED = {
  numbers: [1, 2.5, 0],
  texts: ["a", ""],
  mixed: [1, "a", null],
  map: { a: 1, b: [2] },
};

/** For each type, the forms without operands and those with. `$type` stands for an operand. */
const GRAMMAR = {
  int: [
    "0; 1; 2; -3; 0x10; 9223372036854775807; -9223372036854775808",
    "$int + $int; $int - $int; $int * $int; $int / $int; $int % $int; -($int); size($text); $list.size(); size($map); int($double); int(args.digits)",
  ],
  double: [
    "0.0; 1.5; -2e3; .25; 1e308; args.n; args.half; args.numbers[1]; args.map.a",
    "$double + $double; $double - $double; $double * $double; $double / $double; -($double); double($int); double(args.digits)",
  ],
  text: [
    String.raw`''; 'a'; ","; 'é'; r'\n'; "\tB\x20"; args.s; args.digits; args.texts[0]`,
    "$text + $text; $text.lowerAscii(); $text.upperAscii(); $text.trim(); string($int); string($bool); string(args.half)",
  ],
  list: [
    "[]; [1, 2]; ['a']; args.numbers; args.texts; args.mixed; args.map.b",
    "[$any]; [$any, $any]; $list + $list; $text.split(','); $list.map(x, $any); $list.map(x, [x]); $list.filter(x, x == $any); $list.map(x, $bool, x)",
  ],
  map: [
    "{}; {'a': 1}; args.map",
    "{$text: $any}; {$int: $any, $int: $any}; {$bool: $any, 'a': $any}",
  ],
  bool: [
    "true; false; args.yes; has(args.n); has(args.map.c)",
    `!($bool); $bool && $bool; $bool || $bool; $bool || $bool && $bool; $any == $any; $list == $list; $map != $map; $any in $list; $text in $map;
     $int < $int; $int <= $double; $double > $double; $double == $int; $text >= $text; $bool < $bool; $text.contains($text);
     $text.startsWith($text); $text.endsWith($text); $list.all(x, x != $any); $list.exists(x, x > $double); $list.exists_one(x, $bool);
     $map.all(k, k == $text); type($any) == type($any)`,
  ],
  any: [
    "null; args.none; args.missing; args.n; args.s",
    "$int; $double; $text; $bool; $list; $map; $list[$int]; $map[$text]; $map.a; $bool ? $any : $any",
  ],
};

function expressionOf(random, type, depth) {
  const forms = GRAMMAR[type][depth > 0 && random.chance(0.8) ? 1 : 0];
  // The other implementation takes a whole double as a map's key, which CEL does not.
  const typeErrors = type === "map" ? 0 : 0.05;
  return random
    .pick(forms.split(/;\s+/))
    .replace(
      /\$(\w+)/g,
      (_, operand) =>
        `(${expressionOf(random, random.chance(typeErrors) ? "any" : operand, depth - 1)})`,
    );
}

function plainValue(value) {
  if (isCelList(value)) return [...value].map(plainValue);
  if (isCelMap(value))
    return new Map([...value].map((entry) => entry.map(plainValue)));
  return isCelType(value) ? new TypeName(value.name) : value;
}

const theirs = (source, args) => run(source, { args }, { funcs: strings });

test("an expression has the other implementation's value, or an error", async (t) => {
  const [random, args, counts] = [seeded(13), { ...ARGS, ...NESTED }, {}];
  for (let round = 0; round < ROUNDS; round++) {
    const source = expressionOf(random, random.pick(Object.keys(GRAMMAR)), 3);
    const expected = theirs(source, args);
    const ours = await evaluate(
      source,
      isCelError(expected) ? undefined : plainValue(expected),
      args,
    );
    const kind = ours.refused ? "refused" : ours.error ? "error" : "value";
    counts[kind] = (counts[kind] ?? 0) + 1;
    if (kind === "value")
      assert.ok(
        ours.isExpected,
        `${source} should be ${expected?.message ?? literal(plainValue(expected))}`,
      );
    if (kind === "error")
      assert.ok(
        isCelError(expected) || ADDED_ERROR.test(ours.error),
        `${source}: ${ours.error}`,
      );
  }
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts.value > ROUNDS / 2 && counts.error > ROUNDS / 20);
});

const PATTERN_PARTS =
  String.raw`a a b K s é . ^ $ | * + ? *? {2} {1,} {0,2} { } ( ( ) ) (?: (?i) (?s) (?m) (?i: (?P<n> [ [ ] ] [^ - , a-c X-c
  \s \S \w \W \d \b \B \A \z \n \v \. \- \] \x41 \x{e9} \< [[:space:]] [[:^lower:]] [:upper:] [\s] [^\S] [a-z] &&`.split(
    /\s+/,
  );
const LETTERS = [..."aaabAkKsSxZéÉſ1_-].<, \n\v\r"];

test("a pattern matches what it does in RE2", async (t) => {
  const random = seeded(17);
  let compared = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const source = `args.text.matches(r'${random.text(PATTERN_PARTS, 1 + random.below(5))}')`;
    const { on } = condition(source);
    for (let attempt = 0; on && attempt < 12; attempt++) {
      const args = { text: random.text(LETTERS, random.below(4)) };
      const ours = await on(args);
      if (ours.error) assert.match(ours.error, /case is ambiguous/);
      else
        assert.equal(
          ours.holds,
          theirs(source, args),
          `${source} on ${JSON.stringify(args.text)}`,
        );
      compared++;
    }
  }
  t.diagnostic(`${compared} matches compared`);
  assert.ok(compared > 3 * ROUNDS);
});
