// A mistake in a policy never fails open: it is refused, or it denies.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { describe, test } from "node:test";
import {
  applyPolicy,
  createGate,
  openGate,
  sqliteStore,
  testPolicy,
} from "governed-tools";
import * as lenient from "../fixtures/lenient-policy/options.mjs";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  withKey,
} from "../support/command.mjs";
import { openDatabase, scratchDatabasePath } from "../support/databases.mjs";
import { assertVerifies, eventsOf } from "../support/gate.mjs";
import { policyWith } from "../support/rules.mjs";
import { sharedStore } from "../support/shared-store.mjs";

const denying = (when, values) =>
  policyWith([{ id: "stop", when, effect: "deny" }], { values });
const refusal = (message, path) => ({
  code: "invalid_policy",
  message,
  ...(path && { path }),
});

describe("a name that nothing has", () => {
  test("is refused wherever a rule compares it", () => {
    // Each case is tried with a right name for its NAME, and with a wrong one.
    const cases = {
      "bot bto": [
        ['agent == "NAME"'],
        ['"NAME" != agent'],
        ['agent in ["other", "NAME"]'],
        ['agent in {"NAME": 1}'],
        ['agent == (args.a ? "NAME" : "other")'],
        ['{"support": ["NAME"]}[role].exists(name, name == agent)'],
        ["agent == values.v", "NAME"],
        ["agent in values.v", ["other", "NAME"]],
        ["agent in values.v && args.n > values.v[agent]", { NAME: 5 }],
        ["agent in values.v.night", { night: ["NAME"], note: ["no agent"] }],
        ["agent in values.v.?night.orValue([])", { night: ["NAME"] }],
        ["agent in values.v[args.team]", { day: ["other"], night: ["NAME"] }],
        ['agent in values.v + ["other"]', ["NAME"]],
        [
          "agent in values.v.map(it, it.name)",
          [{ name: "NAME", note: "no agent" }],
        ],
        ['agent in values.v.filter(it, it != "")', ["NAME"]],
        [
          "values.v.exists(it, it.name == agent && args.to == it.to)",
          [{ name: "NAME", to: "no agent" }],
        ],
        ["[agent, args.to] in values.v", [["NAME", "no agent"]]],
        ["agent in values.v || role in values.v", ["support", "NAME"]],
      ],
      "support suport": [['role == "NAME"'], ["role in values.v", ["NAME"]]],
      "read@1 read": [
        ['skill == "NAME"'],
        ['"NAME" in session.ran'],
        ['session.ran == ["NAME"]'],
        ['session.ran.exists(ran, ran == "NAME")'],
        ["session.ran.exists(ran, ran in values.v)", ["NAME"]],
        ["values.v.exists(it, it in session.ran)", ["NAME"]],
        ["session.ran.exists(a, values.v.exists(b, a == b))", ["NAME"]],
        ["size(session.ran.filter(ran, ran in values.v)) > 0", ["NAME"]],
      ],
      "read raed": [
        ['skill.split("@")[0] == "NAME"'],
        [
          'session.ran.map(ran, ran.split("@")[0]).exists(name, name in values.v)',
          ["NAME"],
        ],
        ['session.ran.exists(ran, ran.startsWith("NAME@"))'],
        ['values.v.exists(name, skill.startsWith(name + "@"))', ["NAME"]],
        ['values.v.exists(name, name + "@1" in session.ran)', ["NAME"]],
      ],
    };
    for (const [names, rules] of Object.entries(cases)) {
      const [right, wrong] = names.split(" ");
      for (const [when, v] of rules) {
        const policy = (name) =>
          JSON.parse(
            JSON.stringify(denying(when, { v })).replace("NAME", name),
          );
        assert.deepEqual(
          createGate({ policy: policy(right) }).warnings,
          [],
          when,
        );
        const message = new RegExp(
          `rule "stop" can never match \\w+ "${wrong}[@1]*", which is not declared`,
        );
        assert.throws(
          () => createGate({ policy: policy(wrong) }),
          refusal(message),
          when,
        );
      }
    }
  });

  test("is refused at its place, with the nearest name", () => {
    const policy = denying("session.ran.exists(ran, ran in values.reads)", {
      reads: ["mail@1", "read"],
    });
    assert.throws(
      () => createGate({ policy }),
      refusal(/did you mean "read@1"/, ["policy", "values", "reads", 1]),
    );
    const over = { sum: 'agent == "bto" ? 5 : 1', max: 9, window: "day" };
    assert.throws(
      () =>
        createGate({
          policy: policyWith([{ id: "sum", over, effect: "deny" }]),
        }),
      refusal(/did you mean "bot"/, ["policy", "rules", 0, "over", "sum"]),
    );
    assert.throws(
      () =>
        createGate({ policy: denying("agent in values.v", { v: ["bot", 7] }) }),
      refusal(/put it in quotes/),
    );
  });

  test("is not found in a pattern, a fallback or what is compared with something else", () => {
    for (const when of [
      'agent.startsWith("temp-") || skill.startsWith("delete-") || role.matches("^x")',
      'context.?agent.orValue("none") != agent',
      'args.?owner.orValue(agent) == "shared"',
      '(has(args.owner) ? args.owner : agent) in ["shared"]',
      'agent == "bot" && args.name == "nobody"',
      'session.ran.exists(it, it == "read@1") && args.list.exists(it, it == "nobody")',
      'skill.split("@")[1] == "2"',
      'agent + ":" + args.a == "bot:x"',
    ]) {
      assert.deepEqual(
        createGate({ policy: denying(when) }).warnings,
        [],
        when,
      );
    }
  });

  test("cannot hide in lists that multiply", () => {
    let when = "x0 == agent";
    for (let level = 0; level < 12; level++) {
      when = `[${Array(8).fill(`x${level + 1}`)}].exists(x${level}, ${when})`;
    }
    assert.throws(
      () => createGate({ policy: denying(`["bto"].exists(x12, ${when})`) }),
      refusal(/simplify/),
    );
  });

  test("is refused by every way of applying a policy, which then changes nothing", async (t) => {
    const [policy, expected] = [
      denying('agent == "bto"'),
      refusal(/"bto", which is not declared/),
    ];
    const store = sharedStore(t);
    const gate = store.open({ policy: policyWith([]) });
    const before = eventsOf(gate).length;
    await assert.rejects(openGate({ policy }), expected);
    assert.throws(() => store.open({ policy }), expected);
    await assert.rejects(gate.reload({ policy }), expected);
    for (const options of [{}, { prune: true }, { dryRun: true }]) {
      await assert.rejects(applyPolicy(gate.client(), policy, options), {
        ...expected,
        path: ["rules", 0, "when"],
      });
    }
    const steps = [{ agent: "bot", skill: "read@1", expect: "allow" }];
    assert.throws(() => testPolicy(policy, [{ name: "any", steps }]), expected);
    assert.equal(eventsOf(gate).length, before);
  });

  test("is one that the store lacks too", async (t) => {
    const store = sharedStore(t);
    const admin = store.open({ policy: policyWith([]) }).client();
    await admin.agents.create({ name: "intern", roleName: "support" });
    await applyPolicy(admin, {
      rules: [
        { id: "own", when: 'agent == "intern" && args.a', effect: "ask" },
      ],
    });
    for (let starts = 0; starts < 2; starts++) {
      const check = await checksBy(
        store.open({ policy: denying('agent == "intern"') }).client(),
        "intern",
      );
      assert.equal((await check("read@1")).ruleId, "stop");
    }
  });

  test("is refused in a value that a rule in force reads", async () => {
    const admin = createGate({
      policy: denying("agent in values.v", { v: ["bot"] }),
    }).client();
    await assert.rejects(
      applyPolicy(admin, { values: { v: ["bto"] } }),
      refusal(/"bto"/, ["values", "v", 0]),
    );
    assert.equal(
      (await applyPolicy(admin, { values: { v: ["other"] } })).length,
      1,
    );
  });

  test("stops the commands, and policy apply counts the gate's agents", async (t) => {
    const naming = (name) => ({
      ...POLICY,
      rules: [{ id: "stop", when: `agent == "${name}"`, effect: "deny" }],
    });
    const space = gateWorkspace(t);
    const server = await space.serve();
    await server
      .client(KEYS.admin)
      .agents.create({ name: "intern", roleName: "clerk" });
    const apply = (name) => {
      space.write("policy.json", naming(name));
      return space.run(
        ["policy", "apply", "policy.json", "--url", server.url],
        withKey(KEYS.admin),
      );
    };
    const placed =
      /policy.json:\d+:\d+: rules\[0\].when: .*"intren", which is not declared/;
    assert.match(exits(0, await apply("intern")).stdout, /add rule stop/);
    assert.match(exits(2, await apply("intren")).stderr, placed);
    assert.match(
      exits(1, await space.run(["policy", "check", "policy.json"])).stdout,
      placed,
    );
    space.write("governed-tools.json", {
      ...space.config,
      policy: "policy.json",
    });
    assert.match(await server.reload(), placed);
    await assert.rejects(space.serve(), placed);
  });
});

