import { count } from "../format.js";
import { PageHeading } from "../parts/frame.js";
import { Empty, Loading } from "../parts/states.js";
import { OpenRequest } from "./card.js";
import { Filters } from "./filters.js";
import { List } from "./list.js";
import type { LiveInbox } from "./use-inbox.js";
import { linkToView, type View } from "./view.js";

/** A wide screen shows the list and the open request side by side, and a narrow one shows either. */
export function ApprovalsPage({
  inbox,
  view,
  openId,
}: {
  inbox: LiveInbox;
  view: View;
  openId: string;
}) {
  const { pulse, sheet, error, relist } = inbox;
  return (
    <div class={openId ? "inbox has-open" : "inbox"}>
      <PageHeading title="Approvals">
        <span role="status">
          {pulse ? `${count(pulse.waiting, "request")} waiting` : "Counting…"}
        </span>
      </PageHeading>
      <Filters view={view} onSame={relist} />
      <section class="card inbox-list" aria-label="Requests">
        {sheet && pulse ? (
          <List
            key={linkToView(view)}
            {...{ sheet, pulse, view, openId, relist }}
          />
        ) : error === undefined ? (
          <Loading />
        ) : (
          <Empty title="The list could not be read" />
        )}
      </section>
      <div class="inbox-open stack">
        <a class="to-list" href={linkToView(view)}>
          Back to the list
        </a>
        {openId ? (
          <OpenRequest
            key={openId}
            id={openId}
            view={view}
            latest={sheet?.watched.find(({ id }) => id === openId)}
          />
        ) : (
          <Empty title="No request is open">
            Choose one from the list to read it and decide.
          </Empty>
        )}
      </div>
    </div>
  );
}
