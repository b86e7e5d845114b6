/** A tool's result: whether it is well formed, what is recorded of it, and its form for each protocol version. */

import { textResult } from "../../adapters/mcp-results.js";
import { isRecord } from "../../common/is-record.js";
import { endOfString } from "../../lib/internal.js";
import { asRecord, Fields, Meta } from "./wire.js";

/**
 * The error is a result and not a protocol error, so that the model gets to
 * read it.
 */
export const errorResult = (text: string): Fields =>
  Fields.of(textResult(text, true));

function problemOf(result: Fields): string | undefined {
  const [content = [], meta = {}, isError = false, type = "complete"] = [
    "content",
    "_meta",
    "isError",
    "resultType",
  ].map((key) => result.value(key));
  if (type !== "complete") return "its resultType is unknown";
  if (!isRecord(meta)) return "its _meta is not an object";
  if (typeof isError !== "boolean")
    return "its isError is neither true nor false";
  const isPart = (part: unknown) => {
    const { type, text } = asRecord(part);
    return type === "text"
      ? typeof text === "string"
      : typeof type === "string";
  };
  return Array.isArray(content) && content.every(isPart)
    ? undefined
    : "its content is not a list of parts";
}

/**
 * Returns the result without what belongs to one protocol version. A host would
 * drop a malformed one, and wait for ever.
 */
export function finalResult(result: Fields): Fields {
  const problem = problemOf(result);
  if (problem) throw new Error(`the answer is malformed: ${problem}`);
  for (const key of ["content", "isError"])
    if (result.text(key) === "null") result.setText(key, undefined);
  const meta = result.object("_meta").setText(Meta.ServerInfo, undefined);
  return result
    .setText("resultType", undefined)
    .setText("_meta", meta.keys().length > 0 ? meta : undefined);
}

/** Before 2026-07-28, structured content is always an object. Any other value is passed on as text. */
export function legacyResult(result: Fields): Fields {
  const structured = result.text("structuredContent");
  if (structured === undefined || structured.startsWith("{")) return result;
  if (/^\[\s*\]$/.test(result.text("content") ?? "[]"))
    result.set("content", [{ type: "text", text: structured }]);
  return result.setText("structuredContent", undefined);
}

export function legacyTool(tool: Fields): Fields {
  return tool.object("outputSchema").value("type") === "object"
    ? tool
    : tool.setText("outputSchema", undefined);
}

const significantDigits = (number: string) =>
  number.replace(/e.*|\D/gi, "").replace(/^0+/, "");

function isExact(number: string): boolean {
  const [written, held] = [
    significantDigits(number),
    significantDigits(String(Number(number))),
  ];
  const length = Math.max(written.length, held.length);
  return written.padEnd(length, "0") === held.padEnd(length, "0");
}

/**
 * Returns the same JSON, but with a number that a double cannot hold as a
 * string of its digits.
 */
export function withExactNumbers(text: string): string {
  const token = /"|-?\d[\d.eE+-]*/g;
  let [quoted, copied] = ["", 0];
  for (let found = token.exec(text); found; found = token.exec(text)) {
    if (found[0] === '"') token.lastIndex = endOfString(text, found.index);
    else if (!/^-?\d{1,15}$/.test(found[0]) && !isExact(found[0])) {
      quoted += `${text.slice(copied, found.index)}"${found[0]}"`;
      copied = token.lastIndex;
    }
  }
  return quoted + text.slice(copied);
}

export const parseExactly = (text: string): unknown =>
  JSON.parse(withExactNumbers(text));
