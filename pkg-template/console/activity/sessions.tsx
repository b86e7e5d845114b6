import type { SessionSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { number } from "../format.js";
import { Time } from "../parts/facts.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Loaded, type Status } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { linkTo } from "../route.js";
import { type Filter, NoMatch } from "./filters.js";

export const SESSION_OUTCOMES = {
  allowed: ["Has allowed calls", "good"],
  denied: ["Has denied calls", "bad"],
} satisfies Record<string, Status>;

export function Sessions({ filter }: { filter: Filter }) {
  const { client } = useAccount();
  const [load, paging] = usePages(25, (query, options) =>
    client.gate.sessions({ ...filter, ...query }, options),
  );
  return (
    <Loaded load={load}>
      {(page) => (
        <Paged
          page={page}
          paging={paging}
          empty={<NoMatch page="activity" filter={filter} things="sessions" />}
        >
          <ul class="rows" aria-label="Sessions">
            {page.items.map((summary) => (
              <SessionRow key={summary.session.id} {...summary} />
            ))}
          </ul>
        </Paged>
      )}
    </Loaded>
  );
}

function SessionRow({ session, agents, allowed, denied }: SessionSummary) {
  return (
    <li>
      <a class="row" href={linkTo("session", { id: session.id })}>
        <span class="row-title">
          <strong>
            <Text of={session.label} />
          </strong>
          <span class="hint">
            <Text of={agents.join(", ") || "No calls"} />
          </span>
        </span>
        <span class="badges">
          {session.status === "open" && <Badge status={["Open", "plain"]} />}
          {allowed > 0 && <Badge status={[`${number(allowed)} allowed`, "good"]} />}
          {denied > 0 && <Badge status={[`${number(denied)} denied`, "bad"]} />}
        </span>
        <Time of={session.created_at} />
      </a>
    </li>
  );
}
