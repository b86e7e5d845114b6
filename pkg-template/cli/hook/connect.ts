/** How the hook reaches its gate. */

import type { HostCall } from "../../adapters/claude-hooks.js";
import { type Client, createClient } from "../../lib/index.js";
import { type Config, readConfig } from "../config.js";
import { apiKey, IN_PROCESS_URL } from "../connect.js";
import { fromEnvironment, Variable } from "../environment.js";
import {
  type Keeping,
  keepingForDatabase,
  keepingForUrl,
} from "../kept/place.js";
import { openConfiguredGate, signingKeyOf } from "../open-gate.js";
import type { Setting } from "../settings.js";
import { inProcess, overHttp } from "./fetch.js";

/**
 * A record needs no policy. The hook neither pays nor notifies, so the secrets for those stay out of the
 * environment that it shares with the agent's commands.
 */
const FOR_A_RECORD = ["users"] as const;
const FOR_A_CHECK = ["users", "policy", "keep", "deniedInput"] as const;

type Use = (client: Client) => Promise<void>;

/** A gate that has not been reached yet. */
export interface HookTarget {
  keeping: Keeping | undefined;
  /** Keys what a note holds of a call's arguments. No store or note has it. */
  secret: string;
  withClient(use: Use): Promise<void>;
}

export function hookTarget(
  root: Setting,
  url: string | undefined,
  agent: string,
  { event }: HostCall,
): HookTarget {
  if (url !== undefined) {
    const client = createClient({
      baseUrl: url,
      apiKey: apiKey(),
      fetch: overHttp,
    });
    return {
      keeping: keepingForUrl(root, url, agent),
      secret: apiKey(),
      withClient: (use) => use(client),
    };
  }
  // A record applies nothing of the config, so it is never refused for the config's sake.
  const config =
    event === "PreToolUse"
      ? readConfig(root, FOR_A_CHECK)
      : { ...readConfig(root, FOR_A_RECORD), visitor: true };
  return {
    keeping: keepingForDatabase(config, agent),
    secret: signingKeyIfReadable(config),
    withClient: (use) => withDatabase(config, use),
  };
}

/** Without its key no gate opens, so no note is written. A record is still kept. */
function signingKeyIfReadable(config: Config): string {
  try {
    return signingKeyOf(config)?.pem ?? "";
  } catch {
    return "";
  }
}

async function withDatabase(config: Config, use: Use): Promise<void> {
  const { gate, close } = await openConfiguredGate(
    { ...config, shortLived: true },
    {},
  );
  try {
    if (fromEnvironment(Variable.ApiKey) === undefined)
      return await use(gate.client());
    await use(
      createClient({
        baseUrl: IN_PROCESS_URL,
        apiKey: apiKey(),
        fetch: inProcess(gate),
      }),
    );
  } finally {
    await close();
  }
}
