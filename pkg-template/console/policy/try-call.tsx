// Asks the gate what it would answer to a call. Nothing runs, and nothing is written.

import { useState } from "preact/hooks";
import type {
  ExplainInput,
  Explanation,
  Policy,
  RuleOutcome,
} from "../../lib/index.js";
import { useAccount } from "../account.js";
import { Reason } from "../activity/reason.js";
import { Failure } from "../parts/forms.js";
import { type Status, ToneIcon } from "../parts/states.js";
import { Code, Text } from "../parts/text.js";
import { useAction } from "../use-action.js";
import { Link, ruleLink } from "./grant.js";

const DECISIONS: Record<Explanation["decision"], Status> = {
  allow: ["It would be allowed", "good"],
  deny: ["It would be denied", "bad"],
  ask: ["It would wait for approval", "wait"],
};

const RULE_OUTCOMES: Record<RuleOutcome, Status> = {
  no_match: ["does not match", "plain"],
  within_total: ["matches, and its total has room", "good"],
  deny: ["denies", "bad"],
  ask: ["asks", "wait"],
  observed: ["only observes, and would take effect", "plain"],
};

const EMPTY = {
  agentName: "",
  skillRef: "",
  input: "",
  sessionId: "",
  context: "",
};
type Draft = typeof EMPTY;

function objectIn(text: string, label: string): Record<string, unknown> {
  try {
    const value = JSON.parse(text);
    if (typeof value === "object" && value !== null && !Array.isArray(value))
      return value;
  } catch (error) {
    throw new Error(
      `${label} must be a JSON object: ${(error as Error).message}`,
    );
  }
  throw new Error(`${label} must be a JSON object, such as {"amount": 250}.`);
}

function callOf({
  agentName,
  skillRef,
  input,
  sessionId,
  context,
}: Draft): ExplainInput {
  return {
    agentName,
    skillRef,
    ...(input.trim() && { input: objectIn(input, "The arguments") }),
    ...(sessionId.trim() && { sessionId: sessionId.trim() }),
    ...(context.trim() && { context: objectIn(context, "The context") }),
  };
}

export function TryCall({ policy }: { policy: Policy }) {
  const { client } = useAccount();
  const action = useAction();
  const [draft, setDraft] = useState(EMPTY);
  const [answer, setAnswer] = useState<{
    draft: Draft;
    policy: Policy;
    explanation: Explanation;
  }>();

  function submit(event: Event) {
    event.preventDefault();
    setAnswer(undefined);
    void action.run(async () =>
      setAnswer({
        draft,
        policy,
        explanation: await client.gate.explain(callOf(draft)),
      }),
    );
  }

  const bind = (name: keyof Draft) => ({
    value: draft[name],
    autocapitalize: "off" as const,
    spellcheck: false,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      setDraft({ ...draft, [name]: currentTarget.value }),
  });

  return (
    <>
      <form class="card padded stack" onSubmit={submit}>
        <div class="pair">
          <label class="field">
            Agent
            <input type="text" required list="agents" {...bind("agentName")} />
          </label>
          <label class="field">
            Skill
            <input
              type="text"
              required
              list="skills"
              placeholder="name@version"
              {...bind("skillRef")}
            />
          </label>
        </div>
        <Suggestions id="agents" names={Object.keys(policy.agents ?? {})} />
        <Suggestions id="skills" names={Object.keys(policy.skills ?? {})} />
        <label class="field">
          Arguments, as JSON
          <textarea rows={4} placeholder='{"amount": 250}' {...bind("input")} />
        </label>
        <details>
          <summary class="hint">In a session, or with a context</summary>
          <div class="stack unfolded">
            <label class="field">
              Session id
              <input
                type="text"
                placeholder="Default: a new session"
                {...bind("sessionId")}
              />
            </label>
            <label class="field">
              Context, as JSON
              <textarea
                rows={3}
                placeholder="Default: the session’s own"
                {...bind("context")}
              />
            </label>
          </div>
        </details>
        <Failure of={action} />
        <div class="actions">
          <button
            type="submit"
            class="button primary"
            aria-disabled={action.isBusy}
          >
            Try it
          </button>
          <span class="hint">Nothing runs, and nothing is recorded.</span>
        </div>
      </form>
      {/* An answer never outlives the call or the policy that it was about. */}
      <div aria-live="polite">
        {answer?.draft === draft && answer.policy === policy && (
          <Answer {...answer.explanation} />
        )}
      </div>
    </>
  );
}

function Suggestions({ id, names }: { id: string; names: string[] }) {
  return (
    <datalist id={id}>
      {names.map((name) => (
        <option key={name} value={name} />
      ))}
    </datalist>
  );
}

function Answer({ decision, code, reason, rules }: Explanation) {
  const [title, tone] = DECISIONS[decision];
  return (
    <section class="card" aria-label="Answer">
      <div class={`verdict ${tone}`}>
        <ToneIcon tone={tone} />
        <div>
          <h2>{title}</h2>
          {code && (
            <p>
              <Reason code={code} reason={reason} /> <Code of={code} />
            </p>
          )}
        </div>
      </div>
      {rules.length > 0 && (
        <ul class="marked padded" aria-label="Rules">
          {rules.map(({ id, outcome, detail }) => (
            <li key={id}>
              <ToneIcon tone={RULE_OUTCOMES[outcome][1]} />
              <p>
                <Link to={ruleLink(id)}>{id}</Link> {RULE_OUTCOMES[outcome][0]}
                {detail && <Text of={`: ${detail}`} />}
              </p>
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}
