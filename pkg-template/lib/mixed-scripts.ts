// The letters by which a word passes for another, for whatever shows arguments to a person.
import { core } from "./wasm.js";

/**
 * @internal Returns the runs of letters that are not of their word's script, in
 * order. `text` may be JSON text.
 */
export function foreignLetters(text: string): [start: number, end: number][] {
  const ends = /\P{ASCII}/u.test(text) ? core().foreignLetters(text) : [];
  return Array.from({ length: ends.length / 2 }, (_, run) => [
    ends[2 * run] as number,
    ends[2 * run + 1] as number,
  ]);
}

/**
 * @internal Returns the text with each such run replaced by what `spell` makes
 * of it.
 */
export function spellOutForeignLetters(
  text: string,
  spell: (letters: string) => string,
): string {
  let [spelled, done] = ["", 0];
  for (const [start, end] of foreignLetters(text)) {
    spelled += text.slice(done, start) + spell(text.slice(start, end));
    done = end;
  }
  return spelled + text.slice(done);
}
