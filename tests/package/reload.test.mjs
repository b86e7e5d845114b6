// Taking up other options while calls go on: `gate.reload`, and SIGHUP for `serve`.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  sha256,
  signingKeys,
  USERS,
} from "../support/command.mjs";
import {
  eventsOf,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
  refusedWith,
} from "../support/gate.mjs";
import {
  cappedPolicy,
  heldFetch,
  keeperHubFor,
  payment,
} from "../support/payments.mjs";
import { clientWith, sharedStore, slowPost } from "../support/shared-store.mjs";

describe("gate.reload", () => {
  const options = (changes) => ({
    policy: officePolicy(),
    users: officeUsers(),
    ...changes,
  });

  test("binds the clients and requests that exist, and keeps the totals", async () => {
    const { gate, as, admin, check } = await office({
      payments: officePayments(),
    });
    await check("spend@1", { amount: 60 });
    const { sessionId } = await checksBy(clientWith(gate, "key-plain"));
    const post = slowPost(
      gate,
      `/api/proxy/sessions/${sessionId}/check`,
      "key-plain",
      {
        agentName: "bot",
        skillRef: "read@1",
      },
    );
    const third = as("third");
    await Promise.all([post.asked, third.gate.me()]);

    const policy = officePolicy();
    policy.roles.clerk.grants.shift();
    const users = officeUsers().filter(
      ({ email }) => !email.startsWith("third"),
    );
    users.at(-1).apiKey = "key-replaced";
    await gate.reload({
      policy,
      users,
      payments: officePayments({ rules: [], default_decision: "deny" }),
      deniedInput: "none",
    });

    post.send();
    assert.equal((await post.answer).status, 401);
    await assert.rejects(third.gate.me(), refusedWith(401));
    assert.equal(
      (await clientWith(gate, "key-replaced").proxy.getSession(sessionId))
        .session.id,
      sessionId,
    );
    assert.equal((await check("read@1")).code, "skill_not_granted");
    assert.equal((await check("spend@1", { amount: 60 })).code, "limit_quota");
    assert.equal((await admin.gate.calls()).items[0].input, null);
    assert.equal(
      (await gate.paymentClient().submit(paymentOf("1.00"))).decision,
      "deny",
    );
  });

  test("writes nothing for the same options, and changes nothing for bad ones", async () => {
    const { gate, check } = await office();
    const [before, users] = [
      eventsOf(gate).length,
      [{ email: "other@example.test" }],
    ];
    const unenforceable = officePolicy();
    unenforceable.skills["wipe@1"].riskTier = "low";
    await gate.reload(options());
    await assert.rejects(gate.reload(options({ users, polcy: {} })), {
      code: "invalid_option",
    });
    await assert.rejects(
      gate.reload(options({ users, policy: unenforceable })),
      {
        code: "policy_not_enforceable",
      },
    );
    await assert.rejects(
      gate.reload(options({ users, signingKey: newSigningKey() })),
      {
        code: "store_key_mismatch",
      },
    );
    assert.equal(eventsOf(gate).length, before);
    assert.equal((await check("read@1")).allowed, true);
    gate.close();
    await assert.rejects(gate.reload(options()), { code: "gate_closed" });
  });

  test("leaves run-time changes standing, and ends with the last of two reloads", async (t) => {
    const gate = sharedStore(t).open({ payments: officePayments() });
    const admin = gate.client();
    await admin.users.remove("plain@example.test");
    await admin.gate.freeze("stop");
    const reloads = [2, 3].map((version) =>
      gate.reload(options({ payments: officePayments({ version }) })),
    );
    await Promise.all([
      ...reloads,
      gate.paymentClient().submit(paymentOf("1.00")),
    ]);
    await assert.rejects(
      clientWith(gate, "key-plain").gate.me(),
      refusedWith(401),
    );
    assert.equal(
      (await gate.paymentClient().submit(paymentOf("1.00"))).receipt
        .policy_version,
      3,
    );
    assert.ok((await admin.gate.status()).frozen);
    assert.match(gate.warnings.join("\n"), /removed at run time/);
  });

  test("lets a payment under way end at the workflow that it began with", async (t) => {
    const [old, next, held, payments] = [
      await keeperHubFor(t),
      await keeperHubFor(t),
      heldFetch(),
      cappedPolicy("10"),
    ];
    const gate = sharedStore(t).open({
      payments,
      keeperhub: { ...old.keeperhub, fetch: held.fetch },
    });
    const paying = gate.paymentClient().submit(payment());
    await held.reached;
    await gate.reload(options({ payments, keeperhub: next.keeperhub }));
    held.release();
    await Promise.all([paying, gate.paymentClient().submit(payment("0.07"))]);
    assert.deepEqual(
      [old.hub.executions.length, next.hub.executions.length],
      [1, 1],
    );
  });
});

