// One event of a session, in words.

import { useState } from "preact/hooks";
import type { AuditEvent } from "../../lib/index.js";
import { textAt } from "../format.js";
import { Time } from "../parts/facts.js";
import { type Status, ToneIcon } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { linkTo } from "../route.js";

/** The denials that concern an approval. Any other is a plain "Denied", above its reason. */
const APPROVAL_DENIALS = new Map<string, Status>([
  ["approval_required", ["Held for approval", "wait"]],
  ["approval_withdrawn", ["Denied: its approval was withdrawn", "bad"]],
  ["approval_backlog", ["Denied: too many requests are waiting", "bad"]],
  ["input_inexact", ["Denied: a number is too precise to approve", "bad"]],
]);

/** What happened, and to whom or by whom. */
function describe({ event_type, payload, actor }: AuditEvent): [Status, string] {
  const field = (name: string) => textAt(payload, name);
  const call = [field("agentName"), field("skillRef") || field("stepKey")].filter(Boolean).join(" · ");
  const by = `by ${textAt(actor, "name") || "the gate"}`;
  switch (event_type) {
    case "proxy.session.opened":
      return [["Opened", "plain"], by];
    case "proxy.session.closed":
      return [["Closed", "plain"], by];
    case "proxy.check.allowed":
      return [["Allowed", "good"], call];
    case "proxy.result.recorded":
      if ("repeatOf" in payload) return [["Recorded again; the first record stands", "wait"], call];
      return ["error" in payload ? ["Ran and failed", "bad"] : ["Finished", "plain"], call];
    case "approval.requested":
      return [["Approval requested", "wait"], call];
    case "approval.decided":
      return [field("decision") === "approved" ? ["Approved", "good"] : ["Rejected", "bad"], by];
    case "approval.decision_denied":
      return [["Vote refused", "bad"], `from ${textAt(actor, "name")}`];
    case "approval.withdrawn":
      return [["Approval withdrawn", "plain"], by];
    case "approval.resolved":
      return [["Approval settled", "plain"], field("outcome")];
  }
  if (!event_type.startsWith("enforcement.")) return [[event_type, "plain"], call];
  return [APPROVAL_DENIALS.get(field("code")) ?? ["Denied", "bad"], call];
}

export function TimelineEvent({ event }: { event: AuditEvent }) {
  const [[label, tone], subject] = describe(event);
  const [isOpen, setOpen] = useState(false);
  const reason = textAt(event.payload, "reason") || textAt(event.payload, "error", "message");
  const code = textAt(event.payload, "code");
  return (
    <li>
      <ToneIcon tone={tone} />
      <div>
        <p class="spread wraps">
          <span>
            <strong>{label}</strong> <Text of={subject} />
          </span>
          <Time of={event.occurred_at} seconds />
        </p>
        {(reason || code) && (
          <p class="muted">
            <Text of={reason} /> {code && <Code of={code} />}
          </p>
        )}
        {event.event_type === "approval.requested" && (
          <p>
            <a href={linkTo("approvals", { id: textAt(event.payload, "approvalId") })}>See the request</a>
          </p>
        )}
        <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
          <summary class="hint">Event {event.seq}</summary>
          {isOpen && <Values of={event.payload} label={`Event ${event.seq}`} />}
        </details>
      </div>
    </li>
  );
}
