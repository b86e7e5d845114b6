/** Runs the proxy from start to end: the session, the child and their closing. */

import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ApiError, type Client } from "../../lib/index.js";
import { describe, Exit, Failure } from "../failure.js";
import { warn } from "../terminal.js";
import { cannotStart, childTransport, endChild } from "./child.js";
import { Lifetime } from "./lifetime.js";
import { McpProxy } from "./proxy.js";
import type { McpSettings } from "./settings.js";

export interface SessionChoice {
  /** A session to continue, which stays open. */
  session?: string | undefined;
  "keep-session"?: boolean | undefined;
}

async function requireOpen(client: Client, id: string): Promise<string> {
  const { session } = await client.proxy.getSession(id).catch((error) => {
    const isUnknown = error instanceof ApiError && [400, 404].includes(error.status);
    throw isUnknown ? new Failure(Exit.Failed, `there is no session ${id}`) : error;
  });
  if (session.status === "open") return id;
  throw new Failure(Exit.Failed, `session ${id} is closed; --keep-session opens one that can be continued`);
}

async function relay(
  client: Client,
  sessionId: string,
  settings: McpSettings,
  program: string[],
  lifetime: Lifetime,
) {
  const [toClient, toServer] = [new StdioServerTransport(), childTransport(program)];
  const proxy = new McpProxy({ client, sessionId, settings, lifetime, toClient, toServer });
  const broken = new Promise<string>((resolve) => {
    toServer.onclose = () => resolve("the MCP server exited");
    toClient.onclose = () => resolve("the client's message could not be read");
  });
  await toServer.start().catch((error) => {
    throw cannotStart(program, error);
  });
  toServer.onerror = (error) => warn(`warning: from the MCP server: ${describe(error).slice(0, 200)}`);
  toClient.onerror = (error) => warn(`warning: from the client: ${describe(error).slice(0, 200)}`);
  await toClient.start();

  const problem = await Promise.race([lifetime.over(), broken]);
  proxy.abandon(problem ?? "governed-tools was stopped");
  await lifetime.idle();
  await toClient.close();
  return { problem, childClosed: endChild(toServer, lifetime.signalled) };
}

export async function serveProxy(
  client: Client,
  settings: McpSettings,
  program: string[],
  choice: SessionChoice,
): Promise<void> {
  const lifetime = new Lifetime();
  const sessionId =
    choice.session === undefined
      ? (await client.proxy.openSession({ label: `mcp: ${settings.agentName}` })).session.id
      : await requireOpen(client, choice.session);
  const staysOpen = choice.session !== undefined || choice["keep-session"];
  warn(`Governing as ${settings.agentName} in session ${sessionId}`);
  const finish = async () => {
    await (staysOpen ? client.flush() : client.proxy.closeSession(sessionId));
  };
  const { problem, childClosed } = await relay(client, sessionId, settings, program, lifetime).catch(
    async (error) => {
      await finish();
      throw error;
    },
  );
  // The session does not wait for the child, as clients kill a server that is slow to leave.
  await finish().finally(() => childClosed);
  if (problem) throw new Failure(Exit.Failed, problem);
}
