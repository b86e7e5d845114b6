import { useState } from "preact/hooks";
import type {
  Approval,
  ApprovalDecision,
  ApprovalProgress,
  ApprovalRule,
  GateIdentity,
} from "../../lib/index.js";
import { useAccount } from "../account.js";
import { explain, isConflict } from "../failure.js";
import { count } from "../format.js";
import { Notice } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { useAction } from "../use-action.js";
import type { Request } from "./request.js";
import { listed, wasApproved } from "./words.js";

function whyNot(
  { cannotDecide, approved, required }: ApprovalProgress,
  user: GateIdentity,
): string {
  const missing = required - approved;
  switch (cannotDecide) {
    case "already_voted":
      return `You approved. Waiting for ${missing === 1 ? "one" : missing} more.`;
    case "requester_forbidden":
      return "You made this request, so someone else must decide it.";
    case "not_named_approver":
      return "You are not one of the people named to decide this.";
    default:
      if (user.auditor)
        return "As an auditor you can read this, but not decide it.";
      return user.agents
        ? "Your key belongs to an agent, so it cannot decide."
        : "You are not an approver.";
  }
}

function whoDecides(
  { approverEmails, minApprovals = 1, forbidRequester }: ApprovalRule,
  requester: string,
): string {
  if (!approverEmails) {
    const anyone =
      minApprovals === 1
        ? "any approver"
        : `any ${count(minApprovals, "approver")}`;
    return forbidRequester ? `${anyone} other than ${requester}` : anyone;
  }
  const named = approverEmails.filter(
    (email) =>
      !forbidRequester || email.toLowerCase() !== requester.toLowerCase(),
  );
  if (named.length < minApprovals)
    return `nobody, as its rule names too few people besides ${requester}`;
  if (minApprovals === 1) return listed(named, "disjunction");
  return named.length === minApprovals
    ? listed(named)
    : `${minApprovals} of ${listed(named)}`;
}

function settledFirst(
  { status, decisions }: Approval,
  progress: ApprovalProgress,
): string {
  const voters = (decision: ApprovalDecision) =>
    listed(
      decisions
        .filter((vote) => vote.decision === decision)
        .map((vote) => vote.decided_by ?? "someone"),
    );
  if (status === "rejected")
    return `${voters("rejected")} had already rejected it`;
  if (wasApproved(progress))
    return `${voters("approved")} had already approved it`;
  return status === "pending"
    ? "it can no longer be decided by you"
    : "it had already ended";
}

/**
 * This is not a form, so that Enter in the reason decides nothing. It stays
 * mounted once the request is settled, and so keeps a vote or a reason that
 * came too late.
 */
export function Ballot({
  approval,
  review,
  onVote,
}: Request & { onVote(): void }) {
  const { client, user } = useAccount();
  const { progress } = review.entry;
  const [reason, setReason] = useState("");
  const [sent, setSent] = useState<ApprovalDecision>();
  const { run, isBusy, error } = useAction();
  const mayVote = progress.cannotDecide === null;
  const isLocked = isBusy || (sent !== undefined && error === undefined);
  const isRecorded = approval.decisions.some(
    (vote) => vote.decided_by === user.email && vote.decision === sent,
  );

  function vote(decision: ApprovalDecision) {
    if (isLocked) return;
    void run(() => {
      setSent(decision);
      return client.approvals
        .decide(approval.id, decision, reason.trim() || undefined)
        .finally(onVote);
    });
  }

  function problem(): string | undefined {
    const yours = sent === "rejected" ? "Your rejection" : "Your approval";
    const quoted = reason.trim() && ` Your reason was: “${reason.trim()}”`;
    if (isLocked || isRecorded) return undefined;
    if (error === undefined) {
      return mayVote || !quoted
        ? undefined
        : `You did not vote: ${settledFirst(approval, progress)}.${quoted}`;
    }
    return isConflict(error)
      ? `${yours} was not recorded: ${settledFirst(approval, progress)}.${quoted}`
      : `${yours} was not confirmed. ${explain(error)}${mayVote ? "" : quoted}`;
  }

  const deciders = new Set(
    review.quorums.map((quorum) => whoDecides(quorum, approval.requested_by)),
  );
  const message = problem();
  return (
    <>
      {mayVote && (
        <div class="form-row">
          <label class="field">
            Reason (optional)
            <input
              type="text"
              value={reason}
              onInput={(event) => setReason(event.currentTarget.value)}
            />
          </label>
          <button
            type="button"
            class="button danger"
            aria-disabled={isLocked}
            onClick={() => vote("rejected")}
          >
            Reject
          </button>
          <button
            type="button"
            class="button primary"
            aria-disabled={isLocked}
            onClick={() => vote("approved")}
          >
            Approve
          </button>
        </div>
      )}
      {message && (
        <Notice tone="bad">
          <Text of={message} />
        </Notice>
      )}
      {progress.status === "pending" && (
        <div>
          {!mayVote && <strong>{whyNot(progress, user)}</strong>}
          <p class="hint">
            Who can decide: <Text of={[...deciders].join("; and ")} />.
          </p>
        </div>
      )}
    </>
  );
}
