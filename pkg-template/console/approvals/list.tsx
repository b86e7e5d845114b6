import { useEffect, useRef, useState } from "preact/hooks";
import type { InboxEntry } from "../../lib/index.js";
import { count, payee } from "../format.js";
import { Time } from "../parts/facts.js";
import { PrunedNotice } from "../parts/pruned.js";
import { Badge, Empty } from "../parts/states.js";
import { Text } from "../parts/text.js";
import type { Pulse } from "../pulse.js";
import { BulkRejection } from "./bulk.js";
import type { Sheet } from "./use-inbox.js";
import { linkToView, type View } from "./view.js";
import { previewText, standing, timeLeft, wanted } from "./words.js";

interface ListProps {
  sheet: Sheet;
  pulse: Pulse;
  view: View;
  openId: string;
  relist(): void;
}

const mayDecide = ({ progress }: InboxEntry): boolean =>
  progress.cannotDecide === null;

export function List({ sheet, pulse, view, openId, relist }: ListProps) {
  const { entries, total, isSearching } = sheet;
  const [ticked, setTicked] = useState<string[]>([]);
  const decidable = entries
    .filter(mayDecide)
    .map(({ progress }) => progress.id);
  const chosen = ticked.filter((id) => decidable.includes(id));
  const hasSettled =
    view.list === "pending" &&
    entries.some(({ progress }) => progress.status !== "pending");

  // Coming back from a request, the keyboard and a narrow screen return to its row.
  const lastOpened = useRef<HTMLAnchorElement | null>(null);
  useEffect(() => {
    if (!openId) lastOpened.current?.focus();
  }, [openId]);

  return (
    <>
      <div class="list-head">
        <label class="tick" hidden={decidable.length === 0}>
          <input
            type="checkbox"
            aria-label="Select all on this page"
            checked={chosen.length > 0 && chosen.length === decidable.length}
            onChange={(event) =>
              setTicked(event.currentTarget.checked ? decidable : [])
            }
          />
        </label>
        <span class="hint">
          {view.text
            ? `${entries.length} found on this page`
            : count(total, "request")}
          {isSearching && ", still searching…"}
        </span>
        <button
          type="button"
          class="button small"
          hidden={!hasSettled}
          onClick={relist}
        >
          Clear settled
        </button>
      </div>
      {view.list !== "pending" && <PrunedNotice before={sheet.prunedBefore} />}
      {entries.length === 0 && !isSearching && <Nothing view={view} />}
      <ul class="entries">
        {entries.map((entry) => {
          const { id } = entry.progress;
          return (
            <li key={id} class={id === openId ? "is-open" : undefined}>
              <label class="tick" hidden={!mayDecide(entry)}>
                <input
                  type="checkbox"
                  aria-label="Select"
                  aria-describedby={`entry-${id}`}
                  checked={chosen.includes(id)}
                  onChange={() =>
                    setTicked(
                      chosen.includes(id)
                        ? chosen.filter((it) => it !== id)
                        : [...chosen, id],
                    )
                  }
                />
              </label>
              <a
                id={`entry-${id}`}
                href={linkToView(view, id)}
                aria-current={id === openId}
                onClick={(event) => {
                  lastOpened.current = event.currentTarget;
                }}
              >
                <Summary of={entry} now={pulse.now} />
              </a>
            </li>
          );
        })}
      </ul>
      <BulkRejection ids={chosen} onDone={pulse.refresh} />
      <Pager sheet={sheet} view={view} />
    </>
  );
}

/**
 * A summary is always three lines, so that a change of status moves no other
 * row.
 */
function Summary({ of, now }: { of: InboxEntry; now: string }) {
  const target = of.recipient?.label ?? of.wallet ?? payee(of.preview);
  const paidTo = `to ${of.recipient?.status === "denied" ? "a denied recipient: " : ""}${target}`;
  return (
    <>
      <span class="one-line">
        <strong>
          <Text of={wanted(of)} />
        </strong>{" "}
        <span class="muted">by</span> <Text of={of.agent} />
      </span>
      <span class="one-line hint">
        <Text
          of={
            (of.flow === "payment" ? paidTo : previewText(of.preview)) ||
            "Open it to read the arguments"
          }
        />
      </span>
      <span class="spread">
        <Badge status={standing(of.progress)} />
        <span class="hint">
          {of.progress.status === "pending" ? (
            `${timeLeft(of, now)} left`
          ) : (
            <Time of={of.requestedAt} />
          )}
        </span>
      </span>
    </>
  );
}

function Nothing({
  view: { list, text, agent, skill, trail },
}: {
  view: View;
}) {
  if (trail.length > 0) return <Empty title="Nothing on this page" />;
  if (text || agent || skill)
    return <Empty title="No request matches">Names must match exactly.</Empty>;
  if (list !== "pending")
    return <Empty title="The gate holds no such request" />;
  return (
    <Empty title="Nothing is waiting">
      New requests appear here as agents make them.
    </Empty>
  );
}

function Pager({
  sheet: { hasMore, cursor = "" },
  view,
}: {
  sheet: Sheet;
  view: View;
}) {
  const { trail } = view;
  if (!hasMore && trail.length === 0) return null;
  return (
    <nav class="pager" aria-label="Pages of requests">
      <a
        hidden={trail.length === 0}
        href={linkToView({ ...view, trail: trail.slice(0, -1) })}
      >
        Previous
      </a>
      <span class="hint">Page {trail.length + 1}</span>
      <a
        hidden={!hasMore}
        href={linkToView({ ...view, trail: [...trail, cursor] })}
      >
        Next
      </a>
    </nav>
  );
}
