// `governed-tools/langchain`: tools of LangChain and LangGraph.
import { ToolMessage } from "@langchain/core/messages";
import { DynamicStructuredTool, DynamicTool, StructuredTool, Tool } from "@langchain/core/tools";
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { GovernanceDeniedError } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import type { AgentContext, Ended, Recorded, SkillRefs, ToolOf, ToolSet } from "./shared.js";
import { copyWith, governEach, INTERRUPTED, isRecord, unsupportedTool } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";
export { GovernanceDeniedError };

interface LangChainTool {
  name: string;
  invoke(input: never, config?: never): unknown;
}

/** A tool as this file handles it. `_call` is the method that LangChain has subclasses write. */
interface Internals {
  name: string;
  description?: string;
  schema: unknown;
  returnDirect?: boolean;
  extras?: unknown;
  metadata?: unknown;
  invoke(input: unknown, config?: unknown): Promise<unknown>;
  call?: unknown;
  _call(input: unknown, ...rest: unknown[]): unknown;
}

const isToolCall = (input: unknown): input is Record<string, unknown> =>
  isRecord(input) && input.type === "tool_call";

function classify(ended: Ended): Recorded | undefined {
  // LangGraph steers a run by throwing, and marks what it throws.
  if (!ended.ok) return isRecord(ended.error) && ended.error.is_bubble_up === true ? INTERRUPTED : undefined;
  if (!ToolMessage.isInstance(ended.value)) return undefined;
  return ended.value.status === "error" ? { error: ended.value.text } : { output: ended.value.content };
}

/** Whether each way into the tool is LangChain's own, and so ends in `_call`. */
function runsThroughCall(tool: Internals): boolean {
  const classes = [StructuredTool, Tool, DynamicTool, DynamicStructuredTool];
  return (
    tool.invoke === StructuredTool.prototype.invoke &&
    classes.some(({ prototype }) => tool.call === prototype.call)
  );
}

/**
 * Returns a copy of `tool` whose every call is checked first and recorded after. A denial rejects
 * `invoke`, as in `@makerchecker/connector-langchain`.
 */
export function governLangChainTool<T extends LangChainTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  const inner = tool as unknown as Internals;
  if (typeof inner?.invoke !== "function") throw unsupportedTool(context.skillRef, "it has no invoke method");
  if (runsThroughCall(inner)) {
    // Here the schema has done its work, so the check sees the very values that the tool gets.
    const run = (input: unknown, ...rest: unknown[]) => inner._call(input, ...rest);
    const governed = govern(client, context, run, { ...options, classify });
    return copyWith(tool, "func" in tool ? { _call: governed, func: governed } : { _call: governed });
  }
  // A runnable, or a tool with an `invoke` of its own, can only be governed from outside.
  const run = (input: unknown, config: unknown) => inner.invoke(input, config);
  const governed = govern(client, context, run, { ...options, classify });
  const { name, description = "", schema, returnDirect, extras, metadata } = inner;
  const func = (input: unknown, _runManager: unknown, config: unknown) => governed(input, config);
  const outer = new DynamicStructuredTool({
    name,
    description,
    schema,
    returnDirect,
    extras,
    metadata,
    func,
  });
  // Replacing `call` leaves parsing and callbacks to the inner tool, so that neither happens twice.
  const call = (input: unknown, config: unknown) => governed(isToolCall(input) ? input.args : input, config);
  return Object.assign(outer, { call }) as unknown as T;
}

/** Governs a list of tools as `@makerchecker/connector-langchain` does. */
export function governToolkit<T extends LangChainTool>(
  client: GovernedClient,
  context: AgentContext,
  tools: readonly T[],
  skillRefs: SkillRefs<T>,
  options?: GovernedToolOptions,
): T[] {
  const governOne = (each: GovernContext, tool: T) => governLangChainTool(client, each, tool, options);
  return governEach(context, tools as T[], skillRefs, governOne, "governToolkit");
}

/**
 * As `governLangChainTool`, but a model's denied call is answered with an error message. Thrown,
 * the denial would end the run of any agent that has a `wrapToolCall` middleware.
 */
export function governTool<T extends LangChainTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  const governed = governLangChainTool(client, context, tool, options);
  const throwing = (governed as unknown as Internals).invoke;
  async function invoke(this: Internals, input: unknown, config?: unknown) {
    try {
      return await throwing.call(this, input, config);
    } catch (error) {
      if (!(error instanceof GovernanceDeniedError && isToolCall(input) && input.id)) throw error;
      const tool_call_id = String(input.id);
      return new ToolMessage({ status: "error", name: tool.name, content: error.message, tool_call_id });
    }
  }
  return Object.assign(governed, { invoke });
}

/** Governs a list or a record of tools. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<LangChainTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as LangChainTool, options),
  );
}

/** The payment tool. Its result is the envelope, as JSON text. */
export function paymentTool(options: SBO3LKeeperHubToolOptions): DynamicStructuredTool {
  const { name, description, parameters, func } = sbo3lKeeperHubTool(options);
  return new DynamicStructuredTool({
    name,
    description,
    schema: parameters,
    func: (input: unknown) => func(JSON.stringify(input)),
  });
}
