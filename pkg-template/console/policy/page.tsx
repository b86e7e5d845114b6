import type { Policy, RolePolicy, SkillPolicy } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { PageHeading, Panel } from "../parts/frame.js";
import { Badge, Empty, Loaded, ToneIcon } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { useLoad } from "../use-load.js";
import { approvalInWords, limitsInWords } from "./words.js";

export function PolicyPage() {
  const { client } = useAccount();
  const load = useLoad((options) => client.gate.policy(options), []);
  return (
    <>
      <PageHeading title="Policy">What each role may do now. Whatever is not granted is denied.</PageHeading>
      <Loaded load={load}>
        {({ policy }) => (
          <>
            <Grid policy={policy} />
            <Conflicts of={policy.conflicts ?? []} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Grid({ policy }: { policy: Policy }) {
  const skills = Object.entries(policy.skills ?? {});
  const roles = Object.entries(policy.roles ?? {});
  const agentsIn = (role: string) =>
    Object.entries(policy.agents ?? {}).flatMap(([name, agent]) => (agent.role === role ? [name] : []));
  if (skills.length + roles.length === 0) {
    return (
      <div class="card">
        <Empty title="No skills or roles yet">Until the policy has some, every tool call is denied.</Empty>
      </div>
    );
  }
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can only scroll what it can focus
    <section class="card grid" tabIndex={0} aria-label="Roles by skills">
      <table>
        <thead>
          <tr>
            <th scope="col">Skill</th>
            {roles.map(([name]) => (
              <th key={name} scope="col">
                <Text of={name} />
                <p class="hint">
                  <Text of={agentsIn(name).join(", ") || "No agents"} />
                </p>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {skills.map(([reference, skill]) => (
            <tr key={reference}>
              <SkillHeading reference={reference} skill={skill ?? {}} />
              {roles.map(([name, role]) => (
                <Grant key={name} role={role} reference={reference} />
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function SkillHeading({ reference, skill }: { reference: string; skill: SkillPolicy }) {
  const { riskTier, description, approval } = skill;
  return (
    <th scope="row">
      <p class="badges">
        <Text of={reference} />
        {riskTier === "high" && <Badge status={["High risk", "bad"]} />}
        {riskTier === "medium" && <Badge status={["Medium risk", "wait"]} />}
      </p>
      {description && (
        <p class="hint">
          <Text of={description} />
        </p>
      )}
      {approval && (
        <p class="hint rule">
          <Text of={approvalInWords(approval)} />
        </p>
      )}
      {riskTier === "high" && !approval && <p class="hint rule">Always denied, as it has no approval rule</p>}
    </th>
  );
}

function Grant({ role, reference }: { role: RolePolicy; reference: string }) {
  if (!role.grants?.includes(reference)) return <td class="hint">Not granted</td>;
  return (
    <td>
      <p class="granted">
        <ToneIcon tone="good" /> Granted
      </p>
      {limitsInWords(role.limits?.skills?.[reference] ?? {}).map((phrase) => (
        <p key={phrase} class="hint">
          <Text of={phrase} />
        </p>
      ))}
    </td>
  );
}

function Conflicts({ of }: { of: NonNullable<Policy["conflicts"]> }) {
  return (
    <Panel title="Conflicts">
      {of.length === 0 ? (
        <Empty title="No conflicts">Any roles may act in the same session.</Empty>
      ) : (
        <ul class="padded stack">
          {of.map(({ roles, description }) => (
            <li key={`${roles} ${description}`}>
              <p>
                <strong>
                  <Text of={roles.join(" and ")} />
                </strong>{" "}
                may not act in the same session.
              </p>
              <p class="hint">
                <Text of={description ?? ""} />
              </p>
            </li>
          ))}
        </ul>
      )}
    </Panel>
  );
}
