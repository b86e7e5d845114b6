// `governed-tools/mcp`: tools of an MCP server, in version 1 or 2 of the TypeScript SDK.
import { z } from "zod";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import { governRounds, type Round } from "./mcp-call.js";
import { metaOf, type RequestContext, recordedContext } from "./mcp-request.js";
import { paymentResult, type TextResult } from "./mcp-results.js";
import type {
  AgentContext,
  PaymentInput,
  Settles,
  SkillRefs,
  ToolOf,
  ToolSet,
} from "./shared.js";
import {
  copyWith,
  governEach,
  sortedJson,
  unsupportedTool,
  withSettlement,
} from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

type Callback = (...parameters: never[]) => unknown;

/** A tool's callback, what `registerTool` returned, or any object with a `handler`. */
type McpTool = Callback | { handler: unknown };

/** A governed callback always returns a promise. */
type Governed<T> = T extends (...parameters: infer Parameters) => infer Result
  ? (...parameters: Parameters) => Promise<Awaited<Result>>
  : T;

interface RegisteredTool {
  update(changes: { callback?: unknown }): unknown;
}

const governedCallbacks = new WeakSet<object>();

function roundOf(
  tool: string,
  input: unknown,
  request: RequestContext | undefined,
  run: Round["run"],
): Round {
  const { mcpReq, sessionId, http, signal } = request ?? {};
  const state = mcpReq?.requestState?.();
  const isAnswer = state !== undefined || mcpReq?.inputResponses !== undefined;
  return {
    input,
    argumentsText: () => sortedJson(input),
    run,
    signal: mcpReq?.signal ?? signal,
    scope: JSON.stringify([sessionId, http?.authInfo?.clientId]) + tool,
    meta: metaOf(request),
    answer: isAnswer ? { state, responses: mcpReq?.inputResponses } : undefined,
  };
}

function governCallback(
  client: GovernedClient,
  context: GovernContext,
  callback: unknown,
  options?: GovernedToolOptions,
) {
  if (typeof callback !== "function")
    throw unsupportedTool(context.skillRef, "its handler is not a function");
  const governed = governRounds(client, context, options);
  // An HTTP server registers its tools anew for each request, so a tool is known by its callback's text.
  const tool = JSON.stringify([
    context.sessionId,
    context.agentName,
    context.skillRef,
    String(callback),
  ]);
  const handler = (...given: unknown[]) => {
    // Without an input schema, the SDK passes the request's context alone.
    const hasInput = given.length > 1;
    const request = given[hasInput ? 1 : 0] as RequestContext | undefined;
    const run: Round["run"] = (checked, extras) => {
      const recorded = recordedContext(request, extras);
      return hasInput ? callback(checked, recorded) : callback(recorded);
    };
    return governed(roundOf(tool, hasInput ? given[0] : {}, request, run));
  };
  governedCallbacks.add(handler);
  return handler;
}

/**
 * Makes the tool govern each callback that it is given later, unless that one
 * is governed already.
 */
function governUpdates(
  tool: RegisteredTool,
  governLater: (callback: unknown) => unknown,
): void {
  const update = tool.update.bind(tool);
  tool.update = (changes) => {
    const { callback } = changes;
    const isSafe =
      callback === undefined || governedCallbacks.has(callback as object);
    return update(
      isSafe ? changes : { ...changes, callback: governLater(callback) },
    );
  };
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
  if (typeof tool === "function")
    return governCallback(client, context, tool, options) as Governed<T>;
  const handler = governCallback(client, context, tool?.handler, options);
  if (!("update" in tool && typeof tool.update === "function"))
    return copyWith(tool, { handler }) as Governed<T>;
  tool.update({ callback: handler });
  governUpdates(tool as RegisteredTool, (callback) =>
    governCallback(client, context, callback, options),
  );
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

/** Returns the payment tool, as the three arguments of `registerTool`. */
export function paymentTool(options: SBO3LKeeperHubToolOptions): Settles & {
  name: string;
  config: {
    description: string;
    inputSchema: z.ZodObject<{ aprp_json: z.ZodString }>;
  };
  handler: (input: PaymentInput, request?: unknown) => Promise<TextResult>;
} {
  const payments = sbo3lKeeperHubTool(options);
  const { name, description, parameters, func } = payments;
  const inputSchema = z.object({
    aprp_json: z.string().describe(parameters.properties.aprp_json.description),
  });
  const handler = async (input: PaymentInput, request?: unknown) =>
    paymentResult(await func(JSON.stringify(input), request));
  return withSettlement(
    { name, config: { description, inputSchema }, handler },
    payments,
  );
}
