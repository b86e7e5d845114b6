/** How the hook reaches its gate. */

import { existsSync } from "node:fs";
import type { HostCall } from "../../adapters/claude-hooks.js";
import { type Client, createClient, type Gate } from "../../lib/index.js";
import { type Config, readConfig } from "../config.js";
import { apiKey, IN_PROCESS_URL } from "../connect.js";
import { fromEnvironment, Variable } from "../environment.js";
import { openConfiguredGate } from "../open-gate.js";
import type { Setting } from "../settings.js";
import { inProcess, overHttp } from "./fetch.js";

/**
 * A record needs no policy. The hook neither pays nor notifies, so the secrets for those stay out of the
 * environment that it shares with the agent's commands.
 */
const FOR_A_RECORD = ["users"] as const;
const FOR_A_CHECK = ["users", "policy", "deniedInput"] as const;

/** Applying this config's policy would retire the agents of a gateway that runs with another. */
async function refuseSecondPolicy(config: Config): Promise<void> {
  // Only a gateway makes this folder, and reading it takes node:crypto, which is slow to load.
  if (config.sqliteFile === null || !existsSync(`${config.sqliteFile}-policies`)) return;
  const claim = (await import("../mcp/claim.js")).claimPolicy(config);
  claim?.withdraw();
  if (claim?.conflict) throw claim.conflict;
}

/** PostgreSQL skips a policy that a later one has replaced. Nobody sees a hook's warnings, so this blocks. */
function refuseSkippedPolicy({ warningDetails }: Gate, root: Setting): void {
  const skipped = warningDetails.find(({ isSkipped }) => isSkipped);
  if (skipped) throw root.at("policy").mistake(skipped.problem);
}

export async function withHookClient(
  root: Setting,
  url: string | undefined,
  { event }: HostCall,
  use: (client: Client) => Promise<void>,
): Promise<void> {
  if (url !== undefined) return use(createClient({ baseUrl: url, apiKey: apiKey(), fetch: overHttp }));
  const config = readConfig(root, event === "PreToolUse" ? FOR_A_CHECK : FOR_A_RECORD);
  await refuseSecondPolicy(config);
  const { gate, close } = await openConfiguredGate({ ...config, shortLived: true }, {});
  try {
    refuseSkippedPolicy(gate, root);
    if (fromEnvironment(Variable.ApiKey) === undefined) return await use(gate.client());
    await use(createClient({ baseUrl: IN_PROCESS_URL, apiKey: apiKey(), fetch: inProcess(gate) }));
  } finally {
    await close();
  }
}
