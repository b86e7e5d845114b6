import { useState } from "preact/hooks";
import { explain } from "./failure.js";
import { PageHeading } from "./parts/frame.js";
import { Notice } from "./parts/states.js";
import { linkTo } from "./route.js";
import { useAction } from "./use-action.js";

/** What a mail or a chat puts round a key. */
const WRAPPING = /^[\s\p{Cf}\p{Pi}\p{Pf}„"'`]+|[\s\p{Cf}\p{Pi}\p{Pf}"'`]+$/gu;
/** A key that the gate made has a known form, so any punctuation can be told from it. */
const ISSUED_KEY = /^\W*(mk_[\da-f]{32})\W*$/;

interface SignInProps {
  /** Why the last user was signed out. */
  farewell: string;
  onKey(key: string): Promise<void>;
}

export function SignInPage({ farewell, onKey }: SignInProps) {
  const [key, setKey] = useState("");
  const { run, isBusy, error } = useAction();
  const problem = error === undefined ? !isBusy && farewell : explain(error);

  function submit(event: Event) {
    event.preventDefault();
    void run(async () => {
      const bare = ISSUED_KEY.exec(key)?.[1] ?? key.replace(WRAPPING, "");
      if (!/^[ -~]+$/.test(bare))
        throw new Error(
          "This is not a key. Copy the key again, with nothing else.",
        );
      await onKey(bare);
    });
  }

  return (
    <div class="sign-in stack">
      <form class="card padded stack" onSubmit={submit}>
        <PageHeading title="Sign in">
          Approve what agents ask to do, and see what they did.
        </PageHeading>
        <label class="field">
          Your key
          {/* With no name, the key could not reach a URL even if the form were submitted. */}
          <input
            type="password"
            required
            autocomplete="off"
            aria-describedby="key-hint"
            value={key}
            onInput={(event) => setKey(event.currentTarget.value)}
          />
        </label>
        {problem && <Notice tone="bad">{problem}</Notice>}
        <button type="submit" class="button primary" aria-disabled={isBusy}>
          {isBusy ? "Signing in…" : "Sign in"}
        </button>
        <p id="key-hint" class="hint">
          Whoever runs this gate gives out keys. Yours is kept for this tab
          only.
        </p>
      </form>
      <p class="hint">
        No key? You can still <a href={linkTo("verify")}>verify a file</a>.
      </p>
    </div>
  );
}
