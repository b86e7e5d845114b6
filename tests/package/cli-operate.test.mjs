// `policy apply`, `approvals` and `export`, through a running gate and straight on its database.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { createGate, governedTool } from "governed-tools";
import { officialVerdict } from "../support/bundles.mjs";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  USERS,
  withKey,
  workspace,
} from "../support/command.mjs";
import { cappedPolicy } from "../support/payments.mjs";
import { serveFetch } from "../support/serve-fetch.mjs";

const ROUTES = {
  "by URL": ({ url }) => ["--url", url],
  "on the database of a running gate": () => [],
};

async function runningGate(t, route) {
  const space = gateWorkspace(t, { payments: cappedPolicy("10") });
  const server = await space.serve();
  const runAs = (key, ...args) =>
    space.run([...args, ...route(server)], withKey(key));
  return {
    ...space,
    server,
    runAs,
    check: await checksBy(server.client(KEYS.agent)),
  };
}

for (const [name, route] of Object.entries(ROUTES)) {
  describe(name, () => {
    test("an approval releases a waiting tool, and only an approver can give it", async (t) => {
      const { server, runAs, check } = await runningGate(t, route);
      assert.equal(
        exits(0, await runAs(KEYS.approver, "approvals", "list")).stdout,
        "Nothing is waiting.\n",
      );
      const asked = Promise.withResolvers();
      const pay = governedTool(
        server.client(KEYS.agent),
        check.sessionId,
        "bot",
        "pay@1",
        ({ amount }) => amount,
        {
          approval: { waitMs: 120_000, onRequest: asked.resolve },
        },
      );
      const paid = pay({ amount: 250 });
      const { approvalId } = await asked.promise;

      const { stdout } = exits(
        0,
        await runAs(KEYS.approver, "approvals", "list"),
      );
      for (const part of [
        approvalId,
        "pay@1",
        "bot",
        '{"amount":250}',
        "agent@example.com",
        "0 of 1",
      ]) {
        assert.ok(stdout.includes(part), `${part} in ${stdout}`);
      }
      assert.match(
        exits(1, await runAs(KEYS.agent, "approvals", "approve", approvalId))
          .stderr,
        /403/,
      );
      assert.match(
        exits(1, await runAs("mk_wrong", "approvals", "approve", approvalId))
          .stderr,
        /401/,
      );
      exits(0, await runAs(KEYS.approver, "approvals", "approve", approvalId));
      assert.equal(await paid, 250);
    });

    test("a rejection is kept with its reason", async (t) => {
      const { server, runAs, check } = await runningGate(t, route);
      const { approvalId } = await check("pay@1");
      exits(
        0,
        await runAs(
          KEYS.approver,
          "approvals",
          "reject",
          approvalId,
          "--reason",
          "no invoice",
        ),
      );
      assert.equal((await check("pay@1")).code, "approval_rejected");
      const { approval } = await server
        .client(KEYS.approver)
        .approvals.get(approvalId);
      assert.partialDeepStrictEqual(approval.decisions, [
        { decision: "rejected", reason: "no invoice" },
      ]);
    });

    test("a withdrawn approval lets nothing run, and cannot be withdrawn again", async (t) => {
      const { server, runAs, check } = await runningGate(t, route);
      const { approvalId } = await check("pay@1");
      exits(0, await runAs(KEYS.approver, "approvals", "approve", approvalId));
      const withdraw = () =>
        runAs(
          KEYS.approver,
          "approvals",
          "withdraw",
          approvalId,
          "--reason",
          "wrong payee",
        );
      assert.equal(
        exits(0, await withdraw()).stdout,
        `Recorded your withdrawal of ${approvalId}.\n`,
      );
      assert.equal((await check("pay@1")).code, "approval_withdrawn");
      const { events } = await server
        .client(KEYS.admin)
        .gate.sessionEvents(check.sessionId);
      const { payload } = events.items.find(
        ({ event_type }) => event_type === "approval.withdrawn",
      );
      assert.equal(payload.reason, "wrong payee");
      assert.match(exits(1, await withdraw()).stderr, /409/);
    });

    test("policy apply lists its changes, makes them once, and removes only with --prune", async (t) => {
      const { runAs, check, write } = await runningGate(t, route);
      write("next.json", {
        ...POLICY,
        roles: { clerk: { grants: ["pay@1", "delete@1"] } },
      });
      const apply = async (...flags) =>
        exits(
          0,
          await runAs(KEYS.admin, "policy", "apply", "next.json", ...flags),
        ).stdout;

      assert.match(
        exits(1, await runAs(KEYS.agent, "policy", "apply", "next.json"))
          .stderr,
        /403/,
      );
      assert.equal(
        await apply("--dry-run"),
        "grant delete@1 to clerk\nDry run: 1 change not made.\n",
      );
      assert.equal((await check("delete@1")).allowed, false);
      assert.equal(await apply(), "grant delete@1 to clerk\nMade 1 change.\n");
      assert.equal(await apply(), "Nothing to change.\n");
      assert.deepEqual(
        [(await check("delete@1")).allowed, (await check("read@1")).allowed],
        [true, true],
      );
      const { changes } = JSON.parse(await apply("--prune", "--json"));
      assert.deepEqual(
        changes.map(({ action }) => action),
        ["revoke_grant"],
      );
      assert.equal((await check("read@1")).allowed, false);

      write("next.json", { skills: { "read@1": { riskTier: "high" } } });
      const refused = exits(
        1,
        await runAs(KEYS.admin, "policy", "apply", "next.json"),
      );
      assert.match(
        refused.stderr,
        /^error: next.json:4:7: skills.read@1.riskTier: .*declare a new version/,
      );
    });

    test("policy apply says which removals it skipped without --prune", async (t) => {
      const { runAs, write } = await runningGate(t, route);
      write("next.json", {
        ...POLICY,
        roles: { clerk: { grants: ["pay@1", "delete@1"] } },
        agents: {},
      });
      const apply = async (...flags) =>
        exits(
          0,
          await runAs(KEYS.admin, "policy", "apply", "next.json", ...flags),
        );
      const notice =
        /^Skipped 2 removals.*--prune would:\n {2}revoke read@1 from clerk\n {2}retire agent bot\n$/;
      assert.match((await apply("--dry-run")).stderr, notice);
      assert.match((await apply()).stderr, notice);
      const { changes, skipped } = JSON.parse((await apply("--json")).stdout);
      assert.deepEqual(
        [changes, skipped.map(({ action }) => action)],
        [[], ["revoke_grant", "retire_agent"]],
      );
      assert.equal((await apply("--prune")).stderr, "");
      assert.equal((await apply()).stderr, "");
    });

    test("a dry run lists a skipped removal also where it changes the same role or skill", async (t) => {
      const { runAs, write } = await runningGate(t, route);
      async function apply(limits, keep, ...flags) {
        const clerk = { ...POLICY.roles.clerk, limits: { skills: limits } };
        write("next.json", {
          ...POLICY,
          skills: { ...POLICY.skills, "read@1": { keep } },
          roles: { clerk },
        });
        const { changes, skipped } = JSON.parse(
          exits(
            0,
            await runAs(
              KEYS.admin,
              "policy",
              "apply",
              "next.json",
              "--json",
              ...flags,
            ),
          ).stdout,
        );
        return [changes, skipped].map((list) =>
          list.map(({ action }) => action),
        );
      }
      const most = (maxInvocationsPerRun) => ({ maxInvocationsPerRun });
      const both = ["set_keep", "set_limits"];
      await apply(
        { "read@1": most(1), "pay@1": most(1) },
        { input: "hash", output: "hash" },
      );
      const allKept = [
        { "read@1": most(2), "pay@1": most(1) },
        { input: "private", output: "hash" },
      ];
      assert.deepEqual(await apply(...allKept, "--dry-run"), [both, []]);
      const someLeftOut = [{ "read@1": most(2) }, { input: "private" }];
      assert.deepEqual(await apply(...someLeftOut, "--dry-run"), [both, both]);
      assert.deepEqual(await apply(...someLeftOut), [both, both]);
    });

    test("export writes a bundle that the official verifier accepts, and changes and overwrites nothing", async (t) => {
      const { server, runAs, check, read, publicKey } = await runningGate(
        t,
        route,
      );
      const { checkId } = await check("read@1", { note: "é😀" });
      const before = await server.client(KEYS.admin).audit.verify();
      exits(0, await runAs(KEYS.admin, "export", "--out", "bundle.json"));
      const bundle = read("bundle.json");
      const verdict = await officialVerdict(bundle, {
        expectedPublicKeyPem: publicKey,
      });
      assert.partialDeepStrictEqual(verdict, {
        ok: true,
        count: before.count,
        headHash: before.headHash,
      });
      assert.ok(bundle.includes(checkId));
      assert.deepEqual(await server.client(KEYS.admin).audit.verify(), before);

      assert.match(
        exits(2, await runAs(KEYS.admin, "export", "--out", "bundle.json"))
          .stderr,
        /exists/,
      );
      assert.equal(read("bundle.json"), bundle);
    });
  });
}

