// A list that is already in memory, with a search and pages once it is long.

import type { ComponentChildren } from "preact";
import { number } from "../format.js";
import { Paged } from "./paged.js";
import { useRemembered } from "./place.js";
import { Empty } from "./states.js";

const PAGE_ROWS = 25;
/** A shorter list is read faster than it is searched. */
const SEARCHED_FROM_ROWS = 8;

interface SearchableProps<T> {
  /** What the items are, in the plural: "Roles". */
  label: string;
  items: T[];
  /** The texts by which an item is found. */
  words(item: T): (string | null | undefined)[];
  search?: string;
  /** Returns the item's `li`. */
  children(item: T): ComponentChildren;
}

export function Searchable<T>({
  label,
  items,
  words,
  search: given = "",
  children,
}: SearchableProps<T>) {
  const [search, setSearch] = useRemembered(`${label} search`, given);
  const [trail, setTrail] = useRemembered<string[]>(`${label} trail`, []);
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = items.filter((item) => {
    const text = words(item).join("\n").toLowerCase();
    return terms.every((term) => text.includes(term));
  });
  const start = Number(trail.at(-1) ?? 0);
  const end = start + PAGE_ROWS;
  const page = {
    items: found.slice(start, end),
    next: end < found.length ? String(end) : null,
  };
  const things = label.toLowerCase();

  function type(text: string) {
    setSearch(text);
    if (trail.length > 0) setTrail([]);
  }

  return (
    <>
      {(items.length >= SEARCHED_FROM_ROWS || given) && (
        <div class="list-search">
          <label class="field">
            Search {things}
            <input
              type="search"
              autocapitalize="off"
              value={search}
              onInput={(event) => type(event.currentTarget.value)}
            />
          </label>
          <span class="hint" role="status">
            {number(found.length)} of {number(items.length)}
          </span>
        </div>
      )}
      <Paged
        page={page}
        paging={{ trail, setTrail }}
        empty={
          <Empty
            title={items.length > 0 ? `No ${things} match` : `No ${things}`}
          />
        }
      >
        <ul class="rows" aria-label={label}>
          {page.items.map(children)}
        </ul>
      </Paged>
    </>
  );
}
