import { useState } from "preact/hooks";
import { PageHeading } from "./parts/frame.js";
import { Notice } from "./parts/states.js";
import { linkTo } from "./route.js";

export function SignInPage({ problem, onKey }: { problem: string; onKey(key: string): Promise<void> }) {
  const [key, setKey] = useState("");
  const [busy, setBusy] = useState(false);

  async function submit(event: Event) {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    await onKey(key.trim());
    setBusy(false);
  }

  return (
    <div class="sign-in stack">
      <form class="card padded stack" onSubmit={submit}>
        <PageHeading title="Sign in">Approve what agents ask to do, and see what they did.</PageHeading>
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
        <button type="submit" class="button primary" aria-disabled={busy}>
          {busy ? "Signing in…" : "Sign in"}
        </button>
        <p id="key-hint" class="hint">
          Whoever runs this gate gives out keys. Yours is kept for this tab only.
        </p>
      </form>
      <p class="hint">
        No key? You can still <a href={linkTo("verify")}>verify a file</a>.
      </p>
    </div>
  );
}
