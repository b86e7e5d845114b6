// Shows JSON exactly and whole: strings keep their quotes, so "100" cannot pass for 100.

import { number } from "../format.js";
import { Code } from "./text.js";

/** Deeper values stay on one line, because indentation grows with the square of the depth. */
const MAX_INDENTED_DEPTH = 6;
/** An object with more members is one block of text. */
const MAX_ROWS = 60;
/** Longer values scroll, so that one entry cannot bury the rest. */
const LONG_CHARACTERS = 1500;

function indented(value: unknown, depth = 0): string {
  const compact = JSON.stringify(value);
  if (typeof value !== "object" || value === null || depth === MAX_INDENTED_DEPTH || compact.length < 16) {
    return compact;
  }
  const margin = `\n${"  ".repeat(depth)}`;
  const lines = Object.entries(value).map(([name, member]) => {
    const label = Array.isArray(value) ? "" : `${JSON.stringify(name)}: `;
    return `${margin}  ${label}${indented(member, depth + 1)}`;
  });
  return `${compact.at(0)}${lines.join(",")}${margin}${compact.at(-1)}`;
}

function Rows({ of }: { of: unknown }) {
  const members = typeof of === "object" && of !== null && !Array.isArray(of) ? Object.entries(of) : [];
  if (members.length === 0 || members.length > MAX_ROWS) {
    return (
      <p class="value-row">
        <Code of={indented(of)} />
      </p>
    );
  }
  return (
    <dl>
      {members.map(([name, value]) => (
        <div key={name} class="value-row">
          <dt>
            <Code of={/^[\w-]+$/.test(name) ? name : JSON.stringify(name)} />
          </dt>
          <dd>
            <Code of={indented(value)} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function Values({ of, label }: { of: unknown; label: string }) {
  const { length } = JSON.stringify(of);
  const isLong = length > LONG_CHARACTERS;
  return (
    <figure class="values" aria-label={label}>
      <div class={isLong ? "scrolls" : undefined} tabIndex={isLong ? 0 : undefined}>
        <Rows of={of} />
      </div>
      {isLong && <figcaption>{number(length)} characters. Scroll the box to read them all.</figcaption>}
    </figure>
  );
}
