import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { testPolicy } from "governed-tools";
import { exits, workspace } from "../support/command.mjs";

const POLICY = {
  skills: { "pay@1": {}, "read@1": {}, "wire@1": { approval: {} } },
  roles: {
    clerk: {
      grants: ["pay@1", "wire@1"],
      limits: { skills: { "pay@1": { maxAmountPerInvocation: 900 } } },
    },
  },
  agents: { bot: { role: "clerk" } },
  rules: [
    { id: "large", skills: ["pay"], when: "args.amount > 100", effect: "ask" },
    {
      id: "daily",
      skills: ["pay"],
      over: { sum: "args.amount", max: 300, window: "day" },
      effect: "deny",
    },
    {
      id: "watched",
      skills: ["pay"],
      when: "args.amount == 13",
      effect: "deny",
      observe: true,
    },
  ],
};

const pay = (amount, expect, more) => ({
  agent: "bot",
  skill: "pay@1",
  args: { amount },
  expect,
  ...more,
});
const run = (...steps) => testPolicy(POLICY, [{ name: "a test", steps }]);
const failureOf = (...steps) => run(...steps).results[0].failure;

describe("testPolicy", () => {
  test("counts allowed and approved calls, on a clock that only a step moves", () => {
    const report = run(
      pay(200, "ask", { times: 5, rule: "large" }),
      pay(200, "ask", { approve: true }),
      pay(50, "allow", { times: 2 }),
      pay(1, "deny", { after: "23h", rule: "daily", code: "rule_denied" }),
      pay(13, "allow", { after: "1h", rule: "watched" }),
    );
    assert.deepEqual(report, {
      ok: true,
      results: [{ name: "a test", ok: true }],
      untestedRules: [],
    });
  });

  test("decides grants, limits and a skill's own approval too", () => {
    const step = (skill, expect, code) => ({
      agent: "bot",
      skill,
      expect,
      code,
    });
    const steps = [
      step("read@1", "deny", "skill_not_granted"),
      step("wire@1", "ask", "approval_required"),
    ];
    assert.equal(
      failureOf(...steps, pay(901, "deny", { code: "limit_amount" })),
      undefined,
    );
  });

  test("gives each test a fresh gate, its own context and its own opener", () => {
    const rule = {
      id: "ours",
      unless: 'context.ok && session.openedBy == "app@example.com"',
      effect: "deny",
    };
    const ours = {
      name: "ours",
      context: { ok: true },
      openedBy: "app@example.com",
    };
    const spends = { ...ours, steps: [pay(100, "allow", { times: 3 })] };
    const refused = [pay(1, "deny", { rule: "ours" })];
    const tests = [
      spends,
      spends,
      { ...ours, context: undefined, steps: refused },
      { ...ours, openedBy: undefined, steps: refused },
    ];
    assert.equal(
      testPolicy({ ...POLICY, rules: [...POLICY.rules, rule] }, { tests }).ok,
      true,
    );
  });

  test("says which call failed, with what it expected and what it got", () => {
    assert.deepEqual(
      failureOf(
        pay(1, "allow"),
        pay(100, "allow", { times: 9 }),
        pay(1, "ask"),
      ),
      {
        step: 1,
        attempt: 3,
        expected: { decision: "allow", rules: [] },
        got: {
          decision: "deny",
          rules: ["daily"],
          code: "rule_denied",
          reason:
            'this call would put the total of rule "daily" past its limit',
        },
      },
    );
  });

  test("fails a step whose rule or code is another", () => {
    for (const narrowed of [
      { rule: "large" },
      { rule: "absent" },
      { code: "rule_unreadable" },
    ]) {
      assert.equal(run(pay(400, "deny", narrowed)).ok, false);
    }
  });

  test("does not take a misspelt agent or skill for the denial that a step expects", () => {
    for (const [typo, code] of [
      [{ agent: "bto" }, "agent_not_found"],
      [{ skill: "pya@1" }, "skill_not_found"],
      [{ skill: "pay@2" }, "skill_not_found"],
    ]) {
      assert.equal(failureOf(pay(1, "deny", typo)).got.code, code);
      assert.equal(failureOf(pay(1, "deny", { ...typo, code })), undefined);
    }
    assert.equal(failureOf(pay(1, "deny", { skill: "read@1" })), undefined);
  });

  test("follows the links that a step gives", () => {
    const rule = {
      id: "inside",
      unless: 'path(args.path).within("/srv")',
      effect: "deny",
    };
    const step = (expect, links) =>
      pay(1, expect, { args: { amount: 1, path: "/srv/vendor/a" }, links });
    const resultOf = (...steps) =>
      testPolicy({ ...POLICY, rules: [rule] }, [{ name: "links", steps }]);
    const steps = [
      step("allow"),
      step("allow", { "/srv/vendor": "lib" }),
      step("deny", { "/srv/vendor": "../outside" }),
      step("deny", { "/srv/vendor": null }),
    ];
    assert.deepEqual(resultOf(...steps).results, [{ name: "links", ok: true }]);
    assert.throws(() => resultOf(step("deny", { vendor: "/etc" })), {
      path: ["tests", 0, "steps", 0, "links"],
    });
  });

  test("does not count a rule as tested when it only matched, or a denial outranked it", () => {
    assert.deepEqual(run(pay(1, "allow")).untestedRules, [
      "large",
      "daily",
      "watched",
    ]);
    assert.deepEqual(run(pay(400, "deny")).untestedRules, ["large", "watched"]);
  });

  test("throws a mistake with its path", () => {
    for (const [change, key] of [
      [{ expect: "allowed" }, "expect"],
      [{ expected: "allow" }, "expected"],
      [{ after: "2 days" }, "after"],
      [{ times: 0 }, "times"],
      [{ times: 100_001 }, "times"],
      [{ approve: true }, "approve"],
      [{ args: [1] }, "args"],
      [{ skill: "pay" }, "skill"],
    ]) {
      const path = ["tests", 0, "steps", 0, key];
      assert.throws(() => run(pay(1, "allow", change)), {
        code: "invalid_argument",
        path,
      });
    }
    assert.throws(() => run(), { path: ["tests", 0, "steps"] });
    assert.throws(() => testPolicy(POLICY, []), { path: ["tests"] });
    assert.throws(
      () =>
        testPolicy({ rules: [{ id: "a", when: "arg.a", effect: "deny" }] }, []),
      {
        code: "invalid_policy",
        path: ["policy", "rules", 0, "when"],
      },
    );
  });
});

