// `governed-tools/claude`: tools of the Claude Agent SDK, which are MCP tools.
import type { AnyZodRawShape, SdkMcpToolDefinition } from "@anthropic-ai/claude-agent-sdk";
import type { z } from "zod";
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import * as mcp from "./mcp.js";
import { classifyResult } from "./mcp-results.js";
import type { AgentContext, Settles, SkillRefs, ToolOf, ToolSet } from "./shared.js";
import { copyWith, governEach, unsupportedTool, withSettlement } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

interface ClaudeTool {
  name: string;
  handler(input: never, extra: never): Promise<unknown>;
}

/** A copy of `tool` whose every call is checked first and recorded after. */
export function governTool<T extends ClaudeTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  if (typeof tool?.handler !== "function")
    throw unsupportedTool(context.skillRef, "its handler is not a function");
  const run = (input: unknown, extra: unknown) => tool.handler(input as never, extra as never);
  return copyWith(tool, { handler: govern(client, context, run, { ...options, classify: classifyResult }) });
}

/** Governs a list or a record of tools. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<ClaudeTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as ClaudeTool, options),
  );
}

/** Defines a governed tool, as `@makerchecker/connector-claude-agent` does. */
export function governClaudeTool<Schema extends AnyZodRawShape>(
  client: GovernedClient,
  context: GovernContext,
  name: string,
  description: string,
  inputSchema: Schema,
  handler: SdkMcpToolDefinition<Schema>["handler"],
  options?: GovernedToolOptions,
): SdkMcpToolDefinition<Schema> {
  const tool = { name, description, inputSchema, handler, annotations: undefined, _meta: undefined };
  return governTool(client, context, tool, options);
}

/** The payment tool, for `createSdkMcpServer`. */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): SdkMcpToolDefinition<{ aprp_json: z.ZodString }> & Settles {
  const payments = mcp.paymentTool(options);
  const { name, config, handler } = payments;
  return withSettlement(
    { name, description: config.description, inputSchema: config.inputSchema.shape, handler },
    payments,
  );
}
