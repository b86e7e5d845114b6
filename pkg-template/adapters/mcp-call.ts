// Governs an MCP server's own tool, which is called again with the answer whenever it returns a question.
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { govern, snapshot } from "../lib/internal.js";
import { McpExtras } from "./mcp-extras.js";
import { noteResponses } from "./mcp-request.js";
import {
  asksForInput,
  classifyResult,
  type InputRequired,
} from "./mcp-results.js";
import {
  type Conversation,
  Conversations,
  type Request,
} from "./mcp-rounds.js";

export interface Round extends Request {
  input: unknown;
  /** Runs the tool, with this request's answers, on the arguments that were checked. */
  run(checked: unknown, extras: McpExtras): unknown;
  /** The JSON text of the request's `_meta`. Only a call's first is checked, and each round gets that one. */
  meta: string;
  /** Names the session, the skill, the tool and the caller. Only a request of the same scope continues a call. */
  scope: string;
  /**
   * This is set if the request has `inputResponses` or `requestState`. `state`
   * is the latter, or its verified payload.
   */
  answer?: { state: unknown; responses: unknown };
}

/** A client must not be able to repeat a tool's early rounds without end under one check. */
const MAX_ROUNDS = 32;

function answers(
  { answer, scope }: Round,
  { requestState }: InputRequired,
  first: Round,
): boolean {
  if (!answer || scope !== first.scope) return false;
  // A server that verifies `requestState` passes on its payload, which cannot be compared with the text.
  const isVerified =
    typeof answer.state !== "string" && answer.state !== undefined;
  return isVerified
    ? requestState !== undefined
    : answer.state === requestState;
}

/**
 * The conversations belong to no one tool object, because an HTTP server makes
 * its tools anew for each request.
 */
const conversations = new Conversations<Round, InputRequired, unknown>(answers);

/** The check has refused whatever cannot be copied, and has applied the limits. */
const copyOf = (checked: unknown) =>
  (snapshot(checked, Infinity, Infinity) as { copy: unknown }).copy;

/**
 * Yields each question, and is sent the round that answers it. It is a generator because `govern` records
 * one that is still open when its client or its session is closed.
 */
async function* laterRounds(
  first: unknown,
  checked: unknown,
  extras: McpExtras,
) {
  let result = first;
  for (let count = 2; asksForInput(result); count++) {
    const round: Round = yield result;
    if (count > MAX_ROUNDS)
      throw new Error(`the call did not finish in ${MAX_ROUNDS} rounds`);
    noteResponses(extras, round.answer?.responses, result.inputRequests);
    result = await round.run(copyOf(checked), extras);
  }
  return result;
}

/**
 * Wraps `run` for one later call, which has the async context of this request
 * and not of the first.
 */
function inThisContext(run: Round["run"]): Round["run"] {
  let begin: (given: Parameters<Round["run"]>) => void;
  const result = new Promise<Parameters<Round["run"]>>((resolve) => {
    begin = resolve;
  }).then((given) => run(...given));
  return (...given) => {
    begin(given);
    return result;
  };
}

interface Call {
  extras: McpExtras;
  later?: ReturnType<typeof laterRounds>;
}

async function runFirstRound(checked: unknown, round: Round, call: Call) {
  // The tool may change the arguments that it is given.
  const kept = copyOf(checked);
  noteResponses(call.extras, round.answer?.responses, undefined);
  const result = await round.run(checked, call.extras);
  if (asksForInput(result)) call.later = laterRounds(result, kept, call.extras);
  return call.later ?? result;
}

/**
 * Returns a function to call for each request. An answer that continues no call
 * is checked as a new one.
 */
export function governRounds(
  client: GovernedClient,
  context: GovernContext,
  options?: GovernedToolOptions,
): (round: Round) => Promise<unknown> {
  const governed = govern(client, context, runFirstRound, {
    ...options,
    classify: classifyResult,
    extras: (_round: Round, { extras }: Call) => extras,
  });

  async function converse(
    conversation: Conversation<Round, InputRequired, unknown>,
  ) {
    const { first } = conversation;
    const call: Call = { extras: new McpExtras(context.skillRef, first.meta) };
    const result = await governed(first.input, first, call);
    const { later } = call;
    if (!later) return result;
    let step = await later.next();
    while (!step.done) {
      step = await conversation.ask(step.value).then(
        (round) => later.next(round),
        () => later.return(undefined),
      );
    }
    return step.value;
  }

  return async (round) => {
    if (round.answer) round.signal?.throwIfAborted();
    const turn = await conversations.play(
      round.answer ? { ...round, run: inThisContext(round.run) } : round,
      converse,
    );
    return "question" in turn ? turn.question : turn.result;
  };
}
