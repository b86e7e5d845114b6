// `governed-tools/langchain`: tools of LangChain and LangGraph.

import { ToolMessage } from "@langchain/core/messages";
import {
  DynamicStructuredTool,
  DynamicTool,
  StructuredTool,
  Tool,
} from "@langchain/core/tools";
import { isRecord } from "../common/is-record.js";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { GovernanceDeniedError } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import {
  keepsRunningAfterAbort,
  untilAborted,
  withSignalForToolOnly,
} from "./langchain-abort.js";
import { inputToCheck, isToolCall } from "./langchain-input.js";
import type {
  AgentContext,
  Ended,
  Recorded,
  Settles,
  SkillRefs,
  ToolOf,
  ToolSet,
} from "./shared.js";
import {
  callNamed,
  copyWith,
  governEach,
  INTERRUPTED,
  PAUSED,
  unsupportedTool,
  withSettlement,
} from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";
export { GovernanceDeniedError };

export interface LangChainToolOptions extends GovernedToolOptions {
  /**
   * Set this to confirm that no `beforeToolCall` hook of
   * `@langchain/mcp-adapters` changes arguments. Such a hook runs after the
   * check and cannot be seen from here, so that package's tools are refused
   * without this.
   */
  mcpArgumentsUnchanged?: boolean;
}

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
  metadata?: Record<string, unknown>;
  responseFormat?: string;
  func?: unknown;
  invoke(input: unknown, config?: unknown): Promise<unknown>;
  call?: unknown;
  _call(input: unknown, ...rest: unknown[]): unknown;
}

type Config =
  | { signal?: AbortSignal; configurable?: { checkpoint_ns?: unknown } }
  | undefined;

/** The record of a call that LangChain stopped waiting for, and whose end nobody can learn. */
const ABANDONED: Recorded = { output: { aborted: true, outcome: "unknown" } };

/**
 * LangGraph's mark on what `interrupt()` throws for an answer that fails its
 * schema. The question is then asked again.
 */
const INVALID_RESUME = Symbol.for("langgraph.invalid_resume");

/** LangGraph steers a run by throwing, and marks what it throws. */
function classifyThrown(error: unknown): Recorded | undefined {
  if (!isRecord(error)) return undefined;
  // A command for the parent graph ends the task for good.
  if (error.is_bubble_up === true)
    return error.name === "ParentCommand" ? INTERRUPTED : PAUSED;
  return INVALID_RESUME in error ? PAUSED : undefined;
}

/** A task's namespace ends in its id, which LangGraph derives from the checkpoint. So any process resumes under it. */
function taskOf(config: Config) {
  const namespace = config?.configurable?.checkpoint_ns;
  return callNamed(
    "langgraph",
    typeof namespace === "string" && namespace.split(":").at(-1),
  );
}

function classify(ended: Ended): Recorded | undefined {
  if (!ended.ok) return classifyThrown(ended.error);
  // With `content_and_artifact`, as in every MCP tool, the message is the first of a pair.
  const isPair = Array.isArray(ended.value) && ended.value.length === 2;
  const message = isPair ? (ended.value as unknown[])[0] : ended.value;
  if (!ToolMessage.isInstance(message)) return undefined;
  if (message.status === "error") return { error: message.text };
  return isPair ? undefined : { output: message.content };
}

function whyUngovernable(
  tool: Internals,
  options?: LangChainToolOptions,
): string | undefined {
  if (typeof tool?.invoke !== "function") return "it has no invoke method";
  const metadata = tool.metadata ?? {};
  if (metadata.headlessTool)
    return "it is headless, so it does not run in this process";
  const isFromMcp =
    tool.responseFormat === "content_and_artifact" && "annotations" in metadata;
  if (isFromMcp && options?.mcpArgumentsUnchanged !== true) {
    return "it comes from @langchain/mcp-adapters, where a beforeToolCall hook can change the arguments after the check. If no hook of yours does, pass the option mcpArgumentsUnchanged: true. Otherwise make that change in a wrapToolCall middleware first";
  }
  return undefined;
}

/**
 * Returns whether each way into the tool is LangChain's own, and so ends in
 * `_call`.
 */
function runsThroughCall(tool: Internals): boolean {
  const classes = [StructuredTool, Tool, DynamicTool, DynamicStructuredTool];
  return (
    tool.invoke === StructuredTool.prototype.invoke &&
    classes.some(({ prototype }) => tool.call === prototype.call)
  );
}

