import { useLayoutEffect, useState } from "preact/hooks";
import { Empty, type Status } from "../parts/states.js";
import { linkTo, type PageName } from "../route.js";

export type Filter = Record<string, string>;

const EXAMPLES: Filter = { agent: "Exact name", skill: "name@version" };

interface FiltersProps {
  page: PageName;
  filter: Filter;
  /** Labels, by parameter. */
  fields: Record<string, string>;
  outcomes: Record<string, Status>;
}

/** The filter lives in the address, so it survives a reload and can be shared. */
export function Filters({ page, filter, fields, outcomes }: FiltersProps) {
  const [draft, setDraft] = useState(filter);
  useLayoutEffect(() => setDraft(filter), [linkTo(page, filter)]);

  function submit(event: Event) {
    event.preventDefault();
    location.hash = linkTo(page, draft);
  }

  return (
    <form class="filters" onSubmit={submit}>
      {Object.entries(fields).map(([name, label]) => (
        <label key={name} class="field">
          {label}
          <input
            type="text"
            autocapitalize="off"
            placeholder={EXAMPLES[name]}
            value={draft[name] ?? ""}
            onInput={(event) => setDraft({ ...draft, [name]: event.currentTarget.value })}
          />
        </label>
      ))}
      <label class="field">
        Outcome
        <select
          value={draft.outcome ?? ""}
          onChange={(event) => setDraft({ ...draft, outcome: event.currentTarget.value })}
        >
          <option value="">Any</option>
          {Object.entries(outcomes).map(([outcome, [label]]) => (
            <option key={outcome} value={outcome}>
              {label}
            </option>
          ))}
        </select>
      </label>
      <button type="submit" class="button">
        Filter
      </button>
    </form>
  );
}

export function NoMatch({ page, filter, things }: { page: PageName; filter: Filter; things: string }) {
  if (Object.keys(filter).length === 0) return <Empty title={`No ${things} yet`} />;
  return (
    <Empty title={`No ${things} match`}>
      <a href={linkTo(page)}>Clear the filter</a>
    </Empty>
  );
}
