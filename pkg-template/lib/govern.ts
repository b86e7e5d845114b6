// Wraps a function as a governed tool. `tool-call.ts` runs each call of it.
import type { GovernedClient } from "./custom-client.js";
import { findSignal } from "./find-signal.js";
import type {
  GovernContext,
  GovernedToolOptions,
  GovernOptions,
} from "./govern-types.js";
import { escapeLoneSurrogates } from "./json-text.js";
import { ownerOf } from "./owners.js";
import { callTool, requireArgument, stateOf, type Tool } from "./tool-call.js";
import { core } from "./wasm.js";

/**
 * Returns why these `answers` of a call could not be recorded, or `undefined`
 * if they can.
 */
export const whyUnrecordable = (answers: string): string | undefined =>
  core().whyUnrecordable(escapeLoneSurrogates(answers));

type ToolFunction = (input: never, ...rest: never) => unknown;

const isBare = (input: unknown) =>
  input !== undefined &&
  (typeof input !== "object" || input === null || Array.isArray(input));

function wrap(
  client: GovernedClient,
  { sessionId, agentName, skillRef }: GovernContext,
  fn: ToolFunction,
  options: GovernOptions | undefined,
  forAdapter: boolean,
  recorder?: GovernedClient,
): unknown {
  const context = { sessionId, agentName, skillRef };
  const isClient =
    typeof client?.proxy?.check === "function" &&
    typeof client.proxy.record === "function";
  requireArgument(
    isClient,
    "client must have the methods proxy.check and proxy.record",
  );
  for (const [name, value] of Object.entries(context))
    requireArgument(typeof value === "string", `${name} must be a string`);
  requireArgument(typeof fn === "function", "the tool must be a function");
  if (options !== undefined)
    stateOf(client).governor.checkToolOptions(options, forAdapter);
  const { approval, recordOutput, classify, extras } = options ?? {};
  const tool = {
    context,
    fn,
    approval: approval ? { ...approval } : undefined,
    recordOutput,
    classify,
    extras,
    recorder,
  } as Tool;

  // It is `async` so that a stack overflow rejects, and because frameworks tell functions apart by kind.
  const call = async (input: unknown, ...rest: unknown[]) =>
    await callTool(client, tool, input, rest, forAdapter && isBare(input));
  // The gate makes sure that the approval is this tool's, and that these are its arguments.
  const resume = async (approvalId: string, ...rest: unknown[]) => {
    const owner = ownerOf(client.proxy);
    requireArgument(
      owner !== undefined,
      "resume needs a client from createClient or gate.client",
    );
    const read = await owner?.handle.call(
      "GateApproval",
      approvalId,
      undefined,
      {
        signal: findSignal(rest),
      },
    );
    // The arguments of an approval that has ended may be erased. The check then says how it ended.
    const input: unknown = read?.approval?.input;
    return await callTool(
      client,
      { ...tool, approval: undefined, approvalId },
      isBare(input) ? undefined : input,
      rest,
      false,
    );
  };
  const isGenerating =
    Object.prototype.toString.call(fn) === "[object AsyncGeneratorFunction]";
  const shaped = <First>(
    run: (first: First, ...rest: unknown[]) => Promise<unknown>,
  ) =>
    isGenerating
      ? async function* (first: First, ...rest: unknown[]) {
          return yield* (await run(first, ...rest)) as AsyncGenerator;
        }
      : run;
  return forAdapter
    ? shaped(call)
    : Object.assign(shaped(call), { resume: shaped(resume) });
}

/** What `governedTool` returns. */
export interface GovernedTool<TInput, TResult, TRest extends unknown[] = []> {
  (input: TInput, ...rest: TRest): TResult;
  /**
   * Runs the approved arguments once, from any process. The approval must be
   * for this tool's session, agent and skill. It throws unless the approval is
   * approved and unused, and never opens a request. It needs a gate.
   */
  resume(approvalId: string, ...rest: TRest): TResult;
}

/**
 * What a governed call returns: an async generator if the function returns one,
 * and otherwise a promise.
 */
export type GovernedResult<TOutput> = 0 extends 1 & TOutput
  ? Promise<TOutput>
  : [TOutput] extends [never]
    ? Promise<never>
    : [TOutput] extends [AsyncGenerator<unknown, unknown, never>]
      ? TOutput
      : Promise<TOutput>;

/**
 * What `recordOutput` is given. For a generator, that is its return value or
 * its last yield.
 */
export type RecordedOutput<TOutput> =
  TOutput extends AsyncGenerator<infer TYield, infer TReturn, never>
    ? TYield | Exclude<TReturn, void>
    : TOutput;

/**
 * Wraps `fn` so that each call is checked first, runs only if allowed, and is recorded. `fn` gets a deep
 * copy of the input, the same one that was checked, and any further arguments as they are.
 */
export function governedTool<
  TInput extends Record<string, unknown>,
  TOutput,
  TRest extends unknown[] = [],
>(
  client: GovernedClient,
  sessionId: string,
  agentName: string,
  skillRef: string,
  fn: (input: TInput, ...rest: TRest) => Promise<TOutput>,
  options?: GovernedToolOptions<TOutput>,
): GovernedTool<TInput, Promise<TOutput>, TRest>;
/** An async generator function stays one, and yields nothing before the check. */
export function governedTool<
  TInput extends Record<string, unknown>,
  TOutput,
  TRest extends unknown[] = [],
>(
  client: GovernedClient,
  sessionId: string,
  agentName: string,
  skillRef: string,
  fn: (input: TInput, ...rest: TRest) => Promise<TOutput> | TOutput,
  options?: GovernedToolOptions<RecordedOutput<TOutput>>,
): GovernedTool<TInput, GovernedResult<TOutput>, TRest>;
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
  recorder?: GovernedClient,
): (input: TInput, ...rest: TRest) => GovernedResult<Awaited<TOutput>> {
  return wrap(client, context ?? {}, fn, options, true, recorder) as never;
}
