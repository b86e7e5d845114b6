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
