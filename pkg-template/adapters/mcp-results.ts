// MCP's tool results, for the two adapters and the command that speak it.
import type { Ended, Recorded } from "./shared.js";
import { INTERRUPTED, isRecord } from "./shared.js";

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

export function classifyResult(ended: Ended): Recorded | undefined {
  if (!ended.ok || !isRecord(ended.value)) return undefined;
  const { isError, content, resultType } = ended.value;
  if (resultType === "input_required") return INTERRUPTED;
  if (isError !== true) return undefined;
  const texts = (Array.isArray(content) ? content : []).flatMap((part) =>
    part?.type === "text" ? [part.text] : [],
  );
  return { error: texts.join("\n") || "the tool reported an error" };
}
