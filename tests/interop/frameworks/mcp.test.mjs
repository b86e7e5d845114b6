import assert from "node:assert/strict";
import { test } from "node:test";
import { McpServer as ServerV1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { McpServer as ServerV2 } from "@modelcontextprotocol/server";
import * as adapter from "governed-tools/mcp";
import { z } from "zod";
import { testContract } from "./contract.mjs";
import { callEach, connect, text } from "./mcp-client.mjs";
import { openOffice, SKILLS } from "./office.mjs";

const inputSchema = z.object({ amount: z.number() });
const VERSIONS = [
  {
    label: "MCP v1",
    Server: ServerV1,
    request: (extra) => ({ ...extra, notify: extra.sendNotification }),
  },
  { label: "MCP v2", Server: ServerV2, request: ({ mcpReq }) => mcpReq },
];

for (const { label, Server, request } of VERSIONS) {
  const newServer = () => new Server({ name: "office", version: "1" });

  testContract(label, {
    adapter,
    define: (_name, run) => async (input, extra) =>
      text(await run(input, request(extra).signal)),
    converse(tools, calls, signal) {
      const server = newServer();
      for (const [name, tool] of Object.entries(tools)) {
        server.registerTool(
          name,
          tool.config ?? { inputSchema },
          tool.handler ?? tool,
        );
      }
      return callEach(server, calls, signal);
    },
    recorded: text,
  });

  test(`${label}: registered tools are governed in place, and their listing is unchanged`, async (t) => {
    const office = await openOffice(t);
    const server = newServer();
    const config = {
      title: "Pay",
      inputSchema,
      outputSchema: inputSchema,
      annotations: { destructiveHint: true },
    };
    const answer = ({ amount }) =>
      amount === 13
        ? { ...text("unlucky"), isError: true }
        : { ...text("paid"), structuredContent: { amount } };
    const pay = server.registerTool("pay", config, answer);
    const client = await connect(server);
    const before = await client.listTools();
    const call = (amount) =>
      client.callTool({ name: "pay", arguments: { amount } });

    assert.throws(
      () =>
        adapter.governTools(
          office.client,
          office.agent,
          { pay, other: answer },
          SKILLS,
        ),
      {
        code: "unmapped_tool",
      },
    );
    assert.equal(pay.handler, answer);
    adapter.governTools(office.client, office.agent, { pay }, SKILLS);

    assert.deepEqual(await client.listTools(), before);
    assert.deepEqual(await call(5), answer({ amount: 5 }));
    assert.deepEqual(await call(13), answer({ amount: 13 }));
    assert.equal((await call(500)).isError, true);
    assert.deepEqual(await office.records(), [
      { output: answer({ amount: 5 }) },
      { error: "unlucky" },
    ]);
  });

  test(`${label}: a tool with no input schema gets its context alone, and reports progress`, async (t) => {
    const office = await openOffice(t);
    const server = newServer();
    const lookup = async (...given) => {
      const { _meta, notify } = request(given[0]);
      await notify({
        method: "notifications/progress",
        params: { progressToken: _meta.progressToken, progress: 1 },
      });
      return text(`${given.length} argument`);
    };
    server.registerTool(
      "lookup",
      {},
      adapter.governTool(office.client, office.skill("lookup"), lookup),
    );
    const onprogress = t.mock.fn();
    const result = await (await connect(server)).callTool(
      { name: "lookup" },
      undefined,
      { onprogress },
    );
    assert.deepEqual(
      [result, onprogress.mock.callCount()],
      [text("1 argument"), 1],
    );
    assert.deepEqual(
      [await office.checked(), await office.records()],
      [[{}], [{ output: result }]],
    );
  });

  test(`${label}: a callback that replaces a governed one is governed, once`, async (t) => {
    const office = await openOffice(t);
    const server = newServer();
    const pay = server.registerTool("pay", { inputSchema }, () => text("old"));
    adapter.governTool(office.client, office.skill("pay"), pay);
    const client = await connect(server);
    const call = async (amount) =>
      (await client.callTool({ name: "pay", arguments: { amount } })).content[0]
        .text;
    pay.update({ callback: () => text("new") });
    pay.disable();
    pay.enable();
    assert.match(await call(500), /limit_amount/);
    assert.equal(await call(1), "new");
    pay.update({
      callback: adapter.governTool(office.client, office.skill("pay"), () =>
        text("newer"),
      ),
    });
    assert.equal(await call(2), "newer");
    assert.deepEqual(await office.checked(), [{ amount: 1 }, { amount: 2 }]);
  });
}
