/** Implements `governed-tools mcp pin`. */

import { renameSync, writeFileSync } from "node:fs";
import { sortedJson } from "../../adapters/shared.js";
import { isAsPinned, pinnedKeys, pinOf } from "../../lib/internal.js";
import { defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, loadConfig } from "../config.js";
import { Exit } from "../failure.js";
import { counted, print, warn } from "../terminal.js";
import { type Lock, lockText, pinIn, readLock } from "./pins.js";
import { COMMAND_SERVER, labelOf, readMcpSettings } from "./settings.js";
import { surveyTools } from "./survey.js";
import { asRecord } from "./wire.js";

const HELP = `Usage: governed-tools mcp pin [options] [-- COMMAND...]

Writes each mapped tool's description and schemas to a lock file beside the config, and shows what
differs from the last time. A tool that then changes is hidden, and denied with tool_changed.

  --check            write nothing, and exit with 1 if anything differs
${CONFIG_HELP}`;

function differences(name: string, before: unknown, after: unknown): string[] {
  if (before === after || isAsPinned(before, after)) return [];
  const lines = pinnedKeys().flatMap((key) => {
    const [was, is] = [before, after].map((pin) =>
      sortedJson(asRecord(pin)[key]),
    );
    return was === is
      ? []
      : [was && `  - ${key}: ${was}`, is && `  + ${key}: ${is}`].filter(
          (line) => line !== undefined,
        );
  });
  return [
    `${name}: ${before === undefined ? "new" : after === undefined ? "gone" : "changed"}`,
    ...lines,
  ];
}

export const command = defineCommand({
  help: HELP,
  options: { check: { type: "boolean" }, ...configOption },
  runsProgram: true,
  async run({ flags, program }) {
    const { servers, lockFile } = readMcpSettings(
      loadConfig(flags.config).root,
      program,
    );
    const before = readLock(lockFile) ?? {};
    // One config can serve both forms of the command, and each form leaves the other's pins alone.
    const isKept = (name: string) =>
      (name === COMMAND_SERVER) !== program.length > 0;
    const entries = Object.entries(before).filter(([name]) => isKept(name));
    let [pinned, changed] = [0, 0];
    for (const server of servers) {
      const tools = await surveyTools(server);
      const pins: [string, unknown][] = [];
      for (const name of Object.keys(server.skillRefs)) {
        const tool = tools.get(name);
        const pin = tool && pinOf(String(tool));
        if (pin) pins.push([name, pin]);
        else warn(`warning: ${labelOf(server)} has no tool "${name}"`);
        const lines = differences(
          server.prefix + name,
          pinIn(before, server.name, name),
          pin,
        );
        print(lines);
        changed += Math.sign(lines.length);
      }
      pinned += pins.length;
      entries.push([server.name, Object.fromEntries(pins)]);
    }
    if (flags.check) {
      print(
        changed === 0
          ? "Every tool is as it was pinned."
          : `${lockFile} differs in ${counted(changed, "tool")}.`,
      );
      return changed === 0 ? Exit.Ok : Exit.Failed;
    }
    const after: Lock = Object.fromEntries(entries);
    // A running gateway must never read half a file.
    writeFileSync(`${lockFile}.new`, lockText(after));
    renameSync(`${lockFile}.new`, lockFile);
    print(`Pinned ${counted(pinned, "tool")} in ${lockFile}.`);
    return Exit.Ok;
  },
});
