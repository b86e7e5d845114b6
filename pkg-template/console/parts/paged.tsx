// One page of a list at a time: the console never holds more.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Page, PageQuery } from "../../lib/index.js";
import { type Load, useLoad } from "../use-load.js";
import { Empty } from "./states.js";

export interface Paging {
  /** The cursors that led to this page. */
  trail: string[];
  setTrail(trail: string[]): void;
}

export function usePages<T>(
  limit: number,
  read: (query: PageQuery, options: { signal: AbortSignal }) => Promise<T>,
): [Load<T>, Paging] {
  const [trail, setTrail] = useState<string[]>([]);
  const cursor = trail.at(-1);
  const load = useLoad((options) => read({ limit, cursor }, options), [cursor]);
  return [load, { trail, setTrail }];
}

interface PagedProps<T> {
  page: Page<T>;
  paging: Paging;
  empty: ComponentChildren;
  children: ComponentChildren;
}

export function Paged<T>({
  page: { items, next },
  paging: { trail, setTrail },
  empty,
  children,
}: PagedProps<T>) {
  const isOnlyPage = trail.length === 0 && next === null;

  function turn(event: Event, to: string[]) {
    // The buttons go while the next page loads, so the focus moves to the top of the list.
    const card = (event.currentTarget as HTMLElement).closest<HTMLElement>(".card");
    card?.setAttribute("tabindex", "-1");
    card?.focus();
    setTrail(to);
  }

  if (isOnlyPage) return <>{items.length > 0 ? children : empty}</>;
  return (
    <>
      {items.length > 0 ? (
        children
      ) : (
        <Empty title="Nothing on this page">
          {next !== null && "There is more to search on the next one."}
        </Empty>
      )}
      <div class="pager">
        <button
          type="button"
          class="button small"
          disabled={trail.length === 0}
          onClick={(event) => turn(event, trail.slice(0, -1))}
        >
          Previous
        </button>
        <span class="hint">Page {trail.length + 1}</span>
        <button
          type="button"
          class="button small"
          disabled={next === null}
          onClick={(event) => next !== null && turn(event, [...trail, next])}
        >
          Next
        </button>
      </div>
    </>
  );
}
