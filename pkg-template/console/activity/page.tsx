import { useState } from "preact/hooks";
import { readsAll, useAccount } from "../account.js";
import { PageHeading } from "../parts/frame.js";
import { linkTo, type PageName, type Route } from "../route.js";
import { Calls } from "./calls.js";
import { Feed } from "./feed.js";
import { Payments } from "./payments.js";
import { Refresh } from "./refresh.js";
import { Sessions } from "./sessions.js";
import { Usage } from "./usage.js";

const LISTS: [PageName, string][] = [
  ["activity", "Calls"],
  ["sessions", "Sessions"],
  ["payments", "Payments"],
];

function View({ page, params }: Route) {
  if (page === "sessions") return <Sessions params={params} />;
  if (page === "payments") return <Payments params={params} />;
  if (page === "events") return <Feed />;
  return page === "usage" ? <Usage /> : <Calls params={params} />;
}

export function ActivityPage({ route }: { route: Route }) {
  const { user } = useAccount();
  // Nothing here moves by itself. A new key makes every panel read again.
  const [refreshes, setRefreshes] = useState(0);
  const tabs: typeof LISTS = readsAll(user)
    ? [...LISTS, ["usage", "Usage"], ["events", "Events"]]
    : LISTS;
  return (
    <>
      <PageHeading
        title="Activity"
        action={<Refresh onClick={() => setRefreshes(refreshes + 1)} />}
      >
        {readsAll(user)
          ? "What every agent did."
          : "What was done with your key."}
      </PageHeading>
      <nav class="tabs views" aria-label="Kind of activity">
        {tabs.map(([page, title]) => (
          <a
            key={page}
            href={linkTo(page)}
            aria-current={page === route.page && "page"}
          >
            {title}
          </a>
        ))}
      </nav>
      <View key={`${route.page} ${refreshes}`} {...route} />
    </>
  );
}
