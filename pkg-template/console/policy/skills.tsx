import type { Policy } from "../../lib/index.js";
import { Excerpt } from "../activity/excerpt.js";
import { count } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Panel } from "../parts/frame.js";
import { Searchable } from "../parts/searchable.js";
import { Badge, Empty } from "../parts/states.js";
import { Text } from "../parts/text.js";
import {
  agentsByRole,
  approvalOf,
  Grant,
  Link,
  own,
  RiskBadge,
  roleLink,
  skillLink,
} from "./grant.js";

const KEPT_IN = {
  unnamed: "As the gate’s keep option says: by default, off the chain",
  chain: "On the chain",
  private: "Off the chain, erasable",
  hash: "Only as a hash",
};

const rolesWith = ({ roles = {} }: Policy, skill: string): string[] =>
  Object.entries(roles).flatMap(([name, { grants }]) =>
    grants?.includes(skill) ? [name] : [],
  );

export function Skills({ policy }: { policy: Policy }) {
  return (
    <section class="card">
      <Searchable
        label="Skills"
        items={Object.entries(policy.skills ?? {})}
        words={([reference, skill]) => [
          reference,
          skill?.description,
          `${skill?.riskTier} risk`,
        ]}
      >
        {([reference, skill]) => (
          <li key={reference}>
            <a class="row undated" href={skillLink(reference)}>
              <span class="row-title">
                <strong>
                  <Text of={reference} />
                </strong>
                <span class="hint">
                  <Excerpt of={skill?.description ?? ""} />
                </span>
              </span>
              <span class="badges">
                <RiskBadge skill={skill ?? {}} />
                {skill?.approval && (
                  <Badge status={["Needs approval", "plain"]} />
                )}
                <Badge
                  status={[
                    count(rolesWith(policy, reference).length, "role"),
                    "plain",
                  ]}
                />
              </span>
            </a>
          </li>
        )}
      </Searchable>
    </section>
  );
}

export function SkillView({
  policy,
  reference,
}: {
  policy: Policy;
  reference: string;
}) {
  const skill = own(policy.skills, reference);
  if (!skill) return <Empty title="The policy has no such skill" />;
  const agents = agentsByRole(policy);
  return (
    <>
      <Panel title={<Text of={`Skill ${reference}`} />}>
        <div class="padded">
          <Facts
            of={{
              Description: skill.description && <Text of={skill.description} />,
              "Risk tier": skill.riskTier,
              Approval: (
                <Text of={approvalOf(skill) || "Only if a rule asks"} />
              ),
              Arguments: KEPT_IN[skill.keep?.input ?? "unnamed"],
              Results: KEPT_IN[skill.keep?.output ?? "unnamed"],
            }}
          />
        </div>
      </Panel>
      <Panel title="Granted to">
        <Searchable
          label="Roles"
          items={rolesWith(policy, reference)}
          words={(role) => [role, ...(agents.get(role) ?? [])]}
        >
          {(role) => (
            <Grant key={role} policy={policy} role={role} skill={reference}>
              <p class="badges entry-title">
                <Link to={roleLink(role)}>{role}</Link>
                <span class="hint">
                  <Excerpt of={agents.get(role)?.join(", ") ?? "No agents"} />
                </span>
              </p>
            </Grant>
          )}
        </Searchable>
      </Panel>
    </>
  );
}
