// What every adapter needs, whatever its framework.
import { type GovernContext, GovernedToolsError } from "../lib/index.js";
import type { Classify, Ended } from "../lib/internal.js";

export type AgentContext = Omit<GovernContext, "skillRef">;

/** A list of tools that know their names, or tools by name. `[]` has a list inferred as a tuple. */
export type ToolSet<Tool> = [] | readonly Tool[] | Readonly<Record<string, Tool>>;
export type ToolOf<Tools> = Tools extends readonly (infer Tool)[] ? Tool : Tools[keyof Tools];

/** The skill of each tool: by the tool's name, or from a function. */
export type SkillRefs<Tool> =
  Readonly<Record<string, string | undefined>> | ((tool: Tool, name: string) => string | undefined);

/** The one argument of the payment tool. */
export interface PaymentInput {
  /** The payment request, as JSON text. */
  aprp_json: string;
}

export type { Ended };
export type Recorded = NonNullable<ReturnType<Classify>>;

/** The record of a call that paused to ask someone. Resuming it is a new call. */
export const INTERRUPTED: Recorded = { output: { interrupted: true } };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function unsupportedTool(skillRef: string, problem: string): GovernedToolsError {
  return new GovernedToolsError(
    "unsupported_tool",
    `the tool for ${skillRef} cannot be governed: ${problem}`,
  );
}

/** A copy that keeps the tool's class, getters and hidden marks. The original stays as it was. */
export function copyWith<Tool extends object>(tool: Tool, changes: object): Tool {
  const members = { ...Object.getOwnPropertyDescriptors(tool), ...Object.getOwnPropertyDescriptors(changes) };
  return Object.create(Object.getPrototypeOf(tool), members);
}

function skillOf<Tool>(caller: string, skillRefs: SkillRefs<Tool>, tool: Tool, name: string): string {
  const skillRef =
    typeof skillRefs === "function"
      ? skillRefs(tool, name)
      : Object.hasOwn(skillRefs ?? {}, name) && skillRefs[name];
  if (skillRef) return skillRef;
  // The official connector's words.
  const message = `${caller}: no skillRef mapped for tool "${name}" — deny by default, refusing to govern an unmapped tool`;
  throw new GovernedToolsError("unmapped_tool", message);
}

function ownName(tool: unknown): string {
  const { name, id } = Object(tool);
  return String(name ?? id);
}

/** Governs a whole set, in the shape it came in. No tool is touched unless all are mapped. */
export function governEach<Tools extends ToolSet<unknown>>(
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  governOne: (context: GovernContext, tool: ToolOf<Tools>) => unknown,
  caller = "governTools",
): Tools {
  if (typeof tools !== "object" || tools === null || !(Array.isArray(tools) || isPlain(tools))) {
    throw new GovernedToolsError(
      "invalid_argument",
      `${caller}: tools must be an array, or an object of tools by name`,
    );
  }
  const governed = Object.entries(tools as Record<string, ToolOf<Tools>>)
    .map(([key, tool]) => {
      const skillRef = skillOf(caller, skillRefs, tool, Array.isArray(tools) ? ownName(tool) : key);
      return { key, tool, skillRef };
    })
    .map(({ key, tool, skillRef }) => [key, governOne({ ...context, skillRef }, tool)] as const);
  return (Array.isArray(tools) ? governed.map(([, tool]) => tool) : Object.fromEntries(governed)) as Tools;
}

/** A Map or a promise has no entries, and would silently give an empty set. */
function isPlain(tools: object): boolean {
  return ["[object Object]", "[object Module]"].includes(Object.prototype.toString.call(tools));
}
