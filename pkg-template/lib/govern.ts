// Hands a tool's calls to the core, which checks, has them run, and records.
import type { GovernorHandle, TicketHandle } from "../generated/core.js";
import { type Classify, type Ended, type Outcome, outcomeOf, type Recording } from "./ending.js";
import { GovernedToolsError } from "./errors.js";
import { findSignal } from "./find-signal.js";
import { foreignClient, type GovernedClient } from "./foreign.js";
import { type AnyGenerator, isGenerator, watch } from "./generators.js";
import { ownerOf } from "./owners.js";
import { core } from "./wasm.js";

/** Who is calling which skill, and in which session. */
export interface GovernContext {
  sessionId: string;
  agentName: string;
  skillRef: string;
}

export interface ApprovalRequest extends GovernContext {
  approvalId: string;
  /** The arguments as the approver sees them. Changing this copy changes nothing. */
  input: Record<string, unknown>;
  reason: string;
}

export interface ApprovalOptions {
  /** How long to wait for a decision before the denial is thrown. Default: 0. */
  waitMs?: number;
  /** Told of the approval that the call needs. If it throws, the call fails with that error. */
  onRequest?: (request: ApprovalRequest) => unknown;
}

// biome-ignore lint/suspicious/noExplicitAny: an adapter's caller annotates the output, which `unknown` would refuse
export interface GovernedToolOptions<TOutput = any> {
  approval?: ApprovalOptions;
  /** What the audit trail keeps of an output. The caller still gets the whole of it. */
  recordOutput?: (output: TOutput) => unknown;
}

export interface GovernOptions extends GovernedToolOptions {
  classify?: Classify;
}

type ToolFunction = (input: never, ...rest: never) => unknown;

interface Tool extends Recording {
  context: GovernContext;
  fn: (input: unknown, ...rest: unknown[]) => unknown;
  approval: ApprovalOptions | undefined;
}

/** One call, as src/js/govern.rs declares it. */
class ToolCall {
  readonly waitMs: number | undefined;

  constructor(
    private readonly tool: Tool,
    private readonly rest: unknown[],
    /** The input travels as the member `input` of an object. */
    private readonly boxed: boolean,
  ) {
    this.waitMs = tool.approval ? (tool.approval.waitMs ?? 0) : undefined;
  }

  signal(): unknown {
    return findSignal(this.rest);
  }

  announce(approvalId: string, reason: string, input = "{}"): unknown {
    const { context, approval } = this.tool;
    return approval?.onRequest?.({ approvalId, ...context, input: JSON.parse(input), reason });
  }

  async start(copy: unknown) {
    // Lets the core return first. A tool that overflows the stack must not do so with the core on it.
    await undefined;
    const { fn } = this.tool;
    let ended: Ended;
    try {
      ended = {
        ok: true,
        value: await fn(this.boxed ? (copy as { input: unknown }).input : copy, ...this.rest),
      };
    } catch (error) {
      ended = { ok: false, error };
    }
    const result = ended.ok ? ended.value : ended.error;
    if (ended.ok && isGenerator(result)) {
      return { streaming: true, follow: (ticket: TicketHandle) => this.follow(result, ticket) };
    }
    const outcome = outcomeOf(ended, this.tool);
    const { output, failure, unstorable } = outcome instanceof Promise ? await outcome : outcome;
    return { streaming: false, threw: !ended.ok, result, output, failure, unstorable };
  }

  private follow(generator: AnyGenerator, ticket: TicketHandle): AnyGenerator {
    const settle = (outcome: Outcome) => ticket.settle(outcome);
    watch(generator, (ended, stoppedEarly) => {
      const outcome = outcomeOf(ended, this.tool, stoppedEarly);
      return outcome instanceof Promise ? outcome.then(settle) : settle(outcome);
    });
    return generator;
  }
}

/** The outboxes of clients that are not ours. */
const strangers = new WeakMap<object, GovernorHandle>();

/** Looked up at each call, since a test may replace a method after the tool is made. */
function routeOf(client: GovernedClient): [GovernorHandle, foreign: unknown] {
  const { proxy } = client;
  const owner = ownerOf(proxy);
  if (owner) {
    owner.governor ??= owner.handle.governor();
    const untouched = proxy.check === owner.original.check && proxy.record === owner.original.record;
    return [owner.governor, untouched ? undefined : foreignClient(client)];
  }
  const governor = strangers.get(client) ?? new (core().GovernorHandle)();
  strangers.set(client, governor);
  return [governor, foreignClient(client)];
}

