// Green means intact and signed with the reader's own key. A file that only agrees with itself is amber.

import type { Evidence } from "../../lib/index.js";
import { Facts, Time } from "../parts/facts.js";
import { type Status, type Tone, ToneIcon } from "../parts/states.js";
import { codeIfAny, Text } from "../parts/text.js";
import { BundleResult } from "./bundle.js";
import { Result } from "./result.js";

type Of<Kind> = Extract<Evidence, { kind: Kind }>;
type CapsuleChecks = Of<"capsule">["verdict"]["checks"];

const CAPSULE_CHECKS: Record<keyof CapsuleChecks, string> = {
  structural: "Structure",
  request_hash_recompute: "Request hash",
  policy_hash_recompute: "Policy hash",
  receipt_signature: "Receipt signature",
  audit_chain: "Audit chain",
  audit_event_link: "Link to the audit event",
};
const CHECK_TONES = {
  passed: "good",
  skipped: "plain",
  failed: "bad",
} satisfies Record<string, Tone>;

export function Verdict({
  evidence,
  badEvent,
}: {
  evidence: Evidence;
  badEvent?: unknown;
}) {
  switch (evidence.kind) {
    case "bundle":
      return <BundleResult verdict={evidence.verdict} badEvent={badEvent} />;
    case "receipt":
      return <ReceiptVerdict {...evidence} />;
    case "capsule":
      return <CapsuleVerdict {...evidence} />;
  }
}

export function NoEvidence() {
  return (
    <Result
      status={["This is not a bundle, receipt or capsule", "plain"]}
      why="Nothing was verified. Check that you chose the right file."
    />
  );
}

function ReceiptVerdict({ verdict, receipt, keyFingerprint }: Of<"receipt">) {
  if (!verdict.ok) {
    const status: Status =
      verdict.code === "key_required"
        ? ["This receipt needs a key", "wait"]
        : ["Verification failed", "bad"];
    return (
      <Result status={status} why={verdict.reason}>
        <Facts
          of={{
            Code: codeIfAny(verdict.code),
            "Key fingerprint": codeIfAny(keyFingerprint),
          }}
        />
      </Result>
    );
  }
  return (
    <Result
      status={["Receipt verified", "good"]}
      why="It was signed with the key you gave."
    >
      <Facts
        of={{
          Decision: codeIfAny(receipt?.decision),
          "Denied because": codeIfAny(receipt?.deny_code),
          Agent: codeIfAny(receipt?.agent_id),
          Issued: receipt && <Time of={receipt.issued_at} />,
          "Key fingerprint": codeIfAny(keyFingerprint),
          "Request hash": codeIfAny(receipt?.request_hash),
        }}
      />
    </Result>
  );
}

function capsuleSummary({
  ok,
  fullyOk,
  pinned,
  auditPinned,
}: Of<"capsule">["verdict"]): [Status, string] {
  if (!ok)
    return [["Verification failed", "bad"], "The capsule fails a check."];
  if (fullyOk)
    return [
      ["Capsule verified", "good"],
      "Every check passed under the keys you gave.",
    ];
  const gap =
    pinned && auditPinned
      ? "some could not be made"
      : "only both of the signer’s keys show who made it";
  return [["Capsule partly verified", "wait"], `No check failed, but ${gap}.`];
}

function CapsuleVerdict({ verdict }: Of<"capsule">) {
  const [status, why] = capsuleSummary(verdict);
  return (
    <Result status={status} why={why}>
      <ul class="marked" aria-label="Checks">
        {Object.entries(CAPSULE_CHECKS).map(([name, label]) => {
          const check = verdict.checks[name as keyof CapsuleChecks];
          return (
            <li key={name}>
              <ToneIcon tone={CHECK_TONES[check.status]} />
              <p>
                <strong>{label}</strong> {check.status}
                {check.reason && <Text of={`: ${check.reason}`} />}
              </p>
            </li>
          );
        })}
      </ul>
      <Facts
        of={{
          "Key fingerprint": codeIfAny(verdict.keyFingerprint),
          "Not signed, so anyone could have changed": codeIfAny(
            verdict.unsignedFields.join(", "),
          ),
        }}
      />
    </Result>
  );
}
