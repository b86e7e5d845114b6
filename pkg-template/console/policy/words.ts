// A policy's limits and approval rules as short phrases.

import type { ApprovalRule, RuleTotal, SkillLimits } from "../../lib/index.js";
import { count, number, QUOTA_WINDOWS } from "../format.js";

const present = (phrases: (string | false | undefined)[]): string[] =>
  phrases.filter((phrase) => typeof phrase === "string");

const UNITS = Object.entries({
  d: 86_400_000,
  h: 3_600_000,
  min: 60_000,
  s: 1000,
  ms: 1,
});

const WINDOW_UNITS: Record<string, string> = {
  s: "second",
  m: "minute",
  h: "hour",
  d: "day",
};

export const BUDGET_SCOPES: Record<string, string> = {
  per_tx: "per payment",
  daily: "per day",
  monthly: "per month",
  per_provider: "per provider",
};

/** Nothing is rounded: 90,500 ms is "1 min 30 s 500 ms". */
function exactDuration(ms: number): string {
  const parts = UNITS.map(([unit, length], index) => {
    const amount = Math.floor(
      (ms % (UNITS[index - 1]?.[1] ?? Infinity)) / length,
    );
    return (
      amount > 0 && (unit === "d" ? count(amount, "day") : `${amount} ${unit}`)
    );
  });
  return present(parts).join(" ");
}

/** Works on the text, because a float would round it. */
export const decimal = (text: string): string =>
  text.replace(/^\d+/, (whole) => BigInt(whole).toLocaleString("en"));

export function windowInWords(window: RuleTotal["window"]): string {
  const fixed: Record<string, string> = QUOTA_WINDOWS;
  const unit = WINDOW_UNITS[window.slice(-1)] ?? "";
  return (
    fixed[window] ??
    `in any ${count(Number.parseInt(window, 10), unit).replace(/^1 /, "")}`
  );
}

export function totalInWords({
  sum,
  per = [],
  max,
  window,
}: RuleTotal): string {
  const keys = [per].flat().join(" and ");
  const amount = sum ? `${number(max)} of ${sum}` : count(max, "call");
  return `${amount} ${windowInWords(window)}${keys && `, for each ${keys}`}`;
}

export function limitsInWords(limits: SkillLimits): string[] {
  const {
    maxInvocationsPerRun,
    maxAmountPerInvocation,
    amountField = "amount",
    allowlist,
    pathScope,
  } = limits;
  return present([
    maxInvocationsPerRun !== undefined &&
      `${count(maxInvocationsPerRun, "call")} per session`,
    maxAmountPerInvocation !== undefined &&
      `${amountField} up to ${number(maxAmountPerInvocation)} per call`,
    allowlist &&
      `${allowlist.field} is one of ${allowlist.values.map((value) => JSON.stringify(value)).join(", ")}`,
    pathScope && `${pathScope.field} under ${pathScope.prefix}`,
    ...(limits.quotas ?? []).map(
      ({ field, max, window }) =>
        `${field ? `${field} up to ${number(max)}` : count(max, "call")} ${QUOTA_WINDOWS[window]}`,
    ),
  ]);
}

export function approvalInWords(rule: ApprovalRule): string {
  const {
    minApprovals = 1,
    above,
    approverEmails,
    forbidRequester,
    expiresInMs,
  } = rule;
  return present([
    `Needs ${count(minApprovals, "approval")}`,
    approverEmails && ` from ${approverEmails.join(", ")}`,
    expiresInMs !== undefined && ` within ${exactDuration(expiresInMs)}`,
    above && ` when ${above.field} is over ${number(above.value)}`,
    forbidRequester === false && "; the requester may vote",
  ]).join("");
}
