import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import {
  ErrorCode,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { createGate } from "governed-tools";
import { node } from "../../../scripts/tools.mjs";
import { gateWorkspace, sha256 } from "../../support/command.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import {
  configured,
  connect,
  isRunning,
  noted,
  runCommand,
  until,
  WORKSHOP,
} from "./harness.mjs";

const it = (name, body) => test(name, { timeout: 120_000 }, body);

const CHORES = ["fail", "sign_in", "crash", "environment", "roots", "slow"];
const tools = {
  pay: "pay@1",
  wire: "wire@1",
  audit: "audit@1",
  ...Object.fromEntries(CHORES.map((name) => [name, "chore@1"])),
};
const mcp = { agent: "bot", tools };
const notify = [{ urlEnv: "HOOK_URL", secretEnv: "HOOK_SECRET" }];
const policy = {
  skills: {
    "pay@1": {},
    "audit@1": {},
    "chore@1": {},
    "wire@1": { riskTier: "high", approval: {} },
  },
  roles: {
    clerk: {
      grants: ["pay@1", "wire@1", "chore@1"],
      limits: {
        skills: {
          "pay@1": {
            quotas: [
              { key: "spend", field: "amount", max: 100, window: "lifetime" },
            ],
          },
        },
      },
    },
    auditor: { grants: ["audit@1"] },
  },
  agents: { bot: { role: "clerk" }, checker: { role: "auditor" } },
  conflicts: [{ roles: ["clerk", "auditor"] }],
};
const [AGENT_KEY, APPROVER_KEY] = ["agent-key", "approver-key"];
const users = [
  {
    email: "agent@example.com",
    agents: ["bot"],
    apiKeySha256: sha256(AGENT_KEY),
  },
  {
    email: "approver@example.com",
    approver: true,
    apiKeySha256: sha256(APPROVER_KEY),
  },
];

/** A gate served over HTTP, and a folder whose config has no policy. */
async function remoteGate(t, settings) {
  const gate = createGate({ policy, users });
  const url = await serveFetch(t, gate.fetch);
  const folder = scratchFolder(t, tmpdir(), {
    "governed-tools.json": JSON.stringify({
      mcp: { ...mcp, ...settings },
      notify,
    }),
  });
  return {
    gate,
    folder,
    args: ["--url", url],
    env: {
      GOVERNED_TOOLS_API_KEY: AGENT_KEY,
      WORKSHOP_TOKEN: "its own",
      HOOK_URL: "hush",
      HOOK_SECRET: "hush",
    },
  };
}

async function governedWorkshop(
  t,
  { settings, client, program = WORKSHOP } = {},
) {
  const { gate, folder, args, env } = await remoteGate(t, settings);
  const host = await connect(t, folder, [...args, ...program], { env, client });
  const detail = async () =>
    gate.client().proxy.getSession(await host.sessionId());
  const records = async () =>
    (await detail()).auditEvents
      .filter(({ event_type }) => event_type === "proxy.result.recorded")
      .map(({ payload }) => payload.error?.message ?? payload.output);
  return {
    ...host,
    gate,
    folder,
    records,
    status: async () => (await detail()).session.status,
  };
}

it("only mapped tools are listed, as the server describes them", async (t) => {
  const { client } = await governedWorkshop(t);
  const listed = (await client.listTools()).tools;
  assert.deepEqual(
    listed.map(({ name }) => name).sort(),
    Object.keys(tools).sort(),
  );
  assert.deepEqual(
    [listed[0].description, listed[0].annotations],
    ["Pays an amount. Use with care.", { destructiveHint: true }],
  );
  assert.deepEqual(
    [client.getServerVersion().name, client.getInstructions()],
    ["workshop", "Mind the saw."],
  );
});

it("an allowed call runs and is recorded; a denied or unmapped one never reaches the server", async (t) => {
  const { client, say, folder, records } = await governedWorkshop(t);
  assert.equal(await say("pay", { amount: 60 }), "paid 60");
  assert.match(
    await say("pay", { amount: 60 }),
    /^governance denied \(limit_quota\): .*spend/,
  );
  assert.match(await say("audit"), /skill_not_granted/);
  for (const name of ["erase", "constructor"]) {
    const { isError, content } = await client.callTool({ name });
    assert.deepEqual(
      [isError, content[0].text],
      [
        true,
        `governance denied (unmapped_tool): tool "${name}" is not mapped to a skill`,
      ],
    );
  }
  assert.deepEqual(noted(folder, "ran"), ["pay"]);
  assert.deepEqual(await records(), [
    { content: [{ type: "text", text: "paid 60" }] },
  ]);
});

