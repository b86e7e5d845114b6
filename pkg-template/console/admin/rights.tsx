import type { UserChanges } from "../../lib/index.js";

export const RIGHTS = {
  admin: [
    "Administrator",
    "changes the policy and users, and reads everything",
  ],
  approver: ["Approver", "decides requests"],
  auditor: ["Auditor", "reads everything, and can have no other right"],
} as const;

export const RIGHT_NAMES = Object.keys(RIGHTS) as (keyof typeof RIGHTS)[];

/** A user's rights as a form holds them. `agents` has one name on each line. */
export type Rights = Record<keyof typeof RIGHTS, boolean> & {
  caller: boolean;
  agents: string;
};

export const NO_RIGHTS: Rights = {
  admin: false,
  approver: false,
  auditor: false,
  caller: true,
  agents: "",
};

/** Making someone an approver or an auditor clears the box for acting as agents, which can be ticked again. */
function toggled(rights: Rights, name: keyof typeof RIGHTS): Rights {
  const next = { ...rights, [name]: !rights[name] };
  const isPersonsRight =
    name === "auditor" || (name === "approver" && !next.admin);
  return isPersonsRight && next[name] ? { ...next, caller: false } : next;
}

/** Naming the first agent ticks that box. */
const withAgents = (rights: Rights, agents: string): Rights => ({
  ...rights,
  agents,
  caller: rights.caller || rights.agents === "",
});

/**
 * Returns only what differs from `before`, so that saving cannot undo what
 * another administrator did meanwhile.
 */
export function changesFrom(before: Rights, after: Rights): UserChanges {
  const changes: UserChanges = {};
  for (const name of RIGHT_NAMES)
    if (after[name] !== before[name]) changes[name] = after[name];
  // Its default follows the other rights, and the user must get what the form shows.
  const movesDefault =
    Object.keys(changes).length > 0 &&
    (before.approver || after.approver || before.auditor);
  if (after.caller !== before.caller || movesDefault)
    changes.caller = after.caller;
  if (after.agents !== before.agents) {
    const agents = after.agents
      .split("\n")
      .flatMap((line) => line.trim() || []);
    changes.agents = agents.length > 0 ? agents : null;
  }
  return changes;
}

export function RightsFields({
  of,
  onChange,
}: {
  of: Rights;
  onChange(rights: Rights): void;
}) {
  return (
    <>
      <fieldset class="choices">
        <legend>Rights</legend>
        {RIGHT_NAMES.map((name) => (
          <label key={name}>
            <input
              type="checkbox"
              checked={of[name]}
              onChange={() => onChange(toggled(of, name))}
            />
            <span>
              {RIGHTS[name][0]} <span class="hint">{RIGHTS[name][1]}</span>
            </span>
          </label>
        ))}
        <label>
          <input
            type="checkbox"
            checked={of.caller}
            onChange={() => onChange({ ...of, caller: !of.caller })}
          />
          <span>
            Caller <span class="hint">checks and pays as agents</span>
          </span>
        </label>
      </fieldset>
      <label class="field">
        Limit to these agents, one on each line (optional). Such a user cannot
        vote
        <textarea
          rows={2}
          value={of.agents}
          onInput={(event) =>
            onChange(withAgents(of, event.currentTarget.value))
          }
        />
      </label>
    </>
  );
}