describe("policy test", () => {
  const TESTS = `tests:
  - name: small
    steps:
      - { agent: bot, skill: pay@1, args: { amount: 1 }, expect: allow }
  - name: large
    steps:
      - { agent: bot, skill: pay@1, args: { amount: 1 }, expect: allow }
      - { agent: bot, skill: pay@1, args: { amount: 200 }, expect: deny, rule: daily }
`;

  test("shows each failure at its line, lists untested rules and exits 1", async (t) => {
    const { run } = workspace(t, {
      "governed-tools.json": { policy: POLICY },
      "policy.test.yaml": TESTS,
    });
    assert.equal(
      exits(1, await run(["policy", "test"])).stdout,
      `ok    small
FAIL  large
      policy.test.yaml:8:9: step 2
      expected: deny by daily
      got:      ask by large (approval_required): rule "large" asks a person about this call

2 tests: 1 passed, 1 failed.
No test made these rules take effect: daily, watched
`,
    );
  });

  test("says what to do about a denial for an unknown name", async (t) => {
    const tests = [{ name: "typo", steps: [pay(1, "deny", { agent: "bto" })] }];
    const space = workspace(t, { "tests.json": { policy: POLICY, tests } });
    const { stdout } = exits(
      1,
      await space.run(["policy", "test", "tests.json"]),
    );
    assert.match(
      stdout,
      /agent "bto" does not exist\n.*Mend the name, or .*"code: agent_not_found"/,
    );
  });

  test("adds up what several files test of one policy", async (t) => {
    const tests = (step) => ({
      policy: "p.json",
      tests: [{ name: "one", steps: [step] }],
    });
    const files = {
      "p.json": POLICY,
      "a.json": tests(pay(200, "ask")),
      "b.json": tests(pay(400, "deny")),
    };
    const { run } = workspace(t, {
      ...files,
      "lax.json": { ...POLICY, rules: [] },
    });
    const { stdout } = exits(
      0,
      await run(["policy", "test", "a.json", "b.json", "--json"]),
    );
    assert.deepEqual(JSON.parse(stdout).untestedRules, ["watched"]);
    exits(1, await run(["policy", "test", "a.json", "--policy", "lax.json"]));
  });

  test("places a mistake in the file that holds it, and exits 2", async (t) => {
    const { run } = workspace(t, {
      "p.json": POLICY,
      "bad.yaml": "rules:\n  - { id: a, effect: refuse }\n",
      "t.yaml": TESTS,
      "typo.yaml": TESTS.replace("rule:", "rul:"),
    });
    for (const [args, message] of [
      [
        ["typo.yaml", "--policy", "p.json"],
        /typo.yaml:8:\d+: tests\[1\].steps\[1\].rul: .*"rule"/,
      ],
      [["t.yaml", "--policy", "bad.yaml"], /bad.yaml:2:14: rules\[0\].effect/],
      [["p.json"], /p.json:1:1: has no "tests"/],
      [[], /there is no policy.test.yaml/],
    ]) {
      assert.match(
        exits(2, await run(["policy", "test", ...args])).stderr,
        message,
      );
    }
  });

  test("what init writes has a rule, and a test that makes it take effect", async (t) => {
    const { run, read, write } = workspace(t);
    exits(0, await run(["init"]));
    const { ok, untestedRules } = JSON.parse(
      exits(0, await run(["policy", "test", "--json"])).stdout,
    );
    assert.deepEqual({ ok, untestedRules }, { ok: true, untestedRules: [] });
    write(
      "governed-tools.yaml",
      read("governed-tools.yaml").replace("effect: deny", "effect: ask"),
    );
    exits(1, await run(["policy", "test"]));
  });
});

