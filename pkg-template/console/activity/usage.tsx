// Each quota and budget against its cap.

import { useAccount } from "../account.js";
import { dollars, number, QUOTA_WINDOWS } from "../format.js";
import { Panel } from "../parts/frame.js";
import { Paged, usePages } from "../parts/paged.js";
import { Empty, Loaded } from "../parts/states.js";
import { Text } from "../parts/text.js";

const BARS_PER_PAGE = 4;
const NEARLY_SPENT = 0.8;
const BUDGET_SCOPES: Record<string, string> = {
  daily: "Daily",
  monthly: "Monthly",
  per_provider: "Provider",
  per_tx: "Each payment",
};

export function Quotas() {
  const { client } = useAccount();
  const [load, paging] = usePages(BARS_PER_PAGE, client.gate.quotas);
  return (
    <Panel title="Quotas">
      <Loaded load={load}>
        {(page) => (
          <Paged page={page} paging={paging} empty={<Empty title="No quotas" />}>
            <ul class="padded stack">
              {page.items.map(({ agent, skill, key, window, used, max }) => (
                <UsageBar
                  key={`${agent} ${skill} ${key} ${window}`}
                  agent={agent}
                  scope={`${skill} · ${key} ${QUOTA_WINDOWS[window]}`}
                  figures={`${number(used)} of ${number(max)}`}
                  share={used / max}
                />
              ))}
            </ul>
          </Paged>
        )}
      </Loaded>
    </Panel>
  );
}

export function Budgets() {
  const { client } = useAccount();
  const [load, paging] = usePages(BARS_PER_PAGE, client.gate.budgets);
  return (
    <Panel title="Budgets">
      <Loaded load={load}>
        {(page) => (
          <Paged page={page} paging={paging} empty={<Empty title="No budgets" />}>
            <ul class="padded stack">
              {page.items.map(({ agent, scope, bucket, spent_usd, cap_usd }) => (
                <UsageBar
                  key={`${agent} ${scope} ${bucket}`}
                  agent={agent}
                  scope={[BUDGET_SCOPES[scope] ?? scope, bucket].filter(Boolean).join(" · ")}
                  figures={`${dollars(spent_usd)} of ${dollars(cap_usd)}`}
                  share={Number(spent_usd) / Number(cap_usd)}
                />
              ))}
            </ul>
          </Paged>
        )}
      </Loaded>
    </Panel>
  );
}

interface UsageBarProps {
  agent: string;
  scope: string;
  figures: string;
  share: number;
}

function UsageBar({ agent, scope, figures, share }: UsageBarProps) {
  // A cap of zero gives NaN, and is full from the start.
  const filled = share < 1 ? share : 1;
  const tone = filled === 1 ? "bad" : filled >= NEARLY_SPENT ? "wait" : undefined;
  return (
    <li class="usage">
      <p class="spread">
        <strong>
          <Text of={agent} />
        </strong>
        <span>{figures}</span>
      </p>
      <progress class={tone} value={filled} aria-hidden="true" />
      <p class="hint">
        <Text of={scope} />
      </p>
    </li>
  );
}
