/** How a command reaches a gate or a server: by URL, or through the config's database. */

import { type Client, createClient } from "../lib/index.js";
import { CONFIG_HELP, configOption, findConfig, loadConfig } from "./config.js";
import { fromEnvironment, Variable } from "./environment.js";
import { UsageError } from "./failure.js";
import { visitGate } from "./open-gate.js";
import { warn } from "./terminal.js";

export const targetOptions = {
  url: { type: "string" },
  ...configOption,
} as const;
export const TARGET_HELP = `  --url URL          a running gate or server; default: $${Variable.Url}, else the config's database
${CONFIG_HELP}`;

/**
 * This host is never looked up, because a gate in this process is reached
 * through its `fetch`.
 */
export const IN_PROCESS_URL = "http://gate.invalid";

interface Target {
  url?: string | undefined;
  config?: string | undefined;
}

export function apiKey(): string {
  const key = fromEnvironment(Variable.ApiKey);
  if (key === undefined)
    throw new UsageError(`set ${Variable.ApiKey} to your key`);
  // The key is checked here because fetch would quote it in its error.
  if (!/^[ -~]+$/.test(key))
    throw new UsageError(`${Variable.ApiKey} must be one line of ASCII`);
  return key;
}

/**
 * Returns the URL without a final slash. An error never quotes the URL, which
 * may hold a password.
 */
function checkedUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (
    !url ||
    !/^https?:$/.test(url.protocol) ||
    url.username ||
    url.password ||
    url.search ||
    url.hash
  ) {
    throw new UsageError(
      "the URL must be like http://127.0.0.1:8740, with no user, password or query",
    );
  }
  return `${url.origin}${url.pathname}`.replace(/\/+$/, "");
}

/**
 * Returns `--url`, or else the environment's URL unless `--config` was given.
 */
export function remoteUrl({ url, config }: Target): string | undefined {
  const text =
    url ?? (config === undefined ? fromEnvironment(Variable.Url) : undefined);
  return text === undefined ? undefined : checkedUrl(text);
}

/**
 * Returns a client for a gate or a MakerChecker server, with the key from the
 * environment. `url` is from `remoteUrl`.
 */
export function remoteClient(url: string): Client {
  return createClient({ baseUrl: url, apiKey: apiKey() });
}

export function localConfig(target: Target) {
  if (findConfig(target.config) === undefined) {
    throw new UsageError(
      "give --url URL for a running gate, or --config FILE for a gate's database",
    );
  }
  return loadConfig(target.config);
}

/**
 * Runs `use` with a client for a URL or for the config's database. Either way
 * the key in the environment says who is acting.
 */
export async function withClient<Result>(
  target: Target,
  use: (client: Client) => Promise<Result>,
  { namesDatabase = false } = {},
): Promise<Result> {
  const url = remoteUrl(target);
  if (url !== undefined) return use(remoteClient(url));
  const config = localConfig(target);
  const key = apiKey();
  const { gate, close } = await visitGate(config);
  try {
    if (namesDatabase) warn(`Using the database ${config.database}.`);
    return await use(
      createClient({ baseUrl: IN_PROCESS_URL, apiKey: key, fetch: gate.fetch }),
    );
  } finally {
    await close();
  }
}

/**
 * Use this for a command that people count on to stop something. It names the
 * database, since a shell that lacks the service's environment opens the
 * config's file, where the change succeeds and binds no running gate.
 */
export const withNamedGate: typeof withClient = (target, use) =>
  withClient(target, use, { namesDatabase: true });

/**
 * Works like `withNamedGate`. A database with no users, such as a hook's, has
 * no administrator's key, so there the signing key is enough.
 */
export const withOperator: typeof withClient = async (target, use) => {
  const hasKey = fromEnvironment(Variable.ApiKey) !== undefined;
  if (hasKey || remoteUrl(target) !== undefined)
    return withNamedGate(target, use);
  const config = localConfig(target);
  const { gate, close } = await visitGate(config);
  try {
    const client = gate.client();
    if ((await client.users.list()).users.length > 0)
      throw new UsageError(`set ${Variable.ApiKey} to your key`);
    warn(`Using the database ${config.database}.`);
    return await use(client);
  } finally {
    await close();
  }
};
