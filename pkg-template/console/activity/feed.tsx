// Every event that the gate holds, oldest first.

import { useAccount } from "../account.js";
import { count } from "../format.js";
import { Paged, usePages } from "../parts/paged.js";
import { Empty, Loaded, Notice } from "../parts/states.js";
import { Timeline } from "./event.js";

export function Feed() {
  const { client } = useAccount();
  const [load, paging] = usePages(50, (query, options) =>
    client.gate.events(query, options),
  );
  return (
    <section class="card feed">
      <Loaded load={load}>
        {({ items, next, hasMore, prunedBefore, missed }) => (
          <Paged
            page={{ items, next: hasMore ? next : null, prunedBefore }}
            paging={paging}
            empty={<Empty title="No events" />}
          >
            {missed > 0 && (
              <div class="list-notice">
                <Notice tone="wait">
                  This page lacks {count(missed, "pruned event")}.
                </Notice>
              </div>
            )}
            <Timeline events={items} />
          </Paged>
        )}
      </Loaded>
    </section>
  );
}
