import { useState } from "preact/hooks";
import { hashPolicy, type Policy } from "../../lib/index.js";
import { readsAll, readsRules, useAccount } from "../account.js";
import { Refresh } from "../activity/refresh.js";
import { PageHeading } from "../parts/frame.js";
import { Loaded } from "../parts/states.js";
import { Code } from "../parts/text.js";
import { linkTo } from "../route.js";
import { PaymentPolicyView } from "./payments.js";
import { Roles, RoleView } from "./roles.js";
import { Rules } from "./rules.js";
import { Skills, SkillView } from "./skills.js";
import { TryCall } from "./try-call.js";
import { usePolicyLoad } from "./use-policy-load.js";

const FOR_EVERYONE = { roles: "Roles", skills: "Skills" };
const FOR_APPROVERS = { ...FOR_EVERYONE, rules: "Rules" };
const FOR_READERS = {
  ...FOR_APPROVERS,
  payments: "Payments",
  try: "Try a call",
};

interface ViewProps {
  view: string;
  params: URLSearchParams;
  policy: Policy;
}

function View({ view, params, policy }: ViewProps) {
  const name = params.get("name");
  switch (view) {
    case "skills":
      return name ? (
        <SkillView policy={policy} reference={name} />
      ) : (
        <Skills policy={policy} />
      );
    case "rules":
      return <Rules policy={policy} search={params.get("q") ?? ""} />;
    case "payments":
      return <PaymentPolicyView />;
    case "try":
      return <TryCall policy={policy} />;
    default:
      return name ? (
        <RoleView policy={policy} name={name} />
      ) : (
        <Roles policy={policy} />
      );
  }
}

function Views({ view, params }: Omit<ViewProps, "policy">) {
  const { client, user } = useAccount();
  const load = usePolicyLoad(client.gate.policy);
  return (
    <Loaded load={load}>
      {({ policy }) => (
        <>
          <View key={`${params}`} view={view} params={params} policy={policy} />
          {readsRules(user) && view !== "payments" && (
            <p class="hint">
              Policy hash <Code of={hashPolicy(policy)} />
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

export function PolicyPage({ params }: { params: URLSearchParams }) {
  const { user } = useAccount();
  const [refreshes, setRefreshes] = useState(0);
  const tabs = Object.entries(
    readsAll(user)
      ? FOR_READERS
      : readsRules(user)
        ? FOR_APPROVERS
        : FOR_EVERYONE,
  );
  const current =
    tabs.find(([view]) => view === params.get("view"))?.[0] ?? "roles";
  return (
    <>
      <PageHeading
        key={params.get("name")}
        title="Policy"
        action={<Refresh onClick={() => setRefreshes(refreshes + 1)} />}
      >
        {readsRules(user)
          ? "What agents may do now."
          : "What agents are granted. Rules, which your key cannot read, may allow less."}
      </PageHeading>
      <nav class="tabs views" aria-label="Part of the policy">
        {tabs.map(([view, title]) => (
          <a
            key={view}
            href={linkTo("policy", { view })}
            aria-current={view === current && "page"}
          >
            {title}
          </a>
        ))}
      </nav>
      <Views key={refreshes} view={current} params={params} />
    </>
  );
}
