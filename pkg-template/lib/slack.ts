// A notification as the message of a Slack incoming webhook.
import { spellOutForeignLetters } from "./mixed-scripts.js";
import type { GateNotification } from "./notification.js";

/** Slack refuses a section of over 3,000 characters. */
const SECTION_LENGTH = 2_900;
const ENTITIES: Record<string, string> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
};

const withEntities = (text: string): string =>
  text.replace(/[&<>]/g, (mark) => ENTITIES[mark] as string);

const asCodePoints = (text: string): string =>
  text.replace(
    /./gsu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );

/**
 * Returns one line that Slack reads nothing into. Mentions and links need `<`,
 * or else an address or a name that Slack recognises, which a zero-width space
 * breaks up.
 */
function inert(text: string): string {
  const spelled = spellOutForeignLetters(text, asCodePoints).replace(
    /[\p{C}\p{Zl}\p{Zp}]/gu,
    asCodePoints,
  );
  return withEntities(spelled.replace(/[@#]|[.:](?=[\p{L}/])/gu, "$&\u200b"));
}

function section(text: string): object {
  const cut = text.slice(0, SECTION_LENGTH).replace(/&\w*$|\p{Cs}$/u, "");
  const shown = text.length > SECTION_LENGTH ? `${cut}… (cut short)` : text;
  return {
    type: "section",
    text: { type: "plain_text", text: shown, emoji: false },
  };
}

/**
 * The headline has only the gate's own words, since it is also the text of the
 * alert, which Slack reads as markup.
 */
function headline({ type, data }: GateNotification): string {
  switch (type) {
    case "approval.requested":
      return `A ${data.requestHash ? "payment" : "call"} is waiting for approval`;
    case "approval.resolved":
      return `A request for approval ${data.outcome === "expired" ? "has" : "was"} ${data.outcome}`;
    case "call.denied":
      return data.count === 1
        ? "A call was denied"
        : `${data.count} calls were denied. The latest:`;
    case "payment.outcome_unknown":
      return "The outcome of a payment is unknown";
    case "gate.frozen":
      return "The gate is frozen";
    case "chain.head":
      return `The audit chain has reached event ${data.seq}`;
  }
}

/** @internal */
export function slackMessage(notification: GateNotification): object {
  const { data } = notification;
  const facts = {
    Agent: data.agent,
    Skill: data.skill,
    Task: data.taskId,
    Payment: data.requestHash,
    Approval: data.approvalId,
    Expires: data.outcome ? undefined : data.expiresAt,
    Chain: data.instanceId,
    Hash: data.hash,
    By: data.by,
    Code: data.code,
    Rule: data.ruleId,
    Reason: data.reason ?? data.reasons?.join(" "),
  };
  const lines = Object.entries(facts).flatMap(([name, value]) =>
    value ? [`${name}: ${inert(value)}`] : [],
  );
  const text = headline(notification);
  const link =
    data.link &&
    `<${withEntities(new URL(data.link).href.replaceAll("|", "%7C"))}|Open in the console>`;
  const markup = (text: string) => ({
    type: "section",
    text: { type: "mrkdwn", text, verbatim: true },
  });
  const blocks = [
    markup(`*${text}*`),
    lines.length > 0 && section(lines.join("\n")),
    data.input && section(`Arguments: ${inert(JSON.stringify(data.input))}`),
    data.mixedScripts &&
      markup(
        "*A word in the arguments mixes scripts.* Its odd letters are spelled out.",
      ),
    link && markup(link),
  ];
  return { text, blocks: blocks.filter(Boolean) };
}
