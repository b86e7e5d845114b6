/** Implements `governed-tools hook --take-over`. */

import { readConfig } from "../config.js";
import { UsageError } from "../failure.js";
import { openConfiguredGate } from "../open-gate.js";
import type { Setting } from "../settings.js";

/** Applies what a check would apply of the config, though the database may be another config's. */
export async function takeOver(
  root: Setting,
  url: string | undefined,
): Promise<void> {
  if (url !== undefined)
    throw new UsageError(
      "--take-over is for a config's database, and cannot go with a URL",
    );
  const config = readConfig(root, ["users", "policy"]);
  const { close } = await openConfiguredGate(
    { ...config, shortLived: true },
    { "take-over": true },
  );
  await close();
}
