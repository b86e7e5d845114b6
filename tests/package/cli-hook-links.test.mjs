// The coding agent's starter policy, through the hook, in a project that has symbolic links.
import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { exits, workspace } from "../support/command.mjs";
import { before } from "../support/hook.mjs";
import { linkedProject } from "../support/linked-project.mjs";

async function starter(t) {
  const { path, run } = workspace(t);
  const files = linkedProject(path("."));
  const gate = `${files.root}/gate`;
  exits(0, await run(["init", gate, "--coding-agent", files.alias]));
  const send = (tool, input, cwd = files.project) =>
    run(["hook", "--config", `${gate}/governed-tools.yaml`], {
      input: JSON.stringify({ ...before(tool, input), cwd }),
    });
  const ruleOf = async (...call) =>
    /governance denied \(rule_\w+\): (.*)/.exec(
      exits(2, await send(...call)).stderr,
    )?.[1];
  return { ...files, gate, send, ruleOf };
}

test("no link leads to a secret, out of the project, or to the gate's own policy", async (t) => {
  const { project, gate, send, ruleOf } = await starter(t);
  symlinkSync(`${gate}/policy.yaml`, `${project}/rules.yaml`);
  symlinkSync(".git/hooks", `${project}/scripts`);
  const write = (name) => [
    "Write",
    { file_path: `${project}/${name}`, content: "// text" },
  ];
  const leaving = [
    ["Read", { file_path: `${project}/vendor/secret.txt` }],
    ["Read", { file_path: `${project}/notes.txt` }],
    ["Read", { file_path: "vendor/secret.txt" }],
    ["Grep", { pattern: "key" }, `${project}/vendor`],
    write("rules.yaml"),
    write("dangling"),
  ];
  for (const call of leaving)
    assert.match(await ruleOf(...call), /stay inside/, JSON.stringify(call));
  assert.match(
    await ruleOf(...write("scripts/pre-commit")),
    /only through git/,
  );
  exits(0, await send(...write("lib/new.js")));
});

test("a project that the policy names through a link keeps working", async (t) => {
  const { project, alias, gate, send, ruleOf } = await starter(t);
  const policy = `${gate}/policy.yaml`;
  writeFileSync(
    policy,
    readFileSync(policy, "utf8").replaceAll(project, alias),
  );
  exits(0, await send("Read", { file_path: `${alias}/lib/main.js` }));
  exits(
    0,
    await send("Write", { file_path: `${alias}/src/new.js`, content: "" }),
  );
  assert.match(
    await ruleOf("Read", { file_path: `${alias}/vendor/secret.txt` }),
    /stay inside/,
  );
});
