// One payment, from its request to what became of it.

import type { PaymentSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { payee, paymentAmount, textAt } from "../format.js";
import { Facts } from "../parts/facts.js";
import { PageHeading, Panel } from "../parts/frame.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Empty, Loaded } from "../parts/states.js";
import { codeIfAny, Text } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { Timeline } from "./event.js";
import { Excerpt } from "./excerpt.js";
import { paymentReason, paymentStatus } from "./payment-words.js";
import { Refresh } from "./refresh.js";
import { Settle } from "./settle.js";

export function PaymentPage({ hash }: { hash: string }) {
  const { client } = useAccount();
  const [load, paging] = usePages(50, (query, options) =>
    client.gate.paymentEvents(hash, query, options),
  );
  const request = load.value?.payment.request;
  return (
    <div class="narrow stack">
      <PageHeading
        title={
          <Excerpt
            of={
              paymentAmount(request)
                ? `Payment of ${paymentAmount(request)}`
                : "Payment"
            }
          />
        }
        action={<Refresh onClick={load.reload} />}
      />
      <Loaded load={load}>
        {({ payment, events }) => (
          <>
            <Summary {...payment} />
            {payment.outcome === "outcome_unknown" && (
              <Settle hash={hash} onSettled={load.reload} />
            )}
            <Panel title="Timeline">
              <Paged
                page={events}
                paging={paging}
                span={{ from: payment.decided_at }}
                empty={<Empty title="No events" />}
              >
                <Timeline events={events.items} />
              </Paged>
            </Panel>

            <Values of={payment.request} label="Payment request" />
          </>
        )}
      </Loaded>
    </div>
  );
}

function Summary(payment: PaymentSummary) {
  const { request, request_hash, deny_code, execution_ref } = payment;
  return (
    <section class="card padded stack" aria-label="Outcome">
      <p class="badges">
        <Badge status={paymentStatus(payment)} />{" "}
        <Text of={paymentReason(payment)} />
      </p>
      <Facts
        of={{
          To: codeIfAny(payee(request)),
          Agent: codeIfAny(textAt(request, "agent_id")),
          Task: codeIfAny(textAt(request, "task_id")),
          Wallet: codeIfAny(
            textAt(request, "destination", "expected_recipient"),
          ),
          "Deny code": codeIfAny(deny_code),
          "KeeperHub execution": codeIfAny(execution_ref),
          "Request hash": codeIfAny(request_hash),
        }}
      />
    </section>
  );
}
