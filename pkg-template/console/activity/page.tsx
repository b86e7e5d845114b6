import { useState } from "preact/hooks";
import { useAccount } from "../account.js";
import { PageHeading } from "../parts/frame.js";
import { linkTo, type Route } from "../route.js";
import { HourlyChart } from "./chart.js";
import { Filters } from "./filters.js";
import { PAYMENT_OUTCOMES, Payments } from "./payments.js";
import { SESSION_OUTCOMES, Sessions } from "./sessions.js";
import { Budgets, Quotas } from "./usage.js";

export function ActivityPage({ route }: { route: Route }) {
  const { user } = useAccount();
  // Nothing here moves by itself. A new key makes every panel read again.
  const [refreshes, setRefreshes] = useState(0);
  const showsPayments = route.page === "payments";
  const filter = Object.fromEntries(
    [...route.params].filter(([name]) => /^(agent|skill|outcome)$/.test(name)),
  );
  const refresh = (
    <button type="button" class="button small" onClick={() => setRefreshes(refreshes + 1)}>
      Refresh
    </button>
  );

  return (
    <>
      <PageHeading title="Activity" action={refresh}>
        {user.admin ? "What every agent did, newest first." : "What was done with your key, newest first."}
      </PageHeading>
      {user.admin && (
        <div key={refreshes} class="overview">
          <HourlyChart />
          <Quotas />
          <Budgets />
        </div>
      )}
      <section class="card">
        <nav class="tabs" aria-label="Kind of activity">
          <a href={linkTo("activity")} aria-current={!showsPayments && "page"}>
            Sessions
          </a>
          <a href={linkTo("payments")} aria-current={showsPayments && "page"}>
            Payments
          </a>
        </nav>
        {showsPayments ? (
          <>
            <Filters
              page="payments"
              filter={filter}
              fields={{ agent: "Agent" }}
              outcomes={PAYMENT_OUTCOMES}
            />
            <Payments key={`${refreshes} ${route.params}`} filter={filter} />
          </>
        ) : (
          <>
            <Filters
              page="activity"
              filter={filter}
              fields={{ agent: "Agent", skill: "Skill" }}
              outcomes={SESSION_OUTCOMES}
            />
            <Sessions key={`${refreshes} ${route.params}`} filter={filter} />
          </>
        )}
      </section>
    </>
  );
}
