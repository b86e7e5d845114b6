import { useState } from "preact/hooks";
import { useAccount } from "../account.js";
import { Failure } from "../parts/forms.js";
import { Panel } from "../parts/frame.js";
import { useAction } from "../use-action.js";

interface SettleProps {
  hash: string;
  onSettled(): void;
}

export function Settle(props: SettleProps) {
  const { user } = useAccount();
  return (
    <Panel title="Settle the outcome">
      <div class="padded stack">
        <p class="muted">
          KeeperHub may have made this payment, so its budget stays charged and
          an equal payment is refused. Look in KeeperHub for a run whose input
          has the request hash above.{" "}
          {!user.admin && "An administrator can then record what happened."}
        </p>
        {user.admin && <SettleForm {...props} />}
      </div>
    </Panel>
  );
}

function SettleForm({ hash, onSettled }: SettleProps) {
  const { client } = useAccount();
  const action = useAction();
  // Neither answer is a default: the wrong one may pay twice.
  const [executed, setExecuted] = useState<boolean>();

  function submit(event: SubmitEvent) {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const text = (name: string) => String(form.get(name)).trim();
    const settlement = executed
      ? { executionRef: text("reference") }
      : { executed: false as const };
    void action.run(() =>
      client.gate
        .settlePayment(hash, settlement, text("reason"))
        .then(onSettled),
    );
  }

  return (
    <form class="stack" onSubmit={submit}>
      <fieldset class="choices">
        <legend>What happened</legend>
        <label>
          <input
            type="radio"
            name="executed"
            required
            onChange={() => setExecuted(true)}
          />{" "}
          It was executed
        </label>
        <label>
          <input
            type="radio"
            name="executed"
            required
            onChange={() => setExecuted(false)}
          />{" "}
          It was not executed: give the budget back
        </label>
      </fieldset>
      {executed && (
        <label class="field">
          KeeperHub’s execution id
          <input
            type="text"
            name="reference"
            required
            autocapitalize="off"
            autocomplete="off"
          />
        </label>
      )}
      <label class="field">
        How you know
        <input type="text" name="reason" required autocomplete="off" />
      </label>
      <Failure of={action} />
      <div class="actions">
        <button
          type="submit"
          class="button primary"
          aria-disabled={action.isBusy}
        >
          Settle
        </button>
        <span class="hint">
          This goes on the chain under your name, and cannot be undone.
        </span>
      </div>
    </form>
  );
}
