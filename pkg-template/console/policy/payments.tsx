import type { ComponentChildren } from "preact";
import type { PaymentPolicy } from "../../lib/sbo3l/index.js";
import { useAccount } from "../account.js";
import { dollars } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Panel } from "../parts/frame.js";
import { Searchable } from "../parts/searchable.js";
import {
  Badge,
  Empty,
  Loaded,
  Notice,
  type Status,
  type Tone,
} from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { usePolicyLoad } from "./use-policy-load.js";
import { BUDGET_SCOPES } from "./words.js";

const EFFECTS: Record<PaymentPolicy["rules"][number]["effect"], Status> = {
  allow: ["Allows", "good"],
  deny: ["Denies", "bad"],
  requires_human: ["Asks", "wait"],
};

const STATUS_TONES = {
  active: "good",
  trusted: "good",
  allowed: "good",
  paused: "wait",
  observation: "wait",
  revoked: "bad",
  denied: "bad",
} satisfies Record<string, Tone>;

const statusOf = (status: keyof typeof STATUS_TONES): Status => [
  status,
  STATUS_TONES[status],
];

interface Entry {
  name: string;
  status: Status;
  /** This is shown exactly, as code. */
  detail?: string;
  note?: string;
}

function agentsIn({ agents, budgets = [], emergency }: PaymentPolicy): Entry[] {
  return agents.map(({ agent_id, status, policy_role }) => {
    const caps = budgets
      .filter((budget) => budget.agent_id === agent_id)
      .map(({ scope, scope_key, cap_usd }) => {
        const named = scope === "per_provider" && scope_key;
        return `${dollars(cap_usd)} ${named ? `in total for ${scope_key}` : BUDGET_SCOPES[scope]}`;
      });
    const isPaused =
      status === "active" && emergency?.paused_agents?.includes(agent_id);
    return {
      name: policy_role ? `${agent_id} (${policy_role})` : agent_id,
      status: statusOf(isPaused ? "paused" : status),
      note:
        caps.length > 0 ? `Up to ${caps.join(", ")}` : "No budget, so no cap",
    };
  });
}

export function PaymentPolicyView() {
  const { client } = useAccount();
  const load = usePolicyLoad(client.gate.paymentPolicy);
  return (
    <Loaded load={load}>{({ policy }) => <Sections policy={policy} />}</Loaded>
  );
}

function Sections({ policy }: { policy: PaymentPolicy }) {
  const {
    policy_id,
    version,
    description,
    default_decision,
    rules,
    providers = [],
    recipients = [],
  } = policy;
  if (policy.agents.length + rules.length === 0) {
    return <Empty title="No payment policy">Every payment is denied.</Empty>;
  }
  return (
    <>
      {policy.emergency?.freeze_all && (
        <Notice tone="wait">The payment policy freezes all payments.</Notice>
      )}
      <section class="card padded">
        <Facts
          of={{
            "Payment policy": <Text of={`${policy_id}, version ${version}`} />,
            Description: description && <Text of={description} />,
            "If no rule matches":
              default_decision === "deny" ? "Denies" : "Asks a person",
          }}
        />
      </section>
      <Section
        label="Rules"
        entries={rules.map(({ id, effect, when, deny_code }) => ({
          name: id,
          status: EFFECTS[effect],
          detail: when,
          note: deny_code ? `With the code ${deny_code}` : "",
        }))}
      >
        The first that matches decides.
      </Section>
      <Section label="Agents" entries={agentsIn(policy)}>
        Any other agent is denied.
      </Section>
      <Section
        label="Providers"
        entries={providers.map(({ id, url, status }) => ({
          name: id,
          status: statusOf(status),
          detail: url,
        }))}
      >
        A status acts only through a rule that reads it.
      </Section>
      <Section
        label="Recipients"
        entries={recipients.map(({ address, chain, status, label }) => ({
          name: label ?? "No label",
          status: statusOf(status),
          detail: `${address} on ${chain}`,
        }))}
      >
        A status acts only through a rule that reads it.
      </Section>
    </>
  );
}

function Section({
  label,
  entries,
  children,
}: {
  label: string;
  entries: Entry[];
  children: ComponentChildren;
}) {
  if (entries.length === 0) return null;
  return (
    <Panel title={label}>
      <p class="hint panel-note">{children}</p>
      <Searchable
        label={label}
        items={entries}
        words={({ name, status, detail }) => [name, status[0], detail]}
      >
        {({ name, status, detail, note }) => (
          <li key={`${name} ${detail}`} class="entry">
            <p class="badges">
              <strong>
                <Text of={name} />
              </strong>
              <Badge status={status} />
            </p>
            {detail && <Code of={detail} />}
            {note && (
              <p class="hint">
                <Text of={note} />
              </p>
            )}
          </li>
        )}
      </Searchable>
    </Panel>
  );
}
