// The little that the adapters use of each framework, so that they type-check without any installed.
// This file is not shipped. tests/interop/frameworks/types.ts checks the result against the real ones.

declare module "ai" {
  export interface Tool<Input, Output> {
    description: string;
    inputSchema: unknown;
    execute(input: Input): Promise<Output>;
  }
  export function jsonSchema(schema: object): unknown;
}

declare module "@langchain/core/messages" {
  export class ToolMessage {
    constructor(fields: {
      status: "error";
      name: string;
      content: string;
      tool_call_id: string;
    });
    static isInstance(value: unknown): value is ToolMessage;
    status?: "success" | "error";
    content: unknown;
    text: string;
  }
}

declare module "@langchain/core/tools" {
  export class StructuredTool {
    invoke(input: unknown, config?: unknown): Promise<unknown>;
    call(input: unknown, config?: unknown): Promise<unknown>;
  }
  export class Tool extends StructuredTool {}
  export class DynamicTool extends Tool {}
  export class DynamicStructuredTool extends StructuredTool {
    constructor(fields: object);
  }
  export class ToolInputParsingException extends Error {}
  export function isRunnableToolLike(tool: unknown): boolean;
}

declare module "@langchain/core/utils/types" {
  export function isInteropZodSchema(schema: unknown): boolean;
  export function interopSafeParseAsync(
    schema: unknown,
    input: unknown,
  ): Promise<{ success: true; data: unknown } | { success: false }>;
}

declare module "@openai/agents" {
  export type UnknownContext = unknown;
  export type ToolInputParameters = object | undefined;
  export type ToolOutputSchema = object;
  export type ToolOptions<Parameters, Context, Output> = {
    parameters: Parameters;
    outputSchema?: Output;
    execute(context: Context): unknown;
  };
  export type FunctionTool<Context, Parameters = undefined> = {
    parameters: Parameters;
    invoke(context: Context): unknown;
  };
  export type SpanError = { message: string; data?: Record<string, unknown> };
  export interface Span {
    clone(): Span;
    setError(error: SpanError): void;
  }
  export class NoopTrace {}
  export class Runner {
    run(...given: unknown[]): Promise<{ interruptions?: unknown[] }>;
  }
  export function tool<Context>(options: object): FunctionTool<Context>;
  export function createCustomSpan(
    options: { data: { name: string } },
    parent: NoopTrace,
  ): Span;
  export function getCurrentSpan(): Span | null;
  export function getCurrentTrace(): object | null;
  export function withTraceContext<T>(
    context: { trace: object; span: Span },
    run: () => T,
  ): T;
  export function getToolSearchRuntimeToolKey(tool: object): string | undefined;
  export class MCPServerStdio {
    callToolResult(
      name: string,
      input: object | null,
      ...rest: unknown[]
    ): Promise<unknown>;
  }
  export class MCPServerSSE extends MCPServerStdio {}
  export class MCPServerStreamableHttp extends MCPServerStdio {}
}

declare module "@openai/agents-core/utils/internal" {
  interface PreparedInput {
    result: { success: true; value: unknown } | { success: false };
  }
  export function prepareFunctionToolInput(
    tool: object,
    text: string,
  ): PreparedInput | undefined;
  export function setFunctionToolPreparedInput(
    details: object,
    prepared: PreparedInput,
  ): void;
  export function hasDynamicFunctionToolApprovalPolicy(tool: object): boolean;
}

declare module "@anthropic-ai/claude-agent-sdk" {
  export type AnyZodRawShape = object;
  export type HookCallback = (
    input: object,
    toolUseId: string | undefined,
    options: { signal: AbortSignal },
  ) => Promise<object>;
  export interface HookCallbackMatcher {
    hooks: HookCallback[];
    timeout?: number;
    onFailure?: "continue" | "block";
  }
  export interface SdkMcpToolDefinition<Schema> {
    name: string;
    description: string;
    inputSchema: Schema;
    handler(input: never, extra: unknown): Promise<unknown>;
  }
}

declare module "@mastra/core/tools" {
  export class Tool<Input, Output> {
    execute(input: Input, context?: unknown): Promise<Output>;
  }
  export function createTool<Input, Output>(
    options: object,
  ): Tool<Input, Output>;
  export function isValidationError(
    value: unknown,
  ): value is { message: string };
}

declare module "@mastra/core/utils" {
  export function makeCoreTool(
    tool: object,
    options: object,
  ): { execute(input: object, options: object): Promise<unknown> };
}

declare module "@x402/fetch" {
  export interface PaymentRequired {
    x402Version: number;
    accepts: object[];
  }
  export class x402Client {
    createPaymentPayload(
      required: PaymentRequired,
    ): Promise<{ accepted?: object }>;
    onBeforePaymentCreation(
      hook: (context: {
        paymentRequired: PaymentRequired;
        selectedRequirements: object;
      }) => Promise<void>,
    ): this;
  }
  export function wrapFetchWithPayment(
    fetch: typeof globalThis.fetch,
    client: x402Client,
  ): typeof globalThis.fetch;
}
