/** Drafts skills from an MCP server's list of tools, for `init`. */

import { pinOf } from "../../lib/internal.js";
import { Exit, Failure } from "../failure.js";
import { lockText } from "./pins.js";
import { COMMAND_SERVER, commandServer } from "./settings.js";
import { surveyTools } from "./survey.js";

const DESCRIPTION_CHARS = 200;

export interface Draft {
  skills: Record<string, { description: string; riskTier: "low" | "medium" }>;
  /** Each tool's skill reference, by the tool's name. */
  tools: Record<string, string>;
  /** The text of the lock file, which pins the tools as they were when their skills were drafted. */
  lock: string;
}

/**
 * Returns an unused skill reference. `readFile` and `read_file` both become
 * `read-file`, so the second to ask gets `read-file-2`.
 */
function freeSkillRef(
  toolName: string,
  isTaken: (skillRef: string) => boolean,
): string {
  const words = toolName
    .replace(/([a-z0-9])([A-Z])/g, "$1-$2")
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  const name = words?.join("-") ?? "tool";
  let skillRef = `${name}@1`;
  for (let count = 2; isTaken(skillRef); count++)
    skillRef = `${name}-${count}@1`;
  return skillRef;
}

/** Returns the first sentence, since the rest is written for a model. */
function summary(description: unknown): string {
  if (typeof description !== "string") return "";
  const [sentence = ""] = description.trim().split(/(?<=\.)\s|[\r\n]/);
  return [...sentence.replace(/\p{C}/gu, " ")]
    .slice(0, DESCRIPTION_CHARS)
    .join("");
}

/** Drafts one skill for each tool. Granting them is left to a person. */
export async function draftPolicy(program: string[]): Promise<Draft> {
  const skills: Draft["skills"] = {};
  const tools = new Map<string, string>();
  const listed = await surveyTools(commandServer(program));
  for (const [name, tool] of listed) {
    const skillRef = freeSkillRef(name, (candidate) => candidate in skills);
    skills[skillRef] = {
      description: summary(tool.value("description")),
      riskTier:
        tool.object("annotations").value("readOnlyHint") === true
          ? "low"
          : "medium",
    };
    tools.set(name, skillRef);
  }
  if (tools.size === 0)
    throw new Failure(
      Exit.Failed,
      "the MCP server has no tools, so there is nothing to govern",
    );
  const pins = Object.fromEntries(
    [...listed].map(([name, tool]) => [name, pinOf(String(tool))]),
  );
  return {
    skills,
    tools: Object.fromEntries(tools),
    lock: lockText({ [COMMAND_SERVER]: pins }),
  };
}
