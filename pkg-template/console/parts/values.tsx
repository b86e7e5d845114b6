// Shows JSON for reading: short values first and in quotes, so "100" cannot pass for 100, then long text as lines.

import { useState } from "preact/hooks";
import { count, number } from "../format.js";
import { Code } from "./text.js";

/** Deeper values stay on one line, because indentation grows with the square of the depth. */
const MAX_INDENTED_DEPTH = 6;
/** How deep a long object is taken apart, so that `message.to` is not lost beside `message.body`. */
const MAX_PATH_DEPTH = 4;
/** An object that would make more rows stays one block. */
const MAX_ROWS = 200;
const SHORT_CHARACTERS = 240;
/** A block with more of either scrolls, so that it cannot bury the rest. */
const UNSCROLLED = { characters: 1000, lines: 12 };
/** The rest of a larger block is drawn when it is asked for. */
const FIRST_CHARACTERS = 10_000;

type Row = [path: string, value: unknown];

const isContainer = (value: unknown): value is object =>
  typeof value === "object" && value !== null;

function isShort(value: unknown): boolean {
  const json = JSON.stringify(value);
  return json.length <= SHORT_CHARACTERS && !/(?<!\\)(?:\\\\)*\\n/.test(json);
}

function indented(value: unknown, depth = 0): string {
  const compact = JSON.stringify(value);
  if (
    !isContainer(value) ||
    depth === MAX_INDENTED_DEPTH ||
    compact.length < 16
  )
    return compact;
  const margin = `\n${"  ".repeat(depth)}`;
  const lines = Object.entries(value).map(([name, member]) => {
    const label = Array.isArray(value) ? "" : `${JSON.stringify(name)}: `;
    return `${margin}  ${label}${indented(member, depth + 1)}`;
  });
  return `${compact.at(0)}${lines.join(",")}${margin}${compact.at(-1)}`;
}

/** A name with other characters is quoted, so that `"a.b"` cannot pass for the `b` of `a`. */
function membersOf(path: string, value: object): Row[] {
  return Object.entries(value).map(([name, member]) => {
    if (Array.isArray(value)) return [`${path}[${name}]`, member];
    return [
      `${path && `${path}.`}${/^[\w-]+$/.test(name) ? name : JSON.stringify(name)}`,
      member,
    ];
  });
}

function rowsOf(whole: unknown): Row[] {
  let [rows, room]: [Row[], number] = [[["", whole]], MAX_ROWS];
  for (let depth = 0; depth < MAX_PATH_DEPTH; depth++) {
    rows = rows.flatMap(([path, value]): Row[] => {
      const size =
        isContainer(value) && (depth === 0 || !isShort(value))
          ? Object.keys(value).length
          : 0;
      if (size === 0 || size > room) return [[path, value]];
      room -= size;
      return membersOf(path, value as object);
    });
  }
  return rows;
}

function Block({
  text,
  kind,
  isExact = false,
}: {
  text: string;
  kind: string;
  isExact?: boolean;
}) {
  const [isWhole, setWhole] = useState(text.length <= FIRST_CHARACTERS);
  const lines = text.split("\n").length;
  const scrolls =
    text.length > UNSCROLLED.characters || lines > UNSCROLLED.lines;
  return (
    <>
      <div
        class={scrolls ? "block scrolls" : "block"}
        tabIndex={scrolls ? 0 : undefined}
      >
        <Code
          of={
            isWhole
              ? text
              : text.slice(0, FIRST_CHARACTERS).replace(/\p{Cs}$/u, "")
          }
          isExact={isExact}
        />
      </div>
      <p class="block-note">
        {kind}, {count(lines, "line")}, {count(text.length, "character")}.{" "}
        {isWhole ? (
          scrolls && "Scroll the box to read it all."
        ) : (
          <>
            <strong>
              Only the first {number(FIRST_CHARACTERS)} are shown.
            </strong>{" "}
            <button type="button" class="link" onClick={() => setWhole(true)}>
              Show all
            </button>
          </>
        )}
      </p>
    </>
  );
}

function Value({ of }: { of: unknown }) {
  if (isShort(of)) return <Code of={indented(of)} />;
  return typeof of === "string" ? (
    <Block text={of} kind="Text" />
  ) : (
    <Block text={indented(of)} kind="JSON" />
  );
}

function Rows({ of }: { of: unknown }) {
  const rows = rowsOf(of);
  if (rows[0]?.[0] === "") {
    return (
      <div class="value-row whole">
        <Value of={of} />
      </div>
    );
  }
  return (
    <dl>
      {rows
        .map(([path, value]) => ({ path, value, isLong: !isShort(value) }))
        .sort((a, b) => Number(a.isLong) - Number(b.isLong))
        .map(({ path, value }) => (
          <div key={path} class="value-row">
            <dt>
              <Code of={path} />
            </dt>
            <dd>
              <Value of={value} />
            </dd>
          </div>
        ))}
    </dl>
  );
}

export function Values({ of, label }: { of: unknown; label: string }) {
  const [isExact, setExact] = useState(false);
  return (
    <figure class="values" aria-label={label}>
      <figcaption class="spread">
        {label}
        <button type="button" class="link" onClick={() => setExact(!isExact)}>
          {isExact ? "Readable form" : "Exact JSON"}
        </button>
      </figcaption>
      {isExact ? (
        <div class="value-row whole">
          <Block text={indented(of)} kind="JSON" isExact />
        </div>
      ) : (
        <Rows of={of} />
      )}
    </figure>
  );
}
