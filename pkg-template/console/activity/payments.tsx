import { useState } from "preact/hooks";
import type { PaymentSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { payee, paymentAmount, textAt } from "../format.js";
import { Facts, Time } from "../parts/facts.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Loaded, type Status } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { type Filter, NoMatch } from "./filters.js";

export const PAYMENT_OUTCOMES: Record<PaymentSummary["outcome"], Status> = {
  allowed: ["Allowed", "good"],
  executed: ["Executed", "good"],
  requires_human: ["Sent for approval", "wait"],
  denied: ["Denied", "bad"],
  refused: ["Refused by KeeperHub", "bad"],
  outcome_unknown: ["Outcome unknown", "wait"],
  failed: ["Policy failed", "bad"],
};

export function Payments({ filter }: { filter: Filter }) {
  const { client } = useAccount();
  const [load, paging] = usePages(25, (query, options) =>
    client.gate.payments({ ...filter, ...query }, options),
  );
  return (
    <Loaded load={load}>
      {(page) => (
        <Paged
          page={page}
          paging={paging}
          empty={<NoMatch page="payments" filter={filter} things="payments" />}
        >
          <ul class="rows" aria-label="Payments">
            {page.items.map((payment) => (
              <PaymentRow key={`${payment.request_hash} ${payment.decided_at}`} {...payment} />
            ))}
          </ul>
        </Paged>
      )}
    </Loaded>
  );
}

function PaymentRow({
  request,
  request_hash,
  outcome,
  decided_at,
  deny_code,
  execution_ref,
}: PaymentSummary) {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary class="row">
          <span class="row-title">
            <span>
              <strong>
                <Text of={paymentAmount(request) || "A payment"} />
              </strong>{" "}
              {payee(request) && <Text of={`to ${payee(request)}`} />}
            </span>
            <span class="hint">
              <Text
                of={[textAt(request, "agent_id"), textAt(request, "task_id")].filter(Boolean).join(" · ")}
              />
            </span>
          </span>
          <span class="badges">
            <Badge status={PAYMENT_OUTCOMES[outcome]} />
          </span>
          <Time of={decided_at} />
        </summary>
        <div class="padded stack">
          <Facts
            of={{
              "Denied because": deny_code && <Code of={deny_code} />,
              "KeeperHub execution": execution_ref && <Code of={execution_ref} />,
              "Request hash": <Code of={request_hash} />,
            }}
          />
          {isOpen && <Values of={request} label="Payment request" />}
        </div>
      </details>
    </li>
  );
}
