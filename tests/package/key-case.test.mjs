// Go's and .NET's JSON readers match keys whatever their case, so a tool could read what was not checked.
import assert from "node:assert/strict";
import { test } from "node:test";
import { office } from "../support/gate.mjs";
import { underRules } from "../support/rules.mjs";

const underLimits = (limits, skill = {}) =>
  office({
    policy: {
      skills: { "act@1": skill },
      roles: {
        clerk: { grants: ["act@1"], limits: { skills: { "act@1": limits } } },
      },
      agents: { bot: { role: "clerk" } },
    },
  });

test("a key that differs only in case from one that a limit or a threshold reads is denied", async () => {
  for (const [limits, input, lookalike, skill] of [
    [
      { pathScope: { field: "path", prefix: "/srv" } },
      { path: "/srv/a" },
      { Path: "/etc/passwd" },
    ],
    [
      { allowlist: { field: "desk", values: ["a"] } },
      { desk: "a" },
      { "de\u017f\u212a": "b" },
    ],
    [{ maxAmountPerInvocation: 5 }, { amount: 1 }, { AMOUNT: 5000 }],
    [
      { quotas: [{ key: "usd", field: "usd", max: 5, window: "day" }] },
      { usd: 1 },
      { Usd: 5000 },
    ],
    [
      { maxAmountPerInvocation: 5, amountField: "a.b" },
      { "a.b": 1 },
      { a: { b: 5000 } },
    ],
    [
      {},
      { amount: 1 },
      { Amount: 5000 },
      { approval: { above: { field: "amount", value: 100 } } },
    ],
  ]) {
    const { check } = await underLimits(limits, skill);
    assert.equal(
      (await check("act@1", { ...input, note: "x", Note: "y" })).allowed,
      true,
    );
    assert.equal(
      (await check("act@1", { ...input, ...lookalike })).code,
      "ambiguous_key",
    );
  }
});

test("so is one that a rule reads, however it reads it, and also if the rule only asks", async () => {
  const many = Object.fromEntries(
    Array.from({ length: 100 }, (_, index) => [`a${index}`, 0]),
  );
  for (const [when, input] of [
    ['args.?cc.orValue("") != ""', { CC: "stranger" }],
    ["has(args.cc)", { Cc: "stranger" }],
    ['"cc" in args', { CC: "stranger" }],
    ['["cc"].exists(field, args[field] != "")', { cc: "", CC: "stranger" }],
    [
      "args.items.exists(item, item.price > 100)",
      { items: [{ price: 1, Price: 5000 }] },
    ],
    ['args.options == {"force": true}', { options: { Force: true } }],
    ["args.absent || args.zone > 100", { zone: 1, Zone: 5000 }],
    ["args.zone > 100", { ...many, zone: 1, zonE: 5000 }],
  ]) {
    for (const effect of ["deny", "ask"]) {
      const { outcome } = await underRules([{ id: "r", when, effect }]);
      assert.equal(
        await outcome("mail@1", input),
        "ambiguous_key r",
        `${effect} when ${when}`,
      );
    }
  }
});

test("case is no matter in keys that nothing reads, in values, or to a rule that observes", async () => {
  const rules = [
    { id: "known", unless: "args.user in values.users", effect: "deny" },
    { id: "watch", when: "has(args.cc)", effect: "deny", observe: true },
  ];
  const { outcome } = await underRules(rules, {
    values: { users: { ana: 1, Ana: 2 } },
  });
  assert.equal(
    await outcome("mail@1", { user: "ana", CC: "x", env: { a: 1, A: 2 } }),
    "allowed",
  );
  assert.equal(await outcome("mail@1", { user: "ANA" }), "rule_denied known");
});
