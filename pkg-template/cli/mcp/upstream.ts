/** One server behind the gateway, across its restarts. */

import { setTimeout as sleep } from "node:timers/promises";
import { type McpExtras, noteAnswer } from "../../adapters/mcp-extras.js";
import { describe } from "../failure.js";
import { serverLog } from "../log.js";
import { warn } from "../terminal.js";
import { ChildLink } from "./child.js";
import {
  Connection,
  type ConnectionOwner,
  type Introduction,
  type RequestOptions,
} from "./connection.js";
import { ConnectionExpired } from "./link.js";
import {
  type Peer,
  type Profile,
  type Question,
  requireAnswerable,
} from "./peer.js";
import { HttpLink } from "./remote.js";
import { finalResult, withExactNumbers } from "./results.js";
import { labelOf, type ServerSettings } from "./settings.js";
import { type Listing, listTools } from "./tools.js";
import { Fields } from "./wire.js";
import { unlessAborted } from "./within.js";

/**
 * How long to wait for a start or for a list of tools. `npx` may have a package
 * to download.
 */
const PATIENCE_MS = 60_000;
const RESTART_MS = { first: 500, longest: 30_000 };
/** A server must not be able to repeat a tool's early rounds without end under one check. */
const MAX_ROUNDS = 32;
/**
 * The pause between rounds that ask nothing, in which a server only says that
 * it is not done.
 */
const EMPTY_ROUND_MS = 250;

export interface UpstreamListener {
  bystander?(): Peer | undefined;
  toolsChanged?(): void;
  /** If it is given, a server that ends before its first handshake is not started again. */
  failedToStart?(reason: string): void;
}

type Caller = Required<Pick<RequestOptions, "peer" | "signal" | "extras">>;

interface Ready {
  connection: Connection;
  introduction: Introduction;
}

export class Upstream implements ConnectionOwner {
  readonly settings: ServerSettings;
  readonly label: string;
  /** The tools from the last list that came. */
  knownTools: Map<string, Fields> | undefined;
  readonly #listener: UpstreamListener;
  /**
   * The connections that are not closed yet. One that was lost may still have
   * calls under way.
   */
  readonly #connections = new Set<Connection>();
  #current:
    | {
        connection: Connection;
        opened: Promise<void>;
        ready?: Promise<Ready>;
        since: number;
      }
    | undefined;
  #profile: Profile | undefined;
  #listing: Promise<Listing> | undefined;
  #restart: NodeJS.Timeout | undefined;
  #restartMs = RESTART_MS.first;
  #lastProblem: string | undefined;
  #hasStarted = false;
  #isClosed = false;

  constructor(settings: ServerSettings, listener: UpstreamListener = {}) {
    this.settings = settings;
    this.label = labelOf(settings);
    this.#listener = listener;
  }

  bystander(): Peer | undefined {
    return this.#listener.bystander?.();
  }

  toolsChanged(): void {
    this.#listener.toolsChanged?.();
  }

  /** Starts the program. The handshake waits until it is known what the host can do. */
  async launch(): Promise<void> {
    await this.#open().opened.catch((error) =>
      Promise.reject(this.#cannotStart(error)),
    );
  }

  #open() {
    if (this.#isClosed) throw new Error("governed-tools was stopped");
    if (this.#current) return this.#current;
    const { name, target } = this.settings;
    const link =
      "url" in target
        ? new HttpLink(target)
        : new ChildLink(target, serverLog(name));
    const connection = new Connection(link, this);
    this.#connections.add(connection);
    this.#current = {
      connection,
      opened: connection.link.open(connection),
      since: performance.now(),
    };
    return this.#current;
  }

