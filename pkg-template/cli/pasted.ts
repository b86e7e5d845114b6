/** Names the damage that copying a file from a chat or a web page does, which a parser's error would not. */

/** Spaces that look like the ordinary one, or like nothing. YAML and JSON read them as text. */
const ODD_SPACE = String.raw`(?! )[\p{Zs}\u200b\u2060\ufeff]`;
const AT_START = new RegExp(`^${ODD_SPACE}`, "u");
const ANYWHERE = new RegExp(ODD_SPACE, "u");
/** Where the syntax needs a real space: in a line's indentation, or after punctuation. */
const IN_SYNTAX = new RegExp(`(?<=^[ \\t]*|[-:,[{] ?)${ODD_SPACE}`, "mu");
const FENCE = /^ {0,3}(```|~~~)/m;

function describeSpace(space: string): string {
  const code = space.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
  const name = space === "\u00a0" ? "a no-break space" : "an unusual space";
  return `${name} (U+${code}); replace each one with an ordinary space`;
}

/** Returns the likely cause and its offset, for a file that does not parse. */
export function damageIn(
  text: string,
): { offset: number; problem: string } | undefined {
  const fence = FENCE.exec(text);
  if (fence) {
    const problem =
      "this is a Markdown code fence; keep only the lines between the fences";
    return { offset: fence.index, problem };
  }
  const space = IN_SYNTAX.exec(text);
  return space
    ? { offset: space.index, problem: `this is ${describeSpace(space[0])}` }
    : undefined;
}

/**
 * Names an odd space at the start of unquoted text, which silently takes in one
 * that was meant as indentation.
 */
export function leadingOddSpace(text: string): string | undefined {
  const space = AT_START.exec(text);
  return space ? `this is ${describeSpace(space[0])}` : undefined;
}

/**
 * Returns a note on an odd space in a key or value that was refused. The note
 * is empty if there is none.
 */
export function noteOnOddSpace(...texts: unknown[]): string {
  const space = ANYWHERE.exec(
    texts.filter((text) => typeof text === "string").join(""),
  );
  return space ? `. It holds ${describeSpace(space[0])}` : "";
}
