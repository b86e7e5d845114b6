// Governs the OpenAI Agents SDK's shell and patch tools. The SDK shows the model whatever they throw.
import { isRecord } from "../common/is-record.js";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type { Ended, Recorded } from "./shared.js";
import { copyWith } from "./shared.js";

const EDITS = {
  createFile: "create_file",
  updateFile: "update_file",
  deleteFile: "delete_file",
} as const;

type Method = keyof typeof EDITS;
type Editor = Record<Method, (operation: unknown, call: unknown) => unknown>;

export function governShell(
  client: GovernedClient,
  context: GovernContext,
  tool: { shell: { run(action: unknown): unknown } },
  options?: GovernedToolOptions,
) {
  const { shell } = tool;
  const run = govern(
    client,
    context,
    (action: unknown) => shell.run(action),
    options,
  );
  return copyWith(tool, { shell: { run } });
}

function classifyEdit(ended: Ended): Recorded | undefined {
  if (!ended.ok || !isRecord(ended.value) || ended.value.status !== "failed")
    return undefined;
  return { error: String(ended.value.output ?? "the patch failed") };
}

export function governEditor(
  client: GovernedClient,
  context: GovernContext,
  tool: { editor: Editor },
  options?: GovernedToolOptions,
) {
  const { editor } = tool;
  const methods = (Object.keys(EDITS) as Method[]).map((method) => {
    const edit = (operation: unknown, call: unknown) =>
      editor[method](operation, call);
    const governed = govern(client, context, edit, {
      ...options,
      classify: classifyEdit,
    });
    // The method decides what happens to the file, so the check must see that method's type.
    return [
      method,
      (operation: object, call: unknown) =>
        governed({ ...operation, type: EDITS[method] }, call),
    ];
  });
  return copyWith(tool, { editor: Object.fromEntries(methods) });
}
