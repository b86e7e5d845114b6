import { useState } from "preact/hooks";
import type { CallOutcome, CallQuery, CallSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { textAt } from "../format.js";
import { Time } from "../parts/facts.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Loaded, type Status } from "../parts/states.js";
import { Code } from "../parts/text.js";
import { linkTo } from "../route.js";
import { CsvDownload } from "./csv.js";
import { Excerpt, JsonExcerpt } from "./excerpt.js";
import {
  AGENT_FIELD,
  type Field,
  type Filter,
  Filters,
  filterIn,
  NoMatch,
  PARTY_FIELDS,
} from "./filters.js";
import { RecordMarks } from "./marks.js";
import { Parties } from "./parties.js";
import { Reason } from "./reason.js";
import { SubjectActions } from "./subject.js";

/** This many digits tell one policy from another. The CSV has them all. */
const POLICY_HASH_DIGITS = 12;

const OUTCOMES: Record<CallOutcome, Status> = {
  succeeded: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  unrecorded: ["Allowed, no record", "plain"],
  paused: ["Paused", "wait"],
  released: ["Released, not run", "plain"],
  denied: ["Denied", "bad"],
  asked: ["Held for approval", "wait"],
};

const FIELDS: Field[] = [
  ...PARTY_FIELDS,
  AGENT_FIELD,
  { name: "skill", label: "Skill", example: "name@1" },
  { name: "ruleId", label: "Rule", example: "Its id" },
  { name: "outcome", label: "Outcome", choices: OUTCOMES },
  { name: "from", label: "First day", type: "date" },
  { name: "to", label: "Last day", type: "date" },
];
const SESSION_FIELD: Field = { name: "sessionId", label: "Session" };

/**
 * Returns midnight in the reader's time zone. Text that is not a date is passed
 * on, for the gate to refuse by name.
 */
function midnight(day: string, daysLater: number): string {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return Number.isNaN(date.getTime()) ? day : date.toISOString();
}

function queryOf({ from, to, ...rest }: Filter): CallQuery {
  return {
    ...rest,
    ...(from && { from: midnight(from, 0) }),
    ...(to && { to: midnight(to, 1) }),
  };
}

export function Calls({ params }: { params: URLSearchParams }) {
  const fields = params.has(SESSION_FIELD.name)
    ? [...FIELDS, SESSION_FIELD]
    : FIELDS;
  const filter = filterIn(params, fields);
  const [erasures, setErasures] = useState(0);
  return (
    <section class="card">
      <Filters page="activity" filter={filter} fields={fields}>
        <CsvDownload key={`${params}`} query={queryOf(filter)} />
      </Filters>
      <SubjectActions
        subject={filter.subject}
        onErased={() => setErasures(erasures + 1)}
      />
      <CallList key={`${params} ${erasures}`} filter={filter} />
    </section>
  );
}

function CallList({ filter }: { filter: Filter }) {
  const { client } = useAccount();
  const [load, paging] = usePages(25, (query, options) =>
    client.gate.calls({ ...queryOf(filter), ...query }, options),
  );
  return (
    <Loaded load={load}>
      {(page) => (
        <Paged
          page={page}
          paging={paging}
          span={queryOf(filter)}
          empty={<NoMatch page="activity" filter={filter} things="calls" />}
        >
          <ul class="rows" aria-label="Calls">
            {page.items.map((call) => (
              <CallRow key={call.id} {...call} />
            ))}
          </ul>
        </Paged>
      )}
    </Loaded>
  );
}

function CallRow({
  id,
  at,
  sessionId,
  agent,
  skill,
  input,
  outcome,
  code,
  reason,
  ruleId,
  error,
  user,
  subject,
  onBehalfOf,
  approvers,
  policyHash,
  ...marks
}: CallSummary) {
  const why = reason ?? (textAt(error, "message") || textAt(error));
  return (
    <li>
      <a class="row" href={linkTo("session", { id: sessionId, call: id })}>
        <span class="row-title">
          <span>
            <strong>
              <Excerpt of={agent} />
            </strong>{" "}
            · <Excerpt of={skill} />
          </span>
          {input && (
            <span class="hint">
              {input === "erased" ? (
                "Arguments erased"
              ) : (
                <JsonExcerpt of={input} />
              )}
            </span>
          )}
          {(why || ruleId) && (
            <span class="hint">
              {ruleId && <Code of={`${ruleId}: `} />}
              <Reason code={code} reason={why} />
            </span>
          )}
          <Parties
            of={{
              Subject: subject,
              "On behalf of": onBehalfOf,
              User: user,
              "Approved by": approvers.join(", "),
              Policy: policyHash?.slice(0, POLICY_HASH_DIGITS),
            }}
          />
        </span>
        <span class="badges">
          <Badge status={OUTCOMES[outcome]} />
          <RecordMarks of={marks} />
        </span>
        <Time of={at} seconds />
      </a>
    </li>
  );
}
