/** The part of Claude Code's settings that runs the hook. */

import { resolve } from "node:path";
import {
  HOOK_EVENTS,
  hostTimeoutSeconds,
} from "../../adapters/claude-hooks.js";
import { packageFile } from "../installation.js";
import type { Setting } from "../settings.js";
import { readHookSettings } from "./settings.js";

const quoted = (word: string) =>
  /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** Every path is absolute, since the agent chooses the folder in which a hook runs. */
export function hostSettings(
  config: Setting,
  url: string | undefined,
  seconds: number | undefined,
): object {
  const needed = hostTimeoutSeconds(readHookSettings(config));
  const timeout = seconds ?? needed;
  const target = [
    "--config",
    resolve(config.file),
    ...(url === undefined ? [] : ["--url", url]),
  ];
  const words = [
    process.execPath,
    packageFile("cli.js"),
    "hook",
    ...target,
    "--timeout",
    String(timeout),
  ];
  // `|| exit 2` covers a crash and a missing file on a host that does not know `onFailure`.
  const hook = {
    type: "command",
    command: `${words.map(quoted).join(" ")} || exit 2`,
    timeout,
    onFailure: "block",
  };
  return {
    hooks: Object.fromEntries(
      HOOK_EVENTS.map((event) => [event, [{ hooks: [hook] }]]),
    ),
  };
}
