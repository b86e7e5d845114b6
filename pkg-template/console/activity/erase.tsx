import { useState } from "preact/hooks";
import type { ProxySession } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { ReasonForm } from "../parts/forms.js";
import { Notice } from "../parts/states.js";

export function Erase({
  session,
  onErased,
}: {
  session: ProxySession;
  onErased(): void;
}) {
  const { client } = useAccount();
  const [isErased, setErased] = useState(false);

  async function erase(reason: string) {
    await client.gate.erase({ sessionId: session.id }, reason);
    setErased(true);
    onErased();
  }

  if (isErased) {
    return (
      <div role="status">
        <Notice tone="good">The session’s private data is erased.</Notice>
      </div>
    );
  }
  return (
    <details>
      <summary class="hint">Erase private data</summary>
      <div class="stack unfolded">
        <p class="muted">
          Erasing deletes the session’s context, and the arguments, results and
          reasons that are kept off the chain. Its label, every total and
          whatever is on the chain stay, and the chain still verifies.
        </p>
        {session.status === "open" ? (
          <Notice tone="wait">
            This session is still open. It can be erased once it is closed.
          </Notice>
        ) : (
          <ReasonForm
            label="Reason (it goes on the chain, so name no person)"
            button="Erase for good"
            isRequired
            onSubmit={erase}
          />
        )}
      </div>
    </details>
  );
}
