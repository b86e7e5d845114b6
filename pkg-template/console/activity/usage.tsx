// Each quota, rule's total and budget against its cap.

import type {
  BudgetUsage,
  CallOptions,
  Page,
  PageQuery,
  QuotaUsage,
  RuleTotalUsage,
} from "../../lib/index.js";
import { useAccount } from "../account.js";
import { dollars, number, QUOTA_WINDOWS } from "../format.js";
import { Panel } from "../parts/frame.js";
import { Searchable } from "../parts/searchable.js";
import { Loaded } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { ruleLink } from "../policy/grant.js";
import { BUDGET_SCOPES, decimal, windowInWords } from "../policy/words.js";
import { linkTo } from "../route.js";
import { useLoad } from "../use-load.js";
import { HourlyChart } from "./chart.js";

const PAGE_ENTRIES = 200;
const NEARLY_SPENT = 0.8;

interface Bar {
  title: string;
  scope: string;
  figures: string;
  share: number;
  /** Where the calls or payments behind it are. */
  link: string;
}

/** A cap of zero is full from the start. */
const shareOf = (used: number, max: number): number =>
  max > 0 ? used / max : 1;

function quotaBar({ agent, skill, key, window, used, max }: QuotaUsage): Bar {
  const period =
    window === "session" ? "in the latest session" : QUOTA_WINDOWS[window];
  return {
    title: agent,
    scope: `Quota: ${skill} · ${key} ${period}`,
    figures: `${number(used)} of ${number(max)}`,
    share: shareOf(used, max),
    link: linkTo("activity", { agent, skill }),
  };
}

function totalBar({
  ruleId,
  per,
  window,
  used,
  max,
  sessionId,
  callId,
}: RuleTotalUsage): Bar {
  const subject =
    per === null
      ? " (its label is not kept)"
      : per.replace(/^\[\]$|\]$/, "").replace(/^\[/, ", for ");
  return {
    title: ruleId,
    scope: `Rule’s total ${windowInWords(window)}${subject}`,
    figures: `${decimal(used)} of ${number(max)}`,
    share: shareOf(Number(used), max),
    // The call may have been pruned.
    link:
      sessionId && callId
        ? linkTo("session", { id: sessionId, call: callId })
        : ruleLink(ruleId),
  };
}

function budgetBar({
  agent,
  scope,
  bucket,
  spent_usd,
  cap_usd,
}: BudgetUsage): Bar {
  return {
    title: agent,
    scope: `Budget ${BUDGET_SCOPES[scope] ?? scope} · ${bucket}`,
    figures: `${dollars(spent_usd)} of ${dollars(cap_usd)}`,
    share: shareOf(Number(spent_usd), Number(cap_usd)),
    link: linkTo("payments", { agent }),
  };
}

/** These lists grow with the policy and not with the history, so they can be read whole. */
async function everyBar<T>(
  read: (query: PageQuery, options: CallOptions) => Promise<Page<T>>,
  toBar: (item: T) => Bar,
  options: CallOptions,
): Promise<Bar[]> {
  const bars: Bar[] = [];
  let cursor: string | null = null;
  do {
    const { items, next }: Page<T> = await read(
      { cursor, limit: PAGE_ENTRIES },
      options,
    );
    bars.push(...items.map(toBar));
    cursor = next;
  } while (cursor !== null);
  return bars;
}

export function Usage() {
  const { gate } = useAccount().client;
  const load = useLoad(async (options) => {
    const kinds = await Promise.all([
      everyBar(gate.quotas, quotaBar, options),
      everyBar(gate.ruleTotals, totalBar, options),
      everyBar(gate.budgets, budgetBar, options),
    ]);
    return kinds.flat().sort((a, b) => b.share - a.share);
  }, []);
  return (
    <>
      <HourlyChart />
      <Panel title="Limits, fullest first">
        <p class="hint panel-note">
          Every quota and budget in force, and each rule’s totals in its current
          window, up to the 100 fullest.
        </p>
        <Loaded load={load}>
          {(bars) => (
            <Searchable
              label="Limits"
              items={bars}
              words={({ title, scope }) => [title, scope]}
            >
              {(bar) => (
                <UsageBar
                  key={`${bar.title} ${bar.scope} ${bar.link}`}
                  {...bar}
                />
              )}
            </Searchable>
          )}
        </Loaded>
      </Panel>
    </>
  );
}

function UsageBar({ title, scope, figures, share, link }: Bar) {
  const tone = share >= 1 ? "bad" : share >= NEARLY_SPENT ? "wait" : undefined;
  return (
    <li>
      <a class="row limit" href={link}>
        <span class="row-title">
          <strong>
            <Text of={title} />
          </strong>
          <span class="hint">
            <Text of={scope} />
          </span>
        </span>
        <span class="usage">
          {figures}
          <progress
            class={tone}
            value={Math.min(share, 1)}
            aria-hidden="true"
          />
        </span>
      </a>
    </li>
  );
}
