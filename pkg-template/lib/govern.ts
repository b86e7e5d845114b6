// Runs a tool between the two halves of a governed call, which are in the core: `begin` and `finish`.
import { CallText } from "./call-text.js";
import { customClient, type GovernedClient } from "./custom-client.js";
import {
  type Classify,
  type Ended,
  failed,
  type Outcome,
  outcomeOf,
  type Recording,
} from "./ending.js";
import { GovernedToolsError, messageOf } from "./errors.js";
import { findSignal } from "./find-signal.js";
import { isGenerator, OpenStream, type Recorder, watch } from "./generators.js";
import { escapeLoneSurrogates } from "./json-text.js";
import { type CallState, type Owner, ownerOf } from "./owners.js";
import { snapshot } from "./snapshot.js";
import { type CallSpan, inSpan } from "./tracing.js";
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
  /** Told once of each request for approval, however often the call is repeated. If it throws, the call fails with that error. */
  onRequest?: (request: ApprovalRequest) => unknown;
}

// biome-ignore lint/suspicious/noExplicitAny: an adapter's caller annotates the output, which `unknown` would refuse
export interface GovernedToolOptions<TOutput = any> {
  approval?: ApprovalOptions;
  /** What the audit trail keeps of an output. The caller still gets the whole of it. */
  recordOutput?: (output: TOutput) => unknown;
}

/** What reaches a tool beside its input, as JSON text. A gate records both. */
export interface CallExtras {
  /** An object, such as MCP's `_meta`. It is read before the check. */
  readonly meta?: string | undefined;
  /** The host's own name for the call, under which it gets its grant again after a pause. It is read before the check. */
  readonly callRef?: string | undefined;
  /** A list of what the tool was told while it ran. It is read when the call is recorded. */
  readonly answers?: string | undefined;
}

export interface GovernOptions extends GovernedToolOptions {
  classify?: Classify;
  /** Called once for each call, with the tool's further arguments. */
  extras?(...rest: unknown[]): CallExtras;
}

/** Why these `answers` of a call could not be recorded. Nothing if they can. */
export const whyUnrecordable = (answers: string): string | undefined =>
  core().whyUnrecordable(escapeLoneSurrogates(answers));

type ToolFunction = (input: never, ...rest: never) => unknown;

interface Tool extends Recording {
  context: GovernContext;
  fn: (input: unknown, ...rest: unknown[]) => unknown;
  approval: ApprovalOptions | undefined;
  extras?: GovernOptions["extras"];
  /** The approval whose call is being resumed. */
  approvalId?: string;
  /** Another client of ours, which makes the record. */
  recorder?: GovernedClient | undefined;
}

type Checked = Pick<Tool, "context" | "approval" | "approvalId">;

/** One call, as src/js/govern.rs declares it. */
class ToolCall {
  /** The copy of the input that is checked, and that the tool gets. */
  copy: unknown;

  constructor(
    readonly tool: Checked,
    readonly input: unknown,
    readonly extras?: CallExtras,
  ) {}

  copyInput(maxBytes: number, maxDepth: number): unknown {
    if (this.input instanceof CallText) {
      const { text, refusal } = this.input;
      this.copy = this.input;
      if (text.length <= maxBytes) return escapeLoneSurrogates(text);
      return refusal ? undefined : { path: [] };
    }
    const taken = snapshot(this.input, maxBytes, maxDepth);
    if ("path" in taken) return taken;
    this.copy = taken.copy;
    return taken.text;
  }

  get hasOnRequest(): boolean {
    return Boolean(this.tool.approval?.onRequest);
  }

  announce(approvalId: string, reason: string, input = "{}"): unknown {
    const { context, approval } = this.tool;
    return approval?.onRequest?.({
      approvalId,
      ...context,
      input: JSON.parse(input),
      reason,
    });
  }
}

/** For clients that are not ours, such as a test's mock. */
const customClientStates = new WeakMap<object, CallState>();

function stateOfCustom(client: GovernedClient): CallState {
  const state = customClientStates.get(client) ?? {
    governor: new (core().GovernorHandle)(),
    streams: new Set(),
  };
  customClientStates.set(client, state);
  return state;
}

const isUntouched = ({ proxy }: GovernedClient, owner: Owner | undefined) =>
  owner !== undefined &&
  proxy.check === owner.original.check &&
  proxy.record === owner.original.record;

/** A function of its own, so that the closures do not hold the generator and keep it from being collected. */
function recorderOf(
  state: CallState,
  ownTicket: number,
  tool: Tool,
  extras?: CallExtras,
  span?: CallSpan,
): Recorder {
  const [governor, ticket] = tool.recorder
    ? handOver(state, ownTicket, tool)
    : [state.governor, ownTicket];
  return {
    describe: (ended, stoppedEarly) => {
      span?.toolEnded(ended);
      return outcomeOf(ended, tool, stoppedEarly);
    },
    record(outcome: Outcome) {
      const answers = extras?.answers && escapeLoneSurrogates(extras.answers);
      const delivery = outcome.paused
        ? governor.pause(ticket, answers)
        : governor.finish(
            ticket,
            outcome.output,
            outcome.failure,
            outcome.unstorable,
            answers,
          );
      span?.recorded(outcome);
      return delivery;
    },
  };
}

/** Moves a call to the tool's `recorder`. Gives that client's governor, and the call's ticket there. */
function handOver(
  { governor }: CallState,
  ticket: number,
  { context, recorder }: Tool,
) {
  const other = (ownerOf(recorder?.proxy) as Owner).governor;
  return [
    other,
    other.takeOver(
      context.sessionId,
      governor.handOver(ticket) as string,
    ) as number,
  ] as const;
}