it("the server's failures reach the client unchanged, and are recorded as errors", async (t) => {
  const { client, records } = await governedWorkshop(t);
  assert.deepEqual(await client.callTool({ name: "fail" }), {
    content: [{ type: "text", text: "no funds" }],
    isError: true,
  });
  await assert.rejects(
    client.callTool({ name: "sign_in" }),
    ({ code, data }) =>
      code === ErrorCode.UrlElicitationRequired &&
      data.elicitations.length === 1,
  );
  const [returned, thrown] = await records();
  assert.equal(returned, "no funds");
  assert.match(thrown, /URL elicitation required/);
});

it("resources are not served, and the server's own requests reach the client", async (t) => {
  const client = new Client(
    { name: "host", version: "1" },
    { capabilities: { roots: {} } },
  );
  client.setRequestHandler(ListRootsRequestSchema, () => ({
    roots: [{ uri: "file:///work" }],
  }));
  const { say } = await governedWorkshop(t, { client });
  assert.deepEqual(Object.keys(client.getServerCapabilities()), ["tools"]);
  await assert.rejects(client.readResource({ uri: "file:///plans" }), {
    code: ErrorCode.MethodNotFound,
  });
  assert.equal(await say("roots"), "file:///work");
});

it("the server inherits the environment, but not the gate's secrets", async (t) => {
  const { say } = await governedWorkshop(t);
  const environment = await say("environment");
  assert.equal(JSON.parse(environment).WORKSHOP_TOKEN, "its own");
  assert.ok(!environment.includes(AGENT_KEY));
  assert.doesNotMatch(environment, /HOOK_(URL|SECRET)/);
});

it("progress reaches the client, and cancellation the server", async (t) => {
  const { client, folder, records, say } = await governedWorkshop(t);
  const stop = new AbortController();
  const onprogress = t.mock.fn(() => stop.abort());
  await assert.rejects(
    client.callTool({ name: "slow" }, undefined, {
      signal: stop.signal,
      onprogress,
    }),
  );
  assert.deepEqual(onprogress.mock.calls[0].arguments, [
    { progress: 1, total: 2 },
  ]);
  await until(
    async () =>
      noted(folder, "cancelled").length > 0 && (await records()).length > 0,
  );
  assert.equal(await say("pay", { amount: 1 }), "paid 1");
  const [cancelled, ...later] = await records();
  assert.match(
    cancelled,
    /^the client cancelled the call; .*may have done the work/,
  );
  assert.equal(later.length, 1);
});

it("a call waits for its approval, and a cancelled wait runs nothing", async (t) => {
  const { client, gate, say, folder } = await governedWorkshop(t, {
    settings: { approvalWaitMs: 600_000 },
  });
  const { approvals } = gate.client({ as: "approver@example.com" });
  const pending = () =>
    until(async () => (await approvals.list()).approvals[0]);

  const stop = new AbortController();
  const dropped = client.callTool(
    { name: "wire", arguments: { amount: 1 } },
    undefined,
    {
      signal: stop.signal,
    },
  );
  const first = await pending();
  stop.abort();
  await assert.rejects(dropped);
  await client.ping();
  await approvals.decide(first.id, "approved");

  const waiting = say("wire", { amount: 2 });
  await approvals.decide((await pending()).id, "approved");
  assert.equal(await waiting, "wired 2");
  await client.close();
  assert.deepEqual(noted(folder, "amount"), [2]);
});

it("when the client leaves, the session is closed and even a stubborn child ends", async (t) => {
  const { client, exited, folder, status } = await governedWorkshop(t, {
    program: [...WORKSHOP, "stubborn"],
  });
  assert.equal(await status(), "open");
  await client.close();
  await exited;
  assert.equal(await status(), "closed");
  assert.equal(isRunning(noted(folder, "pid")[0]), false);
});

it("a host that leaves in the middle of a call leaves no child behind", async (t) => {
  const program = [...WORKSHOP, "stubborn"];
  const { client, exited, folder, records, status } = await governedWorkshop(
    t,
    { program },
  );
  await Promise.allSettled([
    client.callTool({ name: "slow" }, undefined, {
      onprogress: () => client.close(),
    }),
  ]);
  await exited;
  assert.match((await records())[0], /may have done the work/);
  assert.equal(await status(), "closed");
  assert.equal(isRunning(noted(folder, "pid")[0]), false);
});

it("it runs on Node 20, in memory", async (t) => {
  const { say } = await connect(
    t,
    configured(t, { policy, mcp }),
    ["--memory", ...WORKSHOP],
    {
      command: node(20),
    },
  );
  assert.equal(await say("pay", { amount: 1 }), "paid 1");
});

