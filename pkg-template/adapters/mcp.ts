// `governed-tools/mcp`: tools of an MCP server, in version 1 or 2 of the TypeScript SDK.
import { z } from "zod";
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import { classifyResult, paymentResult, type TextResult } from "./mcp-results.js";
import type { AgentContext, PaymentInput, SkillRefs, ToolOf, ToolSet } from "./shared.js";
import { copyWith, governEach, unsupportedTool } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

type Callback = (...parameters: never[]) => unknown;

/** A tool's callback, what `registerTool` returned, or any object with a `handler`. */
type McpTool = Callback | { handler: unknown };

/** A governed callback always gives a promise. */
type Governed<T> = T extends (...parameters: infer Parameters) => infer Result
  ? (...parameters: Parameters) => Promise<Awaited<Result>>
  : T;

function governCallback(
  client: GovernedClient,
  context: GovernContext,
  callback: unknown,
  options?: GovernedToolOptions,
) {
  if (typeof callback !== "function")
    throw unsupportedTool(context.skillRef, "its handler is not a function");
  const run = (input: unknown, extra: unknown, hasInput: boolean) =>
    hasInput ? callback(input, extra) : callback(extra);
  const governed = govern(client, context, run, { ...options, classify: classifyResult });
  // Without an input schema, the SDK passes the request's context alone.
  return (...given: unknown[]) =>
    given.length > 1 ? governed(given[0], given[1], true) : governed({}, given[0], false);
}

/**
 * Has every call of a tool checked first and recorded after. A tool that `registerTool` returned
 * is changed in place, since its server already holds it. Anything else is copied.
 */
export function governTool<T extends McpTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): Governed<T> {
  if (typeof tool === "function") return governCallback(client, context, tool, options) as Governed<T>;
  const handler = governCallback(client, context, tool?.handler, options);
  if (!("update" in tool && typeof tool.update === "function"))
    return copyWith(tool, { handler }) as Governed<T>;
  tool.update({ callback: handler });
  return tool as T as Governed<T>;
}

/** Governs tools by name. Throws `unmapped_tool`, and changes none, if a tool has no skill. */
export function governTools<Tools extends ToolSet<McpTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): { [Name in keyof Tools]: Governed<Tools[Name]> } {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as McpTool, options),
  ) as never;
}

/** The payment tool, as the three arguments of `registerTool`. */
export function paymentTool(options: SBO3LKeeperHubToolOptions): {
  name: string;
  config: { description: string; inputSchema: z.ZodObject<{ aprp_json: z.ZodString }> };
  handler: (input: PaymentInput) => Promise<TextResult>;
} {
  const { name, description, parameters, func } = sbo3lKeeperHubTool(options);
  const inputSchema = z.object({
    aprp_json: z.string().describe(parameters.properties.aprp_json.description),
  });
  return {
    name,
    config: { description, inputSchema },
    handler: async (input) => paymentResult(await func(JSON.stringify(input))),
  };
}
