// Rejecting many requests at once. Approving has no such shortcut: each request must be read.

import { useState } from "preact/hooks";
import { useAccount } from "../account.js";
import { explain, isConflict } from "../failure.js";
import { count } from "../format.js";
import { ReasonForm } from "../parts/forms.js";
import { Notice } from "../parts/states.js";
import { linkTo } from "../route.js";

interface Report {
  rejected: number;
  failures: { id: string; why: string }[];
}

export function BulkRejection({
  ids,
  onDone,
}: {
  ids: string[];
  onDone(): void;
}) {
  const { client } = useAccount();
  const [report, setReport] = useState<Report>();

  async function reject(reason: string) {
    const failures: Report["failures"] = [];
    const votes = ids.map((id) =>
      client.approvals
        .decide(id, "rejected", reason || undefined)
        .catch((error: unknown) => {
          failures.push({
            id,
            why: isConflict(error) ? "It was settled first." : explain(error),
          });
        }),
    );
    await Promise.all(votes);
    setReport({ rejected: ids.length - failures.length, failures });
    onDone();
  }

  if (ids.length === 0 && !report) return null;
  return (
    <div class="bulk stack">
      {report && (
        <Notice tone={report.failures.length > 0 ? "bad" : "plain"}>
          <div role="status">
            You rejected {count(report.rejected, "request")}.
            {report.failures.map(({ id, why }) => (
              <p key={id}>
                <a href={linkTo("approvals", { id })}>This one</a> was not
                rejected by you. {why}
              </p>
            ))}
          </div>
          <button
            type="button"
            class="button small"
            onClick={() => setReport(undefined)}
          >
            Dismiss
          </button>
        </Notice>
      )}
      {ids.length > 0 && (
        <ReasonForm
          label="Why reject these? (optional)"
          button={`Reject ${ids.length}`}
          onSubmit={reject}
        />
      )}
    </div>
  );
}
