// What a bundle proves, and what it does not.

import type { BundleSuccess, BundleVerdict } from "../../lib/index.js";
import type { SeriesVerdict } from "../../lib/internal.js";
import { count, number } from "../format.js";
import { Facts, Time } from "../parts/facts.js";
import type { Status } from "../parts/states.js";
import { codeIfAny, Text } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { Result } from "./result.js";

type BundleFailure = Extract<BundleVerdict, { ok: false }>;

function failureTitle({ code, failedSeq }: BundleFailure): string {
  if (code === "earlier_invalid") return "The earlier bundle does not verify";
  if (code === "not_an_extension") {
    return failedSeq
      ? `The two bundles part at event ${failedSeq}`
      : "This bundle does not extend the earlier one";
  }
  return failedSeq
    ? `Verification failed at event ${failedSeq}`
    : "Verification failed";
}

function summary({ pinned, subjects }: BundleSuccess): [Status, string] {
  const unpinned =
    "It was checked with the key inside it, which anyone could have made. Give the key that you trust.";
  if (subjects?.incomplete) {
    const lack =
      subjects.unrevealed > 0
        ? `It withholds values of ${count(subjects.unrevealed, "session")} about a subject that it reveals.`
        : "It reveals a subject, but lacks chains that may hold more of their sessions.";
    return [
      ["Bundle intact, but incomplete", "bad"],
      pinned ? lack : `${lack} ${unpinned}`,
    ];
  }
  if (!pinned)
    return [["Bundle intact, signer not confirmed", "wait"], unpinned];
  return [
    ["Bundle verified", "good"],
    "Every event is intact, and the bundle was signed with the key you gave.",
  ];
}

function extent(
  { bundleKind, previousHeadHash, nextKeyFingerprint }: BundleSuccess,
  chains: number,
): string {
  if (bundleKind !== "full")
    return "One session or run, perhaps with events left out";
  const absent = [previousHeadHash && "earlier", nextKeyFingerprint && "later"]
    .filter(Boolean)
    .join(" and ");
  if (chains > 1) {
    return `${count(chains, "chain")} with no gap, ${absent ? `without the ${absent} ones` : "from the first to the current one"}`;
  }
  return absent
    ? `One chain of a series, without the ${absent} ones`
    : "The whole chain";
}

function subjectFacts({ subjects }: BundleSuccess) {
  if (!subjects) return {};
  const { names, sessions, erased, pruned, unattributed } = subjects;
  const more = subjects.count - names.length;
  const gaps = [
    erased > 0 && `${number(erased)} erased`,
    pruned > 0 && `${number(pruned)} pruned`,
  ];
  const missing = subjects.missing.map(({ firstSeq, lastSeq }) =>
    lastSeq ? `${firstSeq} to ${lastSeq}` : `${firstSeq} onwards`,
  );
  return {
    Subjects: (
      <Text
        of={`${names.join(", ")}${more > 0 ? ` and ${number(more)} more` : ""}`}
      />
    ),
    "Their sessions": [number(sessions), ...gaps].filter(Boolean).join(", "),
    "Judged up to event": subjects.throughSeq,
    "Missing events": missing.length > 0 && missing.join(", and "),
    "Not revealed": codeIfAny(subjects.unrevealedIds.join(", ")),
    "Opened in an earlier chain, so of unknown subject":
      unattributed > 0 && count(unattributed, "session"),
  };
}

export function BundleResult({
  verdict,
  badEvent,
  chains = 1,
}: {
  verdict: BundleVerdict;
  badEvent?: unknown;
  /** How many chains the verdict is about. */
  chains?: number;
}) {
  if (!verdict.ok && verdict.code === "invalid_pin") {
    const why =
      "Nothing was verified. Give an Ed25519 public key, as PEM or as 64 hex digits.";
    return <Result status={["This is not a public key", "wait"]} why={why} />;
  }
  if (!verdict.ok) {
    return (
      <Result status={[failureTitle(verdict), "bad"]} why={verdict.reason}>
        <Facts
          of={{ Code: codeIfAny(verdict.code), Place: codeIfAny(verdict.path) }}
        />
        {badEvent !== undefined && (
          <Values of={badEvent} label="The first bad event" />
        )}
      </Result>
    );
  }
  const [status, why] = summary(verdict);
  const { revealed, prunedBefore, earlierCount } = verdict;
  return (
    <Result status={status} why={why}>
      <Facts
        of={{
          Events: number(verdict.count),
          Covers: extent(verdict, chains),
          Extends:
            earlierCount !== undefined &&
            `The earlier bundle, of ${count(earlierCount, "event")}`,
          "Private values":
            revealed === undefined
              ? "None revealed"
              : `Revealed for ${count(revealed, "event")}, and checked`,
          ...subjectFacts(verdict),
          "Pruned before": prunedBefore && <Time of={prunedBefore} />,
          "Key fingerprint": codeIfAny(verdict.keyFingerprint),
          "Head hash": codeIfAny(verdict.headHash),
        }}
      />
    </Result>
  );
}

/** Shows a series as one bundle that begins with the first and ends with the last. */
export function SeriesResult({
  verdict,
  files,
}: {
  verdict: SeriesVerdict;
  files: File[];
}) {
  if (!("ok" in verdict)) {
    const { failure, place } = verdict;
    const reason = `${files[place]?.name}: ${failure.reason}`;
    return <BundleResult verdict={{ ...failure, reason }} />;
  }
  const { bundles, count, pinned, revealed, subjects, prunedBefore } = verdict;
  const whole = {
    ...(bundles.at(-1) as BundleSuccess),
    previousHeadHash: bundles[0]?.previousHeadHash,
    count,
    pinned,
    revealed,
    subjects,
    prunedBefore,
  };
  return <BundleResult verdict={whole} chains={bundles.length} />;
}
