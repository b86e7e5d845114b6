// Everything that an agent or a user wrote is shown through this file.

import type { ComponentChildren } from "preact";
import { asEscapes } from "../../common/escapes.js";
import { foreignLetters } from "../../lib/internal.js";

/** What draws nothing, passes for a space, or reorders its neighbours. */
const HIDDEN = String.raw`(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]`;

/** Whitespace of ordinary prose, which takes up the room that a reader expects of it. */
const ORDINARY_SPACE = String.raw`\r\n|[\t\u00a0\u202f\u3000]`;
/** The look-ahead spares other text the long list of emoji. */
const EMOJI_SEQUENCE = String.raw`(?=\p{Emoji}\p{Emoji_Modifier}?[\ufe0f\u200d\u{e0067}])\p{RGI_Emoji}(?!\ufe0f)`;
const EMOJI_WITH_STYLE = String.raw`\p{Extended_Pictographic}[\ufe0e\ufe0f]`;
/** These scripts spell words with a joiner or a non-joiner. */
const JOINING = String.raw`[[\p{L}\p{M}]&&[\p{scx=Arab}\p{scx=Deva}\p{scx=Beng}\p{scx=Knda}\p{scx=Mlym}\p{scx=Sinh}\p{scx=Telu}]]`;
const JOINER_IN_WORD = String.raw`[\u200c\u200d](?<=${JOINING}.)(?=${JOINING})`;
const HARMLESS = [
  ORDINARY_SPACE,
  EMOJI_SEQUENCE,
  EMOJI_WITH_STYLE,
  JOINER_IN_WORD,
].join("|");

/**
 * In both patterns, the group holds a run to spell out. A match without it is
 * passed over.
 */
const MISLEADING = new RegExp(
  `${HARMLESS}|((?:(?!${ORDINARY_SPACE})${HIDDEN})+)`,
  "gv",
);
const ANY_HIDDEN = new RegExp(`((?:${HIDDEN})+)`, "gv");

/** Later runs are escaped too, but not highlighted, so that no text can flood the page with elements. */
const MAX_HIGHLIGHTS = 200;

/** Looks at every string and every member's name in a JSON value. */
function someText(value: unknown, holds: (text: string) => boolean): boolean {
  if (typeof value === "object" && value !== null) {
    return Object.entries(value).some((member) =>
      member.some((part) => someText(part, holds)),
    );
  }
  return typeof value === "string" && holds(value);
}

export function hasMisleadingCharacters(value: unknown): boolean {
  return someText(value, (text) => !hiddenRuns(text, MISLEADING).next().done);
}

export function hasMixedScripts(value: unknown): boolean {
  return someText(value, (text) => foreignLetters(text).length > 0);
}

interface Run {
  start: number;
  end: number;
  title: string;
}

function* hiddenRuns(text: string, pattern: RegExp): Generator<Run> {
  for (const { 1: run, index } of text.matchAll(pattern)) {
    if (run)
      yield {
        start: index,
        end: index + run.length,
        title: "An invisible character",
      };
  }
}

function foreignRuns(text: string): Run[] {
  return foreignLetters(text).map(([start, end]) => ({
    start,
    end,
    title: "A letter of another script",
  }));
}

/** Hidden characters and foreign letters become JSON escapes, so JSON text still reads back as the same value. */
function revealed(text: string, pattern: RegExp): ComponentChildren[] {
  const runs = [...hiddenRuns(text, pattern), ...foreignRuns(text)].sort(
    (a, b) => a.start - b.start,
  );
  const parts: ComponentChildren[] = [];
  let [plain, shown] = ["", 0];
  for (const { start, end, title } of runs) {
    const escapes = asEscapes(text.slice(Math.max(start, shown), end));
    plain += text.slice(shown, start);
    if (parts.length < 2 * MAX_HIGHLIGHTS) {
      parts.push(plain, <mark title={title}>{escapes}</mark>);
      plain = "";
    } else {
      plain += escapes;
    }
    shown = Math.max(shown, end);
  }
  return [...parts, plain + text.slice(shown)];
}

export function Text({ of }: { of: string }) {
  return <bdi>{revealed(of, MISLEADING)}</bdi>;
}

/** With `isExact`, the harmless hidden characters are spelled out too. */
export function Code({
  of,
  isExact = false,
}: {
  of: string;
  isExact?: boolean;
}) {
  return (
    <code dir="ltr">{revealed(of, isExact ? ANY_HIDDEN : MISLEADING)}</code>
  );
}

export const codeIfAny = (text: string | null | undefined) =>
  text && <Code of={text} />;
