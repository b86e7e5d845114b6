/**
 * The gateways behind /mcp. Each user has servers of their own, because a server keeps state between calls, and
 * over stdio does not say which call a log or a question belongs to.
 */

import type { Client, Gate } from "../../lib/index.js";
import { Gateway } from "./gateway.js";
import type { Backend } from "./host.js";
import { ownProfile, type Profile } from "./peer.js";
import type { Lock } from "./pins.js";
import type { McpSettings } from "./settings.js";
import type { User } from "./users.js";
import { asRecord } from "./wire.js";

/** Servers that nobody has used or watched for this long are ended. */
const IDLE_MS = 30 * 60_000;

/**
 * Returns what the host can answer, in few enough forms that no user can start
 * servers without end. Roots are left out: they name folders on the host's
 * machine, and the filesystem server would take them in place of its configured
 * ones.
 */
function sharedCapabilities({
  capabilities,
}: Profile): Record<string, unknown> {
  const reduced = (declared: unknown, parts: string[]) =>
    declared
      ? Object.fromEntries(
          parts
            .filter((part) => asRecord(declared)[part])
            .map((part) => [part, {}]),
        )
      : undefined;
  // An elicitation with no mode named means forms.
  const modes = asRecord(capabilities.elicitation).url ? ["form", "url"] : [];
  return {
    sampling: reduced(capabilities.sampling, ["tools"]),
    elicitation: reduced(capabilities.elicitation, modes),
  };
}

export class Pool {
  readonly gate: Gate;
  readonly settings: McpSettings;
  readonly #ownClient: Client;
  readonly #lock: () => Lock | undefined;
  readonly #backends = new Map<string, Backend & { idle: NodeJS.Timeout }>();

  constructor(gate: Gate, settings: McpSettings, lock: () => Lock | undefined) {
    this.#ownClient = gate.client();
    this.gate = gate;
    this.settings = settings;
    this.#lock = lock;
  }

  backendFor({ id, email, sessionId }: User, declared: Profile): Backend {
    const capabilities = sharedCapabilities(declared);
    const key = JSON.stringify([id, capabilities]);
    const known = this.#backends.get(key);
    known?.idle.refresh();
    if (known) return known;
    const gateway = new Gateway({
      settings: this.settings,
      client: this.gate.client({ as: email }),
      recorder: this.#ownClient,
      sessionId: () => sessionId(this.settings.agentName),
      lock: this.#lock,
    });
    const idle = setTimeout(() => {
      if (gateway.isInUse) return void idle.refresh();
      this.#backends.delete(key);
      void gateway.close();
    }, IDLE_MS).unref();
    const backend = { gateway, profile: ownProfile(capabilities), idle };
    this.#backends.set(key, backend);
    return backend;
  }

  /** Lets the calls under way finish until `deadline` resolves, and then ends the servers. */
  async close(deadline: Promise<unknown>): Promise<void> {
    const closing = [...this.#backends.values()].map(
      async ({ gateway, idle }) => {
        clearTimeout(idle);
        gateway.endWatches();
        gateway.conversations.giveUpAll();
        await Promise.race([gateway.idle(), deadline]);
        await gateway.abandon("governed-tools was stopped");
        await gateway.close();
      },
    );
    await Promise.all(closing);
  }
}