/** Gives the number of the call's ticket, or throws. */
function begin(
  client: GovernedClient,
  state: CallState,
  call: ToolCall,
  signal: AbortSignal | undefined,
) {
  const { context, approval, approvalId } = call.tool;
  const meta = call.extras?.meta;
  const sent = call.input instanceof CallText ? call.input : undefined;
  const owner = ownerOf(client.proxy);
  return state.governor.begin(
    context.sessionId,
    context.agentName,
    context.skillRef,
    call,
    signal,
    approval && (approval.waitMs ?? 0),
    isUntouched(client, owner)
      ? undefined
      : customClient(client, owner?.original.getSession),
    approvalId,
    sent !== undefined,
    sent?.files !== "remote",
    sent?.refusal,
    call.extras?.callRef,
    meta && escapeLoneSurrogates(meta),
  );
}

/** For a call that was aborted while its check was on its way. Gives its grant back, and throws the signal's reason. */
async function giveUp(
  { governor }: CallState,
  ticket: number,
  { reason }: AbortSignal,
  span?: CallSpan,
): Promise<never> {
  const outcome = failed(reason);
  span?.toolEnded({ ok: false, error: reason });
  span?.recorded(outcome);
  await governor.release(ticket, outcome.failure);
  throw reason;
}

/** The first half of a governed call, for a tool that another program runs. Gives the check's id, or throws the denial. */
export async function checkCall(
  client: GovernedClient,
  context: GovernContext,
  input: CallText,
  {
    approval,
    signal,
    callRef,
  }: {
    approval?: ApprovalOptions;
    signal?: AbortSignal | undefined;
    callRef?: string;
  } = {},
): Promise<string> {
  const state = ownerOf(client.proxy) ?? stateOfCustom(client);
  const ticket = await begin(
    client,
    state,
    new ToolCall({ context, approval }, input, { callRef }),
    signal,
  );
  if (signal?.aborted) return await giveUp(state, ticket, signal);
  return state.governor.handOver(ticket) as string;
}

/** The second half, from any process. `output` is JSON text. A record that cannot be delivered waits for `flush`. */
export async function recordCall(
  client: GovernedClient,
  sessionId: string,
  checkId: string,
  {
    output,
    failure,
  }: { output: string | undefined; failure: string | undefined },
): Promise<void> {
  const governor = ownerOf(client.proxy)?.governor;
  const ticket = governor?.takeOver(sessionId, checkId);
  requireArgument(
    ticket !== undefined,
    "client must come from createClient or gate.client",
  );
  await governor?.finish(
    ticket as number,
    output && escapeLoneSurrogates(output),
    failure && messageOf(failure),
    undefined,
    undefined,
  );
}

/** With `boxed`, the input is checked as the member `input` of an object. */
async function callTool(
  client: GovernedClient,
  tool: Tool,
  input: unknown,
  rest: unknown[],
  boxed: boolean,
  span?: CallSpan,
): Promise<unknown> {
  // The client is looked up at each call, since a test may replace a method after the tool is made.
  const state = ownerOf(client.proxy) ?? stateOfCustom(client);
  const { context, fn } = tool;
  if (state.tracer && !span) {
    return inSpan(state.tracer, context, (span) =>
      callTool(client, tool, input, rest, boxed, span),
    );
  }
  const extras = tool.extras?.(...rest);
  const call = new ToolCall(tool, boxed ? { input } : input, extras);
  const signal = findSignal(rest);
  // Also when the ticket is ready at once, the `await` gives the tool and `finish` an empty stack.
  const ticket = await begin(client, state, call, signal);
  span?.allowed(state.governor.checkId(ticket), tool.approvalId);
  if (signal?.aborted) return await giveUp(state, ticket, signal, span);
  let ended: Ended;
  try {
    ended = {
      ok: true,
      value: await fn(
        boxed ? (call.copy as { input: unknown }).input : call.copy,
        ...rest,
      ),
    };
  } catch (error) {
    ended = { ok: false, error };
  }
  const recorder = recorderOf(state, ticket, tool, extras, span);
  if (ended.ok && isGenerator(ended.value)) {
    span?.follow(ended.value);
    watch(
      ended.value,
      new OpenStream(context.sessionId, recorder, state.streams),
    );
    return ended.value;
  }
  const outcome = recorder.describe(ended, false);
  const delivery = recorder.record(
    outcome instanceof Promise ? await outcome : outcome,
  );
  if (delivery) await delivery;
  if (ended.ok) return ended.value;
  throw ended.error;
}

const isBare = (input: unknown) =>
  input !== undefined &&
  (typeof input !== "object" || input === null || Array.isArray(input));

function requireArgument(holds: boolean, message: string): void {
  if (!holds) throw new GovernedToolsError("invalid_argument", message);
}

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
    (ownerOf(client.proxy) ?? stateOfCustom(client)).governor.checkToolOptions(
      options,
      forAdapter,
    );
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

/** What `governedTool` gives. */
export interface GovernedTool<TInput, TResult, TRest extends unknown[] = []> {
  (input: TInput, ...rest: TRest): TResult;
  /**
   * Runs the approved arguments once, from any process. The approval must be for this tool's session, agent
   * and skill. It throws unless the approval is approved and unused, and never opens a request. Needs a gate.
   */
  resume(approvalId: string, ...rest: TRest): TResult;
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
