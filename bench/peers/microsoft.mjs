import { AgentMeshClient } from "@microsoft/agent-governance-sdk";
import { grantsOf, ROLES } from "../workload.mjs";

/** A client for each role, holding only that role's rules, which is its fastest form. */
export function createPeer() {
  const rulesOf = (role) =>
    grantsOf(role).map((action) => ({ action, effect: "allow" }));
  const clients = new Map(
    ROLES.map((role) => [
      role,
      AgentMeshClient.create(role, { policyRules: rulesOf(role) }),
    ]),
  );
  return async (role, skill) =>
    (await clients.get(role).executeWithGovernance(skill)).decision === "allow";
}
