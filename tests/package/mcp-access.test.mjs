// Who gets in at /mcp, and whose session their calls are made in.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { signingKey } from "../fixtures/format-1/options.mjs";
import {
  gateWorkspace,
  KEYS,
  POLICY,
  sha256,
  USERS,
} from "../support/command.mjs";
import { refusedWith } from "../support/gate.mjs";
import { callUnmapped, MCP } from "../support/mcp-endpoint.mjs";

const AGENT = "agent@example.com";
const READ = { agentName: "bot", skillRef: "read@1" };
const ONLY_THE_GATEWAY = refusedWith(403, /only the MCP gateway/);

/** Makes a call at /mcp, and gives the session that it was decided in. */
async function sessionOfCall(server, key) {
  assert.match(await (await callUnmapped(server.url, key)).text(), /unmapped/);
  const admin = server.client(KEYS.admin);
  const [{ sessionId }] = (await admin.gate.calls()).items;
  return (await admin.proxy.getSession(sessionId)).session;
}

/** Opens a session as a program does that embeds a gate on the workspace's database. */
async function openInProcess(space, input) {
  const db = new DatabaseSync(space.path("gate.db"));
  const gate = createGate({
    store: sqliteStore(db),
    signingKey: space.read("key.pem"),
  });
  const opened = await gate.client().proxy.openSession(input);
  gate.close();
  db.close();
  return opened;
}

test("a key that may not act as the agent, or a page of another origin, is kept out", async (t) => {
  const users = [
    ...USERS,
    {
      email: "other@example.com",
      agents: ["other"],
      apiKeySha256: sha256("mk_other"),
    },
  ];
  const policy = {
    ...POLICY,
    agents: { ...POLICY.agents, other: { role: "clerk" } },
  };
  const { url } = await gateWorkspace(t, { mcp: MCP, users, policy }).serve();
  for (const [key, headers, message] of [
    [KEYS.approver, {}, "this key may not act as bot"],
    ["mk_other", {}, "this key may not act as bot"],
    [
      KEYS.agent,
      { origin: "https://app.example.com" },
      "this origin is not in serve.allowedOrigins",
    ],
  ]) {
    const response = await callUnmapped(url, key, headers);
    assert.equal(response.status, 403);
    assert.deepEqual(await response.json(), {
      jsonrpc: "2.0",
      id: null,
      error: { code: -32600, message },
    });
  }
  const wrongKey = await callUnmapped(url, "mk_wrong");
  assert.deepEqual(
    [wrongKey.status, wrongKey.headers.get("www-authenticate")],
    [401, "Bearer"],
  );
  assert.equal(
    (await callUnmapped(url, KEYS.agent, { origin: url })).status,
    200,
  );
});

test("a user's key only reads the session that the gateway keeps for it", async (t) => {
  const server = await gateWorkspace(t, { mcp: MCP }).serve();
  const { id } = await sessionOfCall(server);
  assert.equal((await sessionOfCall(server)).id, id);
  const { proxy } = server.client(KEYS.agent);
  const { checkId } = await server.client(KEYS.admin).proxy.check(id, READ);
  await assert.rejects(
    proxy.record(id, { checkId, output: "made up" }),
    ONLY_THE_GATEWAY,
  );
  await assert.rejects(proxy.check(id, READ), ONLY_THE_GATEWAY);
  await assert.rejects(proxy.closeSession(id), ONLY_THE_GATEWAY);
  assert.equal((await proxy.getSession(id)).session.id, id);
});

test("a session that only looks like the gateway's is an ordinary one, and neither is given the other's", async (t) => {
  const space = gateWorkspace(t, { mcp: MCP });
  const lookalike = {
    label: `mcp: bot for ${AGENT}`,
    externalRef: `mcp:bot:${AGENT}`,
    context: { user: AGENT },
    sharedWith: [AGENT],
    reuse: true,
  };
  const { session: ordinary } = await openInProcess(space, lookalike);
  const server = await space.serve();
  assert.equal(
    (await server.client(KEYS.agent).proxy.check(ordinary.id, READ)).allowed,
    true,
  );
  assert.notEqual((await sessionOfCall(server)).id, ordinary.id);
  await server.stop();
  assert.equal((await openInProcess(space, lookalike)).session.id, ordinary.id);
});

test("users whose emails differ only in the case of a letter outside ASCII are two users", async (t) => {
  const emails = ["Émile@example.com", "émile@example.com"];
  const twins = emails.map((email, index) => ({
    email,
    apiKeySha256: sha256(`mk_twin_${index}`),
  }));
  const server = await gateWorkspace(t, {
    mcp: MCP,
    users: [...USERS, ...twins],
  }).serve();
  for (const [index, email] of emails.entries()) {
    assert.deepEqual(
      (await sessionOfCall(server, `mk_twin_${index}`)).context,
      { user: email },
    );
  }
});

for (const name of ["whole", "rolled-over"]) {
  test(`the sessions of store format 2 are found again, each by whoever opened it: ${name}`, async (t) => {
    const space = gateWorkspace(t, { mcp: MCP });
    space.write("key.pem", signingKey);
    copyFileSync(
      new URL(`../fixtures/gateway-sessions/${name}.sqlite`, import.meta.url),
      space.path("gate.db"),
    );
    const server = await space.serve();
    const { items } = await server.client(KEYS.admin).gate.sessions();
    const [ticket, gateways] = items.map(({ session }) => session);
    assert.deepEqual(
      [ticket.external_ref, gateways.external_ref],
      ["mcp:ticket-7", `mcp:bot:${AGENT}`],
    );

    assert.equal((await sessionOfCall(server)).id, gateways.id);
    const { proxy } = server.client(KEYS.agent);
    await assert.rejects(proxy.check(gateways.id, READ), ONLY_THE_GATEWAY);
    assert.equal((await proxy.check(ticket.id, READ)).allowed, true);
    await server.stop();
    const again = await openInProcess(space, {
      label: "Ticket 7",
      externalRef: "mcp:ticket-7",
      reuse: true,
    });
    assert.equal(again.session.id, ticket.id);
  });
}
