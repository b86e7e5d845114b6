/** What `init --coding-agent` writes: the example policy that the package ships, moved to the user's project. */

import { existsSync, realpathSync, statSync } from "node:fs";
import {
  basename,
  dirname,
  isAbsolute,
  join,
  relative,
  resolve,
  sep,
} from "node:path";
import { parseDocument, visit } from "yaml";
import { UsageError } from "../failure.js";
import { packageFile } from "../installation.js";
import { type Starter, StarterFile } from "../starter.js";
import { readText } from "../text-file.js";

const POLICY_FILE = "policy.yaml";
const EXAMPLE_PROJECT = "/srv/app";
const AGENT = "coder";

const SECTIONS = `# What the agent may do. Anything not granted is denied.
policy: ${POLICY_FILE}

# For "governed-tools hook".
hook:
  agent: ${AGENT}
  # How long a call waits for "governed-tools approvals approve", or for the console.
  approvalWaitMs: 300000
  # A tool that is not listed is denied. An MCP server's tool is named mcp__SERVER__TOOL.
  unmapped: deny
  tools:
    Bash: bash@1
    Read: read@1
    Glob: glob@1
    Grep: grep@1
    WebFetch: web-fetch@1
    Write: write@1
    Edit: edit@1
    Agent: subagent@1
    AskUserQuestion: plan@1
    EnterPlanMode: plan@1
    ExitPlanMode: plan@1
    TaskCreate: plan@1
    TaskGet: plan@1
    TaskList: plan@1
    TaskUpdate: plan@1
    TodoWrite: plan@1
    ToolSearch: plan@1
`;

/** Returns the path with symbolic links followed, as far as it exists. */
function real(path: string): string {
  return existsSync(path)
    ? realpathSync(path)
    : join(real(dirname(path)), basename(path));
}

function movedTo(
  project: string,
  name: string,
): { name: string; text: string } {
  const document = parseDocument(readText(packageFile(`coding-agent/${name}`)));
  const move = (text: string) =>
    text.replaceAll(EXAMPLE_PROJECT, () => project);
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "string") node.value = move(node.value);
    },
    Node(_, node) {
      node.commentBefore &&= move(node.commentBefore);
    },
  });
  return { name, text: document.toString({ lineWidth: 120 }) };
}

export function codingAgentStarter(
  folder: string,
  projectFolder: string,
): Starter {
  if (!statSync(projectFolder, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(
      `--coding-agent needs the project's folder, and ${projectFolder} is not a folder`,
    );
  const project = realpathSync(projectFolder);
  const fromProject = relative(project, real(resolve(folder)));
  if (fromProject.split(sep)[0] !== ".." && !isAbsolute(fromProject))
    throw new UsageError(
      `give a FOLDER outside ${project}, or the agent could edit its own policy`,
    );
  const files = [POLICY_FILE, StarterFile.Tests].map((name) =>
    movedTo(project, name),
  );
  const next = `review ${POLICY_FILE}, and run: governed-tools hook --print-settings`;
  return { agent: AGENT, sections: SECTIONS, files, next };
}
