// A call that another program sent as JSON text. `JSON.parse` would round its long numbers and hide its repeated keys.

/** Why a call is to be denied whatever the policy says. For `unmapped_tool`, the tool's name is the `skillRef`. */
export type Refusal = "unmapped_tool" | "tool_changed";

/** An input that is checked as it was written. The tool gets this same object. */
export class CallText {
  constructor(
    /** The JSON text of an object. */
    readonly text: string,
    readonly refusal?: Refusal,
    /** Whose files the input's paths name. This machine's symbolic links say nothing about a remote tool's. */
    readonly files: "local" | "remote" = "local",
  ) {}
}

/**
 * Returns the index after the string that opens at `start`. A regular
 * expression would overflow the stack on a long one.
 */
export function endOfString(text: string, start: number): number {
  for (
    let end = text.indexOf('"', start + 1);
    end >= 0;
    end = text.indexOf('"', end + 1)
  ) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end + 1;
  }
  return text.length;
}

/**
 * Returns the items of an array, or the keys and values of an object in turn,
 * each as it was written. The text must be valid JSON.
 */
export function childTexts(text: string): string[] {
  const children: string[] = [];
  let [depth, start] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const letter = text[at];
    if (letter === '"') at = endOfString(text, at) - 1;
    else if (letter === "{" || letter === "[") {
      if (++depth === 1) start = at + 1;
    } else if (
      letter === "}" || letter === "]"
        ? depth-- === 1
        : depth === 1 && (letter === "," || letter === ":")
    ) {
      const child = text.slice(start, at).trim();
      if (child) children.push(child);
      start = at + 1;
    }
  }
  return children;
}

/**
 * Returns each member's value as it was written. `text` must be valid JSON, and
 * has no members unless it is an object. Of equal keys the last wins.
 */
export function memberTexts(text: string): Map<string, string> {
  const children = text.trimStart().startsWith("{") ? childTexts(text) : [];
  const members = new Map<string, string>();
  for (let at = 0; at < children.length; at += 2)
    members.set(JSON.parse(children[at] as string), children[at + 1] as string);
  return members;
}
