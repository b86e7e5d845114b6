import { useState } from "preact/hooks";
import type { ApprovalDecision } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { explain } from "../failure.js";
import { Notice } from "../parts/states.js";
import { Text } from "../parts/text.js";

/** Not a form, so that Enter in the reason decides nothing. */
export function Ballot({ approvalId, onVote }: { approvalId: string; onVote(): void }) {
  const { client } = useAccount();
  const [reason, setReason] = useState("");
  const [isSent, setSent] = useState(false);
  const [problem, setProblem] = useState("");

  async function vote(decision: ApprovalDecision) {
    if (isSent) return;
    setSent(true);
    setProblem("");
    try {
      await client.approvals.decide(approvalId, decision, reason.trim() || undefined);
      onVote();
    } catch (error) {
      setProblem(explain(error));
      setSent(false);
    }
  }

  return (
    <>
      <div class="ballot">
        <label class="field">
          Reason (optional)
          <input type="text" value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </label>
        <button type="button" class="button danger" aria-disabled={isSent} onClick={() => vote("rejected")}>
          Reject
        </button>
        <button type="button" class="button primary" aria-disabled={isSent} onClick={() => vote("approved")}>
          Approve
        </button>
      </div>
      {problem && (
        <Notice tone="bad">
          <Text of={`Your vote was not confirmed. ${problem}`} />
        </Notice>
      )}
    </>
  );
}
