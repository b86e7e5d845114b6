// Events, in words.

import { useEffect, useRef } from "preact/hooks";
import { EXPIRIES } from "../../common/expiries.js";
import type { AuditEvent } from "../../lib/index.js";
import { textAt } from "../format.js";
import { Time } from "../parts/facts.js";
import { type Status, ToneIcon } from "../parts/states.js";
import { Code } from "../parts/text.js";
import { Unfolding } from "../parts/unfolding.js";
import { ruleLink } from "../policy/grant.js";
import { linkTo } from "../route.js";
import { Excerpt, JsonExcerpt } from "./excerpt.js";
import { GATE_EVENTS } from "./gate-event-words.js";
import { RecordMarks } from "./marks.js";
import { rulingInWords } from "./payment-words.js";
import { Reason } from "./reason.js";

/** The denials that concern an approval. Any other is a plain "Denied", above its reason. */
const APPROVAL_DENIALS = new Map<string, Status>([
  ["approval_required", ["Held for approval", "wait"]],
  ["approval_withdrawn", ["Denied: its approval was withdrawn", "bad"]],
  ["approval_backlog", ["Denied: too many requests are waiting", "bad"]],
  ["input_inexact", ["Denied: a number is too precise to approve", "bad"]],
]);

const PAYMENT_DECISIONS = new Map<string, Status>([
  ["allow", ["Allowed", "good"]],
  ["deny", ["Denied", "bad"]],
  ["requires_human", ["Held for approval", "wait"]],
]);

const CAUSES = new Map(Object.entries(EXPIRIES));

/** The events whose type says all that happened. */
const PLAIN_EVENTS = new Map<string, Status>([
  [
    "proxy.check.released",
    ["Released: the agent did not run the call", "plain"],
  ],
  ["proxy.check.paused", ["Paused", "wait"]],
  ["proxy.check.resumed", ["Resumed", "good"]],
  ["approval.expired", ["Approval expired", "plain"]],
  ["payment.failed", ["The policy could not be evaluated", "bad"]],
  ["payment.retried", ["Sent to KeeperHub again", "wait"]],
  [
    "payment.resumed",
    ["Sent again, as the agent repeated its request", "wait"],
  ],
  ["payment.collected", ["The agent collected its receipt", "plain"]],
  ["payment.refused", ["Refused by KeeperHub", "bad"]],
  ["payment.outcome_unknown", ["Outcome unknown", "wait"]],
  ["payment.resend_expired", ["Too late to send again safely", "wait"]],
]);

/** Returns what happened, and to whom or by whom. */
function describe({
  event_type,
  payload,
  actor,
}: AuditEvent): [Status, string] {
  const field = (...path: string[]) => textAt(payload, ...path);
  const call = [field("agentName"), field("skillRef") || field("stepKey")]
    .filter(Boolean)
    .join(" · ");
  const by = `by ${textAt(actor, "name") || "the gate"}`;
  switch (event_type) {
    case "proxy.session.opened":
      return [["Opened", "plain"], by];
    case "proxy.session.closed":
      return [["Closed", "plain"], by];
    case "proxy.session.erased":
      return [["Private data erased", "plain"], by];
    case "proxy.check.allowed":
      return [["Allowed", "good"], call];
    case "proxy.result.recorded": {
      if ("repeatOf" in payload)
        return [["Recorded again; the first record stands", "wait"], call];
      const hasFailed = (payload.error ?? payload.errorSha256 ?? null) !== null;
      return [
        hasFailed ? ["Ran and failed", "bad"] : ["Finished", "plain"],
        call,
      ];
    }
    case "approval.requested":
      return [["Approval requested", "wait"], call];
    case "approval.decided":
      return [
        field("decision") === "approved"
          ? ["Approved", "good"]
          : ["Rejected", "bad"],
        by,
      ];
    case "approval.decision_denied":
      return [["Vote refused", "bad"], `from ${textAt(actor, "name")}`];
    case "approval.withdrawn":
      return [["Approval withdrawn", "plain"], by];
    case "approval.resolved":
      return [["Approval settled", "plain"], field("outcome")];
    case "payment.decided":
      return [
        PAYMENT_DECISIONS.get(field("receipt", "decision")) ?? [
          "Decided",
          "plain",
        ],
        field("agentId"),
      ];
    case "payment.executed":
      return [["Executed", "good"], field("receipt", "execution_ref")];
    case "payment.settled":
      return [
        payload.executed
          ? ["Settled as executed", "good"]
          : ["Settled as not executed", "plain"],
        by,
      ];
  }
  if (event_type.startsWith("enforcement.")) {
    return [APPROVAL_DENIALS.get(field("code")) ?? ["Denied", "bad"], call];
  }
  const [label, member] = GATE_EVENTS.get(event_type) ?? [];
  if (label) return [[label, "plain"], `${member ? field(member) : ""} ${by}`];
  return [PLAIN_EVENTS.get(event_type) ?? [event_type, "plain"], call];
}

