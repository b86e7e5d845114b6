import { useState } from "preact/hooks";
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
  type Field,
  type Filter,
  Filters,
  filterIn,
  NoMatch,
  PARTY_FIELDS,
} from "./filters.js";
import { Parties } from "./parties.js";
import { SubjectActions } from "./subject.js";

/**
 * Two filters on calls could each match another call of a session, so the rest
 * are on the list of calls.
 */
const FIELDS: Field[] = [
  ...PARTY_FIELDS,
  AGENT_FIELD,
  {
    name: "status",
    label: "Status",
    choices: { open: ["Open", "plain"], closed: ["Closed", "plain"] },
  },
];

export function Sessions({ params }: { params: URLSearchParams }) {
  const filter = filterIn(params, FIELDS);
  const [erasures, setErasures] = useState(0);
  return (
    <section class="card">
      <Filters page="sessions" filter={filter} fields={FIELDS} />
      <SubjectActions
        subject={filter.subject}
        onErased={() => setErasures(erasures + 1)}
      />
      <SessionList key={`${params} ${erasures}`} filter={filter} />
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

function SessionRow({
  session,
  user,
  agents,
  allowed,
  denied,
}: SessionSummary) {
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
          <Parties
            of={{
              Subject: session.subject,
              "On behalf of": session.on_behalf_of,
              User: user,
            }}
          />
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
