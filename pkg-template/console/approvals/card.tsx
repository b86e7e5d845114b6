// One request. Nothing above its buttons changes size while it is open, so they stay under the pointer.

import { useEffect, useId, useMemo, useRef } from "preact/hooks";
import {
  ApiError,
  type Approval,
  type ApprovalProgress,
  type InboxEntry,
} from "../../lib/index.js";
import { readsAll, useAccount } from "../account.js";
import { textAt } from "../format.js";
import { Facts, Time } from "../parts/facts.js";
import { Badge, Empty, Loaded, Notice, type Status } from "../parts/states.js";
import {
  Code,
  hasMisleadingCharacters,
  hasMixedScripts,
  Text,
} from "../parts/text.js";
import { Values } from "../parts/values.js";
import { usePulse } from "../pulse.js";
import { linkTo } from "../route.js";
import { useLoad } from "../use-load.js";
import { Ballot } from "./ballot.js";
import { EarlierCalls, Reasons } from "./context.js";
import { Links } from "./links.js";
import {
  type Rejections,
  RejectionsNotice,
  recentRejections,
} from "./rejections.js";
import type { Request } from "./request.js";
import { Ending, Votes, Withdrawal } from "./story.js";
import { isId, linkToView, type View } from "./view.js";
import { standing, timeLeft, wanted } from "./words.js";

const RECIPIENT_STATUSES: Record<"allowed" | "denied" | "unlisted", Status> = {
  allowed: ["Listed as allowed", "good"],
  denied: ["Listed as denied", "bad"],
  unlisted: ["Not listed", "wait"],
};

/** `latest` comes with the tab's repeated request. The whole is read again only when that changes. */
export function OpenRequest({
  id,
  view,
  latest,
}: {
  id: string;
  view: View;
  latest?: ApprovalProgress;
}) {
  const { client } = useAccount();
  const pulse = usePulse();
  const rejections = useRef<Rejections | undefined>(undefined);
  const load = useLoad(
    async (options) => {
      if (!isId(id)) return undefined;
      const [{ approval }, review] = await Promise.all([
        client.approvals.get(id, options),
        client.gate.review(id, options),
      ]);
      rejections.current ??= await recentRejections(
        client,
        review.entry,
        options,
      );
      return { approval, review, rejections: rejections.current };
    },
    [id],
  );
  const { value, error, reload } = load;
  const status = error instanceof ApiError ? error.status : undefined;
  const isPruned = status === 410;
  const isUnknown = !isId(id) || status === 400 || status === 404;

  const [heard, shown] = [latest, value?.review.entry.progress].map(
    (progress) => JSON.stringify(progress),
  );
  // The two reads may fall on either side of a vote.
  const isTorn =
    value !== undefined &&
    value.approval.status !== value.review.entry.progress.status;
  useEffect(() => {
    if (isTorn || (heard && shown && heard !== shown)) reload();
  }, [heard, shown, isTorn]);
  // After a failed read, the gate's next answer shows that it is worth trying again.
  useEffect(() => {
    if (error !== undefined && !isUnknown && !isPruned) reload();
  }, [pulse?.now]);

  function changed() {
    reload();
    pulse?.refresh();
  }

  if (value) return <Card {...value} view={view} onChange={changed} />;
  if (isPruned) {
    return (
      <Empty title="This request has been pruned">
        It is only in the archived bundle of an earlier chain. Ask an
        administrator for that bundle.
      </Empty>
    );
  }
  if (!isUnknown) return <Loaded load={load}>{() => null}</Loaded>;
  return (
    <Empty title="This link leads to no request">
      It may be cut short, or the request may be one that your key cannot see.
    </Empty>
  );
}

interface CardProps extends Request {
  rejections: Rejections;
  view: View;
  onChange(): void;
}

