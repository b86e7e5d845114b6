/** The MCP server that the command stands in front of. */

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { Variable } from "../environment.js";
import { codeOf, describe, Exit, Failure } from "../failure.js";

/** Not yet started. It gets this process's environment, less what would let it reach the gate. */
export function childTransport([command = "", ...args]: string[]): StdioClientTransport {
  const ours: string[] = Object.values(Variable);
  const inherited = Object.entries(process.env).filter(([name]) => !ours.includes(name.toUpperCase()));
  return new StdioClientTransport({
    command,
    args,
    env: Object.fromEntries(inherited) as Record<string, string>,
  });
}

/** Names the program alone, since its arguments may hold a secret. */
export function cannotStart([command]: string[], error: unknown): Failure {
  const why = codeOf(error) === "ENOENT" ? "there is no such program" : describe(error);
  return new Failure(Exit.Failed, `cannot start the MCP server "${command}": ${why}`);
}

/**
 * Closes the child's input, and signals it if it lingers. A signal to this process is passed on at
 * once, because the host's next step is SIGKILL, which would leave the child behind.
 */
export async function endChild(transport: StdioClientTransport, signalled: Promise<void>): Promise<void> {
  const { pid } = transport;
  const closed = transport.close();
  const isHurried = await Promise.race([closed.then(() => false), signalled.then(() => true)]);
  try {
    if (isHurried && pid !== null) process.kill(pid, "SIGTERM");
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
  await closed;
}
