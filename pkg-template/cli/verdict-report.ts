/** A verdict, as lines for a person. */

import type { BundleSuccess, Evidence } from "../lib/index.js";
import type { SeriesVerdict } from "../lib/internal.js";
import { counted } from "./terminal.js";

type Of<Kind> = Extract<Evidence, { kind: Kind }>;

type Series = Extract<SeriesVerdict, { ok: true }>;
type Shown = Pick<BundleSuccess, "revealed" | "subjects" | "prunedBefore">;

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

/** Whether a revealed subject has values or chains that are held back. */
export const isIncomplete = (verdict: object): boolean =>
  (verdict as Shown).subjects?.incomplete === true;

function subjectLines(subjects: NonNullable<Shown["subjects"]>): string[] {
  const { names, count, sessions, erased, pruned, unrevealed } = subjects;
  const whose =
    ["an unnamed subject", `subject ${JSON.stringify(names[0])}`][count] ??
    `${count} subjects`;
  const exceptions = Object.entries({ erased, pruned, unrevealed })
    .filter(([, number]) => number > 0)
    .map(([what, number]) => `${number} ${what}`);
  const { missing, unattributed, throughSeq } = subjects;
  const isAll = missing.length === 0 && unattributed === 0;
  const otherwise = isAll ? "all revealed" : "and there may be more";
  return [
    `${whose}: ${counted(sessions, "session")}, ${exceptions.join(", ") || otherwise}`,
    ...(throughSeq
      ? [
          `judged up to seq ${throughSeq}, where the export that reveals it ends`,
        ]
      : []),
    ...missing.map(
      ({ firstSeq, lastSeq }) =>
        `missing: the events from seq ${firstSeq} ${lastSeq ? `to ${lastSeq}` : "on"}; give every file of "export --out-dir"`,
    ),
    ...subjects.unrevealedIds.map((id) => `left unrevealed: session ${id}`),
    ...(unattributed > 0
      ? [
          `subject unknown: ${counted(unattributed, "other session")} opened before the first event; add the earlier bundles`,
        ]
      : []),
  ];
}

/** Describes the private values that are there, and the history that is not. */
function values({ revealed, subjects, prunedBefore }: Shown): string[] {
  return [
    ...(prunedBefore
      ? [`history before ${prunedBefore} was pruned from the gate's store`]
      : []),
    ...(revealed === undefined
      ? []
      : [
          `${counted(revealed, "private row")} revealed${subjects ? "" : ", and no subject"}`,
        ]),
    ...(subjects ? subjectLines(subjects) : []),
  ];
}

function extentOf(verdict: BundleSuccess): string {
  if (verdict.bundleKind === "run")
    return "one run, which cannot show that none was left out";
  return verdict.previousHeadHash || verdict.nextKeyFingerprint
    ? "one chain of a series"
    : "the whole chain";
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
  return [
    `audit bundle: ${counted(verdict.count, "event")}, ${extentOf(verdict)}`,
    ...(verdict.headHash ? [`head ${verdict.headHash}`] : []),
    ...rollovers(verdict, verdict),
    ...values(verdict),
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

function headed(verdict: { ok: boolean }, lines: string[]): string[] {
  const passed = isIncomplete(verdict) ? "INCOMPLETE" : "PASS";
  const word = verdict.ok ? passed : "FAIL";
  return lines.map(
    (line, index) =>
      `${(index === 0 ? word : "").padEnd(word.length)}  ${line}`,
  );
}

export function report(evidence: Evidence): string[] {
  return headed(evidence.verdict, findings(evidence));
}

export function seriesReport(series: Series): string[] {
  const { bundles, extended } = series;
  const last = bundles.at(-1);
  const extent =
    last?.bundleKind === "run"
      ? "of one run, which cannot show that none was left out"
      : "with no gap";
  return headed(series, [
    `${counted(bundles.length + extended, "audit bundle")} ${extent}: ${counted(series.count, "event")}`,
    ...(extended > 0
      ? [
          `extends ${counted(extended, "earlier export")} with nothing changed or removed`,
        ]
      : []),
    `head ${last?.headHash}`,
    ...rollovers(bundles[0], last),
    ...values(series),
    ...signer(last?.keyFingerprint, series.pinned),
  ]);
}
