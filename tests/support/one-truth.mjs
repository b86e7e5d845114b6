// Several commands on one database, each in its own process: what binds them all, and whose store it is.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { describe, test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  sha256,
  USERS,
} from "./command.mjs";
import { officePayments, paymentOf } from "./gate.mjs";
import { before, succeeded } from "./hook.mjs";

const STRICT = {
  ...POLICY,
  rules: [{ id: "no-reading", skills: ["read"], effect: "deny" }],
};
const FROZEN = officePayments({ emergency: { freeze_all: true } });
const READ = before("Read", {});
const INITIALIZE = {
  jsonrpc: "2.0",
  id: 1,
  method: "initialize",
  params: {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "test", version: "1" },
  },
};

const refusalOf = (owner, section) =>
  new RegExp(
    `set up by the config "[^"]*${owner}", and this config would change its ${section} .*--take-over`,
  );
const REPLACED = /a later config has replaced this.*--take-over/;

const mayRead = async (server) =>
  (await (await checksBy(server.client(KEYS.agent)))("read@1")).allowed;
const pay = (server, amount = "1.00") =>
  new SBO3LClient({
    endpoint: server.url,
    auth: { kind: "bearer", token: KEYS.agent },
  }).submit(paymentOf(amount));

/** `newEnvironment` gives the variables that lead to a fresh database, or none for the config's SQLite file. */
export function oneTruthSuite(where, { newEnvironment, hasReplicas }) {
  /** Each command takes the name of its config, which `put` writes with changes to a common one. */
  async function site(t) {
    const space = gateWorkspace(t, {
      payments: officePayments(),
      hook: { agent: "bot", tools: { Read: "read@1" } },
    });
    const env = await newEnvironment();
    const run = (args, input) => space.run(args, { env, input });
    return {
      path: space.path,
      run,
      put: (file, changes) =>
        space.write(file, { ...space.config, ...changes }),
      serve: (file, ...flags) => space.serve(["-c", file, ...flags], { env }),
      mcp: (file, ...flags) => run(["mcp", "-c", file, ...flags]),
      hook: (file, event, ...flags) =>
        run(["hook", "-c", file, ...flags], event && JSON.stringify(event)),
      async runningGateway(file) {
        const { child, ended } = space.start(["mcp", "-c", file], { env });
        child.stdin.write(`${JSON.stringify(INITIALIZE)}\n`);
        await Promise.race([
          once(child.stdout, "data"),
          ended.then(({ stderr }) => assert.fail(stderr)),
        ]);
      },
      events: async () =>
        JSON.parse(exits(0, await run(["export"])).stdout).events,
    };
  }

  describe(`one truth ${where}`, { skip: process.platform === "win32" }, () => {
    test("a replica obeys the payment policy and the approval rule that another has taken up", async (t) => {
      const { put, serve } = await site(t);
      put("a.json");
      const stale = await serve("a.json");
      const fresh = await serve("a.json");
      assert.equal((await pay(stale)).decision, "allow");

      put("a.json", { payments: FROZEN });
      assert.match(await fresh.reload(), /Reloaded/);
      assert.equal(
        (await pay(stale)).deny_code,
        "policy.deny_emergency_frozen",
      );

      put("a.json", { paymentApproval: { minApprovals: 2 } });
      await fresh.reload();
      const { approvalId } = await pay(stale, "5.00");
      assert.equal(
        (await stale.client(KEYS.admin).approvals.get(approvalId)).approval
          .required_approvals,
        2,
      );
    });

    test("an administrator who was taken out of the config makes no new one through a stale replica", async (t) => {
      const { put, serve } = await site(t);
      put("a.json");
      const stale = await serve("a.json");
      await stale.client(KEYS.admin).gate.me();
      const successor = {
        email: "next@example.com",
        admin: true,
        apiKeySha256: sha256("mk_next"),
      };
      put("a.json", { users: [...USERS.slice(1), successor] });
      await serve("a.json");
      const crony = { email: "crony@example.com", admin: true };
      await assert.rejects(stale.client(KEYS.admin).users.create(crony), {
        status: 401,
      });
      assert.equal((await stale.client("mk_next").gate.me()).admin, true);
    });

    test("strict, loose and strict again ends with the strict policy", async (t) => {
      const { put, serve } = await site(t);
      put("a.json", { policy: STRICT });
      const first = await serve("a.json");
      put("a.json", { policy: POLICY });
      await serve("a.json");
      assert.equal(await mayRead(first), true);

      put("a.json", { policy: STRICT });
      if (hasReplicas) {
        await assert.rejects(serve("a.json"), REPLACED);
        assert.equal(await mayRead(first), true);
      }
      await (hasReplicas ? serve("a.json", "--take-over") : serve("a.json"));
      assert.equal(await mayRead(first), false);
      await serve("a.json");
    });

    for (const [what, later] of Object.entries({
      freeze_all: { payments: FROZEN },
      "a stricter paymentApproval": { paymentApproval: { minApprovals: 2 } },
      "a user's removal": { users: USERS.slice(0, 2) },
      "a new key": {
        users: USERS.map((user) => ({
          ...user,
          apiKeySha256: sha256(user.email),
        })),
      },
    }))
      test(`an old replica that restarts does not undo ${what}`, {
        skip: !hasReplicas,
      }, async (t) => {
        const { put, serve, events } = await site(t);
        const earlier = { paymentApproval: { minApprovals: 1 } };
        put("old.json", earlier);
        await serve("old.json");
        put("new.json", { ...earlier, ...later });
        await serve("new.json");
        const written = await events();
        const [section] = Object.keys(later);
        await assert.rejects(
          serve("old.json"),
          new RegExp(`${section}: ${REPLACED.source}`),
        );
        assert.deepEqual(await events(), written);
        await serve("old.json", "--take-over");
        assert.ok((await events()).length > written.length);
      });

    test("an old replica that leaves paymentApproval out does not undo freeze_all", {
      skip: !hasReplicas,
    }, async (t) => {
      const { put, serve } = await site(t);
      put("old.json");
      await serve("old.json");
      put("new.json", {
        payments: FROZEN,
        paymentApproval: { minApprovals: 2 },
      });
      const fresh = await serve("new.json");
      await assert.rejects(serve("old.json"), REPLACED);
      assert.equal((await pay(fresh)).decision, "deny");
    });

    test("a reload applies a config that has not changed, after another gate has replaced it", async (t) => {
      const { put, serve } = await site(t);
      put("a.json", { policy: STRICT, payments: FROZEN });
      const first = await serve("a.json");
      put("b.json");
      const second = await serve("b.json");
      assert.equal(await mayRead(first), true);
      assert.match(await first.reload(), /Reloaded/);
      assert.equal(await mayRead(second), false);
      assert.equal((await pay(second)).decision, "deny");
    });

    test("no command changes what a running gateway has set up", async (t) => {
      const { put, path, serve, mcp, hook, runningGateway, events } =
        await site(t);
      put("a.json", { policy: STRICT });
      await runningGateway("a.json");
      const written = await events();

      put("b.json");
      assert.match(
        exits(2, await mcp("b.json")).stderr,
        refusalOf("a.json", "policy"),
      );
      assert.match(
        exits(2, await hook("b.json", READ)).stderr,
        refusalOf("a.json", "policy"),
      );
      await assert.rejects(serve("b.json"), refusalOf("a.json", "policy"));
      for (const [section, value] of [
        ["payments", FROZEN],
        ["paymentApproval", { forbidRequester: false, expiresInMs: 1000 }],
        ["users", USERS.slice(0, 2)],
        [
          "users",
          USERS.map((user) => ({ ...user, apiKeySha256: sha256(user.email) })),
        ],
      ]) {
        put("b.json", { policy: STRICT, [section]: value });
        assert.match(
          exits(2, await mcp("b.json")).stderr,
          refusalOf("a.json", section),
        );
      }
      assert.deepEqual(await events(), written);
      assert.equal(existsSync(path("gate.db-policies")), false);
    });

    test("a config that agrees, or leaves sections out, starts and takes nothing", async (t) => {
      const { put, serve, mcp, hook, events } = await site(t);
      put("a.json", { policy: STRICT });
      exits(0, await mcp("a.json"));
      const written = await events();

      put("b.json", { policy: undefined, payments: undefined });
      const guest = await serve("b.json");
      put("c.json", { policy: STRICT, users: undefined });
      exits(0, await mcp("c.json"));
      assert.deepEqual(await events(), written);
      assert.equal(await mayRead(guest), false);
      assert.equal((await pay(guest)).decision, "allow");
      assert.match(
        guest.output.stderr,
        /payments: is left out.*stays in force/,
      );

      put("b.json");
      await assert.rejects(serve("b.json"), refusalOf("a.json", "policy"));
      put("a.json");
      exits(0, await hook("a.json", READ));
      assert.equal(await mayRead(guest), true);
    });

    test("an empty list of users is refused with the edit, and removes nobody", async (t) => {
      const { put, serve, mcp, hook, run } = await site(t);
      put("a.json");
      const server = await serve("a.json");
      put("a.json", { users: [] });
      const refusal = /a.json:\d+.*users: lists nobody.*delete this key/;
      assert.match(exits(2, await hook("a.json", READ)).stderr, refusal);
      assert.match(
        exits(2, await mcp("a.json", "--take-over")).stderr,
        refusal,
      );
      const checked = exits(1, await run(["policy", "check", "-c", "a.json"]));
      assert.match(checked.stdout + checked.stderr, refusal);
      exits(0, await run(["export", "-c", "a.json"]));
      assert.equal((await server.client(KEYS.admin).gate.me()).admin, true);
    });

    test("--take-over applies a config and makes the store its own", async (t) => {
      const { put, serve, mcp, hook } = await site(t);
      put("a.json", { policy: STRICT });
      const server = await serve("a.json");
      put("b.json");
      exits(0, await mcp("b.json", "--take-over"));
      assert.equal(await mayRead(server), true);
      await assert.rejects(serve("a.json"), refusalOf("b.json", "policy"));

      exits(0, await hook("a.json", undefined, "--take-over"));
      assert.equal(await mayRead(server), false);
      assert.match(
        exits(2, await hook("a.json", READ, "--take-over")).stderr,
        /rule_denied/,
      );
      assert.match(
        exits(2, await mcp("b.json")).stderr,
        refusalOf("a.json", "policy"),
      );
    });

    test("a config is known by its name wherever it is, and otherwise by its real path", async (t) => {
      const { put, path, mcp, hook } = await site(t);
      put("a.json", { payments: FROZEN });
      exits(0, await mcp("a.json"));
      put("a.json");
      symlinkSync(path("a.json"), path("link.json"));
      exits(0, await mcp("link.json"));

      put("a.json", { name: "desk" });
      exits(0, await mcp("a.json"));
      put("moved.json", { name: "desk", policy: STRICT });
      assert.match(
        exits(2, await hook("moved.json", READ)).stderr,
        /rule_denied/,
      );
      put("moved.json", { name: "other", policy: STRICT, payments: FROZEN });
      assert.match(
        exits(2, await mcp("moved.json")).stderr,
        refusalOf("desk", "payments"),
      );
    });

    test("a config that gets a name and an edit at once keeps its store", async (t) => {
      const { put, mcp, hook } = await site(t);
      put("a.json");
      exits(0, await mcp("a.json"));
      put("b.json", { name: "desk", policy: STRICT });
      assert.match(
        exits(2, await mcp("b.json")).stderr,
        refusalOf("a.json", "policy"),
      );
      put("a.json", { name: "desk", policy: STRICT });
      assert.match(exits(2, await hook("a.json", READ)).stderr, /rule_denied/);
    });

    test("the hook never checks under a policy that it skipped", async (t) => {
      const { put, hook } = await site(t);
      put("a.json", { policy: STRICT });
      assert.match(exits(2, await hook("a.json", READ)).stderr, /rule_denied/);
      put("a.json");
      exits(0, await hook("a.json", READ));
      put("a.json", { policy: STRICT });
      assert.match(
        exits(2, await hook("a.json", READ)).stderr,
        hasReplicas ? REPLACED : /rule_denied/,
      );
    });

    test("a start agrees with an administrator who has gone back to its policy", async (t) => {
      const { put, path, serve } = await site(t);
      put("a.json", { policy: STRICT });
      await serve("a.json");
      put("a.json");
      const server = await serve("a.json");
      put("a.json", { policy: STRICT });
      const admin = { env: { GOVERNED_TOOLS_API_KEY: KEYS.admin } };
      const apply = [
        "policy",
        "apply",
        path("a.json"),
        "--prune",
        "--url",
        server.url,
      ];
      exits(0, await gateWorkspace(t).run(apply, admin));
      assert.equal(await mayRead(await serve("a.json")), false);
    });

    test("a record and the commands that only use the store are never refused, and apply nothing", async (t) => {
      const { put, hook, mcp, run, events } = await site(t);
      put("a.json");
      exits(0, await hook("a.json", READ));
      put("b.json", { users: USERS.slice(1) });
      exits(0, await mcp("b.json", "--take-over"));
      const count = (await events()).length;
      exits(0, await hook("a.json", succeeded(READ, "text")));
      exits(0, await run(["export", "-c", "a.json"]));
      const added = (await events())
        .slice(count)
        .map((event) => event.event_type);
      assert.deepEqual(added, ["proxy.result.recorded"]);
    });
  });
}
