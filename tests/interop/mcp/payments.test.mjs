import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { createGate } from "governed-tools";
import {
  cappedPolicy,
  DAEMON_AUDIT_KEY,
  DAEMON_KEY,
  keeperHubFor,
  payment,
} from "../../support/payments.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import { startDaemon } from "../daemon/daemon.mjs";
import { configured, connect, runCommand } from "./harness.mjs";

const it = (name, body) => test(name, { timeout: 600_000 }, body);
const TOOL = "sbo3l_keeperhub_payment_request";

const pay = async ({ say }, request) =>
  JSON.parse(await say(TOOL, { aprp_json: JSON.stringify(request) }));

async function withKeeperHub(t, settings) {
  const { hub } = await keeperHubFor(t);
  const folder = configured(t, {
    keeperhub: { webhookUrl: hub.webhookUrl },
    ...settings,
  });
  return { hub, folder, env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token } };
}

it("the gate pays through KeeperHub, and a restart forgets neither nonce nor budget", async (t) => {
  const { hub, folder, env } = await withKeeperHub(t, {
    payments: cappedPolicy("1.00"),
  });
  const before = await connect(t, folder, [], { env });
  const [listed, ...others] = (await before.client.listTools()).tools;
  assert.deepEqual(
    [listed.name, listed.inputSchema.required, others],
    [TOOL, ["aprp_json"], []],
  );
  const request = payment("0.75");
  assert.ok(
    (await pay(before, request)).kh_execution_ref.endsWith(
      hub.executions[0].id,
    ),
  );
  await before.client.close();

  const after = await connect(t, folder, [], { env });
  assert.equal((await pay(after, request)).error, "protocol.nonce_replay");
  assert.equal(
    (await pay(after, payment("0.75"))).deny_code,
    "policy.budget_exceeded",
  );
  assert.equal(hub.executions.length, 1);
});

it("only a request that gets no decision is an MCP error", async (t) => {
  const { client } = await connect(
    t,
    configured(t, { payments: cappedPolicy("1.00") }),
    ["--memory"],
  );
  const isError = async (aprp_json) =>
    (await client.callTool({ name: TOOL, arguments: { aprp_json } })).isError;
  assert.deepEqual(
    [await isError(JSON.stringify(payment("50.00"))), await isError("[]")],
    [false, true],
  );
});

it("a running gate needs no config, only a key", async (t) => {
  const gate = createGate({
    payments: cappedPolicy("1.00"),
    users: [{ email: "agent@example.com", apiKey: "agent-key" }],
  });
  const env = { GOVERNED_TOOLS_URL: await serveFetch(t, gate.fetch) };
  const folder = scratchFolder(t, tmpdir());
  assert.equal(
    (await pay(await connect(t, folder, [], { env }), payment())).status,
    401,
  );
  const keyed = await connect(t, folder, [], {
    env: { ...env, GOVERNED_TOOLS_API_KEY: "agent-key" },
  });
  assert.equal((await pay(keyed, payment())).decision, "allow");
});

it("the real daemon decides, and only a verified receipt starts the workflow", async (t) => {
  const url = await startDaemon(t, cappedPolicy("5.00"));
  const { hub, folder, env } = await withKeeperHub(t);
  const payWith = async (...flags) =>
    pay(await connect(t, folder, ["--url", url, ...flags], { env }), payment());
  const { decision, kh_execution_ref } = await payWith();
  assert.deepEqual([decision, kh_execution_ref], ["allow", null]);
  assert.equal(
    (await payWith("--public-key", DAEMON_AUDIT_KEY)).error,
    "invalid_receipt",
  );
  assert.equal(hub.executions.length, 0);
  assert.ok(
    (await payWith("--public-key", DAEMON_KEY)).kh_execution_ref.endsWith(
      hub.executions[0].id,
    ),
  );
});

it("it does not start with nowhere to keep budgets, or with no policy", async (t) => {
  const cases = [
    [scratchFolder(t, tmpdir()), /give --url URL/],
    [
      configured(t, { payments: cappedPolicy("1.00"), database: undefined }),
      /database: is required.*--memory/,
    ],
    [configured(t, {}), /payments: is required/],
  ];
  for (const [folder, message] of cases) {
    const { status, stderr } = await runCommand(folder, ["mcp"]);
    assert.match(stderr, message);
    assert.equal(status, 2);
  }
});

it("with mcp.servers in the config, only --payments serves the payment tool", async (t) => {
  const mcp = {
    agent: "bot",
    servers: { absent: { command: ["./absent"], tools: { read: "read@1" } } },
  };
  const folder = configured(t, { payments: cappedPolicy("5.00"), mcp });
  const offered = async (...flags) => {
    const { client } = await connect(t, folder, ["--memory", ...flags]);
    return (await client.listTools()).tools.map(({ name }) => name);
  };
  assert.deepEqual(
    [await offered(), await offered("--payments")],
    [[], [TOOL]],
  );
});