describe("a rule that can never match", () => {
  const quietly = (t, policy) => {
    t.mock.method(console, "warn", () => {});
    return createGate({ policy }).warnings;
  };

  test("is refused if its conditions rule it out, unless it only observes", (t) => {
    for (const keys of [
      { when: "args.a && 1 > 2" },
      { unless: "true" },
      { when: "args.a", unless: "args.a" },
    ]) {
      const rule = { id: "idle", effect: "deny", ...keys };
      assert.throws(
        () => createGate({ policy: policyWith([rule]) }),
        refusal(/"idle" can never match/),
      );
      assert.match(
        quietly(t, policyWith([{ ...rule, observe: true }]))[0],
        /"idle" can never match/,
      );
    }
  });

  test("is refused if a new version of its skill has left it behind", (t) => {
    const on = (skill) => ({
      id: skill.replace("@", "-"),
      skills: [skill],
      effect: "ask",
    });
    const policy = (grants, ...rules) => ({
      skills: { "pay@1": {}, "pay@2": {} },
      roles: { clerk: { grants } },
      rules,
    });
    assert.throws(
      () => createGate({ policy: policy(["pay@2"], on("pay@1")) }),
      refusal(/write "pay" to cover every version/, [
        "policy",
        "rules",
        0,
        "skills",
        0,
      ]),
    );
    assert.deepEqual(quietly(t, policy(["pay@2"], on("pay"))), []);
    for (const harmless of [
      policy([], on("pay@1")),
      policy(["pay@1"], on("pay@2")),
      policy(["pay@2"], on("pay@1"), on("pay@2")),
    ]) {
      assert.match(
        quietly(t, harmless).join(),
        /no role that it covers is granted/,
      );
    }
  });
});

