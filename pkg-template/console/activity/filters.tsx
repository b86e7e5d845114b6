import type { ComponentChildren } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { Empty, type Status } from "../parts/states.js";
import { linkTo, type PageName } from "../route.js";

export type Filter = Record<string, string>;

export interface Field {
  /** The name of the parameter in the address. */
  name: string;
  label: string;
  example?: string;
  type?: "date";
  choices?: Record<string, Status>;
}

export const AGENT_FIELD: Field = {
  name: "agent",
  label: "Agent",
  example: "Exact name",
};

/** The fields that a call has from its session. */
export const PARTY_FIELDS: Field[] = [
  { name: "subject", label: "Subject", example: "Exact text" },
  { name: "onBehalfOf", label: "On behalf of", example: "Email" },
  { name: "user", label: "User", example: "Email" },
];

/** Reads only what the form can show, so that no list is narrowed unseen. */
export function filterIn(params: URLSearchParams, fields: Field[]): Filter {
  const given = fields.flatMap(({ name, choices }) => {
    const value = params.get(name);
    return value && (!choices || Object.hasOwn(choices, value))
      ? [[name, value]]
      : [];
  });
  return Object.fromEntries(given);
}

interface FiltersProps {
  page: PageName;
  filter: Filter;
  fields: Field[];
  /** Further buttons. */
  children?: ComponentChildren;
}

/** The filter lives in the address, so it survives a reload and can be shared. */
export function Filters({ page, filter, fields, children }: FiltersProps) {
  const [draft, setDraft] = useState(filter);
  useLayoutEffect(() => setDraft(filter), [linkTo(page, filter)]);

  function submit(event: Event) {
    event.preventDefault();
    location.hash = linkTo(page, draft);
  }

  return (
    <form class="filter-grid" onSubmit={submit}>
      {fields.map((field) => (
        <Control
          key={field.name}
          field={field}
          value={draft[field.name] ?? ""}
          onChange={(value) => setDraft({ ...draft, [field.name]: value })}
        />
      ))}
      <div class="actions">
        <button type="submit" class="button">
          Filter
        </button>
        {children}
      </div>
    </form>
  );
}

function Control({
  field,
  value,
  onChange,
}: {
  field: Field;
  value: string;
  onChange(value: string): void;
}) {
  const { label, example, type, choices } = field;
  return choices ? (
    <label class="field">
      {label}
      <select
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        <option value="">Any</option>
        {Object.entries(choices).map(([choice, [words]]) => (
          <option key={choice} value={choice}>
            {words}
          </option>
        ))}
      </select>
    </label>
  ) : (
    <label class="field">
      {label}
      <input
        {...(type === "date" ? { type } : { type: "text" })}
        autocapitalize="off"
        placeholder={example}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </label>
  );
}

export function NoMatch({
  page,
  filter,
  things,
}: {
  page: PageName;
  filter: Filter;
  things: string;
}) {
  if (Object.keys(filter).length === 0)
    return <Empty title={`No ${things} yet`} />;
  return (
    <Empty title={`No ${things} match`}>
      <a href={linkTo(page)}>Clear the filter</a>
    </Empty>
  );
}
