// An MCP client in memory, which stands in for the model of an MCP server's host.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";

export const text = (answer) => ({ content: [{ type: "text", text: answer }] });

export async function connect(server) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client({ name: "test", version: "1" });
  await Promise.all([server.connect(far), client.connect(near)]);
  return client;
}

/** Makes the calls in turn, and gives the text of each result. */
export async function callEach(server, calls, signal) {
  const client = await connect(server);
  const read = [];
  for (const [name, input] of calls) {
    read.push(
      (await client.callTool({ name, arguments: input }, undefined, { signal }))
        .content[0].text,
    );
  }
  await client.close();
  return read;
}
