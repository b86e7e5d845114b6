import { useEffect, useState } from "preact/hooks";
import { LISTS, linkToView, type View } from "./view.js";

const TEXT_FIELDS = { text: "Search", agent: "Agent", skill: "Skill" } as const;

/** `onSame` is called when the filters are applied unchanged, which does not change the address. */
export function Filters({ view, onSame }: { view: View; onSame(): void }) {
  const [draft, setDraft] = useState(view);
  useEffect(() => setDraft(view), [linkToView(view)]);

  function apply({ list, text, agent, skill }: View) {
    const link = linkToView({
      list,
      text: text.trim(),
      agent: agent.trim(),
      skill: skill.trim(),
      trail: [],
    });
    if (link === linkToView(view)) onSame();
    location.hash = link;
  }

  function submit(event: Event) {
    event.preventDefault();
    apply(draft);
  }

  return (
    <search class="inbox-filters">
      <form onSubmit={submit}>
        <label class="field">
          Show
          <select
            value={view.list}
            onChange={(event) =>
              apply({
                ...draft,
                list: event.currentTarget.value as View["list"],
              })
            }
          >
            {Object.entries(LISTS).map(([list, label]) => (
              <option key={list} value={list}>
                {label}
              </option>
            ))}
          </select>
        </label>
        {(["text", "agent", "skill"] as const).map((name) => (
          <label key={name} class="field">
            {TEXT_FIELDS[name]}
            <input
              type="search"
              maxLength={500}
              placeholder={name === "text" ? "Any text" : "Exact name"}
              value={draft[name]}
              onInput={(event) =>
                setDraft({ ...draft, [name]: event.currentTarget.value })
              }
            />
          </label>
        ))}
        <button type="submit" class="button">
          Filter
        </button>
      </form>
    </search>
  );
}
