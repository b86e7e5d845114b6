import type {
  ApprovalStatus,
  PaymentOutcome,
  PaymentSummary,
} from "../../lib/index.js";
import type { Status } from "../parts/states.js";

export const PAYMENT_OUTCOMES: Record<PaymentOutcome, Status> = {
  allowed: ["Allowed", "good"],
  executed: ["Executed", "good"],
  requires_human: ["Stopped at approval", "wait"],
  denied: ["Denied", "bad"],
  refused: ["Not executed", "bad"],
  outcome_unknown: ["Outcome unknown", "wait"],
  failed: ["Policy failed", "bad"],
};

/** A held payment is decided again only if the agent sends it again, so until then its approval tells more. */
const WHILE_HELD: Partial<Record<ApprovalStatus, Status>> = {
  pending: ["Waiting for approval", "wait"],
  approved: ["Approved, not yet sent", "wait"],
  used: ["Approved, sent as an equal payment", "good"],
  rejected: ["Rejected", "bad"],
  expired: ["Approval expired", "plain"],
  withdrawn: ["Approval withdrawn", "plain"],
};

export function paymentStatus({
  outcome,
  approval_status,
}: PaymentSummary): Status {
  const held =
    outcome === "requires_human" &&
    approval_status &&
    WHILE_HELD[approval_status];
  return held || PAYMENT_OUTCOMES[outcome];
}

/** The denials that the gate makes itself, whatever a rule has said. */
export const GATE_DENIALS = new Map([
  ["auth.agent_not_found", "The payment policy does not list this agent."],
  ["auth.agent_revoked", "The agent is revoked."],
  ["emergency.agent_paused", "The agent is paused."],
  ["policy.deny_emergency_frozen", "Payments were frozen."],
  [
    "policy.budget_exceeded",
    "It would have passed one of the agent’s budgets.",
  ],
  [
    "approval_backlog",
    "Too many of the agent’s requests were waiting for approval.",
  ],
  ["input_inexact", "A number in it is too precise to approve."],
]);

interface Ruling {
  decision: string;
  ruleId: string | undefined;
  denyCode: string | null;
  wasApproved: boolean;
}

/** Returns why the payment policy decided as it did. */
export function rulingInWords({
  decision,
  ruleId,
  denyCode,
  wasApproved,
}: Ruling): string {
  const decider = ruleId
    ? `Rule "${ruleId}"`
    : "No rule matched, so the default";
  if (decision === "deny")
    return GATE_DENIALS.get(denyCode ?? "") ?? `${decider} denied it.`;
  if (decision === "requires_human") return `${decider} asked for approval.`;
  return wasApproved
    ? `${decider} asked for approval, which it got.`
    : `${decider} allowed it.`;
}

export function paymentReason({
  outcome,
  matched_rule_id,
  deny_code,
  approval_status,
}: PaymentSummary): string {
  if (outcome === "failed") return "The payment policy could not be evaluated.";
  return rulingInWords({
    decision: outcome === "denied" ? "deny" : outcome,
    ruleId: matched_rule_id,
    denyCode: deny_code,
    wasApproved: approval_status === "used",
  });
}
