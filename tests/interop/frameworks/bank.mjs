// An MCP server for the frameworks' own MCP clients. Its tool fails on 13, in one part, and on 14, in two.
import { InMemoryTransport, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const said = (...texts) => ({
  content: texts.map((text) => ({ type: "text", text })),
});

export function bankServer() {
  const server = new McpServer({ name: "bank", version: "1" });
  server.registerTool(
    "pay",
    { inputSchema: z.object({ amount: z.number() }) },
    ({ amount }) => {
      if (amount === 13) return { ...said("no funds"), isError: true };
      if (amount === 14)
        return { ...said("no funds", "try later"), isError: true };
      return said(`paid ${amount}`);
    },
  );
  return server;
}

/** A client's end of a connection to the bank, in memory. */
export async function bankTransport(t) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  const server = bankServer();
  await server.connect(far);
  t.after(() => server.close());
  return near;
}
