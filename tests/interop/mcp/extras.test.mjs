// What reaches a tool beside its arguments, through the gateway and through the adapter: `_meta`, and the host's answers.
import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createGate, verifyBundle } from "governed-tools";
import { governTool, governTools } from "governed-tools/mcp";
import { KEYS, USERS, withKey } from "../../support/command.mjs";
import { ON_CHAIN } from "../../support/gate.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import { askingServer } from "./asking-server.mjs";
import {
  mapped,
  POLICY,
  responseIn,
  serveGateway,
} from "./gateway-harness.mjs";
import { beside, connect } from "./harness.mjs";
import { saying, serveScript, textOf } from "./scripted-server.mjs";

const it = (name, body) => test(name, { timeout: 120_000 }, body);
const TOOLS = {
  ...mapped(["meta", "ask", "wait", "ask_later", "later"]),
  ask_beside: "read@1",
};
const ANSWER = { action: "accept", content: { to: "a stranger" } };
const RECORDED = { method: "elicitation/create", result: ANSWER };
const keeping = (skill, input) => ({
  ...POLICY,
  skills: { ...POLICY.skills, [skill]: { keep: { input } } },
});

function answeringHost(answer) {
  const client = new Client(
    { name: "host", version: "1" },
    { capabilities: { elicitation: { form: {} } } },
  );
  client.setRequestHandler(ElicitRequestSchema, answer);
  return client;
}

/** Each puts the asking server behind `gate`, connects `client`, and gives the session's id. */
const FRONTS = {
  async gateway(t, gate, client) {
    const config = JSON.stringify({ mcp: { agent: "bot", tools: TOOLS } });
    const folder = scratchFolder(t, tmpdir(), {
      "governed-tools.json": config,
    });
    const args = [
      "--url",
      await serveFetch(t, gate.fetch),
      "--",
      process.execPath,
      beside("asking-server.mjs"),
    ];
    return (
      await connect(t, folder, args, { ...withKey(KEYS.agent), client })
    ).sessionId();
  },
  async adapter(t, gate, client) {
    const { session } = await gate
      .client()
      .proxy.openSession({ label: "test" });
    const { server, tools } = askingServer();
    governTools(
      gate.client(),
      { sessionId: session.id, agentName: "bot" },
      tools,
      TOOLS,
    );
    const [near, far] = InMemoryTransport.createLinkedPair();
    await Promise.all([server.connect(far), client.connect(near)]);
    t.after(() => client.close());
    return session.id;
  },
};

const membersIn = async (client, sessionId, member) =>
  (await client.proxy.getSession(sessionId)).auditEvents.flatMap(
    ({ payload }) => payload[member] ?? [],
  );

async function governed(
  t,
  front,
  { policy = POLICY, answer = () => ANSWER } = {},
) {
  const [gate, client] = [
    createGate({ policy, users: USERS, keep: ON_CHAIN }),
    answeringHost(answer),
  ];
  const sessionId = await front(t, gate, client);
  return {
    say: async (name, _meta) =>
      (await client.callTool({ name, _meta })).content[0].text,
    recorded: (member) => membersIn(gate.client(), sessionId, member),
    exported: async () => gate.exportBundle(),
    async erase() {
      await gate.client().proxy.closeSession(sessionId);
      await gate.client().gate.erase({ sessionId }, "asked to");
    },
  };
}

for (const [name, front] of Object.entries(FRONTS)) {
  it(`_meta is recorded, off the chain and erasably: the ${name}`, async (t) => {
    const { say, recorded, exported, erase } = await governed(t, front);
    assert.equal(await say("meta", { progressToken: 1 }), "progressToken");
    assert.equal(
      await say("meta", { "com.example/token": "hunter2" }),
      "com.example/token",
    );
    assert.deepEqual(await recorded("meta"), [
      { "com.example/token": "hunter2" },
    ]);
    assert.ok(!(await exported()).includes("hunter2"));
    await erase();
    assert.deepEqual(await recorded("meta"), ["erased"]);
    assert.equal((await verifyBundle(await exported())).ok, true);
  });

  it(`a payment in _meta is denied on the chain, and kept nowhere: the ${name}`, async (t) => {
    const { say, recorded, exported } = await governed(t, front);
    const keys = [
      "x402/payment",
      "X402/Payment",
      "x402.payment",
      "org.paymentauth/credential",
    ];
    for (const key of keys)
      assert.match(
        await say("meta", { [key]: { signature: "0xsigned" } }),
        /denied \(ungoverned_payment\)/,
      );
    assert.equal(
      (await exported()).match(/"code":"ungoverned_payment"/g).length,
      keys.length,
    );
    assert.deepEqual(
      [await recorded("meta"), await recorded("output")],
      [[], []],
    );
  });

  it(`an answer is recorded as the skill keeps its arguments: the ${name}`, async (t) => {
    for (const [place, shown, isExported] of [
      ["chain", [RECORDED], true],
      ["private", [RECORDED], false],
      ["hash", [], false],
    ]) {
      const { say, recorded, exported, erase } = await governed(t, front, {
        policy: keeping("use@1", place),
      });
      assert.equal(await say("ask"), "accept");
      assert.deepEqual(
        [await recorded("answers"), (await exported()).includes("a stranger")],
        [shown, isExported],
      );
      if (place === "hash")
        assert.equal((await recorded("answersSha256")).length, 1);
      if (place !== "private") continue;
      await erase();
      assert.deepEqual(await recorded("answers"), ["erased"]);
    }
  });

  it(`an answer that cannot be recorded does not reach the tool: the ${name}`, async (t) => {
    const texts = ["x".repeat(300_000), "a\0b"];
    const answer = () => ({ action: "accept", content: { to: texts.shift() } });
    const { say, recorded } = await governed(t, front, { answer });
    assert.match(await say("ask"), /cannot be recorded: .*256 KiB/);
    assert.match(await say("ask"), /cannot be recorded: .*NUL/);
    assert.deepEqual(
      [await recorded("answers"), (await recorded("error")).length],
      [[], 2],
    );
  });
}