it("on SIGTERM the call under way is recorded, and the session and the child are closed", async (t) => {
  const { client, pid, exited, folder, records, status } =
    await governedWorkshop(t);
  const result = await client.callTool({ name: "slow" }, undefined, {
    onprogress: () => process.kill(pid, "SIGTERM"),
  });
  await exited;
  assert.deepEqual(await records(), [result.content[0].text]);
  assert.match(result.content[0].text, /was stopped/);
  assert.equal(await status(), "closed");
  assert.equal(isRunning(noted(folder, "pid")[0]), false);
});

it("when the server dies, its call is recorded as an error and the session stays open", async (t) => {
  const { say, records, status, stderr } = await governedWorkshop(t);
  assert.match(await say("crash"), /the MCP server exited/);
  assert.equal(await say("pay", { amount: 1 }), "paid 1");
  assert.match((await records())[0], /the MCP server exited/);
  assert.equal(await status(), "open");
  assert.match(
    stderr(),
    /is down, and will be tried again: the MCP server exited/,
  );
});

it("a gate that cannot be reached runs nothing", async (t) => {
  const { gate, say, folder } = await governedWorkshop(t);
  await gate.close();
  assert.notEqual(await say("pay", { amount: 1 }), "paid 1");
  assert.deepEqual(noted(folder, "ran"), []);
});

it("malformed messages run nothing, and requests sent before the end of input are answered", async (t) => {
  const { folder, args, env } = await remoteGate(t);
  const call = (id, params) =>
    JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
  const lines = [
    "not json",
    call(undefined, { name: "erase" }),
    call(1, { name: "pay", arguments: [5] }),
    call(2, {}),
    call(3, { name: "pay", arguments: { amount: 3 } }),
    call(3, { name: "pay", arguments: { amount: 4 } }),
  ];
  const { status, stdout } = await runCommand(
    folder,
    ["mcp", ...args, ...WORKSHOP],
    {
      env,
      input: `${lines.join("\r\n")}\r\n`,
    },
  );
  const answers = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    answers
      .map(
        ({ id, error, result }) =>
          `${id} ${error?.code ?? result.content[0].text}`,
      )
      .sort(),
    ["1 -32602", "2 -32602", "3 -32600", "3 paid 3"],
  );
  assert.deepEqual([status, noted(folder, "ran")], [0, ["pay"]]);
});

it("at the end of input, an allowed call still runs, and one that waits for a person is ended", async (t) => {
  const folder = configured(t, {
    policy,
    users,
    mcp: { ...mcp, approvalWaitMs: 600_000 },
  });
  const call = (name, id) =>
    `${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: { amount: 3 } } })}\n`;
  const { stdout } = await runCommand(folder, ["mcp", ...WORKSHOP], {
    input: ["pay", "wire"].map(call).join(""),
  });
  const answers = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).result.content[0].text);
  assert.deepEqual(answers.sort(), ["paid 3", "the client has left"]);
  assert.deepEqual(noted(folder, "ran"), ["pay"]);
});

it("a quota outlives a restart with a database, and only --memory forgets it", async (t) => {
  const folder = configured(t, { policy, mcp });
  const payOnce = async (...flags) => {
    const { client, say } = await connect(t, folder, [...flags, ...WORKSHOP]);
    return say("pay", { amount: 60 }).finally(() => client.close());
  };
  assert.equal(await payOnce(), "paid 60");
  assert.match(await payOnce(), /limit_quota/);
  assert.equal(await payOnce("--memory"), "paid 60");
});

it("--session continues a session, with its duties", async (t) => {
  const folder = configured(t, { policy, mcp });
  const first = await connect(t, folder, ["--keep-session", ...WORKSHOP]);
  await first.say("pay", { amount: 1 });
  await first.client.close();

  const file = join(folder, "governed-tools.json");
  writeFileSync(
    file,
    readFileSync(file, "utf8").replace('"agent":"bot"', '"agent":"checker"'),
  );
  for (let restarts = 0; restarts < 2; restarts++) {
    const continued = await connect(t, folder, [
      "--session",
      await first.sessionId(),
      ...WORKSHOP,
    ]);
    assert.match(await continued.say("audit"), /sod_violation/);
    await continued.client.close();
  }

  const fresh = await connect(t, folder, WORKSHOP);
  assert.equal(await fresh.say("audit"), "audited");
  await fresh.client.close();
  const closed = await runCommand(folder, [
    "mcp",
    "--session",
    await fresh.sessionId(),
    ...WORKSHOP,
  ]);
  assert.equal(closed.status, 1);
  assert.match(closed.stderr, /is closed; --keep-session/);
});

