/**
 * Puts a server's questions to a host that speaks protocol 2026-07-28, as `input_required` results. The server's own
 * `requestState` never leaves the gateway, so a host cannot take it to another call.
 */

import { randomUUID } from "node:crypto";
import {
  type Conversation,
  Conversations,
  type Request,
} from "../../adapters/mcp-rounds.js";
import { sortedJson } from "../../adapters/shared.js";
import { GovernedToolsError } from "../../lib/index.js";
import type { Peer, Question } from "./peer.js";
import { errorResult, parseExactly } from "./results.js";
import { Fields } from "./wire.js";

export interface Round extends Pick<Peer, "logLevel" | "notify"> {
  name: string;
  input: string;
  params: Fields;
  signal: AbortSignal;
}

/** `state` is the request's `requestState`. */
type Played = Round & Request & { state: unknown };

interface Asked {
  questions: Map<string, Question>;
  requestState: string;
}

function peerOf(conversation: Conversation<Played, Asked, Fields>): Peer {
  return {
    get logLevel() {
      return (conversation.round ?? conversation.first).logLevel;
    },
    notify: (method, params) => conversation.round?.notify(method, params),
    async ask(questions, signal) {
      const round = await conversation.ask(
        { questions, requestState: randomUUID() },
        signal,
      );
      return round.params.object("inputResponses");
    },
  };
}

function inputRequired({ questions, requestState }: Asked): Fields {
  const inputRequests = new Fields();
  for (const [key, { method, params }] of questions)
    inputRequests.setText(key, Fields.of({ method }).setText("params", params));
  return Fields.of({ resultType: "input_required", requestState }).setText(
    "inputRequests",
    inputRequests,
  );
}

/** One user's calls of several rounds. */
export class Rounds {
  readonly #conversations = new Conversations<Played, Asked, Fields>(
    ({ state }, { requestState }) => state === requestState,
  );

  /** A request that continues no call begins a new one, without the answers that it came with. */
  async play(
    round: Round,
    run: (peer: Peer, signal: AbortSignal) => Promise<Fields>,
  ): Promise<Fields> {
    const state = round.params.value("requestState");
    const argumentsText = () =>
      sortedJson([round.name, parseExactly(round.input)]);
    try {
      const turn = await this.#conversations.play(
        { ...round, state, argumentsText },
        (conversation) => run(peerOf(conversation), conversation.stop.signal),
      );
      return "question" in turn ? inputRequired(turn.question) : turn.result;
    } catch (error) {
      if (error instanceof GovernedToolsError)
        return errorResult(error.message);
      throw error;
    }
  }

  /**
   * Gives up every waiting call, once no further round can reach this gateway.
   */
  giveUpAll(): void {
    this.#conversations.giveUpAll(
      "governed-tools was reloaded or stopped while the server's question was open",
    );
  }
}