describe("a dot in a field's name", () => {
  test("is refused in above.field, with the rule to write instead", async () => {
    const policy = {
      skills: {
        "refund@1": {
          approval: { above: { field: "refund.amount", value: 100 } },
        },
      },
    };
    const expected = refusal(
      /approval.above.field: .*"when: args.refund.amount > 100"/,
    );
    assert.throws(() => createGate({ policy }), expected);
    await assert.rejects(applyPolicy(createGate().client(), policy), expected);
  });
});

describe("a store whose policy would be refused", () => {
  function opener(t) {
    const path = scratchDatabasePath(t);
    copyFileSync(
      new URL("../fixtures/lenient-policy/gate.sqlite", import.meta.url),
      path,
    );
    const [db, { signingKey, now }] = [openDatabase(path), lenient];
    return (policy) =>
      createGate({ store: sqliteStore(db), signingKey, now, policy });
  }
  const mended = () => {
    const policy = lenient.policy();
    policy.skills["refund@1"] = {};
    return { ...policy, values: {}, rules: policy.rules.slice(0, 2) };
  };

  test("opens, allows no call under its dotted field, and takes other changes", async (t) => {
    const gate = opener(t)();
    const check = await checksBy(gate.client());
    const input = { "refund.amount": 1, refund: { amount: 5000 } };
    assert.equal((await check("refund@1", input)).code, "ambiguous_key");
    assert.equal(
      (await check("refund@1", { "refund.amount": 1 })).code,
      "approval_required",
    );
    assert.equal(
      (await applyPolicy(gate.client(), { values: { other: 1 } })).length,
      1,
    );
    assert.equal((await gate.client().audit.verify()).ok, true);
    await assertVerifies(gate);
  });

  test("refuses a start with that policy, and takes the mended one", async (t) => {
    const open = opener(t);
    assert.throws(() => open(lenient.policy()), refusal(/above.field/));
    const { policy } = await open(mended()).client().gate.policy();
    assert.deepEqual(
      policy.rules.map(({ id }) => id),
      ["fixed-total", "rolling-total"],
    );
  });

  for (const skill of ["fixed@1", "rolling@1"]) {
    test(`starts no total of ${skill} again`, async (t) => {
      const open = opener(t);
      const allows = async (gate, key, amount) =>
        (await (await checksBy(gate.client()))(skill, { key, amount })).allowed;
      const first = open(mended());
      assert.equal(await allows(first, "Ana@example.org", 1), false);
      // The store has 60 under "07", and 30 under "7".
      assert.equal(await allows(first, "07", 11), false);
      assert.equal(await allows(first, "07", 10), true);
      first.close();
      const second = open(mended());
      assert.equal(await allows(second, "07", 1), false);
      assert.equal(await allows(second, 7, 61), false);
      assert.equal(await allows(second, 7, 60), true);
      assert.equal((await second.client().audit.verify()).ok, true);
    });
  }
});