/** In `_call` the schema has done its work, so the check sees the very values that the tool gets. */
function governInside(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  const outlivesAbort = keepsRunningAfterAbort(tool.func);
  const run = (input: unknown, runManager: unknown, config: Config) =>
    tool._call(
      input,
      runManager,
      outlivesAbort ? withSignalForToolOnly(config) : config,
    );
  const governed = govern(client, context, run, {
    ...options,
    classify,
    extras: (_runManager: unknown, config: Config) => taskOf(config),
  });
  const call = (input: unknown, runManager: unknown, config: Config) =>
    untilAborted(
      governed(input, runManager, config),
      outlivesAbort ? config?.signal : undefined,
    );
  return copyWith(
    tool,
    "func" in tool ? { _call: call, func: call } : { _call: call },
  );
}

/** A runnable, or a tool with an `invoke` of its own, can only be governed from outside. */
function governOutside(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  const abortErrors = new WeakSet<object>();
  async function run(input: unknown, config: Config) {
    try {
      return await tool.invoke(input, config);
    } catch (error) {
      if (config?.signal?.aborted && isRecord(error)) abortErrors.add(error);
      throw error;
    }
  }
  const governed = govern(client, context, run, {
    ...options,
    classify: (ended) =>
      !ended.ok && abortErrors.has(ended.error as object)
        ? ABANDONED
        : classify(ended),
    extras: taskOf,
  });
  const call = async (input: unknown, config: Config) =>
    governed(await inputToCheck(tool, input, config), config);
  const func = (input: unknown, _runManager: unknown, config: Config) =>
    call(input, config);
  const {
    name,
    description = "",
    schema,
    returnDirect,
    extras,
    metadata,
  } = tool;
  const outer = new DynamicStructuredTool({
    name,
    description,
    schema,
    returnDirect,
    extras,
    metadata,
    func,
  });
  // Replacing `call` leaves the callbacks to the inner tool, so that they are not told twice.
  return Object.assign(outer, { call });
}

/**
 * Returns a copy of `tool` whose every call is checked first and recorded after. A denial rejects
 * `invoke`, as in `@makerchecker/connector-langchain`.
 */
export function governLangChainTool<T extends LangChainTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: LangChainToolOptions,
): T {
  const inner = tool as unknown as Internals;
  const problem = whyUngovernable(inner, options);
  if (problem) throw unsupportedTool(context.skillRef, problem);
  const governOne = runsThroughCall(inner) ? governInside : governOutside;
  return governOne(client, context, inner, options) as unknown as T;
}

/** Governs a list of tools as `@makerchecker/connector-langchain` does. */
export function governToolkit<T extends LangChainTool>(
  client: GovernedClient,
  context: AgentContext,
  tools: readonly T[],
  skillRefs: SkillRefs<T>,
  options?: LangChainToolOptions,
): T[] {
  const governOne = (each: GovernContext, tool: T) =>
    governLangChainTool(client, each, tool, options);
  return governEach(context, tools as T[], skillRefs, governOne, {
    caller: "governToolkit",
  });
}

/**
 * Works like `governLangChainTool`, but a model's denied call is answered with
 * an error message. A thrown denial would end the run of any agent that has a
 * `wrapToolCall` middleware.
 */
export function governTool<T extends LangChainTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: LangChainToolOptions,
): T {
  const governed = governLangChainTool(client, context, tool, options);
  const throwing = (governed as unknown as Internals).invoke;
  async function invoke(this: Internals, input: unknown, config?: unknown) {
    try {
      return await throwing.call(this, input, config);
    } catch (error) {
      if (
        !(
          error instanceof GovernanceDeniedError &&
          isToolCall(input) &&
          input.id
        )
      )
        throw error;
      const tool_call_id = String(input.id);
      return new ToolMessage({
        status: "error",
        name: tool.name,
        content: error.message,
        tool_call_id,
      });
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
  options?: LangChainToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as LangChainTool, options),
  );
}

/** Returns the payment tool. Its result is the envelope, as JSON text. */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): DynamicStructuredTool & Settles {
  const payments = sbo3lKeeperHubTool(options);
  const { name, description, parameters, func } = payments;
  const pay = (input: unknown, _runManager: unknown, config: Config) =>
    func(JSON.stringify(input), config);
  return withSettlement(
    new DynamicStructuredTool({
      name,
      description,
      schema: parameters,
      func: pay,
    }),
    payments,
  );
}