function Card({ approval, review, rejections, view, onChange }: CardProps) {
  const { entry, sessionLabel, mayReadSession } = review;
  const { progress } = entry;
  const { user } = useAccount();
  const mayReadPayment =
    entry.flow === "payment" &&
    (readsAll(user) || user.email === approval.requested_by);
  const now = usePulse()?.now;
  const titleId = useId();
  const card = useRef<HTMLElement>(null);
  const focus = () => card.current?.focus({ preventScroll: true });
  useEffect(() => {
    scrollTo(0, 0);
    focus();
  }, []);
  // The arguments may be large, and change only when they are erased.
  const input = useMemo(() => <Input of={approval} />, [typeof approval.input]);
  const label = sessionLabel !== null && <Text of={sessionLabel} />;
  const isOpen =
    progress.status === "pending" || progress.status === "approved";

  function changed() {
    focus();
    onChange();
  }

  return (
    <article
      ref={card}
      class="card approval"
      tabIndex={-1}
      aria-labelledby={titleId}
    >
      <div class="padded stack">
        <div>
          <div class="spread">
            <span role="status">
              <Badge status={standing(progress)} />
            </span>
            <a
              class="hint"
              aria-label="Link to this request"
              href={linkTo("approvals", { id: approval.id })}
            >
              Link
            </a>
          </div>
          <h2 id={titleId}>
            <Text of={entry.agent} />{" "}
            <span class="muted">
              asks to {entry.flow === "payment" ? "pay" : "run"}
            </span>{" "}
            <Text of={wanted(entry, approval.input)} />
          </h2>
          {entry.flow === "payment" && (
            <Payee
              of={entry}
              url={textAt(approval.input, "destination", "url")}
            />
          )}
        </div>
        <RejectionsNotice
          of={rejections}
          linkTo={(id) => linkToView(view, id)}
        />
        <Facts
          of={{
            "Requested by": <Text of={approval.requested_by} />,
            "On behalf of": approval.on_behalf_of && (
              <Text of={approval.on_behalf_of} />
            ),
            Subject: approval.subject && <Text of={approval.subject} />,
            Requested: <Time of={approval.requested_at} />,
            Session: mayReadSession ? (
              <a href={linkTo("session", { id: approval.run_id })}>{label}</a>
            ) : (
              label
            ),
            Payment: mayReadPayment && (
              <a href={linkTo("payment", { hash: approval.run_id })}>
                Its whole story
              </a>
            ),
            Approvals: `${progress.approved} of ${progress.required}`,
            "Time left": isOpen && now ? timeLeft(entry, now) : "–",
          }}
        />
        <Reasons approval={approval} review={review} />
        {input}
        <EarlierCalls of={review} />
      </div>
      <div class="card-foot stack">
        <Ballot approval={approval} review={review} onVote={changed} />
        <Ending approval={approval} review={review} />
        <Votes of={approval.decisions} />
        <Withdrawal approval={approval} review={review} onWithdraw={changed} />
      </div>
    </article>
  );
}

function Payee({
  of: { wallet, recipient },
  url,
}: {
  of: InboxEntry;
  url: string;
}) {
  return (
    <div class="payee">
      {wallet === null ? (
        <p>The request names no wallet, so the provider chooses who is paid.</p>
      ) : (
        <p class="badges">
          <span class="muted">to {recipient?.label ? "" : "this wallet"}</span>
          {recipient?.label && (
            <strong>
              <Text of={recipient.label} />
            </strong>
          )}
          <Badge status={RECIPIENT_STATUSES[recipient?.status ?? "unlisted"]} />
          <Code of={wallet} />
        </p>
      )}
      {url && (
        <p>
          <span class="muted">for</span> <Code of={url} />
        </p>
      )}
    </div>
  );
}

function Input({ of: { input, links, flow } }: { of: Approval }) {
  if (typeof input === "string")
    return (
      <Notice tone="plain">The gate no longer keeps the arguments.</Notice>
    );
  return (
    <>
      {hasMisleadingCharacters([input, links]) && (
        <Notice tone="wait">
          This request holds invisible or direction-changing characters. They
          are spelled out below.
        </Notice>
      )}
      {hasMixedScripts([input, links]) && (
        <Notice tone="wait">
          A word in this request mixes scripts, and may pass for another. Its
          odd letters are spelled out below.
        </Notice>
      )}
      {links && <Links of={links} />}
      <Values
        of={input}
        label={flow === "payment" ? "Payment request" : "Arguments"}
      />
    </>
  );
}
