// An MCP tool may answer with a question (`input_required`), and is then called again with the answer.
// However many rounds that takes, it is one call: one check, one approval and one record.
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { GovernedToolsError } from "../lib/index.js";
import { govern, snapshot } from "../lib/internal.js";
import { McpExtras } from "./mcp-extras.js";
import { noteResponses } from "./mcp-request.js";
import { asksForInput, classifyResult, type InputRequired } from "./mcp-results.js";
import { sortedJson } from "./shared.js";

/** One `tools/call` request. */
export interface Round {
  /** Runs the tool, with this request's answers, on the arguments that were checked. */
  run(checked: unknown, extras: McpExtras): unknown;
  /** The JSON text of the request's `_meta`. Only a call's first is checked, and each round gets that one. */
  meta: string;
  signal?: AbortSignal;
  /** Only a request for the same tool, from the same caller, can continue a call. */
  tool: string;
  caller: string;
  /** Set if the request has `inputResponses` or `requestState`. `state` is the latter, or its verified payload. */
  answer?: { state: unknown; responses: unknown };
}

/** An approval must not stay usable for long after its check. */
const ANSWER_WAIT_MS = 600_000;
/** A client must not be able to repeat a tool's early rounds without end under one check. */
const MAX_ROUNDS = 32;
const MAX_WAITING_CALLS = 1_000;

/** A call that was allowed and has no record yet. */
interface OpenCall {
  scope: string;
  /** A copy that no round gets, since a tool may change its arguments. */
  checked: unknown;
  checkedText: string;
  rounds: number;
  /** The `requestState` of its last question. */
  state?: unknown;
  /** The `inputRequests` of that question. */
  asked?: unknown;
  extras: McpExtras;
  conversation: Conversation;
}

/**
 * The call as a generator that yields each question, and is sent the function that runs the next round.
 * `govern` records a generator when it ends, or when its client or session is closed, and then stops it.
 */
type Conversation = AsyncGenerator<unknown, unknown, () => Promise<unknown>>;

async function* conversationFrom(firstQuestion: unknown): Conversation {
  let result = firstQuestion;
  while (asksForInput(result)) {
    const runRound = yield result;
    result = await runRound();
  }
  return result;
}

/** The check has refused whatever cannot be copied, and has applied the limits. */
const copyOfChecked = (checked: unknown) => (snapshot(checked, Infinity, Infinity) as { copy: unknown }).copy;

/** Oldest first. They belong to no one tool object, because an HTTP server makes those for each request. */
const waiting = new Map<OpenCall, ReturnType<typeof setTimeout>>();

function stopWaiting(call: OpenCall): void {
  clearTimeout(waiting.get(call));
  waiting.delete(call);
}

/** Nobody waits for this record, so a failure to deliver it is left to the client's outbox. */
function giveUp(call: OpenCall): void {
  stopWaiting(call);
  call.conversation.return(undefined).catch(() => {});
}

function awaitAnswer(call: OpenCall, question: InputRequired): void {
  const [oldest] = waiting.keys();
  if (oldest && waiting.size >= MAX_WAITING_CALLS) giveUp(oldest);
  const timer = setTimeout(() => giveUp(call), ANSWER_WAIT_MS);
  // An unanswered question must not keep a process alive. Not every runtime's timers have this method.
  timer.unref?.();
  call.state = question.requestState;
  call.asked = question.inputRequests;
  waiting.set(call, timer);
}

/** A server that verifies `requestState` passes on its payload, which cannot be compared with the text. */
function isStateOf(call: OpenCall, state: unknown): boolean {
  return typeof state === "string" || state === undefined ? state === call.state : call.state !== undefined;
}

/** Takes the call that an answer continues, so that the same answer sent again does not find it. */
function takeWaitingCall(scope: string, input: unknown, state: unknown): OpenCall | undefined {
  const asked = [...waiting.keys()].filter((call) => call.scope === scope && isStateOf(call, state));
  if (asked.length === 0) return undefined;
  const text = sortedJson(input);
  // Of equal calls the newest is taken, since an older one is the likelier to have been abandoned.
  const call = asked.findLast(({ checkedText }) => checkedText === text);
  if (!call) {
    throw new GovernedToolsError("invalid_input", "a call's arguments cannot change between its rounds");
  }
  stopWaiting(call);
  return call;
}

async function runNextRound(call: OpenCall, round: Round): Promise<unknown> {
  // The generator says when the round may begin. Chained here, it runs in the async context of its own request.
  let begin: () => void;
  const outcome = new Promise<void>((resolve) => {
    begin = resolve;
  }).then(() => {
    if (++call.rounds > MAX_ROUNDS) throw new Error(`the call did not finish in ${MAX_ROUNDS} rounds`);
    noteResponses(call.extras, round.answer?.responses, call.asked);
    return round.run(copyOfChecked(call.checked), call.extras);
  });
  await call.conversation.next(() => {
    begin();
    return outcome;
  });
  const result = await outcome;
  if (asksForInput(result)) awaitAnswer(call, result);
  return result;
}

/** Gives a function to call for each request. An answer that continues no call is checked as a new one. */
export function governRounds(
  client: GovernedClient,
  context: GovernContext,
  options?: GovernedToolOptions,
): (input: unknown, round: Round) => Promise<unknown> {
  type Opening = { extras: McpExtras; checked?: unknown; question?: InputRequired };
  async function runFirstRound(checked: unknown, round: Round, opening: Opening) {
    opening.checked = copyOfChecked(checked);
    noteResponses(opening.extras, round.answer?.responses, undefined);
    const result = await round.run(checked, opening.extras);
    if (!asksForInput(result)) return result;
    opening.question = result;
    return conversationFrom(result);
  }
  const governed = govern(client, context, runFirstRound, {
    ...options,
    classify: classifyResult,
    extras: (_round: Round, { extras }: Opening) => extras,
  });
  const { sessionId, agentName, skillRef } = context;
  const scopeOf = ({ tool, caller }: Round) => JSON.stringify([sessionId, agentName, skillRef, tool, caller]);

  return async (input, round) => {
    if (round.answer) {
      round.signal?.throwIfAborted();
      const call = takeWaitingCall(scopeOf(round), input, round.answer.state);
      if (call) return runNextRound(call, round);
    }
    const opening: Opening = { extras: new McpExtras(skillRef, round.meta) };
    const result = await governed(input, round, opening);
    const { extras, checked, question } = opening;
    if (!question) return result;
    const conversation = result as Conversation;
    await conversation.next();
    awaitAnswer(
      { scope: scopeOf(round), checked, checkedText: sortedJson(checked), rounds: 1, extras, conversation },
      question,
    );
    return question;
  };
}
