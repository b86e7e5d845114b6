// On MCP's protocol 2026-07-28 a call asks a question by answering with it, and the host then repeats its request
// with the answer. The call stays open here in between, so it has one check, one approval and one record.
// The adapter and the gateway both use this. It needs nothing of a gate, so it holds on a MakerChecker server too.
import { unlessAborted } from "../common/unless-aborted.js";
import { GovernedToolsError } from "../lib/index.js";

/** An approval must not stay usable for long after its check. */
const ANSWER_WAIT_MS = 600_000;
const MAX_WAITING_CALLS = 1_000;

/** One `tools/call` request. */
export interface Request {
  /**
   * Returns a text that is the same for equal arguments. Most calls have one
   * round, and never need it.
   */
  argumentsText(): string;
  signal?: AbortSignal | undefined;
}

/** How a round ends. */
export type Turn<Question, Result> =
  { question: Question } | { result: Result };

interface Asking<Round, Question> {
  question: Question;
  answer(round: Round): void;
}

/** One call, from its first round to its result. */
export class Conversation<Round extends Request, Question, Result> {
  /** Aborted when a round is cancelled, or the call is given up. */
  readonly stop = new AbortController();
  /** The round that is under way. There is none while the host has a question. */
  round: Round | undefined;
  readonly #result: Promise<Result>;
  /** The open questions, oldest first. The host has been given the first. */
  readonly #asking: Asking<Round, Question>[] = [];
  #onQuestion: (() => void) | undefined;

  constructor(
    readonly first: Round,
    run: (
      conversation: Conversation<Round, Question, Result>,
    ) => Promise<Result>,
  ) {
    this.round = first;
    this.#result = run(this);
  }

  /**
   * Ends the round with this question, and returns the round that answers it.
   * `signal` withdraws the question.
   */
  ask(
    question: Question,
    signal: AbortSignal = this.stop.signal,
  ): Promise<Round> {
    const answered = new Promise<Round>((answer) =>
      this.#asking.push({ question, answer }),
    );
    this.#onQuestion?.();
    return unlessAborted(signal, answered).finally(() => {
      // A question that is withdrawn is dropped, unless the host is answering it already.
      const place = this.#asking.findIndex(
        (asking) => asking.question === question,
      );
      if (place > 0) this.#asking.splice(place, 1);
    });
  }

  async play(round: Round): Promise<Turn<Question, Result>> {
    const cancel = () => this.stop.abort(round.signal?.reason);
    if (round.signal?.aborted) cancel();
    round.signal?.addEventListener("abort", cancel);
    this.round = round;
    if (round !== this.first) this.#asking.shift()?.answer(round);
    const asked = new Promise<{ question: Question }>((resolve) => {
      this.#onQuestion = () =>
        this.#asking[0] && resolve({ question: this.#asking[0].question });
      this.#onQuestion();
    });
    try {
      return await Promise.race([
        this.#result.then((result) => ({ result })),
        asked,
      ]);
    } finally {
      round.signal?.removeEventListener("abort", cancel);
      this.round = undefined;
    }
  }
}

interface Waiting<Round extends Request, Question, Result> {
  conversation: Conversation<Round, Question, Result>;
  question: Question;
  argumentsText: string;
  timer: ReturnType<typeof setTimeout>;
}

/** The calls that wait for an answer. */
export class Conversations<Round extends Request, Question, Result> {
  /** The waiting calls, oldest first. */
  readonly #waiting = new Set<Waiting<Round, Question, Result>>();

  /** `answers` says whether a round answers the question of the call that began with `first`. */
  constructor(
    private readonly answers: (
      round: Round,
      question: Question,
      first: Round,
    ) => boolean,
  ) {}

  /** A round that continues no call begins a new one, with `run`. */
  async play(
    round: Round,
    run: (
      conversation: Conversation<Round, Question, Result>,
    ) => Promise<Result>,
  ): Promise<Turn<Question, Result>> {
    const conversation = this.#take(round) ?? new Conversation(round, run);
    const turn = await conversation.play(round);
    if ("question" in turn) this.#hold(conversation, turn.question);
    return turn;
  }

  giveUpAll(reason: string): void {
    for (const call of this.#waiting) this.#giveUp(call, reason);
  }

  /** Takes the call that a round continues, so that the same answer sent again does not find it. */
  #take(round: Round): Conversation<Round, Question, Result> | undefined {
    const answered = [...this.#waiting].filter(({ conversation, question }) =>
      this.answers(round, question, conversation.first),
    );
    if (answered.length === 0) return undefined;
    const text = round.argumentsText();
    // Of equal calls the newest is taken, since an older one is the likelier to have been abandoned.
    const call = answered.findLast(
      ({ argumentsText }) => argumentsText === text,
    );
    if (!call) {
      const message =
        "a call's tool and arguments cannot change between its rounds";
      throw new GovernedToolsError("invalid_input", message);
    }
    this.#forget(call);
    return call.conversation;
  }

  #hold(
    conversation: Conversation<Round, Question, Result>,
    question: Question,
  ): void {
    const [oldest] = this.#waiting;
    if (oldest && this.#waiting.size >= MAX_WAITING_CALLS) this.#giveUp(oldest);
    const call: Waiting<Round, Question, Result> = {
      conversation,
      question,
      argumentsText: conversation.first.argumentsText(),
      timer: setTimeout(() => this.#giveUp(call), ANSWER_WAIT_MS),
    };
    // An unanswered question must not keep a process alive. Not every runtime's timers have this method.
    call.timer.unref?.();
    this.#waiting.add(call);
  }

  #giveUp(
    call: Waiting<Round, Question, Result>,
    reason = "the client did not answer the server's question",
  ): void {
    this.#forget(call);
    call.conversation.stop.abort(reason);
  }

  #forget(call: Waiting<Round, Question, Result>): void {
    clearTimeout(call.timer);
    this.#waiting.delete(call);
  }
}
