// Runs a tool between the two halves of a governed call, which are in the core: `begin` and `finish`.
import { CallText } from "./call-text.js";
import { customClient, type GovernedClient } from "./custom-client.js";
import {
  type Ended,
  failed,
  type Outcome,
  outcomeOf,
  type Recording,
} from "./ending.js";
import { GovernedToolsError } from "./errors.js";
import { findSignal } from "./find-signal.js";
import { isGenerator, OpenStream, type Recorder, watch } from "./generators.js";
import type {
  ApprovalOptions,
  CallExtras,
  GovernContext,
  GovernOptions,
} from "./govern-types.js";
import { escapeLoneSurrogates } from "./json-text.js";
import { type CallState, type Owner, ownerOf } from "./owners.js";
import { snapshot } from "./snapshot.js";
import { type CallSpan, inSpan } from "./tracing.js";
import { core } from "./wasm.js";

export function requireArgument(holds: boolean, message: string): void {
  if (!holds) throw new GovernedToolsError("invalid_argument", message);
}

export interface Tool extends Recording {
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
export class ToolCall {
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

/** The state for clients that are not ours, such as a test's mock. */
const customClientStates = new WeakMap<object, CallState>();

function stateOfCustom(client: GovernedClient): CallState {
  const state = customClientStates.get(client) ?? {
    governor: new (core().GovernorHandle)(),
    streams: new Set(),
  };
  customClientStates.set(client, state);
  return state;
}

export const stateOf = (client: GovernedClient): CallState =>
  ownerOf(client.proxy) ?? stateOfCustom(client);

const isUntouched = ({ proxy }: GovernedClient, owner: Owner | undefined) =>
  owner !== undefined &&
  proxy.check === owner.original.check &&
  proxy.record === owner.original.record;

/**
 * This is a function of its own, so that the closures do not hold the generator
 * and keep it from being collected.
 */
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

/**
 * Moves a call to the tool's `recorder`. Returns that client's governor, and
 * the call's ticket there.
 */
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

/** Returns the number of the call's ticket, or throws. */
export function begin(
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

/**
 * Releases the grant of a call that was aborted while its check was on its way,
 * and throws the signal's reason.
 */
export async function giveUp(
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

/** With `boxed`, the input is checked as the member `input` of an object. */
export async function callTool(
  client: GovernedClient,
  tool: Tool,
  input: unknown,
  rest: unknown[],
  boxed: boolean,
  span?: CallSpan,
): Promise<unknown> {
  // The client is looked up at each call, since a test may replace a method after the tool is made.
  const state = stateOf(client);
  const { context, fn } = tool;
  if (state.tracer && !span) {
    return inSpan(state.tracer, context, (span) =>
      callTool(client, tool, input, rest, boxed, span),
    );
  }
  const extras = tool.extras?.(...rest);
  const call = new ToolCall(tool, boxed ? { input } : input, extras);
  const signal = findSignal(rest);
  // Even when the ticket is ready at once, the `await` gives the tool and
  // `finish` an empty stack.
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
