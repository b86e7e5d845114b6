import { useRef, useState } from "preact/hooks";
import type { Approval } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { count } from "../format.js";
import { PageHeading } from "../parts/frame.js";
import { Empty, Loaded, Notice } from "../parts/states.js";
import { type Load, useLoad } from "../use-load.js";
import { ApprovalCard } from "./card.js";

const REFRESH_MS = 2000;
/** The most that the gate lists at once. */
const FULL_INBOX = 200;

export function InboxPage({ inbox }: { inbox: Load<Approval[]> }) {
  // An entry keeps its place once settled. If it left, the next one's Approve button would slide under the pointer.
  const shown = useRef(new Map<string, Approval>()).current;
  const [, setClearedAt] = useState(0);
  const pending = new Set(inbox.value?.map(({ id }) => id));
  for (const approval of inbox.value ?? []) shown.set(approval.id, approval);

  function clearSettled() {
    shown.clear();
    setClearedAt(Date.now());
  }

  const clear = (
    <button type="button" class="button small" hidden={shown.size === pending.size} onClick={clearSettled}>
      Clear settled
    </button>
  );
  return (
    <div class="narrow stack">
      <PageHeading title="Approvals" action={clear}>
        <span role="status">{inbox.value && `${count(pending.size, "request")} waiting`}</span>
      </PageHeading>
      <Loaded load={inbox}>
        {() =>
          shown.size === 0 ? (
            <div class="card">
              <Empty title="Nothing is waiting">New requests appear here as agents make them.</Empty>
            </div>
          ) : (
            [...shown.values()].map((approval) => (
              <Entry
                key={approval.id}
                listed={approval}
                isPending={pending.has(approval.id)}
                onVote={inbox.reload}
              />
            ))
          )
        }
      </Loaded>
      {pending.size >= FULL_INBOX && (
        <Notice tone="plain">These are the oldest {FULL_INBOX}. More appear as they are settled.</Notice>
      )}
    </div>
  );
}

/** The list holds pending approvals only, so one that has left it is read by its id. */
function Entry({ listed, isPending, onVote }: { listed: Approval; isPending: boolean; onVote(): void }) {
  const { client } = useAccount();
  const [isSettled, setSettled] = useState(false);
  const latest = useLoad(
    async (options) => {
      if (isPending) return undefined;
      const { approval } = await client.approvals.get(listed.id, options);
      setSettled(approval.status !== "pending" && approval.status !== "approved");
      return approval;
    },
    [isPending],
    isPending || isSettled ? undefined : REFRESH_MS,
  );
  return <ApprovalCard approval={latest.value ?? listed} onVote={onVote} />;
}

export function ApprovalPage({ id }: { id: string }) {
  const { client } = useAccount();
  const load = useLoad((options) => client.approvals.get(id, options), [id], REFRESH_MS);
  return (
    <div class="narrow stack">
      <PageHeading title="Approval" />
      <Loaded load={load}>
        {({ approval }) => <ApprovalCard key={id} approval={approval} onVote={load.reload} />}
      </Loaded>
    </div>
  );
}