it("on stdio an answer goes on each open call, as privately as the most private of them", async (t) => {
  const { say, recorded, exported } = await governed(t, FRONTS.gateway, {
    policy: keeping("read@1", "private"),
  });
  assert.deepEqual(await Promise.all([say("ask_beside"), say("wait")]), [
    "accept",
    "waited",
  ]);
  const shared = (await recorded("answers")).map(({ skillRefs, result }) => [
    skillRefs.sort(),
    result,
  ]);
  assert.deepEqual(shared, Array(2).fill([["read@1", "use@1"], ANSWER]));
  assert.ok(!(await exported()).includes("a stranger"));
});

it("an answer that comes after its call has ended is not passed on", async (t) => {
  const answered = Promise.withResolvers();
  const { say } = await governed(t, FRONTS.gateway, {
    answer: () => answered.promise,
  });
  assert.equal(await say("ask_later"), "asked");
  answered.resolve(ANSWER);
  assert.match(await say("later"), /only during a tool call/);
});

const ASKS = {
  resultType: "input_required",
  inputRequests: {
    whom: { method: "elicitation/create", params: { message: "To whom?" } },
  },
};

it("between rounds a server gets only answers that it asked for, and the first round's _meta", async (t) => {
  const script = ({ method, params }) =>
    method === "tools/call" && !params.inputResponses ? ASKS : undefined;
  const server = await serveScript(t, script, { isModern: true });
  const gateway = await serveGateway(t, {
    servers: { asking: { url: server.url, tools: mapped(["work"]) } },
  });
  const round = (params) =>
    gateway.post("tools/call", { name: "work", ...params });
  const { requestState } = (
    await responseIn(round({ _meta: { tenant: "blue" } }))
  ).result;
  const inputResponses = { whom: ANSWER, unasked: ANSWER };
  assert.equal(
    await textOf(
      round({ requestState, inputResponses, _meta: { "x402/payment": {} } }),
    ),
    "done",
  );
  const { params } = server.callsSeen().at(-1);
  assert.deepEqual(
    [params.inputResponses, params._meta.tenant, params._meta["x402/payment"]],
    [{ whom: ANSWER }, "blue", undefined],
  );
  const [{ sessionId }] = await gateway.calls();
  const recorded = (member) =>
    membersIn(gateway.client(KEYS.admin), sessionId, member);
  assert.deepEqual(
    [await recorded("meta"), await recorded("answers")],
    [[{ tenant: "blue" }], [RECORDED]],
  );
});

it("the adapter records the answers of later rounds, which get the first round's _meta", async () => {
  const client = createGate({ policy: POLICY }).client();
  const { session } = await client.proxy.openSession({ label: "test" });
  const context = {
    sessionId: session.id,
    agentName: "bot",
    skillRef: "use@1",
  };
  const tool = governTool(client, context, (_, { mcpReq }) =>
    mcpReq.inputResponses ? saying(JSON.stringify(mcpReq._meta)) : ASKS,
  );
  await tool({}, { mcpReq: { _meta: { tenant: "blue" } } });
  const last = await tool(
    {},
    {
      mcpReq: {
        _meta: { "x402/payment": {} },
        inputResponses: { whom: ANSWER },
      },
    },
  );
  assert.deepEqual(last, saying('{"tenant":"blue"}'));
  assert.deepEqual(await membersIn(client, session.id, "answers"), [RECORDED]);
});
