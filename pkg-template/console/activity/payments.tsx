import type { PaymentSummary } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { payee, paymentAmount, textAt } from "../format.js";
import { Time } from "../parts/facts.js";
import { Paged, usePages } from "../parts/paged.js";
import { Badge, Loaded } from "../parts/states.js";
import { linkTo } from "../route.js";
import { Excerpt } from "./excerpt.js";
import {
  AGENT_FIELD,
  type Field,
  type Filter,
  Filters,
  filterIn,
  NoMatch,
} from "./filters.js";
import {
  PAYMENT_OUTCOMES,
  paymentReason,
  paymentStatus,
} from "./payment-words.js";

const FIELDS: Field[] = [
  AGENT_FIELD,
  { name: "outcome", label: "Outcome", choices: PAYMENT_OUTCOMES },
];

export function Payments({ params }: { params: URLSearchParams }) {
  const filter = filterIn(params, FIELDS);
  return (
    <section class="card">
      <Filters page="payments" filter={filter} fields={FIELDS} />
      <PaymentList key={`${params}`} filter={filter} />
    </section>
  );
}

function PaymentList({ filter }: { filter: Filter }) {
  const { client } = useAccount();
  const [load, paging] = usePages(25, (query, options) =>
    client.gate.payments({ ...filter, ...query, detailed: true }, options),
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
              <PaymentRow key={payment.request_hash} {...payment} />
            ))}
          </ul>
        </Paged>
      )}
    </Loaded>
  );
}

function PaymentRow(payment: PaymentSummary) {
  const { request, request_hash, decided_at } = payment;
  const origin = [textAt(request, "agent_id"), textAt(request, "task_id")]
    .filter(Boolean)
    .join(" · ");
  return (
    <li>
      <a class="row" href={linkTo("payment", { hash: request_hash })}>
        <span class="row-title">
          <span>
            <strong>
              <Excerpt of={paymentAmount(request) || "A payment"} />
            </strong>{" "}
            {payee(request) && <Excerpt of={`to ${payee(request)}`} />}
          </span>
          <span class="hint">
            <Excerpt of={origin} />
          </span>
          <span class="hint">
            <Excerpt of={paymentReason(payment)} />
          </span>
        </span>
        <span class="badges">
          <Badge status={paymentStatus(payment)} />
        </span>
        <Time of={decided_at} />
      </a>
    </li>
  );
}
