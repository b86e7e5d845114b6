// The MCP server that the tests govern. It notes each call in the file named by its argument.

import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { UrlElicitationRequiredError } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const note = (entry) =>
  appendFileSync(process.argv[2], `${JSON.stringify(entry)}\n`);
const text = (answer) => ({ content: [{ type: "text", text: answer }] });
const server = new McpServer(
  { name: "workshop", version: "7" },
  { instructions: "Mind the saw." },
);

function define(name, config, run) {
  server.registerTool(
    name,
    { inputSchema: { amount: z.number().optional() }, ...config },
    (input, extra) => {
      note({ ran: name, ...input });
      return run(input, extra);
    },
  );
}

define(
  "pay",
  {
    description: "Pays an amount. Use with care.",
    annotations: { destructiveHint: true },
  },
  ({ amount }) => text(`paid ${amount}`),
);
define("wire", {}, ({ amount }) => text(`wired ${amount}`));
define("audit", { annotations: { readOnlyHint: true } }, () => text("audited"));
define("erase", { description: "Erases: all\u001b[2J # of it" }, () =>
  text("erased"),
);
define("fail", {}, () => ({ ...text("no funds"), isError: true }));
define("sign_in", {}, () => {
  throw new UrlElicitationRequiredError([
    {
      mode: "url",
      elicitationId: "1",
      message: "Sign in",
      url: "https://example.com",
    },
  ]);
});
define("signIn", {}, () => text("another tool, with much the same name"));
define("crash", {}, () => process.exit(3));
define("environment", {}, () => text(JSON.stringify(process.env)));
define("roots", {}, async () =>
  text((await server.server.listRoots()).roots[0].uri),
);
define("slow", {}, async (_, { _meta, sendNotification, signal }) => {
  await sendNotification({
    method: "notifications/progress",
    params: { progressToken: _meta.progressToken, progress: 1, total: 2 },
  });
  await once(signal, "abort");
  note({ cancelled: "slow" });
  return text("too late");
});
server.registerResource("plans", "file:///plans", {}, () => ({
  contents: [{ uri: "file:///plans", text: "secret" }],
}));

note({ pid: process.pid });
// Like many servers, it has work of its own that keeps it alive after its input ends.
if (process.argv[3] === "stubborn") setInterval(() => {}, 1_000);
await server.connect(new StdioServerTransport());
