// A gate with one agent and one approver, and ways to read what it recorded.
import { createGate } from "governed-tools";

export const SKILLS = {
  lookup: "lookup@1",
  pay: "pay@1",
  erase: "erase@1",
  wire: "wire@1",
};

const policy = {
  skills: {
    "lookup@1": {},
    "pay@1": {},
    "erase@1": {},
    "edit@1": {},
    "wire@1": { riskTier: "high", approval: { minApprovals: 1 } },
  },
  roles: {
    clerk: {
      grants: ["lookup@1", "pay@1", "wire@1", "edit@1"],
      limits: {
        skills: {
          "pay@1": { maxAmountPerInvocation: 100 },
          "edit@1": { pathScope: { field: "path", prefix: "/app" } },
        },
      },
    },
  },
  agents: { bot: { role: "clerk" } },
};

export async function openOffice(t) {
  const gate = createGate({
    policy,
    users: [{ email: "approver@example.com", approver: true }],
  });
  t.after(() => gate.close());
  const client = gate.client();
  const { approvals } = gate.client({ as: "approver@example.com" });
  const { session } = await client.proxy.openSession({ label: t.name });
  const agent = { sessionId: session.id, agentName: "bot" };
  const payloads = async (prefix) => {
    await client.flush();
    const { auditEvents } = await gate.client().proxy.getSession(session.id);
    return auditEvents
      .filter((event) => event.event_type.startsWith(prefix))
      .map((event) => event.payload);
  };
  return {
    client,
    agent,
    skill: (name) => ({ ...agent, skillRef: SKILLS[name] }),
    checked: async () =>
      (await payloads("proxy.check.allowed")).map(({ input }) => input),
    denials: () => payloads("enforcement."),
    records: async () =>
      (await payloads("proxy.result.recorded")).map(({ output, error }) =>
        error ? { error: error.message } : { output },
      ),
    pending: async () => (await approvals.list()).approvals,
    async approve() {
      const [{ id }] = (await approvals.list()).approvals;
      await approvals.decide(id, "approved");
    },
  };
}
