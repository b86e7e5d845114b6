import type { SessionSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { number } from "../format.js";
import { Time } from "../parts/facts.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Loaded } from "../parts/states.js";
import { linkTo } from "../route.js";
import { Excerpt } from "./excerpt.js";
import {
  AGENT_FIELD,
  type Filter,
  Filters,
  filterIn,
  NoMatch,
} from "./filters.js";

/** Two filters could each match another call of a session, so the rest are on the list of calls. */
const FIELDS = [AGENT_FIELD];

export function Sessions({ params }: { params: URLSearchParams }) {
  const filter = filterIn(params, FIELDS);
  return (
    <section class="card">
      <Filters page="sessions" filter={filter} fields={FIELDS} />
      <SessionList key={`${params}`} filter={filter} />
    </section>
  );
}

function SessionList({ filter }: { filter: Filter }) {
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
          empty={<NoMatch page="sessions" filter={filter} things="sessions" />}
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
            <Excerpt of={session.label} />
          </strong>
          <span class="hint">
            <Excerpt of={agents.join(", ") || "No calls"} />
          </span>
        </span>
        <span class="badges">
          {session.status === "open" && <Badge status={["Open", "plain"]} />}
          {allowed > 0 && (
            <Badge status={[`${number(allowed)} allowed`, "good"]} />
          )}
          {denied > 0 && <Badge status={[`${number(denied)} denied`, "bad"]} />}
        </span>
        <Time of={session.created_at} />
      </a>
    </li>
  );
}
