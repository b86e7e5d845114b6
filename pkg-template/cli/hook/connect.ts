/** How the hook reaches its gate. */

import { type Client, createClient } from "../../lib/index.js";
import { readConfig } from "../config.js";
import { apiKey, remoteClient } from "../connect.js";
import { fromEnvironment, Variable } from "../environment.js";
import { openConfiguredGate } from "../open-gate.js";
import type { Setting } from "../settings.js";

export async function withHookClient(
  root: Setting,
  url: string | undefined,
  use: (client: Client) => Promise<void>,
): Promise<void> {
  if (url !== undefined) return use(remoteClient(url));
  const config = readConfig(root);
  // The hook pays nothing, so it needs no payment policy and no webhook key.
  const { payments, paymentApproval, keeperhub, ...forTools } = config.gate;
  const { gate, close } = await openConfiguredGate({ ...config, gate: forTools }, {});
  try {
    const hasKey = fromEnvironment(Variable.ApiKey) !== undefined;
    await use(
      hasKey
        ? createClient({ baseUrl: "http://gate.invalid", apiKey: apiKey(), fetch: gate.fetch })
        : gate.client(),
    );
  } finally {
    await close();
  }
}
