// What the views by role and by skill both show: a grant, and the links between them.

import type { ComponentChildren } from "preact";
import type { Policy, SkillPolicy } from "../../lib/index.js";
import { number } from "../format.js";
import { Badge } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { linkTo } from "../route.js";
import { approvalInWords, limitsInWords } from "./words.js";

const RULES_NAMED = 12;

export const roleLink = (name: string): string =>
  linkTo("policy", { view: "roles", name });
export const skillLink = (name: string): string =>
  linkTo("policy", { view: "skills", name });
export const ruleLink = (q: string): string =>
  linkTo("policy", { view: "rules", q });

/** A name may be `constructor`, which every object seems to have. */
export const own = <T,>(
  record: Record<string, T> | undefined,
  name: string,
): T | undefined =>
  record && Object.hasOwn(record, name) ? record[name] : undefined;

export function agentsByRole({ agents = {} }: Policy): Map<string, string[]> {
  const byRole = new Map<string, string[]>();
  for (const [name, { role }] of Object.entries(agents)) {
    byRole.set(role, byRole.get(role) ?? []);
    byRole.get(role)?.push(name);
  }
  return byRole;
}

export function Link({ to, children: text }: { to: string; children: string }) {
  return (
    <a href={to}>
      <Text of={text} />
    </a>
  );
}

export function RiskBadge({ skill: { riskTier } }: { skill: SkillPolicy }) {
  return (
    <>
      {riskTier === "high" && <Badge status={["High risk", "bad"]} />}
      {riskTier === "medium" && <Badge status={["Medium risk", "wait"]} />}
    </>
  );
}

export function approvalOf({ riskTier, approval }: SkillPolicy): string {
  if (approval) return approvalInWords(approval);
  return riskTier === "high"
    ? "Always denied: it is high-risk and has no approval rule"
    : "";
}

interface GrantProps {
  policy: Policy;
  role: string;
  skill: string;
  /** Names the role or the skill, whichever the page is not about. */
  children: ComponentChildren;
}

/** One grant, with the limits and the rules that its calls face. */
export function Grant({ policy, role, skill, children }: GrantProps) {
  const limits = limitsInWords(
    own(own(policy.roles, role)?.limits?.skills, skill) ?? {},
  );
  const names = [skill, skill.split("@")[0]];
  const rules = (policy.rules ?? []).filter(
    ({ roles, skills }) =>
      (roles?.includes(role) ?? true) &&
      (skills?.some((it) => names.includes(it)) ?? true),
  );
  return (
    <li class="entry">
      {children}
      {(limits.length > 0 ? limits : ["No limits"]).map((phrase) => (
        <p key={phrase} class="hint">
          <Text of={phrase} />
        </p>
      ))}
      {rules.length > 0 && (
        <p class="hint badges">
          Rules:
          {rules.slice(0, RULES_NAMED).map(({ id }) => (
            <Link key={id} to={ruleLink(id)}>
              {id}
            </Link>
          ))}
          {rules.length > RULES_NAMED &&
            `and ${number(rules.length - RULES_NAMED)} more`}
        </p>
      )}
    </li>
  );
}
