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

/** Returns the other role of each conflict that `role` is in. */
const conflictsOf = ({ conflicts = [] }: Policy, role: string) =>
  conflicts
    .filter(({ roles }) => roles.includes(role))
    .map(({ roles, description }) => ({
      other: roles.find((name) => name !== role) ?? role,
      description,
    }));

export function Roles({ policy }: { policy: Policy }) {
  const agents = agentsByRole(policy);
  return (
    <section class="card">
      <Searchable
        label="Roles"
        items={Object.entries(policy.roles ?? {})}
        words={([name, { description, grants = [] }]) => [
          name,
          description,
          ...grants,
          ...(agents.get(name) ?? []),
        ]}
      >
        {([name, { grants = [] }]) => {
          const conflicts = conflictsOf(policy, name).map(({ other }) => other);
          return (
            <li key={name}>
              <a class="row undated" href={roleLink(name)}>
                <span class="row-title">
                  <strong>
                    <Text of={name} />
                  </strong>
                  <span class="hint">
                    <Excerpt of={agents.get(name)?.join(", ") ?? "No agents"} />
                  </span>
                  {conflicts.length > 0 && (
                    <span class="hint">
                      <Excerpt of={`Conflicts with ${conflicts.join(", ")}`} />
                    </span>
                  )}
                </span>
                <Badge status={[count(grants.length, "skill"), "plain"]} />
              </a>
            </li>
          );
        }}
      </Searchable>
    </section>
  );
}

export function RoleView({ policy, name }: { policy: Policy; name: string }) {
  const role = own(policy.roles, name);
  if (!role) return <Empty title="The policy has no such role" />;
  const skillOf = (reference: string) => own(policy.skills, reference) ?? {};
  return (
    <>
      <Panel title={<Text of={`Role ${name}`} />}>
        <div class="padded stack">
          <Facts
            of={{
              Description: role.description && <Text of={role.description} />,
              Agents: (
                <Text
                  of={agentsByRole(policy).get(name)?.join(", ") ?? "None"}
                />
              ),
            }}
          />
          {conflictsOf(policy, name).map(({ other, description = "" }) => (
            <p key={other}>
              May not act in the same session as{" "}
              <Link to={roleLink(other)}>{other}</Link>.{" "}
              <span class="muted">
                <Text of={description} />
              </span>
            </p>
          ))}
        </div>
      </Panel>
      <Panel title="Granted skills">
        <Searchable
          label="Skills"
          items={role.grants ?? []}
          words={(skill) => [skill, skillOf(skill).description]}
        >
          {(skill) => (
            <Grant key={skill} policy={policy} role={name} skill={skill}>
              <p class="badges entry-title">
                <Link to={skillLink(skill)}>{skill}</Link>
                <RiskBadge skill={skillOf(skill)} />
              </p>
              <p class="hint rule">
                <Text of={approvalOf(skillOf(skill))} />
              </p>
            </Grant>
          )}
        </Searchable>
      </Panel>
    </>
  );
}
