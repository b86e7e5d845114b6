/** Reads a file that may be a config, a tool policy or a payment policy. */

import { CONFIG_KEYS, type Config, type GateSettings, loadConfig, readConfig } from "./config.js";
import { readSettings, type Setting } from "./settings.js";

// Both have `agents`.
const TOOL_POLICY_KEYS = ["skills", "roles", "conflicts"];
const PAYMENT_POLICY_KEYS = ["version", "policy_id", "default_decision", "rules", "budgets"];

interface Contents {
  gate: GateSettings;
  /** The whole file, if it is a config. */
  config?: Setting;
}

const contentsOf = ({ gate, root }: Config): Contents => ({ gate, config: root });

/** With no file, the config. The kind with the most keys wins, so that one stray key is reported as such. */
export function readAnyKind(file: string | undefined, configFlag: string | undefined): Contents {
  if (file === undefined) return contentsOf(loadConfig(configFlag));
  const root = readSettings(file);
  const found = (keys: readonly string[]) => keys.filter((key) => root.at(key).given).length;
  const most = Math.max(...[TOOL_POLICY_KEYS, PAYMENT_POLICY_KEYS, CONFIG_KEYS].map(found));
  if (found(TOOL_POLICY_KEYS) === most) return { gate: { policy: root } };
  return found(CONFIG_KEYS) === most ? contentsOf(readConfig(root)) : { gate: { payments: root } };
}
