// A request and its state, in an approver's words.

import type { ApprovalProgress, InboxEntry } from "../../lib/index.js";
import { duration, paymentAmount } from "../format.js";
import type { Status } from "../parts/states.js";

type Outcome = NonNullable<ApprovalProgress["outcome"]>;

/** The words for each outcome of an approval that was used. */
export const OUTCOMES: Record<Outcome, readonly [Status, string]> = {
  succeeded: [["Ran", "good"], "The call ran."],
  failed: [
    ["Ran and failed", "bad"],
    "The call ran, and the tool reported an error.",
  ],
  unrecorded: [
    ["Started", "wait"],
    "The gate allowed the call. The agent has not reported its result.",
  ],
  paused: [
    ["Paused", "wait"],
    "The tool stopped part of the way. It goes on when the agent calls it again.",
  ],
  released: [
    ["Allowed, not run", "plain"],
    "The gate allowed the call, but the agent gave that back unused.",
  ],
  denied: [
    ["Approved, then refused", "bad"],
    "It was approved, but the gate then refused it, so nothing ran.",
  ],
  allowed: [
    ["Allowed to pay", "good"],
    "The gate allowed the payment. The agent makes it itself.",
  ],
  executed: [
    ["Executed", "good"],
    "KeeperHub accepted the payment and started its workflow.",
  ],
  refused: [
    ["Refused by KeeperHub", "bad"],
    "The gate allowed the payment, but KeeperHub refused it.",
  ],
  outcome_unknown: [
    ["Outcome unknown", "wait"],
    "It was sent to KeeperHub, which has not confirmed it.",
  ],
};

export const wasApproved = ({
  approved,
  required,
}: ApprovalProgress): boolean => approved >= required;

export function standing(progress: ApprovalProgress): Status {
  const { status, outcome, approved, required, cannotDecide } = progress;
  const wasRefused = outcome !== null && outcome !== "released";
  switch (status) {
    case "pending":
      if (cannotDecide === "already_voted") return ["You approved", "wait"];
      return [
        approved > 0 ? `${approved} of ${required} approved` : "Waiting",
        "wait",
      ];
    case "rejected":
      return ["Rejected", "bad"];
    case "withdrawn":
      return ["Withdrawn", "plain"];
    case "used":
      return OUTCOMES[outcome ?? "unrecorded"][0];
    case "approved":
      return wasRefused
        ? OUTCOMES.denied[0]
        : ["Approved, not used yet", "wait"];
    case "expired":
      if (wasRefused) return OUTCOMES.denied[0];
      return [
        wasApproved(progress) ? "Approved, never used" : "Ended undecided",
        "plain",
      ];
  }
}

/** `now` is by the gate's clock, as the reader's may be wrong. */
export const timeLeft = ({ expiresAt }: InboxEntry, now: string): string =>
  duration(Date.parse(expiresAt) - Date.parse(now));

/**
 * Returns the skill, or the amount. `input` is the whole request, where that is
 * at hand.
 */
export const wanted = (
  { flow, skill, preview }: InboxEntry,
  input: unknown = preview,
): string => (flow === "payment" ? paymentAmount(input) || "an amount" : skill);

/** The shortest arguments come first, since the line is cut off. */
export const previewText = (preview: Record<string, unknown>): string =>
  Object.entries(preview)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .sort((a, b) => a.length - b.length)
    .join(", ");

export const listed = (
  names: string[],
  type: Intl.ListFormatType = "conjunction",
): string => new Intl.ListFormat("en", { type }).format(names);
