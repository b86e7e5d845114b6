/** The `hook` section of the config file. */

import { type HookSettings, readHookSection } from "../../lib/internal.js";
import type { Setting } from "../settings.js";
import { tracing } from "../trace.js";

export function readHookSettings(config: Setting): HookSettings {
  return tracing(config, () => readHookSection(config.at("hook").value))
    .settings;
}

/**
 * Throws the section's first mistake, or returns the names in it that the
 * policy lacks.
 */
export function checkHookSettings(
  config: Setting,
  policy: Setting | undefined,
): string[] {
  const hook = config.at("hook");
  const { undeclared } = tracing(config, () =>
    readHookSection(hook.value, policy?.value),
  );
  return undeclared.map(
    ({ path, problem }) => hook.at(...path).mistake(problem).message,
  );
}
