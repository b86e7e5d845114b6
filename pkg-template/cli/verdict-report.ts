/** A verdict, as lines for a person. */

import type { BundleSuccess, Evidence } from "../lib/index.js";
import { counted } from "./terminal.js";

type Of<Kind> = Extract<Evidence, { kind: Kind }>;

const UNPINNED =
  "WARNING: the key is not pinned, so anyone could have signed this; give --key FILE";

function signer(
  fingerprint: string | null | undefined,
  pinned: boolean,
): string[] {
  const key = fingerprint ? [`key  sha256:${fingerprint}`] : [];
  return [...key, pinned ? "key pinned and matched" : UNPINNED];
}

/** Describes what lies before the first bundle and after the last. */
function rollovers(
  first: BundleSuccess | undefined,
  last: BundleSuccess | undefined,
): string[] {
  return [
    ...(first?.previousHeadHash
      ? [
          `follows a chain that is not here, with the head ${first.previousHeadHash}`,
        ]
      : []),
    ...(last?.nextKeyFingerprint
      ? ["closed by a rollover: the next chain is not here"]
      : []),
  ];
}

function bundle({ verdict }: Of<"bundle">): string[] {
  if (!verdict.ok) {
    return [
      verdict.reason,
      ...(verdict.failedSeq
        ? [`first bad event: seq ${verdict.failedSeq}`]
        : []),
    ];
  }
  const extent =
    verdict.bundleKind === "full"
      ? "the whole chain"
      : "one run, which cannot show that none was left out";
  return [
    `audit bundle: ${counted(verdict.count, "event")}, ${extent}`,
    ...(verdict.headHash ? [`head ${verdict.headHash}`] : []),
    ...rollovers(verdict, verdict),
    ...signer(verdict.keyFingerprint, verdict.pinned),
  ];
}

function receipt({
  verdict,
  receipt,
  keyFingerprint,
}: Of<"receipt">): string[] {
  if (!verdict.ok) return [`receipt: ${verdict.reason}`];
  return [
    `receipt: ${receipt?.decision} for ${receipt?.agent_id}, issued ${receipt?.issued_at}`,
    `request ${receipt?.request_hash}`,
    ...(receipt?.execution_ref ? [`execution ${receipt.execution_ref}`] : []),
    ...signer(keyFingerprint, true),
  ];
}

function capsule({ verdict }: Of<"capsule">): string[] {
  const checks = Object.entries(verdict.checks).map(
    ([name, { status, code, reason }]) =>
      [`${status.padEnd(7)} ${name}`, code, reason].filter(Boolean).join(": "),
  );
  if (!verdict.ok) return ["capsule", ...checks];
  return [
    verdict.fullyOk
      ? "capsule: fully verified"
      : "capsule: no check failed, but it is not fully verified",
    ...checks,
    ...signer(verdict.keyFingerprint, verdict.pinned),
    ...(verdict.auditPinned
      ? []
      : [
          "WARNING: the audit chain's key is not pinned; give --audit-key FILE",
        ]),
    `no signature covers: ${verdict.unsignedFields.join(", ")}`,
  ];
}

function findings(evidence: Evidence): string[] {
  switch (evidence.kind) {
    case "bundle":
      return bundle(evidence);
    case "receipt":
      return receipt(evidence);
    case "capsule":
      return capsule(evidence);
  }
}

const headed = (word: string, lines: string[]): string[] =>
  lines.map((line, index) => `${index === 0 ? word : "    "}  ${line}`);

export function report(evidence: Evidence): string[] {
  return headed(evidence.verdict.ok ? "PASS" : "FAIL", findings(evidence));
}

export function sequenceReport(
  bundles: BundleSuccess[],
  pinned: boolean,
): string[] {
  const events = bundles.reduce((sum, { count }) => sum + count, 0);
  const last = bundles.at(-1);
  return headed("PASS", [
    `${counted(bundles.length, "audit bundle")} with no gap: ${counted(events, "event")}`,
    `head ${last?.headHash}`,
    ...rollovers(bundles[0], last),
    ...signer(last?.keyFingerprint, pinned),
  ]);
}
