// A policy's limits and approval rules as short phrases.

import type { ApprovalRule, SkillLimits } from "../../lib/index.js";
import { count, duration, number, QUOTA_WINDOWS } from "../format.js";

const present = (phrases: (string | false | undefined)[]): string[] =>
  phrases.filter((phrase) => typeof phrase === "string");

export function limitsInWords(limits: SkillLimits): string[] {
  const {
    maxInvocationsPerRun,
    maxAmountPerInvocation,
    amountField = "amount",
    allowlist,
    pathScope,
  } = limits;
  return present([
    maxInvocationsPerRun !== undefined && `${count(maxInvocationsPerRun, "call")} per session`,
    maxAmountPerInvocation !== undefined && `${amountField} up to ${number(maxAmountPerInvocation)} per call`,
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
  const { minApprovals = 1, above, approverEmails, forbidRequester, expiresInMs } = rule;
  return present([
    `Needs ${count(minApprovals, "approval")}`,
    approverEmails && ` from ${approverEmails.join(", ")}`,
    expiresInMs !== undefined && ` within ${duration(expiresInMs)}`,
    above && ` when ${above.field} is over ${number(above.value)}`,
    forbidRequester === false && "; the requester may vote",
  ]).join("");
}
