import { createGate, governedTool } from "governed-tools";
import { inputOf, policyOf } from "./workload.mjs";

const INPUT = inputOf(200);
const tool = ({ invoice }) => ({ invoice, matched: true });

/** In the peers' shape: each call is a whole check, run and record. */
export async function createPeer(options = {}) {
  const client = createGate({ policy: policyOf(), ...options }).client();
  const { session } = await client.proxy.openSession({ label: "bench" });
  const tools = {};
  return (role, skill) => {
    tools[role] ??= {};
    tools[role][skill] ??= governedTool(client, session.id, role, skill, tool);
    return tools[role][skill](INPUT).then(
      (output) => output.matched,
      () => false,
    );
  };
}