describe("SIGHUP", { skip: process.platform === "win32" }, () => {
  for (const args of [[], ["--memory"]]) {
    test(`serve ${args} reloads under steady calls, and keeps the old config for a bad one`, async (t) => {
      const space = gateWorkspace(t);
      const server = await space.serve(args);
      const reloadWith = (config) => {
        space.write("governed-tools.json", config);
        return server.reload();
      };
      const check = await checksBy(server.client(KEYS.agent));
      let [isDone, calls] = [false, 0];
      async function callSteadily() {
        for (; !isDone; calls++)
          assert.equal((await check("read@1")).allowed, true);
      }
      const callers = Promise.all([
        callSteadily(),
        callSteadily(),
        callSteadily(),
      ]);

      const origin = "https://app.example.com";
      const config = {
        ...space.config,
        users: [
          ...USERS.slice(0, 2),
          { email: "new@example.com", apiKeySha256: sha256("mk_new") },
        ],
        policy: {
          ...POLICY,
          roles: { clerk: { grants: ["read@1", "delete@1"] } },
        },
        serve: { allowedOrigins: [origin], port: 1 },
      };
      assert.match(
        await reloadWith(config),
        /serve.port takes effect at the next start\nReloaded/,
      );
      assert.match(
        await reloadWith({
          ...config,
          policy: { roles: { clerk: { grants: ["nope@1"] } } },
        }),
        /governed-tools.json:\d+.*nope@1.*\n.*old one stays/,
      );
      assert.match(await reloadWith("{ half"), /old one stays/);
      assert.match(
        await reloadWith({ ...config, users: [] }),
        /nobody could call/,
      );
      space.write("key.pem", signingKeys().privateKey);
      assert.match(
        await reloadWith({ ...config, users: USERS }),
        /key.*\n.*old one stays/,
      );
      isDone = true;
      await callers;

      assert.equal((await check("delete@1")).allowed, true);
      await server.client("mk_new").gate.me();
      await assert.rejects(server.client(KEYS.approver).gate.me(), {
        status: 401,
      });
      const { headers } = await fetch(`${server.url}/healthz`, {
        headers: { origin },
      });
      assert.equal(headers.get("access-control-allow-origin"), origin);
      assert.equal(
        (await server.client(KEYS.admin).gate.sessions()).items[0].allowed,
        calls + 1,
      );
      exits(0, await server.stop());
    });
  }

  test("refuses a config that has lost its policy or its users, and obeys one that has lost its payments", async (t) => {
    // With a key for JWTs, somebody could still call a gate that lists no users.
    const space = gateWorkspace(t, {
      policy: undefined,
      jwtPublicKey: signingKeys().publicKey,
    });
    const server = await space.serve();
    const whole = {
      ...space.config,
      policy: POLICY,
      payments: officePayments(),
    };
    const reloadWith = (changes) => {
      space.write("governed-tools.json", { ...whole, ...changes });
      return server.reload();
    };
    const check = await checksBy(server.client(KEYS.agent));
    const payer = new SBO3LClient({
      endpoint: server.url,
      auth: { kind: "bearer", token: KEYS.agent },
    });

    assert.match(await reloadWith({ policy: undefined }), /Reloaded/);
    assert.match(await reloadWith({}), /Reloaded/);
    assert.match(
      await reloadWith({ policy: undefined }),
      /policy: is missing.*"policy: {}".*\n.*not reloaded/,
    );
    for (const users of [undefined, []]) {
      assert.match(
        await reloadWith({ users }),
        /users: lists nobody.*\n.*not reloaded/,
      );
    }
    assert.equal((await check("read@1")).allowed, true);
    assert.equal((await payer.submit(paymentOf("1.00"))).decision, "allow");

    assert.match(
      await reloadWith({ policy: {}, payments: undefined }),
      /Reloaded/,
    );
    assert.equal((await check("read@1")).allowed, false);
    assert.equal((await payer.submit(paymentOf("1.00"))).decision, "deny");
  });
});
