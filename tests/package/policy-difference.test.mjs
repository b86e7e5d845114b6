// What `policy apply --dry-run` says of a change.
import assert from "node:assert/strict";
import { test } from "node:test";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";

test("a dry run shows each setting before and after", async (t) => {
  const policyWith = (max, minApprovals, role) => ({
    skills: { "pay@1": { approval: { minApprovals } } },
    roles: { clerk: { grants: ["pay@1"] }, chief: {} },
    agents: { bot: { role } },
    values: { max },
    rules: [{ id: "big", when: `args.amount > ${max}`, effect: "deny" }],
  });
  const space = gateWorkspace(t, { policy: policyWith(100, 2, "clerk") });
  const { url } = await space.serve();
  space.write("next.json", policyWith(100_000, 1, "chief"));
  const args = ["policy", "apply", "next.json", "--url", url, "--dry-run"];
  const { stdout } = exits(0, await space.run(args, withKey(KEYS.admin)));
  for (const difference of [
    /rule of pay@1\n {2}- .*"minApprovals":2.*\n {2}\+ .*"minApprovals":1/,
    /to role chief\n {2}- "clerk"\n {2}\+ "chief"/,
    /change rule big\n {2}- .*> 100".*\n {2}\+ .*> 100000"/,
    /change value max\n {2}- 100\n {2}\+ 100000\n/,
  ])
    assert.match(stdout, difference);
});
