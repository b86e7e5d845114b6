import { useState } from "preact/hooks";
import type { UserSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { count } from "../format.js";
import { ConfirmedButton, Failure } from "../parts/forms.js";
import { Panel } from "../parts/frame.js";
import { Badge } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { useAction } from "../use-action.js";
import { type Issued, Keys, NewKey } from "./keys.js";
import {
  changesFrom,
  NO_RIGHTS,
  RIGHT_NAMES,
  RIGHTS,
  type Rights,
  RightsFields,
} from "./rights.js";

interface UserProps {
  of: UserSummary;
  onChange(): void;
}

export function User({ of, onChange }: UserProps) {
  const { client, user } = useAccount();
  // The content is drawn when it is first opened, and then kept, so that
  // folding it does not lose a new key.
  const [wasOpened, setOpened] = useState(false);
  const { email, caller, agents, keys, source } = of;
  return (
    <li>
      <details onToggle={() => setOpened(true)}>
        <summary>
          <span class="badges">
            <strong>
              <Text of={email} />
            </strong>
            {RIGHT_NAMES.map(
              (name) =>
                of[name] && (
                  <Badge key={name} status={[RIGHTS[name][0], "plain"]} />
                ),
            )}
          </span>
          <span class="hint">
            {count(keys.length, "key")} ·{" "}
            {source === "config" ? "from the config" : "added at run time"}
            {!caller && " · as no agent"}
            {caller && agents && (
              <Text of={` · only as ${agents.join(", ") || "no agent"}`} />
            )}
          </span>
        </summary>
        {wasOpened && (
          <div class="padded stack">
            <Keys of={of} onChange={onChange} />
            {user.admin && (
              <RightsForm
                key={JSON.stringify([
                  of.admin,
                  of.approver,
                  of.auditor,
                  caller,
                  agents,
                ])}
                of={of}
                onChange={onChange}
              />
            )}
            {user.admin && (
              <div class="with-button">
                <p class="hint">
                  Removing a user revokes their keys, and their votes on open
                  requests stop counting.
                </p>
                <ConfirmedButton
                  label="Remove user"
                  question={`Remove ${email} and revoke every key?`}
                  onConfirm={() => client.users.remove(email).then(onChange)}
                />
              </div>
            )}
          </div>
        )}
      </details>
    </li>
  );
}

function RightsForm({
  of: { email, admin, approver, auditor, caller, agents },
  onChange,
}: UserProps) {
  const { client } = useAccount();
  const saved: Rights = {
    admin,
    approver,
    auditor,
    caller,
    agents: agents?.join("\n") ?? "",
  };
  const [rights, setRights] = useState(saved);
  const action = useAction();
  const changes = changesFrom(saved, rights);
  const isUnchanged = Object.keys(changes).length === 0;

  function submit(event: Event) {
    event.preventDefault();
    if (!isUnchanged)
      void action.run(() => client.users.update(email, changes).then(onChange));
  }

  return (
    <form class="stack" onSubmit={submit}>
      <RightsFields of={rights} onChange={setRights} />
      <button
        type="submit"
        class="button at-start"
        aria-disabled={isUnchanged || action.isBusy}
      >
        Save rights
      </button>
      <Failure of={action} />
    </form>
  );
}

export function NewUser({ onChange }: { onChange(): void }) {
  const { client } = useAccount();
  const [email, setEmail] = useState("");
  const [rights, setRights] = useState(NO_RIGHTS);
  const [issued, setIssued] = useState<Issued>();
  const action = useAction();

  function submit(event: Event) {
    event.preventDefault();
    void action.run(async () => {
      const { user, apiKey } = await client.users.create({
        email: email.trim(),
        ...changesFrom(NO_RIGHTS, rights),
      });
      setIssued({ email: user.email, apiKey });
      setEmail("");
      setRights(NO_RIGHTS);
      onChange();
    });
  }

  return (
    <Panel title="Add a user">
      {issued ? (
        <NewKey of={issued} onDone={() => setIssued(undefined)} />
      ) : (
        <form class="padded stack" aria-label="Add a user" onSubmit={submit}>
          <label class="field">
            Email
            <input
              type="text"
              required
              autocomplete="off"
              value={email}
              onInput={(event) => setEmail(event.currentTarget.value)}
            />
          </label>
          <RightsFields of={rights} onChange={setRights} />
          <button
            type="submit"
            class="button primary at-start"
            aria-disabled={action.isBusy}
          >
            Add user
          </button>
          <Failure of={action} />
        </form>
      )}
    </Panel>
  );
}
