/** Reads a file that may be a config, a tool policy or a payment policy. */

import {
  CONFIG_KEYS,
  type Config,
  type GateSettings,
  loadConfig,
  readConfig,
} from "./config.js";
import { UsageError } from "./failure.js";
import { readSettings, type Setting } from "./settings.js";

// Both kinds of policy have `agents`, and both have `rules`.
const TOOL_POLICY_KEYS = ["skills", "roles", "conflicts", "rules", "values"];
const PAYMENT_POLICY_KEYS = [
  "version",
  "policy_id",
  "default_decision",
  "rules",
  "budgets",
];

interface Contents {
  gate: GateSettings;
  /** The whole file, if it is a config. */
  config?: Setting;
}

const contentsOf = ({ gate, root }: Config): Contents => ({
  gate,
  config: root,
});

/**
 * Reads the file, or the config if none is named. The kind with the most keys
 * wins, so that one stray key is reported as such.
 */
export function readAnyKind(
  file: string | undefined,
  configFlag: string | undefined,
): Contents {
  if (file === undefined) return contentsOf(loadConfig(configFlag));
  const root = readSettings(file);
  const found = (keys: readonly string[]) =>
    keys.filter((key) => root.at(key).given).length;
  const most = Math.max(
    ...[TOOL_POLICY_KEYS, PAYMENT_POLICY_KEYS, CONFIG_KEYS].map(found),
  );
  if (found(TOOL_POLICY_KEYS) === most) return { gate: { policy: root } };
  return found(CONFIG_KEYS) === most
    ? contentsOf(readConfig(root))
    : { gate: { payments: root } };
}

/**
 * Reads the tool policy in a file of any kind, or the config's if no file is
 * named.
 */
export function readToolPolicy(
  file: string | undefined,
  configFlag: string | undefined,
): Setting {
  const { policy } = readAnyKind(file, configFlag).gate;
  if (policy) return policy;
  throw new UsageError(
    `${file ?? "the config"} holds no tool policy; a payment policy takes effect when a gate starts`,
  );
}
