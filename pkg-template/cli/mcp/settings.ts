/** The `mcp` section of the config file. */

import type { Setting } from "../settings.js";

const SKILL_REF = /^[a-z0-9][a-z0-9-]*@[1-9][0-9]*$/;
/** The longest delay that a timer takes. */
const MAX_WAIT_MS = 2 ** 31 - 1;

export interface McpSettings {
  agentName: string;
  /** Each tool's skill reference, by the tool's name. */
  skillRefs: Map<string, string>;
  approvalWaitMs: number;
}

function readSkillRef(setting: Setting): string {
  const text = setting.text() ?? "";
  if (!SKILL_REF.test(text)) throw setting.mistake("must be a skill reference such as read-file@1");
  return text;
}

export function readMcpSettings(mcp: Setting): McpSettings {
  if (!mcp.given) throw mcp.mistake('is required; "governed-tools init -- COMMAND..." drafts one');
  mcp.keys(["agent", "tools", "approvalWaitMs"]);
  const agentName = mcp.at("agent").text();
  if (agentName === undefined)
    throw mcp.at("agent").mistake("is required: the agent that the calls are checked as");
  const tools = mcp.at("tools");
  const names = tools.keys();
  if (names.length === 0)
    throw tools.mistake("must map at least one tool to a skill, such as read_file: read-file@1");
  return {
    agentName,
    skillRefs: new Map(names.map((name) => [name, readSkillRef(tools.at(name))])),
    approvalWaitMs: mcp.at("approvalWaitMs").wholeNumber(MAX_WAIT_MS) ?? 0,
  };
}
