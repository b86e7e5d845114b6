// A gate's life as docs/deploying.md tells it, through the installed command and under steady calls.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createClient, governedTool } from "governed-tools";
import {
  exits,
  KEYS,
  signingKeys,
  USERS,
  workspace,
} from "../../support/command.mjs";
import { newSecret, receiver } from "../../support/receiver.mjs";

const INSTALLED = fileURLToPath(
  new URL("node_modules/governed-tools/pkg/cli.js", import.meta.url),
);
const PRIVATE_NOTE = "Zelda Quartermaine, 12 Privet Lane";

const policy = (...moreSkills) => ({
  skills: {
    "read@1": {},
    "refund@1": { approval: {} },
    "note@1": { keep: { input: "private" } },
    ...Object.fromEntries(moreSkills.map((skill) => [skill, {}])),
  },
  roles: { clerk: { grants: ["read@1", "refund@1", "note@1", ...moreSkills] } },
  agents: { bot: { role: "clerk" } },
  rules: [
    {
      id: "reads",
      skills: ["read@1"],
      over: { max: 1e9, window: "lifetime" },
      effect: "deny",
    },
  ],
});

/** Four callers in one session. A failure is kept with whether the gate may have been frozen. */
function steadyCalls(sessionId, firstClient) {
  const calls = {
    client: firstClient,
    ran: 0,
    failures: [],
    mayBeFrozen: false,
  };
  let isOver = false;
  const inFlight = new Set();
  async function keepCalling() {
    while (!isOver) {
      const wasFrozen = calls.mayBeFrozen;
      const call = governedTool(
        calls.client,
        sessionId,
        "bot",
        "read@1",
        () => ++calls.ran,
      )({}).catch((error) =>
        calls.failures.push({
          error,
          isFrozen: wasFrozen || calls.mayBeFrozen,
        }),
      );
      inFlight.add(call);
      await call;
      inFlight.delete(call);
      await sleep(5);
    }
  }
  const callers = Array.from({ length: 4 }, keepCalling);
  return Object.assign(calls, {
    settled: () => Promise.all(inFlight),
    async goOn() {
      for (const wanted = calls.ran + 8; calls.ran < wanted; ) await sleep(5);
    },
    stop() {
      isOver = true;
      return Promise.all(callers);
    },
  });
}

test("a gate lives its whole life, and no call fails but the frozen ones", {
  timeout: 300_000,
}, async (t) => {
  const [hook, { privateKey, publicKey }] = [await receiver(t), signingKeys()];
  const config = {
    database: "gate.db",
    signingKeyFile: "key.pem",
    users: [USERS[0]],
    policy: policy(),
    notify: [
      {
        urlEnv: "HOOK_URL",
        secretEnv: "HOOK_SECRET",
        on: ["approval.requested", "approval.resolved"],
      },
    ],
  };
  const files = {
    "governed-tools.json": config,
    "key.pem": privateKey,
    "public.pem": publicKey,
  };
  const space = workspace(t, files, INSTALLED);
  const server = await space.serve([], {
    env: { HOOK_URL: hook.url, HOOK_SECRET: newSecret() },
  });
  const command = async (line, key = KEYS.admin) =>
    exits(
      0,
      await space.run(line.split(" "), {
        env: { GOVERNED_TOOLS_API_KEY: key },
      }),
    ).stdout;
  const remote = (line, key) => command(`${line} --url ${server.url}`, key);
  const users = async (line) =>
    JSON.parse(await remote(`users ${line} --json`));
  const clientOf = ({ apiKey }) =>
    createClient({ baseUrl: server.url, apiKey });

  const firstKey = await users("create bot@example.com --agent bot");
  const firstClient = clientOf(firstKey);
  const open = async (label) =>
    (await firstClient.proxy.openSession({ label })).session.id;
  const [steadyId, ticketId] = [await open("steady"), await open("ticket")];
  const calls = steadyCalls(steadyId, firstClient);
  t.after(calls.stop);
  const step = (name, act) => t.test(name, () => act().then(calls.goOn));
  const ticketTool = (skill, tool) =>
    governedTool(calls.client, ticketId, "bot", skill, tool);

  await step(
    "a new approver is told of a request and approves it, and the call resumes once",
    async () => {
      const ana = await users("create ana@example.com --approver");
      const refunds = [];
      const refund = () =>
        ticketTool("refund@1", (input) => refunds.push(input));
      await assert.rejects(refund()({ usd: 40 }), {
        code: "approval_required",
      });
      const [{ data }] = await hook.received(1);
      await remote(`approvals approve ${data.approvalId}`, ana.apiKey);
      const [, resolved] = await hook.received(2);
      assert.equal(resolved.data.outcome, "approved");
      await refund().resume(resolved.data.approvalId);
      await assert.rejects(refund().resume(resolved.data.approvalId), {
        code: "approval_used",
      });
      assert.deepEqual(refunds, [{ usd: 40 }]);
    },
  );

  await step("the agent's key is replaced", async () => {
    calls.client = clientOf(await users("issue-key bot@example.com"));
    await calls.settled();
    await remote(`users revoke-key bot@example.com ${firstKey.keyId}`);
    await assert.rejects(open("with the old key"), { status: 401 });
  });

  await step("a reload brings a new skill", async () => {
    config.policy = policy("search@1");
    space.write("governed-tools.json", config);
    assert.match(await server.reload(), /Reloaded/);
    assert.equal(await ticketTool("search@1", () => "found")({}), "found");
  });

  await step("a customer's data is erased", async () => {
    await ticketTool("note@1", () => "noted")({ text: PRIVATE_NOTE });
    await calls.client.proxy.closeSession(ticketId);
    await remote(`erase --session ${ticketId} --reason asked`);
    for (const file of ["gate.db", "gate.db-wal"])
      assert.ok(!readFileSync(space.path(file)).includes(PRIVATE_NOTE));
  });

  await step("the chain is rolled over", () =>
    command("store rollover --out first.json"),
  );

  await step(
    "the gate is frozen, and its signing key is changed meanwhile",
    async () => {
      calls.mayBeFrozen = true;
      await remote("freeze --reason rotation");
      await calls.settled();
      const ranBefore = calls.ran;
      await command("store rollover --out second.json --new-key next.pem");
      space.write("governed-tools.json", {
        ...config,
        signingKeyFile: "next.pem",
      });
      assert.match(await server.reload(), /Reloaded/);
      await assert.rejects(
        governedTool(calls.client, steadyId, "bot", "read@1", () => {})({}),
        {
          code: "gate_frozen",
        },
      );
      assert.equal(calls.ran, ranBefore);
      await remote("unfreeze --reason done");
      calls.mayBeFrozen = false;
    },
  );

  await calls.stop();
  await calls.client.close();
  assert.deepEqual(
    calls.failures.filter(({ isFrozen }) => !isFrozen),
    [],
  );
  const { items } = await server.client(KEYS.admin).gate.ruleTotals();
  assert.equal(Number(items[0].used), calls.ran);

  await remote("export --out third.json");
  exits(0, await server.stop());
  assert.match(
    await command("verify first.json second.json third.json --key public.pem"),
    /PASS {2}3 audit bundles/,
  );
  const events = ["first", "second", "third"].flatMap(
    (name) => JSON.parse(space.read(`${name}.json`)).events,
  );
  const count = (type) =>
    events.filter(
      ({ event_type, payload }) =>
        event_type === type && payload.skillRef === "read@1",
    ).length;
  assert.deepEqual(
    [count("proxy.check.allowed"), count("proxy.result.recorded")],
    [calls.ran, calls.ran],
  );
});
