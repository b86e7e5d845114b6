// A rejection binds one session and one input. An agent that asks again in another way must not look new.

import type {
  ApprovalDecisionRecord,
  CallOptions,
  Client,
  InboxEntry,
} from "../../lib/index.js";
import { count, payee, paymentAmount } from "../format.js";
import { Time } from "../parts/facts.js";
import { Notice } from "../parts/states.js";
import { Text } from "../parts/text.js";
import { listed } from "./words.js";

const RECENT_DAYS = 7;
const MOST_COMPARED = 50;

export interface Rejections {
  /**
   * The agent's recently rejected requests for the same skill, or its payments,
   * newest first.
   */
  recent: InboxEntry[];
  closest?: {
    id: string;
    differences: string[];
    vote: ApprovalDecisionRecord | undefined;
  };
}

/** A payment is compared by what it pays, since its nonce, expiry and task are new each time. */
const traits = ({
  flow,
  preview,
  wallet,
}: InboxEntry): Record<string, unknown> =>
  flow === "payment"
    ? { amount: paymentAmount(preview), wallet, destination: payee(preview) }
    : preview;

/** `share` is the part of the smaller request's short arguments that the other has too. */
function compare(
  one: InboxEntry,
  other: InboxEntry,
): { id: string; share: number; differences: string[] } {
  const [a, b] = [traits(one), traits(other)];
  const names = [...new Set([...Object.keys(a), ...Object.keys(b)])];
  const differences = names.filter(
    (name) => JSON.stringify(a[name]) !== JSON.stringify(b[name]),
  );
  const fewest = Math.min(Object.keys(a).length, Object.keys(b).length);
  return {
    id: other.progress.id,
    share: (names.length - differences.length) / Math.max(fewest, 1),
    differences,
  };
}

export async function recentRejections(
  client: Client,
  entry: InboxEntry,
  options: CallOptions,
): Promise<Rejections> {
  if (entry.progress.status !== "pending") return { recent: [] };
  const skill = entry.flow === "tool" ? entry.skill : undefined;
  const query = {
    status: "rejected",
    agent: entry.agent,
    skill,
    limit: MOST_COMPARED,
  } as const;
  const { now, page } = await client.gate.inbox(query, options);
  const since = Date.parse(now) - RECENT_DAYS * 24 * 3_600_000;
  const recent = (page?.items ?? []).filter(
    ({ flow, requestedAt }) =>
      flow === entry.flow && Date.parse(requestedAt) >= since,
  );
  const [best] = recent
    .map((other) => compare(entry, other))
    .sort((a, b) => b.share - a.share);
  if (!best || best.share <= 0.5) return { recent };
  const { approval } = await client.approvals.get(best.id, options);
  return { recent, closest: { ...best, vote: approval.decisions.at(-1) } };
}

export function RejectionsNotice({
  of: { recent, closest },
  linkTo,
}: {
  of: Rejections;
  linkTo(id: string): string;
}) {
  const [newest] = recent;
  if (!newest) return null;
  if (!closest?.vote) {
    const howMany = `${recent.length === MOST_COMPARED ? "at least " : ""}${count(recent.length, "other request")}`;
    return (
      <p class="hint">
        In the last {RECENT_DAYS} days this agent had {howMany} of this kind
        rejected. <a href={linkTo(newest.progress.id)}>See the latest</a>
      </p>
    );
  }
  const { id, differences, vote } = closest;
  return (
    <Notice tone="wait">
      <p>
        <strong>A like request of this agent was rejected</strong> by{" "}
        <Text of={vote.decided_by ?? "someone"} /> on{" "}
        <Time of={vote.created_at} />
        <Text of={vote.reason ? `: “${vote.reason}”` : "."} />{" "}
        <Text
          of={
            differences.length > 0
              ? `This one differs in ${listed(differences)}.`
              : "Their short arguments are the same."
          }
        />{" "}
        <a href={linkTo(id)}>See it</a>
      </p>
    </Notice>
  );
}
