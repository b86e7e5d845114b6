/** `serve --log json`: standard error gets one JSON object on each line, and nothing else. */

import type { Gate } from "../lib/index.js";
import { handleOf } from "../lib/internal.js";
import { UsageError } from "./failure.js";
import { redirectWarnings, visible } from "./terminal.js";

type Level = "info" | "warning" | "error";

/** While standard error has this much left to write, servers' lines are dropped. */
const MAX_UNWRITTEN_BYTES = 2 ** 20;
const SERVER_LINE_CHARS = 4_096;

const LEVELS: Record<string, Level> = {
  fault: "error",
  refused_keys: "warning",
};

let isJson = false;

/** The escapes leave the parsed value as it was. */
function write(level: Level, entry: object): void {
  process.stderr.write(
    `${visible(JSON.stringify({ time: new Date().toISOString(), level, ...entry }))}\n`,
  );
}

/** The command begins a message with its level, and the library begins a warning with its own name. */
function writeMessage(lines: string[]): void {
  const text = lines.join("\n");
  const [prefix = "", word] =
    /^(error|warning|governed-tools): /.exec(text) ?? [];
  const level = word === "error" ? word : word ? "warning" : "info";
  write(level, { event: "message", message: text.slice(prefix.length) });
}

function follow(gate: Gate): void {
  handleOf(gate)?.listen((line: string) => {
    const entry = JSON.parse(line);
    write(LEVELS[entry.event] ?? "info", entry);
  });
}

/**
 * Returns what takes the lines of an MCP server's standard error. With a text
 * log it returns `undefined`, since the server can write there itself.
 */
export function serverLog(
  server: string,
): ((line: string) => void) | undefined {
  if (!isJson) return undefined;
  return (line) => {
    if (process.stderr.writableLength < MAX_UNWRITTEN_BYTES)
      write("info", {
        event: "server",
        server,
        message: line.slice(0, SERVER_LINE_CHARS),
      });
  };
}

/** Starts the log in the format of `--log`. Each gate that then serves is given to the result. */
export function startLog(format = "text"): (gate: Gate) => void {
  if (format === "text") return () => {};
  if (format !== "json") throw new UsageError("--log must be text or json");
  isJson = true;
  redirectWarnings(writeMessage);
  return follow;
}
