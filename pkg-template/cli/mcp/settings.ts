/** The `mcp` section of the config file. */

import { dirname, resolve } from "node:path";
import { readMcpSection } from "../../lib/internal.js";
import { notifyVariables } from "../notify.js";
import type { Setting } from "../settings.js";
import { tracing } from "../trace.js";
import type { Program } from "./child.js";
import type { Address } from "./remote.js";

export interface ServerSettings {
  /** Its key under `servers`; for the server of `-- COMMAND`, `COMMAND_SERVER`. */
  name: string;
  target: Program | Address;
  prefix: string;
  /** Each tool's skill reference, by the server's own name for the tool. */
  skillRefs: Record<string, string>;
}

export interface McpSettings {
  agentName: string;
  approvalWaitMs: number;
  servers: ServerSettings[];
  lockFile: string;
}

export const COMMAND_SERVER = "--";

export function commandServer(
  command: string[],
  skillRefs: Record<string, string> = {},
  withheld: string[] = [],
): ServerSettings {
  return { name: COMMAND_SERVER, target: { command, withheld }, prefix: "", skillRefs };
}

/** It never holds a program's arguments or a URL, since either may hold a secret. */
export function labelOf({ name, target }: ServerSettings): string {
  return `the MCP server "${name === COMMAND_SERVER && "command" in target ? target.command[0] : name}"`;
}

export const hasServers = (config: Setting): boolean => config.at("mcp", "servers").given;

function urlIn(setting: Setting): string {
  const text = String(setting.value);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url.href;
  throw setting.mistake("must be an http or https URL with no user or password");
}

function tokenNamedBy(setting: Setting): string | undefined {
  if (!setting.given) return undefined;
  const token = process.env[String(setting.value)]?.trim() ?? "";
  // The name is not repeated, since it may be the token itself, written in the wrong place.
  if (!/^[ -~]+$/.test(token))
    throw setting.mistake("must name an environment variable that holds one line of ASCII");
  return token;
}

/** With a `program`, that is the one server. Without, they are those under `servers`. */
export function readMcpSettings(config: Setting, program: string[] = []): McpSettings {
  const mcp = config.at("mcp");
  const { agent, tools, servers, approvalWaitMs } = tracing(config, () => readMcpSection(mcp.value)).settings;
  const common = {
    agentName: agent,
    approvalWaitMs,
    lockFile: `${config.file.replace(/\.\w+$/, "")}.lock.json`,
  };
  if (program.length > 0) {
    if (!mcp.at("tools").given)
      throw mcp.at("tools").mistake("is required with a COMMAND; leave that out to use mcp.servers");
    return { ...common, servers: [commandServer(program, tools, notifyVariables(config.at("notify")))] };
  }
  if (!hasServers(config)) throw mcp.at("servers").mistake("is required, unless a COMMAND follows --");
  const configured = Object.entries(servers).map(
    ([name, { command, env, prefix = "", tools }]): ServerSettings => {
      const server = mcp.at("servers", name);
      const target = command
        ? { command, env: env ?? [], cwd: resolve(dirname(config.file)) }
        : { url: urlIn(server.at("url")), token: tokenNamedBy(server.at("tokenEnv")) };
      return { name, target, prefix, skillRefs: tools };
    },
  );
  return { ...common, servers: configured };
}

/** Throws the section's first mistake, or gives the names in it that the policy lacks. It needs no secret. */
export function checkMcpSettings(config: Setting, policy: Setting | undefined): string[] {
  const mcp = config.at("mcp");
  const { settings, undeclared } = tracing(config, () => readMcpSection(mcp.value, policy?.value));
  for (const [name, { command }] of Object.entries(settings.servers))
    if (!command) urlIn(mcp.at("servers", name, "url"));
  return undeclared.map(({ path, problem }) => mcp.at(...path).mistake(problem).message);
}
