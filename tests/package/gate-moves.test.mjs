// An operation of OpenAI's patch tool that moves its file is judged at both of its paths, in one check.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createGate, governedTool } from "governed-tools";

const limits = {
  pathScope: { field: "path", prefix: "/app" },
  quotas: [{ key: "edits", max: 2, window: "session" }],
};
const policy = {
  skills: { "patch@1": {} },
  roles: {
    coder: { grants: ["patch@1"], limits: { skills: { "patch@1": limits } } },
  },
  agents: { bot: { role: "coder" } },
  rules: [
    {
      id: "no-secrets",
      when: 'path(args.path).glob("**/.env")',
      effect: "deny",
    },
    {
      id: "workflows",
      when: 'path(args.path).within("/app/ci")',
      effect: "ask",
    },
  ],
};

async function open(changes) {
  const gate = createGate({
    policy: { ...policy, ...changes },
    users: [{ email: "lead", approver: true }],
  });
  const { session } = await gate.client().proxy.openSession({ label: "work" });
  const patch = governedTool(
    gate.client(),
    session.id,
    "bot",
    "patch@1",
    () => "moved",
  );
  return {
    gate,
    patch,
    move: (path, moveTo) =>
      patch({ type: "update_file", path, diff: "", moveTo }),
  };
}

test("limits and rules hold at both ends of a move, which counts once", async () => {
  const { move, patch } = await open();
  const asTheModelSpellsIt = {
    type: "update_file",
    path: "/app/a",
    moveTo: "/app/b",
    move_to: "/etc/a",
  };
  await assert.rejects(patch(asTheModelSpellsIt), { code: "limit_path" });
  await assert.rejects(move("/app/a", "/etc/cron.d/a"), {
    code: "limit_path",
    message: /cron\.d/,
  });
  await assert.rejects(move("/etc/passwd", "/app/a"), { code: "limit_path" });
  await assert.rejects(move("/app/a", "../a"), { code: "limit_path" });
  await assert.rejects(move("/app/a", ["/app/b"]), {
    code: "limit_path_unreadable",
  });
  await assert.rejects(move("/app/a", "/app/.env"), {
    code: "rule_denied",
    ruleId: "no-secrets",
  });
  assert.deepEqual(
    [await move("/app/a", "/app/b"), await move("/app/b", null)],
    ["moved", "moved"],
  );
  await assert.rejects(move("/app/b", "/app/c"), { code: "limit_quota" });
});

test("a rule that asks about either end needs one approval", async () => {
  const { gate, move } = await open();
  for (const from of ["/app/a", "/app/ci/a"]) {
    const { code, ruleId, approvalId } = await move(
      from,
      "/app/ci/deploy",
    ).catch((error) => error);
    assert.deepEqual([code, ruleId], ["approval_required", "workflows"]);
    await gate.client({ as: "lead" }).approvals.decide(approvalId, "approved");
    assert.equal(await move(from, "/app/ci/deploy"), "moved");
  }
});

for (const [name, rule] of Object.entries({
  "that only the destination matches": {
    when: 'path(args.path).within("/app/live")',
  },
  "for each path": { per: "args.path" },
  "that both ends match": {},
})) {
  test(`a move is charged once to a total ${name}`, async () => {
    const { move } = await open({
      roles: { coder: { grants: ["patch@1"] } },
      rules: [
        {
          id: "few",
          when: rule.when,
          over: { per: rule.per, max: 2, window: "day" },
          effect: "deny",
        },
      ],
    });
    for (const from of ["/app/a", "/app/b"])
      assert.equal(await move(from, "/app/live/x"), "moved");
    await assert.rejects(move("/app/c", "/app/live/x"), {
      code: "rule_denied",
      ruleId: "few",
    });
  });
}
