// What reaches an MCP tool beside its arguments: the request's `_meta`, and the host's answers to the tool's questions.
import { GovernedToolsError } from "../lib/index.js";
import { type CallExtras, whyUnrecordable } from "../lib/internal.js";

/** The check carries `meta`, and the record `answers`. Both are JSON text. */
export class McpExtras implements CallExtras {
  readonly meta: string | undefined;
  answers: string | undefined;

  constructor(
    readonly skillRef: string,
    meta: string | undefined,
  ) {
    this.meta = meta === "{}" ? undefined : meta;
  }
}

export interface HostAnswer {
  /** The method of the question, where that is known. */
  method: string | undefined;
  kind: "result" | "error";
  /** The answer as JSON text. */
  text: string;
}

/**
 * Puts an answer on the record of each call that it may belong to. It throws, and changes none, if the answer cannot
 * be recorded; the tool must then not get it.
 */
export function noteAnswer(
  calls: McpExtras[],
  { method, kind, text }: HostAnswer,
): void {
  // The gate keeps a shared answer as the most private of these skills keeps its arguments.
  const skillRefs =
    calls.length > 1
      ? [...new Set(calls.map(({ skillRef }) => skillRef))]
      : undefined;
  const about = JSON.stringify({ method, skillRefs }).slice(1, -1);
  const entry = `{${about && `${about},`}"${kind}":${text}}`;
  const lists = calls.map(({ answers }) =>
    answers ? `${answers.slice(0, -1)},${entry}]` : `[${entry}]`,
  );
  for (const list of lists) {
    const problem = whyUnrecordable(list);
    if (problem)
      throw new GovernedToolsError(
        "invalid_input",
        `the client's answer cannot be recorded: ${problem}`,
      );
  }
  for (const [index, call] of calls.entries()) call.answers = lists[index];
}
