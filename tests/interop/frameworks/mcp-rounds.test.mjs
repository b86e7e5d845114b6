// A tool that returns `inputRequired` is called again with the answer. All its rounds are one governed call.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";
import {
  Client,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import {
  acceptedContent,
  createMcpHandler,
  createRequestStateCodec,
  InMemoryTransport,
  inputRequired,
  McpServer,
} from "@modelcontextprotocol/server";
import { governTool } from "governed-tools/mcp";
import { z } from "zod";
import { text } from "./mcp-client.mjs";
import { openOffice } from "./office.mjs";

const inputSchema = z.object({ amount: z.number() });
const question = inputRequired.elicit({
  message: "Sure?",
  requestedSchema: { type: "object", properties: {} },
});

const TRANSPORTS = {
  // The handler makes a new server, and so a new governed tool, for each request.
  "2026-07-28 over HTTP": async (t, newServer) => {
    const handler = createMcpHandler(newServer);
    t.after(() => handler.close());
    const fetch = (url, init) => handler.fetch(new Request(url, init));
    const transport = new StreamableHTTPClientTransport(
      new URL("http://127.0.0.1/mcp"),
      { fetch },
    );
    return [transport, { versionNegotiation: { mode: { pin: "2026-07-28" } } }];
  },
  "an older protocol, where the server asks for the client": async (
    _t,
    newServer,
  ) => {
    const [near, far] = InMemoryTransport.createLinkedPair();
    await newServer().connect(far);
    return [near, {}];
  },
};

const codec = createRequestStateCodec({ key: "k".repeat(32) });
const STATES = {
  "no state": { mint: () => undefined },
  "a plain state": { mint: () => "asked" },
  "a verified state": {
    mint: () => codec.mint({ asked: true }),
    serverOptions: { requestState: { verify: codec.verify } },
  },
};

for (const [protocol, connect] of Object.entries(TRANSPORTS)) {
  for (const [state, { mint, serverOptions }] of Object.entries(STATES)) {
    test(`three rounds are one check, one approval and one record: ${protocol}, ${state}`, async (t) => {
      const office = await openOffice(t);
      async function wire({ amount }, { mcpReq: { inputResponses } }) {
        if (acceptedContent(inputResponses, "second"))
          return text(`wired ${amount}`);
        const key = acceptedContent(inputResponses, "first")
          ? "second"
          : "first";
        return inputRequired({
          inputRequests: { [key]: question },
          requestState: await mint(),
        });
      }
      const [transport, options] = await connect(t, () => {
        const server = new McpServer(
          { name: "bank", version: "1" },
          serverOptions,
        );
        governTool(
          office.client,
          office.skill("wire"),
          server.registerTool("wire", { inputSchema }, wire),
        );
        return server;
      });
      const client = new Client(
        { name: "test", version: "1" },
        { capabilities: { elicitation: { form: {} } }, ...options },
      );
      client.setRequestHandler("elicitation/create", () => ({
        action: "accept",
        content: {},
      }));
      await client.connect(transport);
      t.after(() => client.close());
      const call = async () =>
        (await client.callTool({ name: "wire", arguments: { amount: 900 } }))
          .content[0].text;

      assert.match(await call(), /approval_required/);
      await office.approve();
      assert.equal(await call(), "wired 900");
      assert.deepEqual(
        [await office.checked(), await office.records()],
        [[{ amount: 900 }], [{ output: text("wired 900") }]],
      );
      assert.match(await call(), /approval_required/);
    });
  }
}

const asking = inputRequired({ requestState: "asked" });
const request = (state, more) => ({
  mcpReq: { requestState: () => state },
  ...more,
});

/** An approved call that has asked its question. `finish` is the tool's second round. */
async function askedCall(t, finish = ({ amount }) => text(`wired ${amount}`)) {
  const office = await openOffice(t);
  const wire = governTool(
    office.client,
    office.skill("wire"),
    (input, { mcpReq }) => {
      if (mcpReq.requestState()) return finish(input);
      input.amount = "changed by the tool";
      return asking;
    },
  );
  await assert.rejects(wire({ amount: 900, to: "acme" }, request()), {
    code: "approval_required",
  });
  await office.approve();
  assert.equal(await wire({ amount: 900, to: "acme" }, request()), asking);
  const answer = (context = request("asked")) =>
    wire({ to: "acme", amount: 900 }, context);
  return { office, wire, answer };
}

test("the arguments cannot change between rounds", async (t) => {
  const { office, wire, answer } = await askedCall(t);
  await assert.rejects(wire({ amount: 901, to: "acme" }, request("asked")), {
    code: "invalid_input",
    message: /cannot change/,
  });
  assert.deepEqual(await answer(), text("wired 900"));
  assert.deepEqual(await office.records(), [{ output: text("wired 900") }]);
});

test("an answer that is sent twice runs once", async (t) => {
  const { answer } = await askedCall(t);
  const [first, second] = await Promise.allSettled([answer(), answer()]);
  assert.deepEqual(
    [first.value, second.reason.code],
    [text("wired 900"), "approval_required"],
  );
});

test("no other state, caller or tool continues a call", async (t) => {
  const { office, answer } = await askedCall(t);
  const otherTool = governTool(office.client, office.skill("wire"), () =>
    assert.fail("it ran"),
  );
  for (const attempt of [
    () => answer(request()),
    () => answer(request("made up")),
    () => answer(request("asked", { sessionId: "another" })),
    () =>
      answer(request("asked", { http: { authInfo: { clientId: "another" } } })),
    () => otherTool({ amount: 900, to: "acme" }, request("asked")),
  ]) {
    await assert.rejects(attempt, { code: "approval_required" });
  }
  assert.deepEqual(await answer(), text("wired 900"));
});

test("a later round's failure is the call's record, thrown or returned", async (t) => {
  const thrown = await askedCall(t, () =>
    Promise.reject(new Error("no funds")),
  );
  await assert.rejects(thrown.answer(), /no funds/);
  const returned = await askedCall(t, () => ({
    ...text("no funds"),
    isError: true,
  }));
  assert.equal((await returned.answer()).isError, true);
  for (const { office } of [thrown, returned])
    assert.deepEqual(await office.records(), [{ error: "no funds" }]);
});

test("a call ends after 32 rounds", async (t) => {
  const { office, answer } = await askedCall(t, () => asking);
  for (let round = 2; round <= 32; round++)
    assert.equal(await answer(), asking);
  await assert.rejects(answer(), /32 rounds/);
  assert.deepEqual(await office.records(), [
    { error: "the call did not finish in 32 rounds" },
  ]);
});

const UNANSWERED = {
  output: { stoppedEarly: true, last: { interrupted: true } },
};

test("a question with no answer in ten minutes is recorded, and a late answer is a new call", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { office, answer } = await askedCall(t);
  t.mock.timers.tick(600_000);
  t.mock.timers.reset();
  await assert.rejects(answer(), { code: "approval_required" });
  assert.deepEqual(await office.records(), [UNANSWERED]);
});

