// The one request that an open tab repeats. It keeps the count, the freeze and the list up to date.

import { useRef, useState } from "preact/hooks";
import type {
  ApprovalProgress,
  Client,
  Inbox,
  InboxEntry,
  InboxQuery,
} from "../../lib/index.js";
import type { Pulse } from "../pulse.js";
import { useLoad } from "../use-load.js";
import { isId, type View } from "./view.js";

const REFRESH_MS = 2000;
/** A slow answer is reported after this long, and is still waited for. */
const LATE_MS = 4000;
const PAGE_SIZE = 50;

/** One page of the list. An entry never leaves it or changes its place, so nothing slides under the pointer. */
export interface Sheet {
  entries: InboxEntry[];
  /** Where the list goes on. Entries before it are only watched, so the gate reads their arguments once. */
  cursor: string | undefined;
  /** How many requests match every filter but the text. */
  total: number;
  hasMore: boolean;
  /** Whether a search has not yet reached the end of the list. */
  isSearching: boolean;
  watched: ApprovalProgress[];
  prunedBefore: string | null;
}

export interface LiveInbox {
  pulse: Pulse | undefined;
  sheet: Sheet | undefined;
  error: unknown;
  isLate: boolean;
  /** Lists the page afresh, without the entries that no longer belong on it. */
  relist(): void;
}

function queryFor(
  { list, text, agent, skill, trail }: View,
  openId: string,
  sheet?: Sheet,
): InboxQuery {
  const ids = sheet?.entries.map(({ progress }) => progress.id) ?? [];
  return {
    ...Object.fromEntries(
      Object.entries({ text, agent, skill }).filter(
        ([, value]) => value !== "",
      ),
    ),
    status: list === "all" ? undefined : list,
    cursor: sheet?.cursor ?? trail.at(-1),
    // The one beyond the page shows whether there is another page.
    limit: PAGE_SIZE - ids.length + 1,
    watch: [...new Set([...ids, openId])].filter(isId),
  };
}

function updated(
  sheet: Sheet | undefined,
  { page, watched }: Inbox,
): Sheet | undefined {
  if (!page) return undefined;
  const known = (sheet?.entries ?? []).map((entry) => ({
    ...entry,
    progress:
      watched.find(({ id }) => id === entry.progress.id) ?? entry.progress,
  }));
  const all = [...known, ...page.items];
  const [entries, hasMore] = [all.slice(0, PAGE_SIZE), all.length > PAGE_SIZE];
  const isSearching = !hasMore && page.next !== null;
  const lastRead =
    entries.length > known.length ? entries.at(-1)?.cursor : sheet?.cursor;
  const cursor = isSearching ? (page.next ?? undefined) : lastRead;
  const { total, prunedBefore } = page;
  return {
    entries,
    cursor,
    total,
    hasMore,
    isSearching,
    watched,
    prunedBefore,
  };
}

/** Without a `view`, as on the other pages, it asks for no list. */
export function useInbox(
  client: Client,
  view: View | undefined,
  openId: string,
): LiveInbox {
  const [listing, setListing] = useState(0);
  const [isLate, setLate] = useState(false);
  const key = JSON.stringify([view, listing]);
  const latest = useRef<
    { key: string; inbox: Inbox; sheet: Sheet | undefined } | undefined
  >(undefined);
  const open = useRef(openId);
  open.current = openId;
  const sheetNow = () =>
    latest.current?.key === key ? latest.current.sheet : undefined;

  const { error, reload } = useLoad(
    async ({ signal }) => {
      const timer = setTimeout(() => setLate(true), LATE_MS);
      try {
        const query = view
          ? queryFor(view, open.current, sheetNow())
          : { limit: 0 };
        const inbox = await client.gate.inbox(query, { signal });
        if (signal.aborted) return;
        latest.current = { key, inbox, sheet: updated(sheetNow(), inbox) };
        setLate(false);
      } finally {
        clearTimeout(timer);
      }
    },
    [key],
    REFRESH_MS,
  );

  return {
    pulse: latest.current && { ...latest.current.inbox, refresh: reload },
    sheet: sheetNow(),
    error,
    isLate,
    relist: () => setListing(listing + 1),
  };
}
