// What became of a request.

import { EXPIRIES } from "../../common/expiries.js";
import type { Approval, ApprovalReview } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { GATE_DENIALS } from "../activity/payment-words.js";
import { Reason } from "../activity/reason.js";
import { Time } from "../parts/facts.js";
import { ReasonForm } from "../parts/forms.js";
import { ToneIcon } from "../parts/states.js";
import { Text } from "../parts/text.js";
import type { Request } from "./request.js";
import { OUTCOMES, wasApproved } from "./words.js";

function ending({
  entry: { progress },
  expiry,
  withdrawal,
}: ApprovalReview): string {
  switch (progress.status) {
    case "pending":
      return "";
    case "rejected":
      return "It was rejected, so it will not run.";
    case "used":
      return OUTCOMES[progress.outcome ?? "unrecorded"][1];
    case "approved":
      return progress.outcome
        ? "The approval still stands, so the agent may try again until the deadline."
        : "Nothing has run yet. It runs when the agent comes back for it, if that is before the deadline.";
    case "withdrawn": {
      const reason = withdrawal?.reason
        ? ` The reason: “${withdrawal.reason}”`
        : "";
      return `${withdrawal?.by ?? "Someone"} withdrew it, so nothing will run under it.${reason}`;
    }
    case "expired": {
      const when = wasApproved(progress)
        ? "before the approval was used"
        : "before it was decided";
      return `${EXPIRIES[expiry ?? "deadline"]} ${when}, so this request will not run.`;
    }
  }
}

export function Ending({ review }: Request) {
  const { denial } = review;
  const text = ending(review);
  if (!text) return null;
  return (
    <div role="status">
      {denial && (
        <p>
          <strong>{OUTCOMES.denied[1]}</strong>{" "}
          {denial.reason === null ? (
            (GATE_DENIALS.get(denial.code) ?? (
              <Text of={`The code is ${denial.code}.`} />
            ))
          ) : (
            <Reason code={denial.code} reason={denial.reason} />
          )}
        </p>
      )}
      <p>
        <Text of={text} />
      </p>
    </div>
  );
}

export function Withdrawal({
  approval,
  onWithdraw,
}: Request & { onWithdraw(): void }) {
  const { client, user } = useAccount();
  const isOwn = user.admin || user.email === approval.requested_by;
  const isApprover = user.approver && user.agents === null;
  const isOffered =
    approval.status === "approved"
      ? isOwn || isApprover
      : approval.status === "pending" && isOwn;
  if (!isOffered) return null;
  return (
    <details>
      <summary class="hint">
        Withdraw this {approval.status === "approved" ? "approval" : "request"}
      </summary>
      <div class="stack unfolded">
        <ReasonForm
          label="Why withdraw it? (optional)"
          button="Withdraw"
          onSubmit={(reason) =>
            client.approvals
              .withdraw(approval.id, reason || undefined)
              .finally(onWithdraw)
          }
        />
      </div>
    </details>
  );
}

export function Votes({ of }: { of: Approval["decisions"] }) {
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
