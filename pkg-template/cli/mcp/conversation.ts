/**
 * A call from a host that speaks protocol 2026-07-28. Such a host is asked a question by a result, and answers by
 * repeating its request. The call stays open here in between, so it has one check and one record. The server's own
 * `requestState` never leaves the gateway, so a host cannot take it to another call.
 */

import { randomUUID } from "node:crypto";
import { sortedJson } from "../../adapters/shared.js";
import type { Peer, Question } from "./peer.js";
import { errorResult, parseExactly } from "./results.js";
import { Fields } from "./wire.js";
import { unlessAborted } from "./within.js";

/** An approval must not stay usable for long after its check. */
const ANSWER_WAIT_MS = 600_000;
const MAX_WAITING_CALLS = 1_000;

/** One `tools/call` request. */
export interface Round extends Pick<Peer, "logLevel" | "notify"> {
  name: string;
  input: string;
  signal: AbortSignal;
}

interface Asking {
  questions: Map<string, Question>;
  answer(answers: Fields): void;
}

const identityOf = ({ name, input }: Round) => sortedJson([name, parseExactly(input)]);

class Conversation implements Peer {
  readonly first: Round;
  readonly stop = new AbortController();
  readonly outcome: Promise<Fields>;
  /** Oldest first. The host has been given the first. */
  readonly #asking: Asking[] = [];
  #round: Round | undefined;
  #onQuestion: (() => void) | undefined;

  constructor(first: Round, run: (peer: Peer, signal: AbortSignal) => Promise<Fields>) {
    this.first = first;
    this.#round = first;
    this.outcome = run(this, this.stop.signal);
  }

  get logLevel(): string | undefined {
    return (this.#round ?? this.first).logLevel;
  }

  notify(method: string, params: Fields): void {
    this.#round?.notify(method, params);
  }

  ask(questions: Map<string, Question>, signal: AbortSignal): Promise<Fields> {
    const answered = new Promise<Fields>((answer) => this.#asking.push({ questions, answer }));
    this.#onQuestion?.();
    return unlessAborted(signal, answered).finally(() => {
      // A question that the server withdraws is dropped, unless the host is answering it already.
      const place = this.#asking.findIndex((asking) => asking.questions === questions);
      if (place > 0) this.#asking.splice(place, 1);
    });
  }

  /** Gives the call's result, or else its next questions. */
  async play(round: Round, answers?: Fields): Promise<Fields | Map<string, Question>> {
    const cancel = () => this.stop.abort(round.signal.reason);
    if (round.signal.aborted) cancel();
    round.signal.addEventListener("abort", cancel);
    this.#round = round;
    if (answers) this.#asking.shift()?.answer(answers);
    const asked = new Promise<Map<string, Question>>((resolve) => {
      this.#onQuestion = () => this.#asking[0] && resolve(this.#asking[0].questions);
      this.#onQuestion();
    });
    try {
      return await Promise.race([this.outcome, asked]);
    } finally {
      round.signal.removeEventListener("abort", cancel);
      this.#round = undefined;
    }
  }
}

/** One user's calls that wait for an answer. */
export class Conversations {
  /** By the `requestState` that the host was given, oldest first. */
  readonly #waiting = new Map<unknown, { conversation: Conversation; timer: NodeJS.Timeout }>();

  /** A request that continues no call begins a new one, without the answers that it came with. */
  async play(
    round: Round,
    params: Fields,
    run: (peer: Peer, signal: AbortSignal) => Promise<Fields>,
  ): Promise<Fields> {
    const state = params.value("requestState");
    const continued = this.#waiting.get(state)?.conversation;
    if (continued && identityOf(continued.first) !== identityOf(round))
      return errorResult("a call's tool and arguments cannot change between its rounds");
    this.#forget(state);
    const conversation = continued ?? new Conversation(round, run);
    const next = await conversation.play(round, continued && params.object("inputResponses"));
    if (next instanceof Fields) return next;

    const inputRequests = new Fields();
    for (const [key, { method, params }] of next)
      inputRequests.setText(key, Fields.of({ method }).setText("params", params));
    const requestState = this.#hold(conversation);
    return Fields.of({ resultType: "input_required", requestState }).setText("inputRequests", inputRequests);
  }

  #hold(conversation: Conversation): string {
    if (this.#waiting.size >= MAX_WAITING_CALLS) this.#giveUp(this.#waiting.keys().next().value);
    const state = randomUUID();
    this.#waiting.set(state, {
      conversation,
      timer: setTimeout(() => this.#giveUp(state), ANSWER_WAIT_MS).unref(),
    });
    return state;
  }

  /** For a gateway that no further round can reach. */
  giveUpAll(): void {
    for (const state of this.#waiting.keys())
      this.#giveUp(state, "governed-tools was reloaded or stopped while the server's question was open");
  }

  #giveUp(state: unknown, why = "the client did not answer the server's question"): void {
    this.#waiting.get(state)?.conversation.stop.abort(why);
    this.#forget(state);
  }

  #forget(state: unknown): void {
    clearTimeout(this.#waiting.get(state)?.timer);
    this.#waiting.delete(state);
  }
}