test("hidden characters in an agent's arguments are shown as escapes, also in JSON", async (t) => {
  const { runAs, check } = await runningGate(t, ROUTES["by URL"]);
  const input = {
    to: "é\u001b[1A\u009b\u202e\u200b\u2028\u3164\u00a0\u{e0041}\r\n",
  };
  await check("pay@1", input);
  const shown = String.raw`"é\u001b[1A\u009b\u202e\u200b\u2028\u3164\u00a0\udb40\udc41\r\n"`;
  const listing = exits(
    0,
    await runAs(KEYS.approver, "approvals", "list"),
  ).stdout;
  const json = exits(
    0,
    await runAs(KEYS.approver, "approvals", "list", "--json"),
  ).stdout;
  for (const output of [listing, json])
    assert.ok(output.includes(shown), output);
  assert.deepEqual(JSON.parse(json).approvals[0].input, input);
});

test("approvals list reaches every request, oldest first, however many and however large", async (t) => {
  const { runAs, check } = await runningGate(t, ROUTES["by URL"]);
  const ids = [];
  for (let index = 0; index < 230; index++) {
    const rows = Array(index < 25 ? 8000 : 0).fill("x".repeat(100));
    ids.push((await check("pay@1", { index, rows })).approvalId);
  }
  const list = async (...flags) =>
    exits(0, await runAs(KEYS.approver, "approvals", "list", ...flags)).stdout;
  assert.deepEqual((await list()).match(/^[0-9a-f-]{36}/gm), ids);
  assert.deepEqual(
    JSON.parse(await list("--json")).approvals.map(({ id }) => id),
    ids,
  );
});

