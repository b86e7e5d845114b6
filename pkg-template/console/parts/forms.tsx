// The pieces of a form that changes something on the gate.

import { useEffect, useRef, useState } from "preact/hooks";
import { explain } from "../failure.js";
import { type Action, useAction } from "../use-action.js";
import { Notice } from "./states.js";
import { Text } from "./text.js";

export function Failure({ of: { error } }: { of: Action }) {
  if (error === undefined) return null;
  return (
    <Notice tone="bad">
      <Text of={explain(error)} />
    </Notice>
  );
}

interface ReasonFormProps {
  label: string;
  button: string;
  isRequired?: boolean;
  onSubmit(reason: string): Promise<unknown>;
}

export function ReasonForm({
  label,
  button,
  isRequired = false,
  onSubmit,
}: ReasonFormProps) {
  const [reason, setReason] = useState("");
  const action = useAction();

  function submit(event: Event) {
    event.preventDefault();
    void action.run(() => onSubmit(reason.trim()).then(() => setReason("")));
  }

  return (
    <>
      <form class="form-row" onSubmit={submit}>
        <label class="field">
          {label}
          <input
            type="text"
            required={isRequired}
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
        </label>
        <button
          type="submit"
          class="button danger"
          aria-disabled={action.isBusy}
        >
          {button}
        </button>
      </form>
      <Failure of={action} />
    </>
  );
}

interface ConfirmedProps {
  label: string;
  question: string;
  onConfirm(): Promise<unknown>;
}

/** A button for what cannot be undone. The question appears below it, out of a double click's reach. */
export function ConfirmedButton({
  label,
  question,
  onConfirm,
}: ConfirmedProps) {
  const [isAsking, setAsking] = useState(false);
  const action = useAction();
  const cancel = useRef<HTMLButtonElement>(null);
  useEffect(() => cancel.current?.focus(), [isAsking]);
  return (
    <>
      <button
        type="button"
        class="button small danger"
        aria-expanded={isAsking}
        onClick={() => setAsking(true)}
      >
        {label}
      </button>
      {isAsking && (
        <Notice tone="wait">
          <Text of={question} />
          <span class="buttons">
            <button
              ref={cancel}
              type="button"
              class="button small"
              onClick={() => setAsking(false)}
            >
              Cancel
            </button>
            <button
              type="button"
              class="button small danger"
              onClick={() => action.run(onConfirm)}
            >
              Confirm
            </button>
          </span>
        </Notice>
      )}
      {isAsking && <Failure of={action} />}
    </>
  );
}
