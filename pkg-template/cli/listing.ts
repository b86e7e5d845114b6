/** Prints a gate's paged list, and says what a prune has taken from it. */

import { once } from "node:events";
import { asEscapes } from "../common/escapes.js";
import { prunedShare, type Span } from "../common/pruned.js";
import type { HistoryPage, PageQuery } from "../lib/index.js";
import { spellOutForeignLetters } from "../lib/internal.js";
import { codeOf, UsageError } from "./failure.js";
import { table } from "./table.js";
import { print, visible, warn } from "./terminal.js";

export const TABLE_ROWS = 50;
const PAGE_ENTRIES = 200;
const CELL_CHARACTERS = 60;

export interface Listing<Item> {
  /** What an item is, in the singular: "call". */
  noun: string;
  read(query: PageQuery): Promise<HistoryPage<Item>>;
  /** The value of `--limit`. */
  limit: number | undefined;
  span?: Span;
}

export interface Column<Item> {
  heading: string;
  cell(item: Item): string | null | undefined;
  /** Leaves the column out of a table in which it would be empty. */
  isOptional?: true;
}

export function readLimit(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new UsageError("--limit must be a whole number from 1");
}

/** Passes each page's items to `take`, and returns `prunedBefore`. */
async function readPages<Item>(
  { read, limit = Infinity }: Listing<Item>,
  take: (items: Item[]) => unknown,
): Promise<string | null> {
  let cursor: string | null = null;
  let left = limit;
  for (;;) {
    const page = await read({ cursor, limit: Math.min(left, PAGE_ENTRIES) });
    await take(page.items);
    cursor = page.next;
    left -= page.items.length;
    // The last page's word counts, since a prune may have run meanwhile.
    if (cursor === null || left <= 0) return page.prunedBefore;
  }
}

/** Returns `undefined` if no prune has touched the span that was asked for. */
function prunedInWords<Item>(
  { noun, span }: Listing<Item>,
  prunedBefore: string | null,
): string | undefined {
  const share = prunedShare(prunedBefore, span);
  if (share === "none") return undefined;
  const lack =
    share === "all"
      ? `This period was pruned, with all history before ${prunedBefore}.`
      : `History before ${prunedBefore} was pruned.`;
  return `${lack} Look for its ${noun}s in the archived bundles.`;
}

/** Waits for a slow reader, so that memory stays flat. */
async function write(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

/** Prints `opening`, a text for each item, and then `closing`, as pages come. */
export async function printStream<Item>(
  listing: Listing<Item>,
  opening: string,
  textOf: (item: Item, index: number) => string,
  closing: (prunedBefore: string | null) => string = () => "",
): Promise<void> {
  // The opening waits for the first page, so that a refusal prints nothing.
  let unprinted = opening;
  let index = 0;
  try {
    const prunedBefore = await readPages(listing, async (items) => {
      const texts = items.map((item) => textOf(item, index++));
      await write(unprinted + texts.join(""));
      unprinted = "";
    });
    await write(closing(prunedBefore));
    const pruned = prunedInWords(listing, prunedBefore);
    if (pruned) warn(pruned);
  } catch (error) {
    // A reader such as `head` has had enough.
    if (codeOf(error) !== "EPIPE") throw error;
  }
}

/** Prints one JSON document, with each item on a line of its own. */
export function printAsJson<Item>(listing: Listing<Item>): Promise<void> {
  return printStream(
    listing,
    `{"${listing.noun}s":[`,
    (item, index) => `${index ? "," : ""}\n${visible(JSON.stringify(item))}`,
    (prunedBefore) =>
      `\n],"prunedBefore":${visible(JSON.stringify(prunedBefore))}}\n`,
  );
}

function brief(text: string): string {
  const marked = spellOutForeignLetters(text, asEscapes);
  return marked.length > CELL_CHARACTERS
    ? `${marked.slice(0, CELL_CHARACTERS - 1)}…`
    : marked;
}

/** `forAll` names the flags that print the whole list. */
export async function printTable<Item>(
  listing: Listing<Item>,
  columns: Column<Item>[],
  forAll: string,
): Promise<void> {
  const { noun, span, limit: most = TABLE_ROWS } = listing;
  const rows: string[][] = [];
  // One item more than the table holds shows whether there are others.
  const prunedBefore = await readPages(
    { ...listing, limit: most + 1 },
    (items) => {
      for (const item of items)
        rows.push(columns.map(({ cell }) => brief(cell(item) ?? "")));
    },
  );
  const pruned = prunedInWords(listing, prunedBefore);
  if (rows.length === 0) {
    if (pruned === undefined) return print(`No ${noun} matches.`);
    const isPartKept = prunedShare(prunedBefore, span) === "part";
    return print(pruned, isPartKept ? `No later ${noun} matches.` : []);
  }
  const shown = rows.slice(0, most);
  const isWanted = columns.map(
    ({ isOptional }, index) => !isOptional || shown.some((row) => row[index]),
  );
  const lines = [columns.map(({ heading }) => heading), ...shown];
  print(table(lines.map((row) => row.filter((_, index) => isWanted[index]))));
  if (rows.length > most)
    warn(
      `These are the newest ${most}. --limit shows more, and ${forAll} all.`,
    );
  if (pruned) warn(pruned);
}
