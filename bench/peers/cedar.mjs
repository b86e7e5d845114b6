import cedar from "@cedar-policy/cedar-wasm/nodejs";
import { grantsOf, ROLES } from "../workload.mjs";

/** One policy for each role, parsed once. */
export function createPeer() {
  const actions = (role) => grantsOf(role).map((skill) => `Action::"${skill}"`);
  const policies = ROLES.map(
    (role) =>
      `permit(principal == Agent::"${role}", action in [${actions(role)}], resource);`,
  );
  cedar.preparsePolicySet("grants", { staticPolicies: policies.join("\n") });
  return (role, skill) =>
    cedar.statefulIsAuthorized({
      principal: { type: "Agent", id: role },
      action: { type: "Action", id: skill },
      resource: { type: "Tool", id: "any" },
      context: {},
      entities: [],
      preparsedPolicySetId: "grants",
    }).response.decision === "allow";
}
