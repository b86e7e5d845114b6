// Governs the OpenAI Agents SDK's function tools, built or as definitions.
import type { SpanError } from "@openai/agents";
import {
  tool as buildTool,
  createCustomSpan,
  getCurrentSpan,
  getCurrentTrace,
  NoopTrace,
  withTraceContext,
} from "@openai/agents";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { GovernanceDeniedError, GovernedToolsError } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import {
  approvalOnParsedInput,
  type ParsedCall,
  parseCall,
} from "./openai-input.js";
import { mcpErrorOf, watchMcpServers } from "./openai-mcp.js";
import { isWaitingForApproval, watchNestedRuns } from "./openai-nested.js";
import type { Ended, Recorded } from "./shared.js";
import { callNamed, copyWith, PAUSED } from "./shared.js";

/** A built tool or its definition, as this file handles them. */
interface Internals {
  name: string;
  outputSchema?: unknown;
  customDataExtractor?: unknown;
  /**
   * Only a tool from `agent.asTool()` has this. It adds a listener, and returns
   * the tool.
   */
  on?(...listener: unknown[]): unknown;
  errorFunction?:
    | ((runContext: unknown, error: unknown, details: unknown) => unknown)
    | null;
  invoke(
    runContext: unknown,
    input: string,
    details: unknown,
  ): Promise<unknown>;
  execute(input: unknown, runContext: unknown, details: unknown): unknown;
}

interface Invoked {
  result: unknown;
  failed: boolean;
  paused: boolean;
  mcpError?: Recorded;
}

/**
 * Returns whether the model could do better with another call. The SDK would
 * hide the message from it.
 */
function isRefusal(error: unknown): error is Error {
  return (
    error instanceof GovernanceDeniedError ||
    (error instanceof GovernedToolsError &&
      ["invalid_input", "input_too_large"].includes(error.code))
  );
}

/**
 * A built tool turns its failure into an ordinary result. The only sign is the error that it sets
 * on the current span, so the call gets a span that listens, whether tracing is on or off.
 */
async function invokeAndWatch(
  { name, on }: Internals,
  invoke: () => Promise<unknown>,
): Promise<Invoked> {
  const current = getCurrentSpan();
  const span =
    current?.clone() ?? createCustomSpan({ data: { name } }, new NoopTrace());
  let failed = false;
  span.setError = (error: SpanError) => {
    failed ||= error.data?.tool_name === name;
    current?.setError(error);
  };
  const result = await withTraceContext(
    { trace: getCurrentTrace() ?? new NoopTrace(), span },
    invoke,
  );
  return {
    result,
    failed,
    paused: on !== undefined && (await isWaitingForApproval(span)),
  };
}

function classify(ended: Ended): Recorded | undefined {
  if (!ended.ok) return undefined;
  const { result, failed, paused, mcpError } = ended.value as Invoked;
  if (!failed) return paused ? PAUSED : (mcpError ?? { output: result });
  return {
    error:
      typeof result === "string"
        ? result
        : JSON.stringify(result ?? "the tool failed"),
  };
}

export function governBuilt(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  // Each tool that the SDK makes from an MCP server has an extractor.
  if (tool.customDataExtractor) watchMcpServers();
  if (tool.on) watchNestedRuns();
  async function run(
    checked: unknown,
    details: unknown,
    runContext: unknown,
    call: ParsedCall,
  ): Promise<Invoked> {
    const invoke = () =>
      call.runOn(checked, details, (own) =>
        tool.invoke(runContext, call.text, own),
      );
    const invoked = await invokeAndWatch(tool, invoke);
    return { ...invoked, mcpError: mcpErrorOf(checked, invoked.result) };
  }
  const extras = (details?: { toolCall?: { callId?: string } }) =>
    callNamed("openai-agents", tool.on && details?.toolCall?.callId);
  const governed = govern(client, context, run, {
    ...options,
    classify,
    extras,
  });
  async function invoke(runContext: unknown, text: string, details: unknown) {
    try {
      const call = parseCall(tool, text);
      return (await governed(call.input, details, runContext, call)).result;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return tool.outputSchema && tool.errorFunction
        ? tool.errorFunction(runContext, error, details)
        : error.message;
    }
  }
  function on(...listener: unknown[]) {
    tool.on?.(...listener);
    return copy;
  }
  const copy: Internals = copyWith(tool, {
    invoke,
    ...approvalOnParsedInput(tool),
    ...(tool.on && { on }),
  });
  return copy;
}

export function governDefinition(
  client: GovernedClient,
  context: GovernContext,
  tool: Internals,
  options?: GovernedToolOptions,
) {
  // `details` goes first, as it holds the abort signal.
  const run = (input: unknown, details: unknown, runContext: unknown) =>
    tool.execute(input, runContext, details);
  const governed = govern(client, context, run, options);
  async function execute(
    input: unknown,
    runContext: unknown,
    details: unknown,
  ) {
    try {
      return await governed(input, details, runContext);
    } catch (error) {
      // Text would fail an output schema; there the tool's errorFunction words the refusal.
      if (!isRefusal(error) || tool.outputSchema) throw error;
      return error.message;
    }
  }
  return buildTool({
    ...tool,
    name: tool.name ?? tool.execute.name,
    execute,
  } as never);
}
