import type { Policy, Rule, RuleCount } from "../../lib/index.js";
import { readsAll, useAccount } from "../account.js";
import { count } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Panel } from "../parts/frame.js";
import { Searchable } from "../parts/searchable.js";
import { Badge, Loaded, type Status } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { Unfolding } from "../parts/unfolding.js";
import { linkTo } from "../route.js";
import { usePolicyLoad } from "./use-policy-load.js";
import { approvalInWords, totalInWords } from "./words.js";

export function Rules({
  policy: { rules = [], values = {} },
  search,
}: {
  policy: Policy;
  search: string;
}) {
  const { client, user } = useAccount();
  const load = usePolicyLoad(async (options) => {
    const counted = readsAll(user)
      ? (await client.gate.ruleCounts(options)).rules
      : [];
    return new Map(counted.map((counts) => [counts.id, counts]));
  });
  return (
    <>
      <section class="card">
        <Loaded load={load}>
          {(counts) => (
            <Searchable
              label="Rules"
              items={rules}
              search={search}
              words={({
                id,
                reason,
                when,
                unless,
                skills = [],
                roles = [],
              }) => [id, reason, when, unless, ...skills, ...roles]}
            >
              {(rule) => (
                <RuleEntry
                  key={rule.id}
                  rule={rule}
                  counts={counts.get(rule.id)}
                />
              )}
            </Searchable>
          )}
        </Loaded>
      </section>
      {Object.keys(values).length > 0 && (
        <Panel title="Values that rules read">
          <div class="padded">
            {Object.entries(values).map(([name, value]) => (
              <Unfolding key={name} label={`values.${name}`} value={value} />
            ))}
          </div>
        </Panel>
      )}
    </>
  );
}

function effectOf({ effect, observe }: Rule): Status {
  if (observe) return [`Observes: would ${effect}`, "plain"];
  return effect === "deny" ? ["Denies", "bad"] : ["Asks", "wait"];
}

function countsInWords({ denied, asked, observed }: RuleCount): string {
  const phrases = [
    denied > 0 && `Denied ${count(denied, "call")}`,
    asked > 0 && `Asked ${count(asked, "time")}`,
    observed > 0 && `Would have taken effect on ${count(observed, "call")}`,
  ];
  return phrases.filter(Boolean).join(" · ");
}

function RuleEntry({
  rule,
  counts,
}: {
  rule: Rule;
  counts: RuleCount | undefined;
}) {
  const { id, reason, skills, roles, when, unless, over, effect, approval } =
    rule;
  const tally = counts && countsInWords(counts);
  return (
    <li class="entry">
      <div class="spread wraps">
        <p class="badges">
          <strong>{id}</strong>
          <Badge status={effectOf(rule)} />
        </p>
        <p class="hint">
          {tally ? (
            <a href={linkTo("activity", { ruleId: id })}>{tally}</a>
          ) : (
            counts && "Has not taken effect"
          )}
        </p>
      </div>
      {reason && (
        <p class="muted">
          <Text of={reason} />
        </p>
      )}
      <Facts
        of={{
          Skills: <Text of={skills?.join(", ") ?? "All"} />,
          Roles: <Text of={roles?.join(", ") ?? "All"} />,
          When: when && <Code of={when} />,
          Unless: unless && <Code of={unless} />,
          "Past a total of": over && <Text of={totalInWords(over)} />,
          Approval: effect === "ask" && (
            <Text of={approvalInWords(approval ?? {})} />
          ),
        }}
      />
    </li>
  );
}
