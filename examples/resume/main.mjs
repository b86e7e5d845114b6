// An approval with no process waiting for it. Run it with `node examples/resume/main.mjs`, after `npm run build`.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { createClient } from "governed-tools";
import { serve } from "../console-demo/serve.mjs";

const [BOT, LEAD] = ["bot@example.com", "lead@example.com"];
const gate = await serve({
  policy: {
    skills: { "refund@1": { riskTier: "high", approval: {} } },
    roles: { support: { grants: ["refund@1"] } },
    agents: { "support-bot": { role: "support" } },
  },
  users: [
    { email: BOT, agents: ["support-bot"] },
    { email: LEAD, approver: true },
  ],
});

/** Runs the agent in a process of its own, to its end. */
async function runAgent(...args) {
  const agent = fileURLToPath(new URL("agent.mjs", import.meta.url));
  const env = { GOVERNED_TOOLS_URL: gate.url, GOVERNED_TOOLS_API_KEY: gate.keys[BOT] };
  return (await promisify(execFile)(process.execPath, [agent, ...args], { env })).stdout.trim();
}

try {
  console.log(`The agent asks, and exits: ${await runAgent("ask", "4711")}`);

  const lead = createClient({ baseUrl: gate.url, apiKey: gate.keys[LEAD] });
  const [{ id, input }] = (await lead.approvals.list()).approvals;
  await lead.approvals.decide(id, "approved");
  console.log(`A person approves ${JSON.stringify(input)}`);

  console.log(`A new process resumes: ${await runAgent("resume", "4711", id)}`);
  console.log(`So does another: ${await runAgent("resume", "4711", id)}`);
} finally {
  await gate.stop();
}
