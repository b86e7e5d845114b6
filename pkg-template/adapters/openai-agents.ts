// `governed-tools/openai-agents`: tools of the OpenAI Agents SDK.
import type {
  FunctionTool,
  ToolInputParameters,
  ToolOptions,
  ToolOutputSchema,
  UnknownContext,
} from "@openai/agents";
import { tool as buildTool, getToolSearchRuntimeToolKey } from "@openai/agents";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { GovernanceDeniedError } from "../lib/index.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import { governBuilt, governDefinition } from "./openai-functions.js";
import { governEditor, governShell } from "./openai-local.js";
import type {
  AgentContext,
  Names,
  Settles,
  SkillRefs,
  ToolOf,
  ToolSet,
} from "./shared.js";
import { governEach, unsupportedTool, withSettlement } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";
export { GovernanceDeniedError };

interface BuiltTool {
  type: "function";
  name: string;
  invoke(runContext: never, input: string, details?: never): Promise<unknown>;
}

/**
 * What `shellTool` returns for a local shell, and what `applyPatchTool`
 * returns.
 */
type LocalTool =
  { type: "shell"; name: string } | { type: "apply_patch"; name: string };

/**
 * Returns a copy of a function, shell or patch tool whose every call is checked
 * first and recorded after.
 */
export function governTool<T extends BuiltTool | LocalTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T;
/**
 * Builds a governed tool from what you would pass to the SDK's `tool()`. The record then has the
 * tool's own error message.
 */
export function governTool<
  Parameters extends ToolInputParameters = undefined,
  Context = UnknownContext,
  Output extends ToolOutputSchema | undefined = undefined,
>(
  client: GovernedClient,
  context: GovernContext,
  definition: ToolOptions<Parameters, Context, Output>,
  options?: GovernedToolOptions,
): FunctionTool<Context, Parameters>;
export function governTool(
  client: GovernedClient,
  context: GovernContext,
  tool: unknown,
  options?: GovernedToolOptions,
): unknown {
  const inner = Object(tool);
  if (typeof inner.invoke === "function")
    return governBuilt(client, context, inner, options);
  if (inner.type === "shell" && inner.shell)
    return governShell(client, context, inner, options);
  if (inner.type === "apply_patch" && inner.editor)
    return governEditor(client, context, inner, options);
  if (typeof inner.execute === "function")
    return governDefinition(client, context, inner, options);
  throw unsupportedTool(
    context.skillRef,
    "it is not a function tool, a local shell or a patch tool; hosted tools, computer tools and handoffs have no one call to wrap",
  );
}

/** A tool in a namespace is `namespace.name`. Its bare name will do only if no other tool has it. */
function namesOf(tool: unknown, list: unknown[]): Names {
  const { name } = Object(tool);
  const qualified = String(getToolSearchRuntimeToolKey(Object(tool)) ?? name);
  const isShared = list.some(
    (other) => other !== tool && Object(other).name === name,
  );
  return isShared ? [qualified] : [qualified, String(name)];
}

/** Governs a list or a record of tools. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<BuiltTool | LocalTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  const governOne = (each: GovernContext, tool: unknown) =>
    governTool(client, each, tool as BuiltTool, options);
  return governEach(context, tools, skillRefs, governOne, { namesOf });
}

/** Returns the payment tool. Its result is the envelope, as JSON text. */
export function paymentTool<Context = UnknownContext>(
  options: SBO3LKeeperHubToolOptions,
): FunctionTool<Context> & Settles {
  const payments = sbo3lKeeperHubTool(options);
  const { name, description, parameters, func } = payments;
  const execute = (input: unknown, _runContext: unknown, details: unknown) =>
    func(JSON.stringify(input), details);
  return withSettlement(
    buildTool<Context>({ name, description, parameters, execute }),
    payments,
  );
}
