// What one check may cost the gate: steps of its rules, and bytes that its denial keeps.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { replayPolicy } from "governed-tools";
import { eventsOf, office } from "../support/gate.mjs";
import { policyWith, underRules } from "../support/rules.mjs";

describe("the budget of steps", () => {
  const text = "a".repeat(900_000);
  // Each takes about a third of the budget.
  const heavy = (id, more) => ({
    id,
    when: "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12].exists(n, args.text.trim() == '')",
    effect: "deny",
    ...more,
  });

  test("is one for the whole check, and whole again for the next", async () => {
    const { outcome } = await underRules(
      ["a", "b", "c", "d", "e"].map((id) => heavy(id)),
    );
    assert.equal(await outcome("mail@1", { text }), "rule_unreadable d");
    assert.equal(await outcome("mail@1", { text: "short" }), "allowed");
  });

  test("used up by rules that observe changes no decision", async () => {
    const observing = ["a", "b", "c", "d"].map((id) =>
      heavy(id, { observe: true }),
    );
    const { outcome } = await underRules([...observing, heavy("e")]);
    assert.equal(await outcome("mail@1", { text }), "allowed");
  });

  test("has room for 40 patterns that look for secrets in a file of 100 KB", async () => {
    const rules = Array.from({ length: 40 }, (_, index) => ({
      id: `secret-${index}`,
      when: `args.text.matches(r"AKIA[0-9A-Z]{16}|token${index}_[A-Za-z0-9]{36}")`,
      effect: "deny",
    }));
    const { outcome } = await underRules(rules);
    const file = "const total = 1;\n".repeat(6_000);
    assert.equal(await outcome("mail@1", { text: file }), "allowed");
    assert.equal(
      await outcome("mail@1", { text: `${file}token39_${"a".repeat(36)}` }),
      "rule_denied secret-39",
    );
  });

  test("has room for 3,000 look-ups in a list of 10,000 values", async () => {
    for (const itemOf of [
      (index) => `user${index}@example.test`,
      (index) => index * 3,
    ]) {
      const known = Array.from({ length: 10_000 }, (_, index) => itemOf(index));
      const unless = "args.to.all(one, one in values.lists.known)";
      const { outcome } = await underRules(
        [{ id: "r", unless, effect: "deny" }],
        {
          values: { lists: { known } },
        },
      );
      const to = known.slice(-3_000);
      assert.equal(await outcome("mail@1", { to }), "allowed");
      assert.equal(
        await outcome("mail@1", { to: [...to, itemOf(10_000)] }),
        "rule_denied r",
      );
      assert.equal(
        await outcome("mail@1", { to: [true] }),
        "rule_unreadable r",
      );
    }
  });
});

describe("a denial", () => {
  const long = "x".repeat(300_000);

  test("keeps the short arguments, and the size of the long ones", async () => {
    const { gate, admin, check } = await office();
    const input = { content: long, path: "/etc/passwd" };
    await check("wipe@1", input);
    const [call] = (await admin.gate.calls()).items;
    assert.deepEqual(call.input, {
      content: "[300002 bytes not kept]",
      path: "/etc/passwd",
    });
    assert.equal(
      eventsOf(gate, "enforcement.blocked")[0].payload.inputBytes,
      JSON.stringify(input).length,
    );
  });

  test("is small whichever part of the check is long, also while the gate is frozen", async () => {
    const { gate, admin, runner, sessionId } = await office({
      deniedInput: "chain",
    });
    const manyKeys = Object.fromEntries(
      Array.from({ length: 20_000 }, (_, index) => [`/k${index}`, "a"]),
    );
    const checks = [
      { input: { long } },
      { input: manyKeys },
      { input: { [long]: 1 } },
      { meta: { long } },
      { links: manyKeys },
      { skillRef: `${long}@1` },
      { agentName: long },
    ];
    for (const isFrozen of [false, true]) {
      if (isFrozen) await admin.gate.freeze("drill");
      for (const change of checks) {
        const client = change.agentName ? admin : runner;
        const check = { agentName: "bot", skillRef: "wipe@1", ...change };
        assert.equal(
          (await client.proxy.check(sessionId, check)).allowed,
          false,
        );
      }
    }
    const sizes = eventsOf(gate, "enforcement.blocked").map(
      (event) => JSON.stringify(event).length,
    );
    assert.equal(sizes.length, 2 * checks.length);
    assert.ok(Math.max(...sizes) < 18_000, `${sizes}`);
  });

  test("whose arguments were cut is not replayed as if they were whole", async () => {
    const rules = [
      { id: "short", when: "size(args.text) > 1000", effect: "deny" },
    ];
    const { gate, outcome } = await underRules(rules);
    assert.equal(await outcome("mail@1", { text: long }), "rule_denied short");
    const report = await replayPolicy(policyWith(rules), gate);
    assert.partialDeepStrictEqual(report, {
      wouldAllow: 0,
      unseen: { arguments: 1 },
    });
  });
});