  #cannotStart(error: unknown): Error {
    return new Error(
      `cannot ${"url" in this.settings.target ? "connect to" : "start"} ${this.label}: ${describe(error)}`,
    );
  }

  /** The server of `-- COMMAND` is the host's only one, so the host's own patience decides at its first start. */
  #deadline(): AbortSignal | undefined {
    if (this.#listener.failedToStart && !this.#hasStarted) return undefined;
    const deadline = new AbortController();
    setTimeout(
      () => deadline.abort(`${PATIENCE_MS / 1000} seconds have passed`),
      PATIENCE_MS,
    ).unref();
    return deadline.signal;
  }

  /** Starts the server unless it runs. The first profile holds for good. */
  async ready(profile: Profile): Promise<Ready> {
    this.#profile ??= profile;
    const current = this.#open();
    const { connection, opened } = current;
    current.ready ??= opened
      .then(async () => {
        const introduction = await connection.greet(profile, this.#deadline());
        this.#hasStarted = true;
        return { connection, introduction };
      })
      .catch((error) => {
        this.lost(connection, describe(error));
        throw this.#cannotStart(error);
      });
    return current.ready;
  }

  lost(connection: Connection, reason: string): void {
    if (connection !== this.#current?.connection || this.#isClosed) return;
    if (performance.now() - this.#current.since > RESTART_MS.longest)
      [this.#restartMs, this.#lastProblem] = [RESTART_MS.first, undefined];
    if (this.#listener.failedToStart && !this.#hasStarted) {
      this.#listener.failedToStart(reason);
      return;
    }
    this.#current = undefined;
    void connection
      .retire(reason)
      .then(() => this.#connections.delete(connection));
    if (reason !== this.#lastProblem)
      warn(
        `warning: ${this.label} is down, and will be tried again: ${reason}`,
      );
    this.#lastProblem = reason;
    clearTimeout(this.#restart);
    this.#restart = setTimeout(() => {
      // A failure leads back here.
      if (this.#profile)
        this.ready(this.#profile).then(
          () => this.toolsChanged(),
          () => {},
        );
    }, this.#restartMs);
    this.#restartMs = Math.min(2 * this.#restartMs, RESTART_MS.longest);
  }

  /** A request that the server turned away unread is safe to send once more. */
  async #onConnection<Result>(
    profile: Profile,
    use: (ready: Ready) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const attempt = () =>
      (signal
        ? unlessAborted(signal, this.ready(profile))
        : this.ready(profile)
      ).then(use);
    return attempt().catch((error) =>
      error instanceof ConnectionExpired ? attempt() : Promise.reject(error),
    );
  }

  /** Asks the server afresh. Callers share a request that is under way. */
  list(profile: Profile): Promise<Listing> {
    this.#listing ??= this.#onConnection(
      profile,
      async ({ connection, introduction }) => {
        const listing: Listing = introduction.capabilities.tools
          ? await listTools(connection, this.#deadline())
          : { tools: new Map(), oddities: new Set() };
        this.knownTools = listing.tools;
        return listing;
      },
    ).finally(() => {
      this.#listing = undefined;
    });
    return this.#listing;
  }

  /** Runs a call to its end, through all the questions that the server has for `peer`. */
  async call(
    profile: Profile,
    params: Fields,
    { peer, signal, extras }: Caller,
  ): Promise<Fields> {
    const inputSchema = this.knownTools
      ?.get(params.value("name") as string)
      ?.value("inputSchema");
    const options: RequestOptions = { signal, peer, extras, inputSchema };
    const send = async ({ connection }: Ready) => {
      await connection.useLogLevel(peer.logLevel, signal);
      return connection.request("tools/call", params, options);
    };
    for (let round = 1; ; round++) {
      const result = await this.#onConnection(profile, send, signal);
      if (result.value("resultType") !== "input_required")
        return finalResult(result);
      if (round === MAX_ROUNDS)
        throw new Error(`the call did not finish in ${MAX_ROUNDS} rounds`);
      const questions = questionsIn(result.object("inputRequests"));
      for (const question of questions.values())
        requireAnswerable(profile, question, "host");
      if (questions.size === 0)
        await unlessAborted(signal, sleep(EMPTY_ROUND_MS));
      const answers =
        questions.size > 0
          ? notedAnswers(questions, await peer.ask(questions, signal), extras)
          : undefined;
      params.setText("inputResponses", answers);
      params.setText("requestState", result.text("requestState"));
    }
  }

  rootsChanged(): void {
    const tell = ({ connection }: Ready) =>
      connection.isModern ||
      connection.notify("notifications/roots/list_changed");
    this.#current?.ready?.then(tell, () => {});
  }

  async close(hurry?: Promise<unknown>): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#restart);
    await Promise.all(
      [...this.#connections].map((connection) => connection.close(hurry)),
    );
  }
}

/**
 * Returns the answers to `questions` and no others, and puts each on the call's
 * record.
 */
function notedAnswers(
  questions: Map<string, Question>,
  given: Fields,
  extras: McpExtras,
): Fields {
  const answers = new Fields();
  for (const [key, { method }] of questions) {
    const text = given.text(key);
    if (text !== undefined)
      noteAnswer([extras], {
        method,
        kind: "result",
        text: withExactNumbers(text),
      });
    answers.setText(key, text);
  }
  return answers;
}

function questionsIn(requests: Fields): Map<string, Question> {
  const question = (request: Fields) => ({
    method: String(request.value("method")),
    params: request.object("params"),
  });
  return new Map(
    requests.keys().map((key) => [key, question(requests.object(key))]),
  );
}
