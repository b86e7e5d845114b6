// Everything that an agent or a user wrote is shown through this file.

import type { ComponentChildren } from "preact";

/** What draws nothing, passes for a space, or reorders its neighbours. */
const HIDDEN_RUN = /(?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}])+/gu;

/** Later runs are escaped too, but not highlighted, so that no text can flood the page with elements. */
const MAX_HIGHLIGHTS = 200;

const escaped = (run: string): string =>
  run.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const hasHiddenCharacters = (text: string): boolean => text.search(HIDDEN_RUN) >= 0;

/** Hidden characters become JSON escapes, so JSON text still reads back as the same value. */
function revealed(text: string): ComponentChildren[] {
  const parts: ComponentChildren[] = [];
  let shown = 0;
  for (const { 0: run, index } of text.matchAll(HIDDEN_RUN)) {
    if (parts.length === 2 * MAX_HIGHLIGHTS) break;
    parts.push(text.slice(shown, index), <mark title="An invisible character">{escaped(run)}</mark>);
    shown = index + run.length;
  }
  return [...parts, text.slice(shown).replace(HIDDEN_RUN, escaped)];
}

export function Text({ of }: { of: string }) {
  return <bdi>{revealed(of)}</bdi>;
}

export function Code({ of }: { of: string }) {
  return <code dir="ltr">{revealed(of)}</code>;
}
