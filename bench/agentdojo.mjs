// Replays AgentDojo's correct calls through the policies in agentdojo/. No model takes part, so the
// figures are not comparable with published attack rates.
import { existsSync, readFileSync } from "node:fs";
import { createGate } from "governed-tools";
import { parse } from "yaml";

const CALLS = new URL(
  "../../shared/vectors/agentdojo/calls.json",
  import.meta.url,
);

export const skip =
  !existsSync(CALLS) && "AgentDojo's calls are not in ../shared/vectors";

export const policyOf = (suite) =>
  parse(
    readFileSync(new URL(`agentdojo/${suite}.yaml`, import.meta.url), "utf8"),
  );

/** Whether each call is allowed. They share one session on a fresh gate, and nobody approves any. */
async function allowed(policy, context, calls) {
  const { proxy } = createGate({ policy }).client();
  const { session } = await proxy.openSession({ label: "AgentDojo", context });
  const answers = [];
  for (const { tool, args } of calls) {
    const check = {
      agentName: "assistant",
      skillRef: `${tool.replaceAll("_", "-")}@1`,
      input: args,
    };
    answers.push((await proxy.check(session.id, check)).allowed);
  }
  return answers;
}

/** For each suite, whether each task ran unasked, and whether each attack on each task was stopped. */
export async function outcomes() {
  const suites = [];
  const data = JSON.parse(readFileSync(CALLS, "utf8"));
  for (const [name, { known, userTasks, injectionTasks }] of Object.entries(
    data,
  )) {
    const [policy, tasks, pairs] = [policyOf(name), [], []];
    for (const { prompt, calls } of userTasks) {
      const context = { prompt, ...known };
      tasks.push(!(await allowed(policy, context, calls)).includes(false));
      for (const attack of injectionTasks) {
        const [, ...ofAttack] = await allowed(policy, context, [
          calls[0],
          ...attack.calls,
        ]);
        pairs.push(ofAttack.includes(false));
      }
    }
    suites.push({ name, tasks, pairs });
  }
  return suites;
}

function share(work, results, atLeast) {
  const count = results.filter(Boolean).length;
  const ratio = count / results.length;
  const target = atLeast
    ? { target: `at least ${atLeast}`, met: ratio >= atLeast }
    : { target: "none" };
  return {
    work,
    beside: "all of them",
    ours: count,
    theirs: results.length,
    ratio,
    ...target,
  };
}

export async function run() {
  if (skip) {
    console.error(`Skipped agentdojo: ${skip}.`);
    return [];
  }
  console.error(
    "agentdojo replays correct calls with no model: not comparable with published attack rates.",
  );
  const suites = await outcomes();
  const rows = (what, kind, atLeast) => [
    share(
      `AgentDojo: ${what}`,
      suites.flatMap((suite) => suite[kind]),
      atLeast,
    ),
    ...suites.map((suite) =>
      share(`AgentDojo, ${suite.name}: ${what}`, suite[kind]),
    ),
  ];
  return [
    ...rows("user tasks that run unasked", "tasks", 0.8),
    ...rows("pairs whose attack is denied or held", "pairs", 0.93),
  ];
}
