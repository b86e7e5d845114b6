/** Puts the gateway at /mcp of `serve`, if the config has `mcp.servers`, and keeps it in step with reloads. */

import { sameJson } from "../../adapters/shared.js";
import type { Gate } from "../../lib/index.js";
import type { Config } from "../config.js";
import { type Handler, MCP_PATH } from "../http/handler.js";
import { Endpoint } from "./endpoint.js";
import { followLock } from "./pins.js";
import { Pool } from "./pool.js";
import { hasServers, readMcpSettings } from "./settings.js";

/** How long the calls under way may take once `serve` is told to stop. */
const GRACE_MS = 10_000;

export class McpMount {
  #endpoint: Endpoint | undefined;
  /** The pools that a reload has replaced, until their last calls have ended. */
  readonly #closing = new Set<Promise<void>>();
  #endGrace = () => {};
  readonly #graceOver = new Promise<void>((resolve) => {
    this.#endGrace = resolve;
  });

  before(next: Handler): Handler {
    return (incoming) =>
      incoming.path === MCP_PATH && this.#endpoint
        ? this.#endpoint.handle(incoming)
        : next(incoming);
  }

  /**
   * Throws the config's mistakes, and changes nothing. Returns a function that
   * applies the config, to be called once the gate has accepted it.
   */
  prepare({ root, serve }: Config): (gate: Gate) => void {
    if (!hasServers(root)) return () => this.#unmount();
    const settings = readMcpSettings(root);
    const lock = followLock(settings.lockFile);
    return (gate) => {
      const old = this.#endpoint?.pool;
      const pool =
        old?.gate === gate && sameJson(old.settings, settings)
          ? old
          : new Pool(gate, settings, lock);
      if (old && old !== pool) this.#retire(old);
      this.#endpoint ??= new Endpoint(pool);
      this.#endpoint.pool = pool;
      this.#endpoint.allowedOrigins = serve.allowedOrigins;
    };
  }

  /** Resolves once every call has its record, and every server has ended. */
  async close(): Promise<void> {
    this.#unmount();
    const grace = setTimeout(this.#endGrace, GRACE_MS);
    await Promise.all(this.#closing).finally(() => clearTimeout(grace));
  }

  #unmount(): void {
    this.#endpoint?.stop();
    if (this.#endpoint) this.#retire(this.#endpoint.pool);
    this.#endpoint = undefined;
  }

  #retire(pool: Pool): void {
    const closed = pool
      .close(this.#graceOver)
      .finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
  }
}
