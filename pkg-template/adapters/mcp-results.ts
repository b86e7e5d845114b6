// MCP's tool results, for the two adapters and the command that speak it.
import { isRecord } from "../common/is-record.js";
import type { Ended, Recorded } from "./shared.js";
import { INTERRUPTED } from "./shared.js";

export type TextResult = {
  content: { type: "text"; text: string }[];
  isError?: boolean;
};

export function textResult(text: string, isError: boolean): TextResult {
  return { content: [{ type: "text", text }], isError };
}

/** A denied payment is an answer. Only a request that got no decision is an error. */
export function paymentResult(envelope: string): TextResult {
  return textResult(envelope, "error" in JSON.parse(envelope));
}

export interface InputRequired {
  inputRequests?: unknown;
  requestState?: unknown;
}

/**
 * Returns whether the tool answered with a question, and so will be called
 * again.
 */
export function asksForInput(result: unknown): result is InputRequired {
  return isRecord(result) && result.resultType === "input_required";
}

export function classifyResult(ended: Ended): Recorded | undefined {
  if (!ended.ok) return undefined;
  return asksForInput(ended.value) ? INTERRUPTED : reportedError(ended.value);
}

/** Returns the error to record for a result that has `isError`. */
export function reportedError(result: unknown): Recorded | undefined {
  if (!isRecord(result) || result.isError !== true) return undefined;
  const { content } = result;
  const texts = (Array.isArray(content) ? content : []).flatMap((part) =>
    part?.type === "text" ? [part.text] : [],
  );
  return { error: texts.join("\n") || "the tool reported an error" };
}
