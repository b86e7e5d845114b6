// A high-risk call waits until a second person approves these very arguments, and then runs once.
import { ApiError, governedTool } from "governed-tools";
import { heading, print } from "./print.mjs";

const REQUESTER = "treasurer@example.com";
const APPROVER = "controller@example.com";

export const approvalUsers = [
  { email: REQUESTER, approver: true, caller: true },
  { email: APPROVER, approver: true },
];

export const approvalPolicy = {
  skills: {
    "recall-wire@1": { riskTier: "high", approval: { minApprovals: 1 } },
  },
  roles: { treasury: { grants: ["recall-wire@1"] } },
  agents: { "treasury-bot": { role: "treasury" } },
};

async function approve(gate, email, approvalId) {
  try {
    await gate.client({ as: email }).approvals.decide(approvalId, "approved");
    print(`accepted the approval of ${email}`);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    print(`refused  the approval of ${email}: ${JSON.parse(error.body).error}`);
  }
}

export async function showApproval(gate) {
  heading("A high-risk call that waits for a person");
  const client = gate.client({ as: REQUESTER });
  const { session } = await client.proxy.openSession({
    label: "Recall an unexplained wire",
  });
  const recalled = [];
  let onRequest;
  const requested = new Promise((resolve) => {
    onRequest = resolve;
  });
  const recallWire = governedTool(
    client,
    session.id,
    "treasury-bot",
    "recall-wire@1",
    (wire) => recalled.push(wire),
    {
      approval: { waitMs: 60_000, onRequest },
    },
  );

  const call = recallWire({ reference: "WIRE-7781", amount: 4800 });
  await Promise.race([requested, call]);
  const [pending] = (await gate.client({ as: APPROVER }).approvals.list())
    .approvals;
  print(
    `waiting  ${pending.step_key} ${JSON.stringify(pending.input)}, requested by ${pending.requested_by}`,
  );
  print(`Runs of the tool so far: ${recalled.length}`);
  await approve(gate, REQUESTER, pending.id);
  await approve(gate, APPROVER, pending.id);
  await call;
  print(`Runs of the tool now: ${recalled.length}`);
  await client.proxy.closeSession(session.id);
}
