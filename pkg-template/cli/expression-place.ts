/** Finds a place inside a rule's expression in the file that holds it, however the text is quoted or folded. */

import { isScalar, parse, Scalar } from "yaml";
import { visible } from "./terminal.js";

/** How the core ends the problem of a mistake in an expression. */
const PLACE =
  /^(.*) \(line (\d+), column (\d+) of the expression\)\n.*\n *\^$/s;
/**
 * Folding and indentation add and remove only these blanks, so all other
 * characters keep their order.
 */
const BLANKS = /[ \t\r\n]/g;
/** What stands for one character of the value, in each style that has escapes. */
const UNITS: Partial<Record<Scalar.Type, RegExp>> = {
  QUOTE_DOUBLE: /\\(?:x..|u....|U.{8}|.)|./gsu,
  QUOTE_SINGLE: /''|./gsu,
};
const LONGEST_WHOLE_LINE = 160;
const SHOWN_AROUND = 60;
/** Terminals draw these characters two columns wide. */
const WIDE =
  /[\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}\p{Emoji_Presentation}]/gu;

export interface ExpressionPlace {
  /** The problem, without the place in the expression. */
  problem: string;
  /** The offset in the file's text. */
  offset: number;
  /** The line of the file, and a caret under it. */
  excerpt: string[];
}

const solidLength = (text: string) => text.replace(BLANKS, "").length;

/**
 * Returns where the scalar's own text begins and ends: inside its quotes, or
 * below its header.
 */
function bodyOf(scalar: Scalar, text: string): [number, number] {
  const [start = 0, end = 0] = scalar.range ?? [];
  if (scalar.type === Scalar.PLAIN) return [start, end];
  return scalar.type && UNITS[scalar.type]
    ? [start + 1, end - 1]
    : [text.indexOf("\n", start) + 1, end];
}

/**
 * Returns the offset of the character that follows `before` in the value, or
 * else the end of the last one.
 */
function offsetAfter(before: string, scalar: Scalar, text: string): number {
  const [start, end] = bodyOf(scalar, text);
  const quote = text.charAt(start - 1);
  const units = scalar.type && UNITS[scalar.type];
  let [left, offset] = [solidLength(before), start];
  for (const { 0: unit, index } of text
    .slice(start, end)
    .matchAll(units ?? /./gsu)) {
    const length = solidLength(
      units && unit.length > 1 ? parse(quote + unit + quote) : unit,
    );
    if (length === 0) continue;
    if (left <= 0) return start + index;
    left -= length;
    offset = start + index + unit.length;
  }
  return offset;
}

/** A long line, such as all of a JSON file, is cut to the expression: the rest may be private. */
function excerptAt(offset: number, scalar: Scalar, text: string): string[] {
  let start = text.slice(0, offset).lastIndexOf("\n") + 1;
  let end = `${text}\n`.indexOf("\n", offset);
  if (end - start > LONGEST_WHOLE_LINE) {
    const [first, last] = bodyOf(scalar, text);
    start = Math.max(start, first, offset - SHOWN_AROUND);
    end = Math.min(end, last, offset + SHOWN_AROUND);
  }
  const shown = (to: number) =>
    visible(text.slice(start, to).replaceAll("\t", " "));
  const indent = [...shown(offset).replace(WIDE, "  ")].length;
  return [`  ${shown(end)}`, `  ${" ".repeat(indent)}^`];
}

/**
 * Returns `undefined` unless `problem` is about a place in an expression, and
 * `node` is where that was written.
 */
export function placeInExpression(
  problem: string,
  node: unknown,
  text: string,
): ExpressionPlace | undefined {
  const [, what, line, column] = PLACE.exec(problem) ?? [];
  if (what === undefined || !isScalar(node) || typeof node.value !== "string")
    return undefined;
  const lines = node.value.split("\n").slice(0, Number(line));
  const last = [...(lines.pop() ?? "")].slice(0, Number(column) - 1);
  const offset = offsetAfter([...lines, ...last].join(""), node, text);
  return { problem: what, offset, excerpt: excerptAt(offset, node, text) };
}
