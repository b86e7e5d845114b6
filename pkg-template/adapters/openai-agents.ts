// `governed-tools/openai-agents`: function tools of the OpenAI Agents SDK.
import type {
  FunctionTool,
  SpanError,
  ToolInputParameters,
  ToolOptions,
  ToolOutputSchema,
  UnknownContext,
} from "@openai/agents";
import {
  tool as buildTool,
  createCustomSpan,
  getCurrentSpan,
  getCurrentTrace,
  NoopTrace,
  withTraceContext,
} from "@openai/agents";
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { GovernanceDeniedError, GovernedToolsError } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import type { AgentContext, Ended, Recorded, SkillRefs, ToolOf, ToolSet } from "./shared.js";
import { copyWith, governEach, unsupportedTool } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";
export { GovernanceDeniedError };

interface BuiltTool {
  type: "function";
  name: string;
  invoke(runContext: never, input: string, details?: never): Promise<unknown>;
}

/** A built tool or its definition, as this file handles them. */
interface Internals {
  name: string;
  outputSchema?: unknown;
  errorFunction?: ((runContext: unknown, error: unknown, details: unknown) => unknown) | null;
  invoke(runContext: unknown, input: string, details: unknown): Promise<unknown>;
  execute(input: unknown, runContext: unknown, details: unknown): unknown;
}

interface Invoked {
  result: unknown;
  failed: boolean;
}

/** Whether the model could do better with another call. The SDK would hide the message from it. */
function isRefusal(error: unknown): error is Error {
  return (
    error instanceof GovernanceDeniedError ||
    (error instanceof GovernedToolsError && ["invalid_input", "input_too_large"].includes(error.code))
  );
}

/**
 * A built tool turns its failure into an ordinary result. The only sign is the error that it sets
 * on the current span, so the call gets a span that listens, whether tracing is on or off.
 */
async function invokeAndWatch(name: string, invoke: () => Promise<unknown>): Promise<Invoked> {
  const current = getCurrentSpan();
  const span = current?.clone() ?? createCustomSpan({ data: { name } }, new NoopTrace());
  let failed = false;
  span.setError = (error: SpanError) => {
    failed ||= error.data?.tool_name === name;
    current?.setError(error);
  };
  const result = await withTraceContext({ trace: getCurrentTrace() ?? new NoopTrace(), span }, invoke);
  return { result, failed };
}

function classify(ended: Ended): Recorded | undefined {
  if (!ended.ok) return undefined;
  const { result, failed } = ended.value as Invoked;
  if (!failed) return { output: result };
  return { error: typeof result === "string" ? result : JSON.stringify(result ?? "the tool failed") };
}

function governBuilt(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  const run = (_input: unknown, details: unknown, runContext: unknown, text: string) =>
    invokeAndWatch(tool.name, () => tool.invoke(runContext, text, details));
  const governed = govern(client, context, run, { ...options, classify });
  async function invoke(runContext: unknown, text: string, details: unknown) {
    try {
      // Text cannot change, and the tool parses it as this does.
      return ((await governed(parseArguments(text), details, runContext, text)) as Invoked).result;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return tool.outputSchema && tool.errorFunction
        ? tool.errorFunction(runContext, error, details)
        : error.message;
    }
  }
  return copyWith(tool, { invoke });
}

function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new GovernedToolsError("invalid_input", "the tool's arguments are not valid JSON");
  }
}

function governDefinition(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  // `details` goes first, as it holds the abort signal.
  const run = (input: unknown, details: unknown, runContext: unknown) =>
    tool.execute(input, runContext, details);
  const governed = govern(client, context, run, options);
  async function execute(input: unknown, runContext: unknown, details: unknown) {
    try {
      return await governed(input, details, runContext);
    } catch (error) {
      // Text would fail an output schema; there the tool's errorFunction words the refusal.
      if (!isRefusal(error) || tool.outputSchema) throw error;
      return error.message;
    }
  }
  return buildTool({ ...tool, name: tool.name ?? tool.execute.name, execute } as never);
}

/** A copy of a function tool whose every call is checked first and recorded after. */
export function governTool<T extends BuiltTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T;
/**
 * Builds a governed tool from what you would pass to the SDK's `tool()`. The check then sees the
 * arguments after the schema has parsed them, and the record has the tool's own error message.
 */
export function governTool<
  Parameters extends ToolInputParameters = undefined,
  Context = UnknownContext,
  Output extends ToolOutputSchema | undefined = undefined,
>(
  client: GovernedClient,
  context: GovernContext,
  definition: ToolOptions<Parameters, Context, Output>,
  options?: GovernedToolOptions,
): FunctionTool<Context, Parameters>;
export function governTool(
  client: GovernedClient,
  context: GovernContext,
  tool: unknown,
  options?: GovernedToolOptions,
): unknown {
  const inner = tool as Internals;
  if (typeof inner?.invoke === "function") return governBuilt(client, context, inner, options);
  if (typeof inner?.execute === "function") return governDefinition(client, context, inner, options);
  throw unsupportedTool(
    context.skillRef,
    "it is not a function tool; hosted, shell and computer tools have no call to wrap",
  );
}

/** Governs a list or a record of function tools. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<BuiltTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as BuiltTool, options),
  );
}

/** The payment tool. Its result is the envelope, as JSON text. */
export function paymentTool<Context = UnknownContext>(
  options: SBO3LKeeperHubToolOptions,
): FunctionTool<Context> {
  const { name, description, parameters, func } = sbo3lKeeperHubTool(options);
  return buildTool({
    name,
    description,
    parameters,
    execute: (input: unknown) => func(JSON.stringify(input)),
  });
}
