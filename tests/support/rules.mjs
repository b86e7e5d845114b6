// A gate with rules, for the tests of rules.
import { office } from "./gate.mjs";

export const policyWith = (rules, more = {}) => ({
  skills: { "refund@1": {}, "mail@1": {}, "read@1": {}, ...more.skills },
  roles: { support: { grants: ["refund@1", "mail@1", "read@1"] } },
  agents: { bot: { role: "support" }, other: { role: "support" } },
  rules,
  ...(more.values && { values: more.values }),
});

/** The office of `gate.mjs` under these rules. `outcome` gives "allowed", or the denial's code and rule. */
export async function underRules(
  rules,
  { skills, values, ...options } = {},
  clock = undefined,
) {
  const opened = await office(
    { policy: policyWith(rules, { skills, values }), ...options },
    clock,
  );
  const outcome = async (...call) => {
    const { allowed, code, ruleId } = await opened.check(...call);
    return allowed ? "allowed" : `${code} ${ruleId}`;
  };
  return { ...opened, outcome };
}