it("an approval given with the approvals command lets the same call run once", async (t) => {
  const folder = configured(t, { policy, users, mcp });
  const { say } = await connect(t, folder, WORKSHOP);
  assert.match(await say("wire", { amount: 9 }), /approval_required/);
  const approver = { env: { GOVERNED_TOOLS_API_KEY: APPROVER_KEY } };
  const [id] = /[0-9a-f-]{36}/.exec(
    (await runCommand(folder, ["approvals", "list"], approver)).stdout,
  );
  assert.equal(
    (await runCommand(folder, ["approvals", "approve", id], approver)).status,
    0,
  );
  assert.equal(await say("wire", { amount: 9 }), "wired 9");
  assert.match(await say("wire", { amount: 9 }), /approval_required/);
});

it("with no users of its own, it shares a database with serve and honours the votes cast there", async (t) => {
  const space = gateWorkspace(t, { policy, users });
  space.write("mcp.json", {
    database: "gate.db",
    signingKeyFile: "key.pem",
    policy,
    mcp,
  });
  const server = await space.serve();
  const { say, client } = await connect(t, space.path("."), [
    "--config",
    "mcp.json",
    ...WORKSHOP,
  ]);
  assert.match(await say("wire", { amount: 9 }), /approval_required/);
  const { approvals } = server.client(APPROVER_KEY);
  await approvals.decide((await approvals.list()).approvals[0].id, "approved");
  assert.equal(await say("wire", { amount: 9 }), "wired 9");
  await client.close();

  const { events } = JSON.parse((await space.run(["export"])).stdout);
  assert.equal(
    events.filter(({ event_type }) => event_type === "users.configured").length,
    1,
  );
});

const REFUSALS = [
  [
    "no database",
    { database: undefined },
    WORKSHOP,
    2,
    /database: is required.*--memory/,
  ],
  ["no mcp section", { mcp: undefined }, WORKSHOP, 2, /mcp: is required/],
  ["no tools", { mcp: { agent: "bot" } }, WORKSHOP, 2, /mcp\.tools: must map/],
  [
    "a bad skill",
    { mcp: { agent: "bot", tools: { pay: "pay" } } },
    WORKSHOP,
    2,
    /json:1:\d+: mcp\.tools\.pay: must be a skill/,
  ],
  [
    "a session in memory",
    {},
    ["--memory", "--session", "x", ...WORKSHOP],
    2,
    /--session cannot go with --memory/,
  ],
  ["no program", {}, ["--"], 2, /a COMMAND must follow --/],
  [
    "an unknown session",
    {},
    ["--session", "x", ...WORKSHOP],
    1,
    /there is no session x/,
  ],
  [
    "a missing program",
    {},
    ["--", "./absent"],
    1,
    /cannot start the MCP server "\.\/absent": there is no such program/,
  ],
];

for (const [problem, changes, args, expected, message] of REFUSALS) {
  it(`${problem} is refused with its cause`, async (t) => {
    const { status, stdout, stderr } = await runCommand(
      configured(t, { policy, mcp, ...changes }),
      ["mcp", ...args],
    );
    assert.match(stderr, message);
    assert.deepEqual([status, stdout], [expected, ""]);
  });
}

it("init drafts a policy from the server's tools, and grants none", async (t) => {
  const folder = scratchFolder(t, tmpdir());
  assert.equal((await runCommand(folder, ["init", ...WORKSHOP])).status, 0);
  assert.equal((await runCommand(folder, ["policy", "check"])).status, 0);
  const file = join(folder, "governed-tools.yaml");
  const draft = readFileSync(file, "utf8");
  assert.match(draft, /"sign_in": "sign-in@1"\n\s+"signIn": "sign-in-2@1"/);
  assert.match(draft, /description: "Pays an amount\."\n/);
  assert.ok(!draft.includes("\u001b"));

  const ungranted = await connect(t, folder, WORKSHOP);
  const listed = (await ungranted.client.listTools()).tools;
  assert.equal(listed.length, 11);
  for (const { name } of listed)
    assert.match(await ungranted.say(name), /skill_not_granted/);
  await ungranted.client.close();

  writeFileSync(file, draft.replace("grants: []", "grants: [audit@1]"));
  assert.equal(
    await (await connect(t, folder, WORKSHOP)).say("audit"),
    "audited",
  );
  assert.deepEqual(noted(folder, "ran"), ["audit"]);
});

it("init writes nothing if the server does not start", async (t) => {
  const folder = scratchFolder(t, tmpdir());
  const { status, stderr } = await runCommand(folder, [
    "init",
    "--",
    process.execPath,
    "--eval",
    "",
  ]);
  assert.match(stderr, /cannot start the MCP server/);
  assert.deepEqual([status, readdirSync(folder)], [1, []]);
});
