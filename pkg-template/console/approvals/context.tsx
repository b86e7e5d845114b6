// What led to a request.

import type { ApprovalReview, CallOutcome } from "../../lib/index.js";
import { Badge, type Status } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import type { Request } from "./request.js";
import { previewText } from "./words.js";

const CALL_OUTCOMES: Record<CallOutcome, Status> = {
  succeeded: ["Ran", "good"],
  failed: ["Failed", "bad"],
  unrecorded: ["Allowed", "plain"],
  paused: ["Paused", "wait"],
  released: ["Released", "plain"],
  denied: ["Denied", "bad"],
  asked: ["Asked", "wait"],
};

export function Reasons({
  approval: { flow, rules = [] },
  review: { quorums, paymentRuleId },
}: Request) {
  // Each rule that asks adds a quorum, after the skill's own.
  const own =
    flow === "tool" && quorums.length > rules.length ? quorums[0] : undefined;
  return (
    <div>
      <h3>Why it asks</h3>
      <ul>
        {own && (
          <li>
            This skill needs approval{" "}
            {own.above ? (
              <Text
                of={`unless ${own.above.field} is from 0 to ${own.above.value}.`}
              />
            ) : (
              "for every call."
            )}
          </li>
        )}
        {rules.map(({ id, reason }) => (
          <li key={id}>
            <Text of={reason} />{" "}
            <span class="hint">
              Rule <Code of={id} />
            </span>
          </li>
        ))}
        {flow === "payment" && (
          <li>
            {paymentRuleId === null ? (
              "No payment rule allows or denies it, so the policy asks a person."
            ) : (
              <>
                The payment rule <Code of={paymentRuleId} /> asks a person.
              </>
            )}
          </li>
        )}
      </ul>
    </div>
  );
}

export function EarlierCalls({
  of: { before, sessionLabel },
}: {
  of: ApprovalReview;
}) {
  if (sessionLabel === null) return null;
  return (
    <div>
      <h3>Just before, in this session</h3>
      {before.length === 0 ? (
        <p class="muted">The gate holds no earlier call.</p>
      ) : (
        <ol class="earlier" aria-label="Earlier calls">
          {before.map(({ id, skill, outcome, preview }) => (
            <li key={id} class="spread">
              <span class="one-line">
                <Text of={skill} />{" "}
                <span class="hint">
                  <Text of={previewText(preview)} />
                </span>
              </span>
              <Badge status={CALL_OUTCOMES[outcome]} />
            </li>
          ))}
        </ol>
      )}
    </div>
  );
}
