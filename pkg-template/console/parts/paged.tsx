// One page of a list at a time: the console never holds more.

import type { ComponentChildren } from "preact";
import { prunedShare, type Span } from "../../common/pruned.js";
import type { Page, PageQuery } from "../../lib/index.js";
import { type Load, useLoad } from "../use-load.js";
import { useRemembered, useReturnToLink } from "./place.js";
import { PrunedNotice } from "./pruned.js";
import { Empty } from "./states.js";

export interface Paging {
  /** The cursors that led to this page. */
  trail: string[];
  setTrail(trail: string[]): void;
}

/** Pages through a page's only list, and keeps the reader's place for Back. */
export function usePages<T>(
  limit: number,
  read: (query: PageQuery, options: { signal: AbortSignal }) => Promise<T>,
): [Load<T>, Paging] {
  const [trail, setTrail] = useRemembered<string[]>("trail", []);
  const cursor = trail.at(-1);
  const load = useLoad((options) => read({ limit, cursor }, options), [cursor]);
  return [load, { trail, setTrail }];
}

interface PagedProps<T> {
  page: Pick<Page<T>, "items" | "next"> & { prunedBefore?: string | null };
  paging: Paging;
  /** The span of time that the list was asked for. */
  span?: Span;
  empty: ComponentChildren;
  children: ComponentChildren;
}

export function Paged<T>({ span, empty, ...rest }: PagedProps<T>) {
  const { prunedBefore } = rest.page;
  // "Nothing matches" would claim to know what a prune has deleted.
  const emptyAfter = {
    none: empty,
    part: <Empty title="Nothing since then" />,
    all: null,
  };
  return (
    <>
      <PrunedNotice before={prunedBefore} span={span} />
      <Pages {...rest} empty={emptyAfter[prunedShare(prunedBefore, span)]} />
    </>
  );
}

function Pages<T>({
  page: { items, next },
  paging: { trail, setTrail },
  empty,
  children,
}: PagedProps<T>) {
  useReturnToLink();
  if (trail.length === 0 && next === null)
    return <>{items.length > 0 ? children : empty}</>;
  return (
    <>
      {items.length > 0 ? (
        children
      ) : (
        <Empty title="Nothing on this page">
          {next !== null && "There is more to search on the next one."}
        </Empty>
      )}
      <Pager
        onPrevious={
          trail.length > 0 ? () => setTrail(trail.slice(0, -1)) : undefined
        }
        onNext={next !== null ? () => setTrail([...trail, next]) : undefined}
      >
        Page {trail.length + 1}
      </Pager>
    </>
  );
}

interface PagerProps {
  onPrevious: (() => void) | undefined;
  onNext: (() => void) | undefined;
  children: ComponentChildren;
}

export function Pager({ onPrevious, onNext, children }: PagerProps) {
  function button(label: string, turn: (() => void) | undefined) {
    function click(event: Event) {
      // The buttons go while the next page loads, so the focus moves to the top of the list.
      const card = (event.currentTarget as HTMLElement).closest<HTMLElement>(
        ".card",
      );
      card?.setAttribute("tabindex", "-1");
      card?.focus({ preventScroll: true });
      card?.scrollIntoView();
      turn?.();
    }
    return (
      <button
        type="button"
        class="button small"
        disabled={!turn}
        onClick={click}
      >
        {label}
      </button>
    );
  }
  return (
    <div class="pager">
      {button("Previous", onPrevious)}
      <span class="hint">{children}</span>
      {button("Next", onNext)}
    </div>
  );
}
