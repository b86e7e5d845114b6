import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { ProxySession } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { count } from "../format.js";
import { ReasonForm } from "../parts/forms.js";
import { Notice } from "../parts/states.js";
import { Code } from "../parts/text.js";

interface ErasureProps {
  title: string;
  /** What is about to be lost. */
  children: ComponentChildren;
  /** Resolves to what was done, in words. */
  erase(reason: string): Promise<string>;
  onErased(): void;
}

function Erasure({ title, children, erase, onErased }: ErasureProps) {
  const [done, setDone] = useState<string>();
  if (done !== undefined) {
    return (
      <div role="status">
        <Notice tone="plain">{done}</Notice>
      </div>
    );
  }
  return (
    <details>
      <summary class="hint">{title}</summary>
      <div class="stack unfolded">
        <p class="muted">
          {children} Every total and whatever is on the chain stay, and the
          chain still verifies.
        </p>
        <ReasonForm
          label="Reason (it goes on the chain, so name no person)"
          button="Erase for good"
          isRequired
          onSubmit={(reason) => erase(reason).then(setDone).then(onErased)}
        />
      </div>
    </details>
  );
}

const whatStays = ({ eventsOnChain }: { eventsOnChain?: number }) =>
  eventsOnChain === undefined
    ? ""
    : ` Not erased: the values that the chain holds in ${count(eventsOnChain, "event")}. A rollover and then a prune remove them from the store. Archives and exports keep them.`;

export function EraseSession({
  session,
  onErased,
}: {
  session: ProxySession;
  onErased(): void;
}) {
  const { client } = useAccount();

  async function erase(reason: string) {
    const erased = await client.gate.erase({ sessionId: session.id }, reason);
    return `The session’s private data is erased.${whatStays(erased)}`;
  }

  return (
    <Erasure title="Erase private data" erase={erase} onErased={onErased}>
      Erasing {session.status === "open" && "closes this session and "}deletes
      what it keeps off the chain: its label, subject and context, and its
      calls’ arguments, results and reasons.
    </Erasure>
  );
}

export function EraseSubject({
  subject,
  onErased,
}: {
  subject: string;
  onErased(): void;
}) {
  const { client } = useAccount();

  async function erase(reason: string) {
    const erased = await client.gate.erase({ subject }, reason);
    return erased.sessions === 0
      ? "No session has this subject, so nothing was erased."
      : `The private data of ${count(erased.sessions, "session")} is erased.${whatStays(erased)}`;
  }

  return (
    <Erasure title="Erase this subject" erase={erase} onErased={onErased}>
      Erasing closes every session about <Code of={subject} />, whatever the
      other filters, and deletes what they keep off the chain.
    </Erasure>
  );
}