test("of more than 1,000 unanswered calls, the oldest is given up", async (t) => {
  const { office, answer } = await askedCall(t);
  const other = await openOffice(t);
  const lookup = governTool(other.client, other.skill("lookup"), () => asking);
  for (let amount = 0; amount < 1_000; amount++)
    await lookup({ amount }, request());
  await assert.rejects(answer(), { code: "approval_required" });
  assert.deepEqual(
    [await office.records(), await other.records()],
    [[UNANSWERED], []],
  );
});

test("once its session is closed, a waiting call is recorded and no answer runs it", async (t) => {
  const finish = t.mock.fn();
  const { office, answer } = await askedCall(t, finish);
  await office.client.proxy.closeSession(office.agent.sessionId);
  await assert.rejects(answer(), { code: "client_closed" });
  assert.deepEqual(
    [finish.mock.callCount(), await office.records()],
    [0, [UNANSWERED]],
  );
});

test("a round that is running when its client closes still gives its result, and is recorded with it", async (t) => {
  const [begun, finish] = [Promise.withResolvers(), Promise.withResolvers()];
  const { office, answer } = await askedCall(t, () => {
    begun.resolve();
    return finish.promise;
  });
  const answering = answer();
  await begun.promise;
  const closing = office.client.close();
  finish.resolve(text("wired"));
  assert.deepEqual(await answering, text("wired"));
  await closing;
  assert.deepEqual(await office.records(), [{ output: text("wired") }]);
});

test("a round runs in the async context of its own request", async (t) => {
  const user = new AsyncLocalStorage();
  const { answer } = await user.run("first", () =>
    askedCall(t, () => text(user.getStore())),
  );
  assert.deepEqual(await user.run("second", answer), text("second"));
});
