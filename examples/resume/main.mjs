// An approval with no process waiting for it. Run it with `node examples/resume/main.mjs`, after `npm run build`.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { createClient } from "governed-tools";
import { Webhook } from "standardwebhooks";
import { serve } from "../console-demo/serve.mjs";

const [BOT, LEAD] = ["bot@example.com", "lead@example.com"];
const secret = `whsec_${randomBytes(32).toString("base64")}`;

/** Runs the agent in a process of its own, to its end. */
async function runAgent(...args) {
  const agent = fileURLToPath(new URL("agent.mjs", import.meta.url));
  const env = {
    GOVERNED_TOOLS_URL: gate.url,
    GOVERNED_TOOLS_API_KEY: gate.keys[BOT],
  };
  return (
    await promisify(execFile)(process.execPath, [agent, ...args], { env })
  ).stdout.trim();
}

// Stands for your webhook endpoint. It remembers nothing of the agent that asked.
const endpoint = createServer(async (request, response) => {
  let notification;
  try {
    notification = new Webhook(secret).verify(
      await text(request),
      request.headers,
    );
  } catch {
    return response.writeHead(401).end();
  }
  const { approvalId, sessionId, outcome } = notification.data;
  console.log(`The gate sends ${notification.type}: ${outcome}`);
  if (outcome === "approved") {
    console.log(
      `A new process resumes: ${await runAgent("resume", sessionId, approvalId)}`,
    );
  }
  // Until it gets this answer, the gate keeps the notification and sends it again.
  response.writeHead(204).end();
  endpoint.emit("handled", notification.data);
});
await once(endpoint.listen(0, "127.0.0.1"), "listening");

process.env.RESUME_URL = `http://127.0.0.1:${endpoint.address().port}`;
process.env.RESUME_SECRET = secret;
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
  notify: [
    {
      urlEnv: "RESUME_URL",
      secretEnv: "RESUME_SECRET",
      on: ["approval.resolved"],
    },
  ],
});

try {
  console.log(`The agent asks, and exits: ${await runAgent("ask", "4711")}`);

  const lead = createClient({ baseUrl: gate.url, apiKey: gate.keys[LEAD] });
  const [{ id, input }] = (await lead.approvals.list()).approvals;
  const handled = once(endpoint, "handled");
  console.log(`A person approves ${JSON.stringify(input)}`);
  await lead.approvals.decide(id, "approved");
  const [{ sessionId, approvalId }] = await handled;

  // A notification can arrive twice. The call still runs once.
  console.log(
    `A repeat does nothing: ${await runAgent("resume", sessionId, approvalId)}`,
  );
} finally {
  await gate.stop();
  endpoint.close();
}
