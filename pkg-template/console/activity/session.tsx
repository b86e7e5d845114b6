import { useAccount } from "../account.js";
import { Facts, Time } from "../parts/facts.js";
import { PageHeading, Panel } from "../parts/frame.js";
import { Paged, usePages } from "../parts/paged.js";
import { Empty, Loaded } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { TimelineEvent } from "./event.js";

export function SessionPage({ id }: { id: string }) {
  const { client } = useAccount();
  const [load, paging] = usePages(50, (query, options) => client.gate.sessionEvents(id, query, options));
  const session = load.value?.session;
  const refresh = (
    <button type="button" class="button small" onClick={load.reload}>
      Refresh
    </button>
  );
  return (
    <div class="narrow stack">
      <PageHeading title={session ? <Text of={session.label} /> : "Session"} action={refresh} />
      {session && (
        <Facts
          of={{
            Opened: <Time of={session.created_at} />,
            Closed: session.closed_at ? <Time of={session.closed_at} /> : "Still open",
            Reference: session.external_ref && <Text of={session.external_ref} />,
            Session: <Code of={session.id} />,
          }}
        />
      )}
      <Panel title="Timeline">
        <Loaded load={load}>
          {({ events }) => (
            <Paged page={events} paging={paging} empty={<Empty title="No events" />}>
              <ol class="marked timeline padded" aria-label="Events">
                {events.items.map((event) => (
                  <TimelineEvent key={event.seq} event={event} />
                ))}
              </ol>
            </Paged>
          )}
        </Loaded>
      </Panel>
    </div>
  );
}
