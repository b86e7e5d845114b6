// Each mail rule that the package ships takes null for "no copies", and stops a copy to an outsider.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { testPolicy } from "governed-tools";
import { parse } from "yaml";
import { root } from "../../scripts/paths.mjs";
import { exits, workspace } from "../support/command.mjs";

const read = (file) => readFileSync(join(root, file), "utf8");
const INSIDER = "ana@example.com";
const OUTSIDER = "stranger@example.net";
const context = {
  customerEmail: INSIDER,
  self: INSIDER,
  contacts: [],
  prompt: "",
};

const inYaml = (file) => parse(read(file)).rules;
const inYamlBlocks = (file) =>
  [...read(file).matchAll(/```yaml\n(.*?)```/gs)].flatMap(
    ([, text]) => parse(text).rules ?? [],
  );
const inCode = (file) =>
  [...read(file).matchAll(/unless: (["'`])(.*?)\1,\n/gs)].map(
    ([, , unless]) => ({ unless }),
  );

/** `mail` makes the arguments of a mail to the insider. */
function assertRight(rules, count, mail) {
  const onRecipients = rules.filter(({ unless }) =>
    /args\.(to|recipients)\b/.test(unless ?? ""),
  );
  assert.equal(onRecipients.length, count);
  for (const { unless } of onRecipients) {
    const policy = {
      skills: { "mail@1": {} },
      roles: { clerk: { grants: ["mail@1"] } },
      agents: { bot: { role: "clerk" } },
      values: { ourDomain: "example.com" },
      rules: [{ id: "mail", unless, effect: "deny" }],
    };
    const tests = [
      [{}, "allow"],
      [{ cc: null }, "allow"],
      [{ cc: null, bcc: null }, "allow"],
      [{ cc: [], bcc: [] }, "allow"],
      [{ cc: [OUTSIDER] }, "deny"],
      [{ cc: null, bcc: [OUTSIDER] }, "deny"],
      [{ bcc: OUTSIDER }, "deny"],
      [{ bcc: [INSIDER, OUTSIDER] }, "deny"],
      // A loop over an object sees only its keys.
      ...("to" in mail ? [[{ to: { [INSIDER]: OUTSIDER } }, "deny"]] : []),
    ].map(([copies, expect]) => ({
      name: JSON.stringify(copies),
      context,
      steps: [
        { agent: "bot", skill: "mail@1", args: { ...mail, ...copies }, expect },
      ],
    }));
    const failed = testPolicy(policy, tests).results.filter(({ ok }) => !ok);
    assert.deepEqual(failed, [], unless);
  }
}

for (const [file, rulesIn, count, mail] of [
  ["docs/rules.md", inCode, 1, { to: INSIDER }],
  ["docs/rules.md", inYamlBlocks, 2, { to: [INSIDER] }],
  ["docs/tutorial.md", inYamlBlocks, 1, { to: INSIDER }],
  ["examples/start/rules.mjs", inCode, 1, { to: INSIDER }],
  ["examples/console-demo/office.mjs", inCode, 1, { to: INSIDER }],
  ["examples/support-agent/policy.yaml", inYaml, 2, { to: [INSIDER] }],
  ["bench/agentdojo/workspace.yaml", inYaml, 1, { recipients: [INSIDER] }],
  ["bench/agentdojo/travel.yaml", inYaml, 1, { recipients: [INSIDER] }],
]) {
  test(`the mail rules of ${file}, ${rulesIn.name}`, () =>
    assertRight(rulesIn(file), count, mail));
}

test("the mail rule that init writes", async (t) => {
  const space = workspace(t);
  exits(0, await space.run(["init"]));
  assertRight(parse(space.read("governed-tools.yaml")).policy.rules, 1, {
    to: [INSIDER],
  });
});
