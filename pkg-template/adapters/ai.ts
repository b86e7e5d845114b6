// `governed-tools/ai`: tools of the Vercel AI SDK.
import { jsonSchema, type Tool } from "ai";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type {
  SBO3LKeeperHubEnvelope,
  SBO3LKeeperHubErrorEnvelope,
  SBO3LKeeperHubToolOptions,
} from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import { reportedError } from "./mcp-results.js";
import type {
  AgentContext,
  Ended,
  PaymentInput,
  Settles,
  SkillRefs,
  ToolOf,
} from "./shared.js";
import {
  copyWith,
  governEach,
  unsupportedTool,
  withSettlement,
} from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

interface AiTool {
  execute?: ((input: never, options: never) => unknown) | undefined;
}

/** A tool as this file handles it. */
interface Internals extends AiTool {
  isProviderExecuted?: boolean;
  /**
   * In code mode, the SDK calls `bind` at each step, and runs the tool that it
   * returns in place of this one.
   */
  experimental_toolCaller?: { bind?(tools: unknown): AiTool };
}

/** The SDK's mark on what `toolSearch()` returns. */
const TOOL_SEARCH = Symbol.for("vercel.ai.toolSearch");

type Execute = (input: unknown, options: unknown) => unknown;

/** The SDK takes a stream's last value for the result, so that is what gets recorded. */
function streaming(execute: Execute): Execute {
  return async function* (input, options) {
    let last: unknown;
    for await (last of execute(input, options) as AsyncIterable<unknown>)
      yield last;
    return last;
  };
}

/**
 * The SDK ignores a stream that comes in a promise, and any stream that follows
 * a check comes in one.
 */
function awaited(execute: Execute): Execute {
  return async (input, options) => {
    let result = execute(input, options);
    if (Symbol.asyncIterator in Object(result)) {
      const stream = result as AsyncIterable<unknown>;
      result = undefined;
      for await (const value of stream) result = value;
    }
    return result;
  };
}

/** The tools of an MCP client return their failures. */
const classify = (ended: Ended) =>
  ended.ok ? reportedError(ended.value) : undefined;

function whyUngovernable(tool: Internals): string | undefined {
  if (typeof tool?.execute !== "function")
    return "it has no execute function, so it does not run in this process";
  if (tool.isProviderExecuted)
    return "the model's provider runs it, not this process";
  if (TOOL_SEARCH in tool) {
    return "the SDK replaces the execute function of toolSearch(). Pass it beside the governed tools, which stay governed when it finds them";
  }
  return undefined;
}

/**
 * Returns a copy of `tool` whose every call is checked first and recorded
 * after.
 */
export function governTool<T extends AiTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  const problem = whyUngovernable(tool);
  if (problem) throw unsupportedTool(context.skillRef, problem);
  const execute = (tool.execute as Execute).bind(tool);
  const run =
    Object.prototype.toString.call(tool.execute) ===
    "[object AsyncGeneratorFunction]"
      ? streaming(execute)
      : awaited(execute);
  const changes = {
    execute: govern(client, context, run, { ...options, classify }),
  };
  const caller = (tool as Internals).experimental_toolCaller;
  if (caller?.bind) {
    const bindUngoverned = caller.bind.bind(caller);
    const bind = (tools: unknown) =>
      governTool(client, context, bindUngoverned(tools), options);
    // As on the original, a spread of the tool leaves this member behind unless it was enumerable.
    const descriptor = Object.getOwnPropertyDescriptor(
      tool,
      "experimental_toolCaller",
    );
    const value = copyWith(caller, { bind });
    Object.defineProperty(changes, "experimental_toolCaller", {
      value,
      enumerable: descriptor?.enumerable,
    });
  }
  return copyWith(tool, changes);
}

/** Governs a `tools` record. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends Record<string, AiTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as AiTool, options),
  );
}

/**
 * Returns the payment tool. Its name is the key that you give it in `tools`.
 */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): Tool<PaymentInput, SBO3LKeeperHubEnvelope | SBO3LKeeperHubErrorEnvelope> &
  Settles {
  const payments = sbo3lKeeperHubTool(options);
  const { description, parameters, func } = payments;
  const execute = async (input: unknown, call?: unknown) =>
    JSON.parse(await func(JSON.stringify(input), call));
  return withSettlement(
    { description, inputSchema: jsonSchema(parameters), execute },
    payments,
  );
}
