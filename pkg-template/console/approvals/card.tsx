import { useId, useMemo, useRef } from "preact/hooks";
import type { Approval } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { duration, payee, paymentAmount } from "../format.js";
import { Facts, Time } from "../parts/facts.js";
import { Badge, Notice, type Status, ToneIcon } from "../parts/states.js";
import { Code, hasHiddenCharacters, Text } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { linkTo } from "../route.js";
import { Ballot } from "./ballot.js";

const STATUSES: Record<Approval["status"], Status> = {
  pending: ["Waiting", "wait"],
  approved: ["Approved", "good"],
  used: ["Approved and used", "good"],
  rejected: ["Rejected", "bad"],
  withdrawn: ["Withdrawn", "plain"],
  expired: ["Expired", "plain"],
};

/** By the gate's clock, as the reader's may be wrong. */
function timeLeft({ requested_at, expires_at, age_seconds }: Approval): string {
  return duration(Date.parse(expires_at) - Date.parse(requested_at) - age_seconds * 1000);
}

export function ApprovalCard({ approval, onVote }: { approval: Approval; onVote(): void }) {
  const { user } = useAccount();
  const titleId = useId();
  const card = useRef<HTMLElement>(null);
  const isPayment = approval.flow === "payment";
  const isPending = approval.status === "pending";
  const mayReadSession = !isPayment && (user.admin || user.email === approval.requested_by);
  // The arguments never change and may be large, so a refresh does not draw them again.
  const input = useMemo(() => <Input approval={approval} />, [approval.id]);

  function voted() {
    card.current?.focus({ preventScroll: true });
    onVote();
  }

  return (
    <article ref={card} class="card approval" tabIndex={-1} aria-labelledby={titleId}>
      <div class="padded stack">
        <div class="spread">
          <h2 id={titleId}>
            <Text of={approval.agent} /> <span class="muted">asks to {isPayment ? "pay" : "run"}</span>{" "}
            <Text of={isPayment ? paymentAmount(approval.input) || "an amount" : approval.step_key} />
          </h2>
          <span role="status">
            <Badge status={STATUSES[approval.status]} />
          </span>
        </div>
        <Facts
          of={{
            To: isPayment && payee(approval.input) && <Code of={payee(approval.input)} />,
            "Requested by": <Text of={approval.requested_by} />,
            Requested: <Time of={approval.requested_at} />,
            Approvals: `${approval.approved_count} of ${approval.required_approvals}`,
            "Time left": isPending ? timeLeft(approval) : "–",
            Session: mayReadSession && <a href={linkTo("session", { id: approval.run_id })}>Timeline</a>,
          }}
        />
        {input}
      </div>
      <div class="card-foot stack">
        <Votes of={approval.decisions} />
        {isPending && approval.cannot_decide === null && <Ballot approvalId={approval.id} onVote={voted} />}
        {isPending && approval.cannot_decide !== null && (
          <p class="muted">
            <strong>You cannot decide this:</strong> <Text of={approval.cannot_decide} />
          </p>
        )}
        {approval.status === "expired" && <p class="muted">The deadline passed, so this will not run.</p>}
        {approval.status === "withdrawn" && <p class="muted">It was withdrawn, so this will not run.</p>}
      </div>
    </article>
  );
}

function Input({ approval: { input, flow } }: { approval: Approval }) {
  return (
    <>
      {hasHiddenCharacters(JSON.stringify(input)) && (
        <Notice tone="wait">
          This request holds invisible or direction-changing characters. They are spelled out below.
        </Notice>
      )}
      <Values of={input} label={flow === "payment" ? "Payment request" : "Arguments"} />
    </>
  );
}

function Votes({ of }: { of: Approval["decisions"] }) {
  if (of.length === 0) return null;
  return (
    <ul class="marked" aria-label="Votes">
      {of.map(({ id, decision, decided_by, reason, created_at }) => (
        <li key={id}>
          <ToneIcon tone={decision === "approved" ? "good" : "bad"} />
          <div>
            <p>
              <strong>
                <Text of={decided_by ?? "Someone"} />
              </strong>{" "}
              {decision}{" "}
              <span class="hint">
                <Time of={created_at} />
              </span>
            </p>
            {reason && (
              <p class="muted">
                <Text of={reason} />
              </p>
            )}
          </div>
        </li>
      ))}
    </ul>
  );
}
