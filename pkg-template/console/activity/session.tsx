import type { ProxySession } from "../../lib/index.js";
import { readsAll, useAccount } from "../account.js";
import { Facts, Time } from "../parts/facts.js";
import { ConfirmedButton } from "../parts/forms.js";
import { PageHeading, Panel } from "../parts/frame.js";
import { Pager } from "../parts/paged.js";
import { useRemembered } from "../parts/place.js";
import { PrunedNotice } from "../parts/pruned.js";
import { Loaded } from "../parts/states.js";
import { Code } from "../parts/text.js";
import { Unfolding } from "../parts/unfolding.js";
import { linkTo } from "../route.js";
import { useLoad } from "../use-load.js";
import { BundleDownloads } from "../verify/download.js";
import { EraseSession } from "./erase.js";
import { Timeline } from "./event.js";
import { Excerpt } from "./excerpt.js";
import { Refresh } from "./refresh.js";

const PAGE_EVENTS = 50;

/** With `callId` it opens at that call, which may be anywhere in a long session. */
export function SessionPage({
  id,
  callId,
}: {
  id: string;
  callId: string | null;
}) {
  const { client } = useAccount();
  const [cursor, setCursor] = useRemembered<string | null>("cursor", null);
  const load = useLoad(
    (options) =>
      client.gate.sessionEvents(
        id,
        { limit: PAGE_EVENTS, cursor, ...(callId && { callId }) },
        options,
      ),
    [cursor],
  );
  const session = load.value?.session;
  return (
    <div class="narrow stack">
      <PageHeading
        title={session ? <Excerpt of={session.label} /> : "Session"}
        action={<Refresh onClick={load.reload} />}
      />
      {session && <About session={session} onChange={load.reload} />}
      <Panel title="Timeline">
        <Loaded load={load}>
          {({
            session,
            events: { items, next, prunedBefore },
            previous,
            callSeq,
          }) => (
            <>
              <PrunedNotice
                before={prunedBefore}
                span={{ from: session.created_at }}
              />
              {previous && (
                <p class="hint panel-note">
                  <button
                    type="button"
                    class="link"
                    onClick={() => setCursor(previous)}
                  >
                    Earlier events
                  </button>
                </p>
              )}
              <Timeline events={items} currentSeq={callSeq} />
              {(previous || next) && (
                <Pager
                  onPrevious={previous ? () => setCursor(previous) : undefined}
                  onNext={next ? () => setCursor(next) : undefined}
                >
                  Events {items[0]?.seq} to {items.at(-1)?.seq}
                </Pager>
              )}
            </>
          )}
        </Loaded>
      </Panel>
    </div>
  );
}

function About({
  session,
  onChange,
}: {
  session: ProxySession;
  onChange(): void;
}) {
  const { client, user } = useAccount();
  const { subject, on_behalf_of: onBehalfOf } = session;
  // An auditor reads every session, and only an administrator closes another's.
  const mayClose = user.admin || !readsAll(user);
  const context: unknown = session.context;
  return (
    <section class="card padded stack" aria-label="About the session">
      <Facts
        of={{
          Opened: <Time of={session.created_at} />,
          Closed: session.closed_at ? (
            <Time of={session.closed_at} />
          ) : (
            "Still open"
          ),
          Subject: subject && <Excerpt of={subject} />,
          "On behalf of": onBehalfOf && <Excerpt of={onBehalfOf} />,
          Reference: session.external_ref && (
            <Excerpt of={session.external_ref} />
          ),
          Context: context === "erased" && "Erased",
          Session: <Code of={session.id} />,
        }}
      />
      <div class="actions">
        <a href={linkTo("activity", { sessionId: session.id })}>
          Filter its calls
        </a>
        {subject && subject !== "erased" && (
          <a href={linkTo("sessions", { subject })}>This subject’s sessions</a>
        )}
        {session.status === "open" && mayClose && (
          <ConfirmedButton
            label="Close the session"
            question="It will take no more calls, and its unused approvals will end."
            onConfirm={() =>
              client.proxy.closeSession(session.id).then(onChange)
            }
          />
        )}
      </div>
      {readsAll(user) && <BundleDownloads sessionId={session.id} />}
      {typeof context === "object" && (
        <Unfolding label="Context" value={context} />
      )}
      {user.admin && <EraseSession session={session} onErased={onChange} />}
    </section>
  );
}
