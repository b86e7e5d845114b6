import type {
  KeeperHubExecution,
  KeeperHubLogs,
  KeeperHubOptions,
} from "../../generated/core.js";
import { core } from "../wasm.js";
import type { FetchLike, WaitOptions } from "./client.js";

/** The webhook of the workflow that makes the payments. */
export interface KeeperHubWebhook extends KeeperHubOptions {
  fetch?: FetchLike | undefined;
}

export interface KeeperHubClientOptions {
  /** An organisation key, `kh_...`. */
  apiKey: string;
  baseUrl?: string | undefined;
  fetch?: FetchLike | undefined;
}

/** A reference is a receipt's `kh-<id>`, or the bare id. */
export interface KeeperHubClient {
  executions: {
    get(reference: string, options?: WaitOptions): Promise<KeeperHubExecution>;
    /** Polls until the execution has ended, in success or not. It has no time limit by default. */
    wait(reference: string, options?: WaitOptions): Promise<KeeperHubExecution>;
    logs(reference: string, options?: WaitOptions): Promise<KeeperHubLogs>;
  };
}

/** Follows the workflow runs that payments started. */
export function createKeeperHub(
  options: KeeperHubClientOptions,
): KeeperHubClient {
  const handle = new (core().ExecutionsHandle)(options);
  return {
    executions: {
      get: handle.get.bind(handle),
      wait: handle.wait.bind(handle),
      logs: handle.logs.bind(handle),
    },
  };
}
