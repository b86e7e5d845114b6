// What the patterns of `matches` cost a check, and which are refused for it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { underRules } from "../support/rules.mjs";

const denying = (count, patternOf) =>
  Array.from({ length: count }, (_, index) => ({
    id: `r${index}`,
    when: `args.text.matches(r"${patternOf(index)}")`,
    effect: "deny",
  }));

/** Letters outside ASCII, of which no two are neighbours. */
const scattered = (count) =>
  String.fromCodePoint(
    ...Array.from({ length: count }, (_, index) => 0x800 + index * 41),
  );

/** Words of one to nine letters, in an order that does not repeat. */
function words(length) {
  let seed = 1;
  const below = (end) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % end;
  };
  let text = "";
  while (text.length < length) {
    for (let left = 1 + below(9); left > 0; left--)
      text += "etaoinshrdlu"[below(12)];
    text += " ";
  }
  return text.slice(0, length);
}

test("a pattern that is too large to compile is refused at load", async () => {
  await assert.rejects(
    underRules(denying(1, () => `[${scattered(1_200)}]{1000}`)),
    {
      code: "invalid_policy",
      message: /rules\[0\]\.when.* has a pattern that is too large to compile/,
    },
  );
});

test("compiling draws on the budget, and as much in a later check as in the first", async () => {
  const { outcome } = await underRules(
    denying(40, () => `[${scattered(300)}]{1000}`),
  );
  for (let check = 0; check < 2; check++)
    assert.equal(await outcome("mail@1", { text: "a" }), "rule_unreadable r9");
});

test("long repetitions of which little is live cost little", async () => {
  const { outcome } = await underRules(
    denying(15, (index) => `^.{0,1000}x${index}$`),
  );
  assert.equal(await outcome("mail@1", { text: words(50_000) }), "allowed");
  assert.equal(
    await outcome("mail@1", { text: `${words(1_000)}x14` }),
    "rule_denied r14",
  );
});

test("a pattern with a new state at nearly every letter gets through 200,000 of them", async () => {
  const { outcome } = await underRules(denying(1, () => "[a-z]+.{0,200}zzz"));
  assert.equal(
    await outcome("mail@1", { text: `${words(200_000)}zzz` }),
    "rule_denied r0",
  );
});

test("a negated class leaves out the letters on both sides of the surrogates", async () => {
  const { outcome } = await underRules(
    denying(1, () => String.raw`[^\x{20}-\x{D7FF}\x{E000}-\x{FFFD}]`),
  );
  assert.equal(await outcome("mail@1", { text: "\ud7ff\ue000" }), "allowed");
  assert.equal(await outcome("mail@1", { text: "\ufffe" }), "rule_denied r0");
});
