// The search for a call's symbolic links is bounded, and no path gets past a limit or a rule by wearing it out.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { test } from "node:test";
import { createGate, governedTool } from "governed-tools";
import { workspace } from "../support/command.mjs";
import { linkedProject } from "../support/linked-project.mjs";

async function open(t) {
  const { project, outside } = linkedProject(workspace(t).path("."));
  const limits = {
    skills: { "scoped@1": { pathScope: { field: "path", prefix: project } } },
  };
  const policy = {
    skills: { "scoped@1": {}, "ruled@1": {}, "free@1": {} },
    roles: { coder: { grants: ["scoped@1", "ruled@1", "free@1"], limits } },
    agents: { bot: { role: "coder" } },
    values: { outside },
    rules: [
      {
        id: "out",
        skills: ["ruled"],
        when: "path(args.path).within(values.outside)",
        effect: "deny",
      },
    ],
  };
  const client = createGate({ policy }).client();
  const { session } = await client.proxy.openSession({ label: "work" });
  const outcome = (skill, input) =>
    governedTool(
      client,
      session.id,
      "bot",
      `${skill}@1`,
      () => "ran",
    )(input).catch(({ code }) => code);
  const outcomes = (input) =>
    Promise.all(
      ["scoped", "ruled", "free"].map((skill) => outcome(skill, input)),
    );
  return { project, outcomes };
}

const numbered = (start, length) =>
  Array.from({ length }, (_, index) => `${start}${index}`);
const [ALL_RUN, GIVEN_UP] = [
  ["ran", "ran", "ran"],
  ["limit_path", "rule_unreadable", "ran"],
];

test("past 20,000 places a call's paths are in no folder, and a call whose paths nothing reads runs", async (t) => {
  const { project, outcomes } = await open(t);
  const path = `${project}/src/main.js`;
  assert.deepEqual(
    await outcomes({ others: numbered("/none", 19_900), path }),
    ALL_RUN,
  );
  assert.deepEqual(
    await outcomes({ others: numbered("/none", 20_000), path }),
    GIVEN_UP,
  );
  assert.deepEqual(
    await outcomes({ others: numbered("/none/", 50_000), path }),
    ALL_RUN,
  );
});

test("a long link that many paths pass through ends the search too", async (t) => {
  const { project, outcomes } = await open(t);
  symlinkSync(`${"x/../".repeat(190)}maze`, `${project}/maze`);
  const others = numbered(`${project}/maze/`, 200);
  assert.deepEqual(
    await outcomes({ others, path: `${project}/src/main.js` }),
    GIVEN_UP,
  );
});
