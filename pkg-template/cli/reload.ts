/** What `serve` does on SIGHUP. */

import type { Gate } from "../lib/index.js";
import type { Config } from "./config.js";
import { describe } from "./failure.js";
import { reloadGate } from "./open-gate.js";
import { warn } from "./terminal.js";

/** Runs one reload at a time. The signals that arrive during one, or before `begin`, lead to one more. */
export class Reloads {
  #reload: (() => Promise<void>) | undefined;
  #isWanted = false;
  #running: Promise<void> | undefined;

  /** Listens from the first moment, since an unheard SIGHUP ends the process. */
  constructor() {
    process.on("SIGHUP", () => {
      this.#isWanted = true;
      this.#runIfWanted();
    });
  }

  begin(reload: () => Promise<void>): void {
    this.#reload = reload;
    this.#runIfWanted();
  }

  /** Waits for the reload under way. Later signals do nothing. */
  async end(): Promise<void> {
    this.#reload = undefined;
    await this.#running;
  }

  #runIfWanted(): void {
    if (!this.#isWanted || !this.#reload || this.#running) return;
    this.#isWanted = false;
    this.#running = this.#reload()
      .then(
        () => warn("Reloaded the config."),
        (error) =>
          warn(
            `error: ${describe(error)}`,
            "The config was not reloaded; the old one stays in force.",
          ),
      )
      .finally(() => {
        this.#running = undefined;
        this.#runIfWanted();
      });
  }
}

/** The settings that hold for the life of the process. */
const fixedSettings = ({ database, serve, gate }: Config) => ({
  database,
  "serve.host": serve.host,
  "serve.port": serve.port,
  memoryLimit: gate.memoryLimit?.value,
});

/** The config of each gate's last reload. */
const reloaded = new WeakMap<Gate, Config>();

/**
 * A gate keeps the policy and the users that its options leave out, so such a reload would take nothing away.
 * Without `payments` the gate denies every payment, as the file says.
 */
function refuseLostSections(last: Config, next: Config): void {
  if (last.gate.policy && !next.gate.policy) {
    const problem =
      'is missing, which would keep every grant; put it back, or write "policy: {}" to revoke them';
    throw next.root.at("policy").mistake(problem);
  }
  if (last.gate.users && !next.gate.users) {
    throw next.root.at("users").mistake("lists nobody; list those who stay");
  }
}

/** `first` is the config that the process started with. If this rejects, the gate keeps its options. */
export async function takeUp(
  gate: Gate,
  first: Config,
  next: Config,
): Promise<void> {
  refuseLostSections(reloaded.get(gate) ?? first, next);
  await reloadGate(gate, next);
  reloaded.set(gate, next);
  const before: Record<string, unknown> = fixedSettings(first);
  for (const [name, value] of Object.entries(fixedSettings(next))) {
    if (value !== before[name])
      warn(`warning: a change to ${name} takes effect at the next start`);
  }
}
