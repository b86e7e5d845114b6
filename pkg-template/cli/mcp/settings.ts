/** The `mcp` section of the config file. */

import { dirname, resolve } from "node:path";
import { sameJson } from "../../adapters/shared.js";
import { readMcpSection } from "../../lib/internal.js";
import { notifyVariables } from "../notify.js";
import type { Setting } from "../settings.js";
import { tracing } from "../trace.js";
import type { Program } from "./child.js";
import type { Address } from "./request.js";

type Section = ReturnType<typeof readMcpSection>["settings"];
type Template = Section["templates"][string][number];

export interface ServerSettings {
  /**
   * The server's key under `servers`, or `COMMAND_SERVER` for the server of `--
   * COMMAND`.
   */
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
  return {
    name: COMMAND_SERVER,
    target: { command, environment: { except: withheld } },
    prefix: "",
    skillRefs,
  };
}

export const lockFileOf = (configFile: string): string =>
  `${configFile.replace(/\.\w+$/, "")}.lock.json`;

/**
 * Returns how messages name a server. The label never holds a program's
 * arguments or a URL, since either may hold a secret.
 */
export function labelOf({ name, target }: ServerSettings): string {
  return `the MCP server "${name === COMMAND_SERVER && "command" in target ? target.command[0] : name}"`;
}

export const hasServers = (config: Setting): boolean =>
  config.at("mcp", "servers").given;

function checkedUrl(text: string, setting: Setting): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password)
    return url.href;
  throw setting.mistake(
    "must be an http or https URL with no user or password",
  );
}

function headerValueNamedBy(setting: Setting): string {
  const value = process.env[String(setting.value)]?.trim() ?? "";
  // The name is not repeated, since it may be the secret itself, written in the wrong place.
  if (!/^[ -~]+$/.test(value))
    throw setting.mistake(
      "must name an environment variable that holds one line of ASCII",
    );
  return value;
}

function headersOf(
  server: Setting,
  headersEnv: Record<string, string> = {},
): Record<string, string> {
  const headers = Object.keys(headersEnv).map((name) => [
    name.toLowerCase(),
    headerValueNamedBy(server.at("headersEnv", name)),
  ]);
  const tokenEnv = server.at("tokenEnv");
  if (tokenEnv.given)
    headers.push(["authorization", `Bearer ${headerValueNamedBy(tokenEnv)}`]);
  return Object.fromEntries(headers);
}

function filledIn(template: Template, setting: Setting): string {
  const textOf = (piece: Template[number]) => {
    if (typeof piece === "string") return piece;
    const value =
      (Object.hasOwn(process.env, piece.name) && process.env[piece.name]) ||
      piece.default;
    if (typeof value === "string") return value;
    throw setting.mistake(
      `the variable ${piece.name} is not set; for the text \${, write $\${`,
    );
  };
  return template.map(textOf).join("");
}

const variablesIn = (templates: Template[] = []) =>
  templates
    .flat()
    .flatMap((piece) => (typeof piece === "string" ? [] : piece.name));

/**
 * Returns the variables that the config gives to its receivers, and to any
 * server but the one that `program` starts.
 */
function variablesOfOthers(
  config: Setting,
  { servers, templates }: Section,
  program: string[],
): string[] {
  const [own, ofOthers]: [string[], string[]] = [[], []];
  for (const [
    name,
    { command, env, tokenEnv, headersEnv = {} },
  ] of Object.entries(servers)) {
    const named = [
      env ?? [],
      tokenEnv ?? [],
      Object.values(headersEnv),
      variablesIn(templates[name]),
    ];
    (sameJson(command, program) ? own : ofOthers).push(...named.flat());
  }
  return [
    ...notifyVariables(config.at("notify")),
    ...ofOthers.filter((name) => !own.includes(name)),
  ];
}

/**
 * With a `program`, that is the only server. Otherwise the servers are those
 * under `servers`.
 */
export function readMcpSettings(
  config: Setting,
  program: string[] = [],
): McpSettings {
  const mcp = config.at("mcp");
  const section = tracing(config, () => readMcpSection(mcp.value)).settings;
  const { agent, tools, servers, templates, approvalWaitMs } = section;
  const common = {
    agentName: agent,
    approvalWaitMs,
    lockFile: lockFileOf(config.file),
  };
  if (program.length > 0) {
    if (!mcp.at("tools").given)
      throw mcp
        .at("tools")
        .mistake(
          "is required with a COMMAND; leave that out to use mcp.servers",
        );
    return {
      ...common,
      servers: [
        commandServer(
          program,
          tools,
          variablesOfOthers(config, section, program),
        ),
      ],
    };
  }
  if (!hasServers(config))
    throw mcp.at("servers").mistake("is required, unless a COMMAND follows --");
  const configured = Object.entries(servers).map(
    ([
      name,
      { command, env, headersEnv, prefix = "", tools },
    ]): ServerSettings => {
      const [server, words = []] = [mcp.at("servers", name), templates[name]];
      const url = server.at("url");
      const target = command
        ? {
            command: words.map((word, index) =>
              filledIn(word, server.at("command", index)),
            ),
            environment: { only: env ?? [] },
            cwd: resolve(dirname(config.file)),
          }
        : {
            url: checkedUrl(filledIn(words.flat(), url), url),
            headers: headersOf(server, headersEnv),
          };
      return { name, target, prefix, skillRefs: tools };
    },
  );
  return { ...common, servers: configured };
}

/**
 * Throws the section's first mistake, or returns the names in it that the
 * policy lacks. It needs no secret.
 */
export function checkMcpSettings(
  config: Setting,
  policy: Setting | undefined,
): string[] {
  const mcp = config.at("mcp");
  const { settings, undeclared } = tracing(config, () =>
    readMcpSection(mcp.value, policy?.value),
  );
  for (const [name, { url }] of Object.entries(settings.servers)) {
    if (
      typeof url === "string" &&
      variablesIn(settings.templates[name]).length === 0
    )
      checkedUrl(url, mcp.at("servers", name, "url"));
  }
  return undeclared.map(
    ({ path, problem }) => mcp.at(...path).mistake(problem).message,
  );
}