describe("a mistake in an expression", () => {
  const rule = (when) =>
    `skills: { a@1: {} }\nrules:\n  - id: a\n    effect: deny\n    ${when}\n`;
  const json = (space) =>
    JSON.stringify(
      {
        skills: {},
        rules: [
          {
            id: "a",
            effect: "deny",
            when: `"${"é\\\\".repeat(60)}" ==\nargz.b`,
          },
        ],
      },
      null,
      space,
    );
  const FILES = {
    "plain.yaml": rule("when: args.a == 1 && argz.b # why"),
    "plain-folded.yaml": rule("when: args.a == 1\n\n      && argz.b"),
    "single.yaml": rule("when: 'args.a == ''it s''\n      && argz.b'"),
    "double.yaml":
      rule(String.raw`when: "args.a == \"\u00e9\x41\U0001F600\ud83d\ude00\t\" \
      &&\nargz.b"`),
    "literal.yaml": rule(
      "when: |+ # argument\n      args.a == 1\n\n        && argz.b\n",
    ),
    "folded.yaml": rule(
      "when: >2-\n       args.a == 1\n      &&\n      argz.b",
    ),
    "crlf.yaml": rule(
      "when: >\n      args.a == 1 &&\n      \targz.b",
    ).replaceAll("\n", "\r\n"),
    "alias.yaml": `values: { a: &shared !!str args.a && argz.b }\n${rule("when: *shared")}`,
    "list.yaml": rule("over: { max: 1, window: day, per: [agent, argz.b] }"),
    "list-of-one.yaml": rule("over: { max: 1, window: day, per: [argz.b] }"),
    "pretty.json": json(2),
    "compact.json": json(),
  };

  test("is shown at its line and column of the file, in every style of text", async (t) => {
    const { run } = workspace(t, FILES);
    const lines = exits(
      1,
      await run(["policy", "check", ...Object.keys(FILES)]),
    ).stdout.split("\n");
    for (const [file, text] of Object.entries(FILES)) {
      const [message, excerpt, caret] = lines.splice(0, 3);
      const before = text.slice(0, text.indexOf("argz")).split("\n");
      assert.ok(
        message.startsWith(
          `${file}:${before.length}:${before.at(-1).length + 1}: `,
        ),
        message,
      );
      assert.ok(
        message.endsWith('unknown variable "argz"; did you mean "args"?'),
        message,
      );
      assert.equal(caret, `${" ".repeat(excerpt.indexOf("argz"))}^`, file);
    }
  });

  test("is shown so by a command that stops at it, also at the end of the text", async (t) => {
    const { run } = workspace(t, {
      "p.yaml": rule("when: >\n      args.a >\n"),
    });
    const { stderr } = exits(
      2,
      await run(["policy", "replay", "p.yaml", "--from", "none.json"]),
    );
    assert.match(
      stderr,
      /^error: p.yaml:6:15: rules\[0\].when: expected .*\n {8}args.a >\n {16}\^\n$/,
    );
  });
});
