import { useState } from "preact/hooks";
import type { KeySummary, UserSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { Time } from "../parts/facts.js";
import { ConfirmedButton, Failure } from "../parts/forms.js";
import { Notice } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { usePulse } from "../pulse.js";
import { useAction } from "../use-action.js";

const DAY_MS = 24 * 3_600_000;
const LIFETIMES = {
  0: "Never",
  1: "In 1 day",
  30: "In 30 days",
  90: "In 90 days",
  365: "In a year",
};

export interface Issued {
  email: string;
  apiKey: string;
}

export function NewKey({
  of: { email, apiKey },
  onDone,
}: {
  of: Issued;
  onDone(): void;
}) {
  return (
    <Notice tone="good">
      <div role="status">
        <p>
          Copy the key of <Text of={email} /> now. It is never shown again.
        </p>
        <code class="new-key">{apiKey}</code>
      </div>
      <button type="button" class="button small" onClick={onDone}>
        Done
      </button>
    </Notice>
  );
}

function KeyFacts({
  of: { keyId, issuedAt, issuedBy, expiresAt, expired },
}: {
  of: KeySummary;
}) {
  return (
    <div>
      <Code of={keyId} />
      <p class="hint">
        {issuedAt === null ? (
          "From the config"
        ) : (
          <>
            Issued by <Text of={issuedBy} /> on <Time of={issuedAt} />
          </>
        )}
        {expiresAt === null
          ? ". Never expires"
          : expired
            ? ". Expired on "
            : ". Expires on "}
        {expiresAt !== null && <Time of={expiresAt} />}
      </p>
    </div>
  );
}

export function Keys({
  of: { email, keys },
  onChange,
}: {
  of: UserSummary;
  onChange(): void;
}) {
  const { client, user } = useAccount();
  const pulse = usePulse();
  const now = pulse ? Date.parse(pulse.now) : Date.now();
  const [days, setDays] = useState(0);
  const [issued, setIssued] = useState<Issued>();
  const action = useAction();

  async function issue() {
    const { apiKey } = await client.users.issueKey(
      email,
      days ? { expiresAt: new Date(now + days * DAY_MS) } : {},
    );
    setIssued({ email, apiKey });
    onChange();
  }

  return (
    <>
      {keys.length === 0 && <p class="muted">This user has no key.</p>}
      <ul class="stack" aria-label="Keys">
        {keys.map((key) => (
          <li key={key.keyId} class="with-button">
            <KeyFacts of={key} />
            {user.admin && (
              <ConfirmedButton
                label="Revoke"
                question="This key stops working at once, and for good."
                onConfirm={() =>
                  client.users.revokeKey(email, key.keyId).then(onChange)
                }
              />
            )}
          </li>
        ))}
      </ul>
      {issued && <NewKey of={issued} onDone={() => setIssued(undefined)} />}
      {user.admin && !issued && (
        <div class="form-row">
          <label class="field">
            A new key expires
            <select
              value={days}
              onChange={(event) => setDays(Number(event.currentTarget.value))}
            >
              {Object.entries(LIFETIMES).map(([value, label]) => (
                <option key={value} value={value}>
                  {label}
                </option>
              ))}
            </select>
          </label>
          <button
            type="button"
            class="button"
            aria-disabled={action.isBusy}
            onClick={() => action.run(issue)}
          >
            Issue a key
          </button>
        </div>
      )}
      <Failure of={action} />
    </>
  );
}