/** Returns the reason in words, and its code. */
function why({ event_type, payload }: AuditEvent): [string, string] {
  const field = (...path: string[]) => textAt(payload, ...path);
  if (event_type === "payment.decided") {
    const [decision, denyCode] = [
      field("receipt", "decision"),
      field("receipt", "deny_code"),
    ];
    const ruling = {
      decision,
      denyCode,
      ruleId: field("matchedRuleId"),
      wasApproved: "approvalId" in payload,
    };
    return [decision && rulingInWords(ruling), denyCode];
  }
  if (event_type === "approval.expired")
    return [CAUSES.get(field("cause")) ?? "", ""];
  // An attempt to execute has its code in `reason`.
  if (field("detail"))
    return [field("detail"), field("code") || field("reason")];
  return [field("reason") || field("error", "message"), field("code")];
}

/**
 * Returns each rule that denied the call or held it, and each that only
 * observes and would have.
 */
function rulesIn({ payload }: AuditEvent): { id: string; role: string }[] {
  const observed: unknown[] = Array.isArray(payload.observed)
    ? payload.observed
    : [];
  return [
    { id: textAt(payload, "ruleId"), role: "Rule" },
    ...observed.map((id) => ({ id: textAt(id), role: "Observed by rule" })),
  ].filter(({ id }) => id);
}

function TimelineEvent({
  event,
  isCurrent,
}: {
  event: AuditEvent;
  isCurrent: boolean;
}) {
  const [[label, tone], subject] = describe(event);
  const [reason, code] = why(event);
  const shown = event.event_type.startsWith("approval.")
    ? undefined
    : (event.payload.input ?? event.payload.output);
  // Only the events of the feed, which mixes sessions, say whose they are.
  const sessionId =
    textAt(event, "entity_type") === "proxy_session" && textAt(event, "run_id");
  const item = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (!isCurrent) return;
    item.current?.focus({ preventScroll: true });
    item.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  return (
    <li
      ref={item}
      aria-current={isCurrent || undefined}
      tabIndex={isCurrent ? -1 : undefined}
    >
      <ToneIcon tone={tone} />
      <div>
        <p class="spread wraps">
          <span>
            <strong>{label}</strong> <Excerpt of={subject} />{" "}
            <RecordMarks of={event.payload} />
          </span>
          <Time of={event.occurred_at} seconds />
        </p>
        {shown !== undefined && (
          <p class="hint">
            <JsonExcerpt of={shown} />
          </p>
        )}
        {(reason || code) && (
          <p class="muted">
            <Reason code={code} reason={reason} /> {code && <Code of={code} />}
          </p>
        )}
        {rulesIn(event).map(({ id, role }) => (
          <p key={`${role} ${id}`} class="hint">
            {role}{" "}
            <a href={ruleLink(id)}>
              <Excerpt of={id} />
            </a>
          </p>
        ))}
        {event.event_type === "approval.requested" && (
          <p>
            <a
              href={linkTo("approvals", {
                id: textAt(event.payload, "approvalId"),
              })}
            >
              See the request
            </a>
          </p>
        )}
        {sessionId && (
          <p class="hint">
            <a href={linkTo("session", { id: sessionId })}>Its session</a>
          </p>
        )}
        <Unfolding
          label={`Event ${event.seq}`}
          value={event.payload}
          open={isCurrent}
        />
      </div>
    </li>
  );
}

export function Timeline({
  events,
  currentSeq,
}: {
  events: AuditEvent[];
  currentSeq?: string | undefined;
}) {
  return (
    <ol class="marked timeline padded" aria-label="Events">
      {events.map((event) => (
        <TimelineEvent
          key={event.seq}
          event={event}
          isCurrent={event.seq === currentSeq}
        />
      ))}
    </ol>
  );
}
