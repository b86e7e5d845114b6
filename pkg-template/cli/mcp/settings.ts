/** The `mcp` section of the config file. */

import { readMcpSection } from "../../lib/internal.js";
import type { Setting } from "../settings.js";
import { tracing } from "../trace.js";

export interface McpSettings {
  agentName: string;
  /** Each tool's skill reference, by the tool's name. */
  skillRefs: Map<string, string>;
  approvalWaitMs: number;
}

export function readMcpSettings(config: Setting): McpSettings {
  const { agent, tools, approvalWaitMs } = tracing(config, () =>
    readMcpSection(config.at("mcp").value),
  ).settings;
  return { agentName: agent, skillRefs: new Map(Object.entries(tools)), approvalWaitMs };
}

/** Throws the section's first mistake, or gives the names in it that the policy lacks. */
export function checkMcpSettings(config: Setting, policy: Setting | undefined): string[] {
  const mcp = config.at("mcp");
  const { undeclared } = tracing(config, () => readMcpSection(mcp.value, policy?.value));
  return undeclared.map(({ path, problem }) => mcp.at(...path).mistake(problem).message);
}
