/** Serves the payment tool over stdio. */

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { paymentTool } from "../../adapters/mcp.js";
import type { SBO3LKeeperHubToolOptions } from "../../lib/sbo3l/index.js";
import { describe, Exit, Failure } from "../failure.js";
import { warn } from "../terminal.js";
import { Lifetime } from "./lifetime.js";
import { OWN_INFO } from "./peer.js";

export async function servePayments(
  options: SBO3LKeeperHubToolOptions,
): Promise<void> {
  const { name, config, handler } = paymentTool(options);
  const lifetime = new Lifetime();
  const server = new McpServer(OWN_INFO);
  server.registerTool(name, config, (input, request) =>
    lifetime.track(handler(input, request)),
  );
  server.server.onerror = (error) =>
    warn(`warning: from the client: ${describe(error).slice(0, 200)}`);
  const broken = new Promise<string>((resolve) => {
    server.server.onclose = () =>
      resolve("the client's message could not be read");
  });
  await server.connect(new StdioServerTransport());

  const problem = await Promise.race([lifetime.over(), broken]);
  process.stdin.pause();
  // A payment is never cut short: its outcome would be unknown.
  await lifetime.idle();
  if (problem) throw new Failure(Exit.Failed, problem);
}