function demand(holds: boolean, message: string): void {
  if (!holds) throw new GovernedToolsError("invalid_argument", message);
}

function wrap(
  client: GovernedClient,
  { sessionId, agentName, skillRef }: GovernContext,
  fn: ToolFunction,
  options: GovernOptions | undefined,
  forAdapter: boolean,
): unknown {
  const context = { sessionId, agentName, skillRef };
  const isClient = typeof client?.proxy?.check === "function" && typeof client.proxy.record === "function";
  demand(isClient, "client must have the methods proxy.check and proxy.record");
  for (const [name, value] of Object.entries(context))
    demand(typeof value === "string", `${name} must be a string`);
  demand(typeof fn === "function", "the tool must be a function");
  if (options !== undefined) core().checkToolOptions(options, forAdapter);
  const { approval, recordOutput, classify } = options ?? {};
  const tool = {
    context,
    fn,
    approval: approval ? { ...approval } : undefined,
    recordOutput,
    classify,
  } as Tool;

  const call = async (input: unknown, ...rest: unknown[]) => {
    const isBare =
      input !== undefined && (typeof input !== "object" || input === null || Array.isArray(input));
    const boxed = forAdapter && isBare;
    const [governor, foreign] = routeOf(client);
    const toolCall = new ToolCall(tool, rest, boxed);
    return await governor.run(sessionId, agentName, skillRef, boxed ? { input } : input, toolCall, foreign);
  };
  if (Object.prototype.toString.call(fn) !== "[object AsyncGeneratorFunction]") return call;
  return async function* (input: unknown, ...rest: unknown[]) {
    return yield* await call(input, ...rest);
  };
}

/** An async generator for a function that gives one, and otherwise a promise. */
export type GovernedResult<TOutput> = 0 extends 1 & TOutput
  ? Promise<TOutput>
  : [TOutput] extends [never]
    ? Promise<never>
    : [TOutput] extends [AsyncGenerator<unknown, unknown, never>]
      ? TOutput
      : Promise<TOutput>;

/** What `recordOutput` is given: of a generator, its return value or its last yield. */
export type RecordedOutput<TOutput> =
  TOutput extends AsyncGenerator<infer TYield, infer TReturn, never>
    ? TYield | Exclude<TReturn, void>
    : TOutput;

/**
 * Wraps `fn` so that each call is checked first, runs only if allowed, and is recorded. `fn` gets a deep
 * copy of the input, the same one that was checked, and any further arguments as they are.
 */
export function governedTool<TInput extends Record<string, unknown>, TOutput, TRest extends unknown[] = []>(
  client: GovernedClient,
  sessionId: string,
  agentName: string,
  skillRef: string,
  fn: (input: TInput, ...rest: TRest) => Promise<TOutput>,
  options?: GovernedToolOptions<TOutput>,
): (input: TInput, ...rest: TRest) => Promise<TOutput>;
/** An async generator function stays one, and yields nothing before the check. */
export function governedTool<TInput extends Record<string, unknown>, TOutput, TRest extends unknown[] = []>(
  client: GovernedClient,
  sessionId: string,
  agentName: string,
  skillRef: string,
  fn: (input: TInput, ...rest: TRest) => Promise<TOutput> | TOutput,
  options?: GovernedToolOptions<RecordedOutput<TOutput>>,
): (input: TInput, ...rest: TRest) => GovernedResult<TOutput>;
export function governedTool(
  client: GovernedClient,
  sessionId: string,
  agentName: string,
  skillRef: string,
  fn: ToolFunction,
  options?: GovernedToolOptions,
): unknown {
  return wrap(client, { sessionId, agentName, skillRef }, fn, options, false);
}

/**
 * `governedTool` for adapters. Frameworks also have tools that take a string or a list. Leaving those out
 * of the check would let one approval cover any value, so they are checked as `{ input: value }`.
 */
export function govern<TInput, TOutput, TRest extends unknown[]>(
  client: GovernedClient,
  context: GovernContext,
  fn: (input: TInput, ...rest: TRest) => TOutput,
  options?: GovernOptions,
): (input: TInput, ...rest: TRest) => GovernedResult<Awaited<TOutput>> {
  return wrap(client, context ?? {}, fn, options, true) as never;
}