test("a refused export leaves no file, and reading never makes a database", async (t) => {
  const { run, serve, path } = gateWorkspace(t);
  const files = readdirSync(path("."));
  assert.match(exits(2, await run(["export"])).stderr, /no file gate.db yet/);
  const { url } = await serve(["--memory"]);
  const refused = await run(
    ["export", "--url", url, "--out", "bundle.json"],
    withKey(KEYS.agent),
  );
  assert.match(exits(1, refused).stderr, /403/);
  assert.deepEqual(readdirSync(path(".")), files);
});

test("to a server with only MakerChecker's routes, a policy applies unless it needs a gate", async (t) => {
  const gate = createGate({ users: USERS });
  const url = await serveFetch(t, (request) =>
    request.url.includes("/api/gate/")
      ? Response.json({ error: "Not Found", statusCode: 404 }, { status: 404 })
      : gate.fetch(request),
  );
  const plain = { ...POLICY, skills: { "read@1": {}, "pay@1": {} } };
  const { run } = workspace(t, {
    "approval.json": POLICY,
    "plain.json": plain,
  });
  const runThere = (...args) =>
    run([...args, "--url", `${url}/`], withKey(KEYS.admin));

  const refused = exits(1, await runThere("policy", "apply", "approval.json"));
  assert.match(
    refused.stderr,
    /^error: approval.json:6:7: skills.pay@1.approval: a MakerChecker server cannot/,
  );
  assert.deepEqual((await gate.client().skills.list()).skills, []);
  assert.match(
    exits(0, await runThere("policy", "apply", "plain.json")).stdout,
    /Made 6 changes/,
  );
  assert.equal((await (await checksBy(gate.client()))("pay@1")).allowed, true);
  assert.equal(
    exits(0, await runThere("approvals", "list")).stdout,
    "Nothing is waiting.\n",
  );
  assert.match(exits(1, await runThere("export")).stderr, /is not a gate/);
});

test("a gate that has stopped is reported with the cause", async (t) => {
  const { server, runAs } = await runningGate(t, ROUTES["by URL"]);
  await server.stop();
  for (const args of [["approvals", "list"], ["export"]]) {
    assert.match(
      exits(1, await runAs(KEYS.admin, ...args)).stderr,
      /^error: .*ECONNREFUSED 127.0.0.1/,
    );
  }
});
