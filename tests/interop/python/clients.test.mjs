// The official Python clients, as PyPI has them, against `governed-tools serve`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { pythonEnvironment } from "../../../scripts/tools.mjs";
import {
  exits,
  gateWorkspace,
  KEYS,
  workspace,
} from "../../support/command.mjs";
import {
  cappedPolicy,
  keeperHubFor,
  payment,
} from "../../support/payments.mjs";

const python = pythonEnvironment(join(import.meta.dirname, "requirements.txt"));

function runPython(t, script, url) {
  const env = { GATE_URL: url, GATE_KEY: KEYS.agent };
  const running = promisify(execFile)(
    python,
    [join(import.meta.dirname, script)],
    { env },
  );
  t.after(() => running.child.kill());
  return {
    child: running.child,
    report: running.then(({ stdout }) =>
      JSON.parse(stdout.trim().split("\n").at(-1)),
    ),
  };
}

test("makerchecker's governed_tool is allowed, denied, and run once after an approval", async (t) => {
  const server = await gateWorkspace(t).serve();
  const { child, report } = runPython(t, "tool_calls.py", server.url);
  await Promise.race([once(child.stdout, "data"), report]);
  const { approvals } = server.client(KEYS.approver);
  const [waiting] = (await approvals.list()).approvals;
  await approvals.decide(waiting.id, "approved");
  child.stdin.end("\n");

  const { sessionId, audit, ...outcomes } = await report;
  assert.deepEqual(outcomes, {
    health: "ok",
    allowed: { total: 42 },
    denied: "skill_not_granted",
    waiting: "approval_required",
    approved: { total: 42 },
    again: "approval_required",
    ran: [{ invoice: "é-1" }, { amount: 3 }],
  });
  assert.equal(audit.ok, true);
  assert.deepEqual(audit, await server.client(KEYS.admin).audit.verify());
  const { auditEvents } = await server
    .client(KEYS.admin)
    .proxy.getSession(sessionId);
  const records = auditEvents.filter(
    ({ event_type }) => event_type === "proxy.result.recorded",
  );
  assert.deepEqual(
    records.map(({ payload }) => payload.output),
    [{ total: 42 }, { total: 42 }],
  );
});

test("an ag2 agent with sbo3l-autogen-keeperhub gets KeeperHub's execution, and only for an allow", async (t) => {
  const { hub } = await keeperHubFor(t);
  const { serve } = gateWorkspace(t, {
    payments: cappedPolicy("1.00"),
    keeperhub: { webhookUrl: hub.webhookUrl },
  });
  const server = await serve([], {
    env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token },
  });
  const { child, report } = runPython(t, "ag2_payments.py", server.url);
  const first = payment("0.60");
  child.stdin.end(
    JSON.stringify([first, payment("0.60"), payment("5"), first]),
  );

  const [allowed, overBudget, held, replayed] = await report;
  assert.equal(hub.executions.length, 1);
  assert.partialDeepStrictEqual(allowed, {
    decision: "allow",
    kh_execution_ref: `kh-${hub.executions[0].id}`,
  });
  assert.partialDeepStrictEqual(overBudget, {
    decision: "deny",
    deny_code: "policy.budget_exceeded",
    kh_execution_ref: null,
  });
  assert.partialDeepStrictEqual(held, {
    decision: "requires_human",
    kh_execution_ref: null,
  });
  assert.partialDeepStrictEqual(replayed, {
    error: "protocol.nonce_replay",
    status: 409,
  });
});

test("the Python of docs/http.md checks, runs and records a call under the config that init writes", async (t) => {
  const page = readFileSync(
    new URL("../../../docs/http.md", import.meta.url),
    "utf8",
  );
  const [, code] = /^```python\n(.*?)^```$/ms.exec(page);
  const space = workspace(t);
  const [admin, agent] = JSON.parse(
    exits(0, await space.run(["init", "--json"])).stdout,
  ).users;
  const server = await space.serve();
  const env = {
    GOVERNED_TOOLS_URL: server.url,
    GOVERNED_TOOLS_API_KEY: agent.apiKey,
  };
  await promisify(execFile)(python, ["-c", code], { env });
  const [call] = (await server.client(admin.apiKey).gate.calls()).items;
  assert.deepEqual(
    [call.outcome, call.input, call.output],
    ["succeeded", { invoice: "A-17" }, { total: 42 }],
  );
});
