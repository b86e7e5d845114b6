import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import { root } from "../../../scripts/paths.mjs";
import { promtool } from "../../../scripts/tools.mjs";
import {
  checksBy,
  gateWorkspace,
  KEYS,
  workspace,
} from "../../support/command.mjs";
import { officePayments, paymentOf } from "../../support/gate.mjs";
import { receiver } from "../../support/receiver.mjs";

function check(args, input) {
  const { status, stdout, stderr, error } = spawnSync(
    promtool(),
    ["check", ...args],
    {
      input,
      encoding: "utf8",
    },
  );
  assert.ifError(error);
  return { status, output: stdout + stderr };
}

test("promtool accepts what serve gives, when it is new and after odd names", async (t) => {
  const payments = officePayments({
    rules: [{ id: 'odd "\\\n é', effect: "allow", when: "true" }],
  });
  const space = gateWorkspace(t, {
    payments,
    notify: [{ urlEnv: "HOOK_URL" }],
  });
  const server = await space.serve([], {
    env: { HOOK_URL: (await receiver(t)).url },
  });
  const admin = server.client(KEYS.admin);
  assert.deepEqual(check(["metrics"], await admin.metrics()), {
    status: 0,
    output: "",
  });

  const call = await checksBy(server.client(KEYS.agent));
  for (const skill of ["read@1", "pay@1", "delete@1"]) await call(skill);
  await (await checksBy(admin, '"}\n# TYPE'))("read@1");
  await new SBO3LClient({
    endpoint: server.url,
    auth: { kind: "bearer", token: KEYS.admin },
  }).submit(paymentOf("1"));
  const text = await admin.metrics();
  assert.match(
    text,
    /kind="payment",outcome="allowed",code="",rule="odd ___ é"} 1\n/,
  );
  assert.deepEqual(check(["metrics"], text), { status: 0, output: "" });
  assert.notEqual(check(["metrics"], text.replace("___", '"')).status, 0);

  const page = readFileSync(join(root, "docs/monitoring.md"), "utf8");
  for (const [, name] of text.matchAll(/^# TYPE governed_tools_(\S+)/gm))
    assert.ok(page.includes(`\`${name}\``), name);
  for (const [name] of page.matchAll(/governed_tools_\w+/g))
    assert.ok(text.includes(name), name);
});

test("promtool accepts the scrape config and the alerts in docs/monitoring.md", (t) => {
  const page = readFileSync(join(root, "docs/monitoring.md"), "utf8");
  const blocks = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(
    ([, block]) => block,
  );
  const [config, rules] = ["scrape_configs:", "groups:"].map((key) =>
    blocks.find((block) => block.includes(key)),
  );
  const { path } = workspace(t, {
    "prometheus.yml": config,
    "alerts.yml": rules,
    "auditor.key": "key",
  });
  for (const args of [
    ["config", path("prometheus.yml")],
    ["rules", path("alerts.yml")],
  ]) {
    const { status, output } = check(args);
    assert.equal(status, 0, output);
  }
});
