// Learns whether an MCP tool of the OpenAI Agents SDK answered with `isError`. The SDK drops that flag on
// the way from its server object to the tool's result, and a tool does not say which server it has. So the
// SDK's server classes are watched. What they are given and what they return stays the same.
import {
  MCPServerSSE,
  MCPServerStdio,
  MCPServerStreamableHttp,
} from "@openai/agents";
import { reportedError } from "./mcp-results.js";
import type { Recorded } from "./shared.js";

/**
 * The errors are keyed by the call's arguments. The server gets the very object
 * that was checked, and each call has its own.
 */
const errors = new WeakMap<object, Recorded>();
let watching = false;

export function watchMcpServers(): void {
  if (watching) return;
  watching = true;
  for (const { prototype } of [
    MCPServerStdio,
    MCPServerStreamableHttp,
    MCPServerSSE,
  ]) {
    const { callToolResult } = prototype;
    prototype.callToolResult = async function (name, input, ...rest) {
      const result = await callToolResult.call(this, name, input, ...rest);
      const error = reportedError(result);
      if (error && typeof input === "object" && input !== null)
        errors.set(input, error);
      return result;
    };
  }
}

/** A result of several parts keeps the flag, whichever class its server has. */
export function mcpErrorOf(
  checked: unknown,
  result: unknown,
): Recorded | undefined {
  const flagged = Array.isArray(result)
    ? { isError: Reflect.get(result, "isError"), content: result }
    : result;
  return errors.get(checked as object) ?? reportedError(flagged);
}
