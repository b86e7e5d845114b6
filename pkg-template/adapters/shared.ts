// What every adapter needs, whatever its framework.
import { isRecord } from "../common/is-record.js";
import { type GovernContext, GovernedToolsError } from "../lib/index.js";
import type { CallExtras, Classify, Ended } from "../lib/internal.js";

export type AgentContext = Omit<GovernContext, "skillRef">;

/**
 * A list of tools that know their names, or tools by name. `[]` makes
 * TypeScript infer a list as a tuple.
 */
export type ToolSet<Tool> =
  [] | readonly Tool[] | Readonly<Record<string, Tool>>;
export type ToolOf<Tools> = Tools extends readonly (infer Tool)[]
  ? Tool
  : Tools[keyof Tools];

/** The skill of each tool: by the tool's name, or from a function. */
export type SkillRefs<Tool> =
  | Readonly<Record<string, string | undefined>>
  | ((tool: Tool, name: string) => string | undefined);

/** The one argument of the payment tool. */
export interface PaymentInput {
  /** The payment request, as JSON text. */
  aprp_json: string;
}

/** What every adapter's payment tool has beside the framework's members. */
export interface Settles {
  /** Forgets a payment of unknown outcome, as `settlePayment` of `sbo3lKeeperHubTool` does. */
  settlePayment(requestHash: string): void;
}

/** The member is not enumerable, since frameworks copy a tool's members and send them to models. */
export function withSettlement<Tool extends object>(
  tool: Tool,
  { settlePayment }: Settles,
): Tool & Settles {
  return Object.defineProperty(tool, "settlePayment", {
    value: settlePayment,
  }) as Tool & Settles;
}

export type { Ended };
export type Recorded = NonNullable<ReturnType<Classify>>;

/** The call has paused to ask someone. When it is run again under its `callRef`, it goes on under the same check. */
export const PAUSED: Recorded = { paused: true };

/** The record of a call that ended with no result of its own, and that no `callRef` can continue. */
export const INTERRUPTED: Recorded = { output: { interrupted: true } };

/** Names a call by an id of its framework. A model may have chosen that, so it is cut to what a gate accepts. */
export function callNamed(framework: string, id: unknown): CallExtras {
  if (typeof id !== "string" || id === "") return {};
  return { callRef: `${framework}:${id.slice(-200).replace(/[^!-~]/g, "_")}` };
}

/** Returns JSON text that is the same whatever the order of the keys. */
export function sortedJson(value: unknown): string {
  const byKey = ([a]: [string, unknown], [b]: [string, unknown]) =>
    a < b ? -1 : 1;
  return JSON.stringify(value, (_key, member) =>
    isRecord(member)
      ? Object.fromEntries(Object.entries(member).sort(byKey))
      : member,
  );
}

export const sameJson = (one: unknown, other: unknown): boolean =>
  sortedJson(one) === sortedJson(other);

export function unsupportedTool(
  skillRef: string,
  problem: string,
): GovernedToolsError {
  return new GovernedToolsError(
    "unsupported_tool",
    `the tool for ${skillRef} cannot be governed: ${problem}`,
  );
}

/**
 * Returns a copy that keeps the tool's class, getters and hidden marks. The
 * original stays as it was.
 */
export function copyWith<Tool extends object>(
  tool: Tool,
  changes: object,
): Tool {
  const members = {
    ...Object.getOwnPropertyDescriptors(tool),
    ...Object.getOwnPropertyDescriptors(changes),
  };
  return Object.create(Object.getPrototypeOf(tool), members);
}

/** A tool's names, best first. A function is given the last, and a map is searched for each in turn. */
export type Names = [string, ...string[]];

function skillOf<Tool>(
  caller: string,
  skillRefs: SkillRefs<Tool>,
  tool: Tool,
  names: Names,
): string {
  const name = names.at(-1) as string;
  const key = names.find((each) => Object.hasOwn(skillRefs ?? {}, each));
  const skillRef =
    typeof skillRefs === "function"
      ? skillRefs(tool, name)
      : key !== undefined && skillRefs[key];
  if (skillRef) return skillRef;
  // These are the official connector's words.
  const message = `${caller}: no skillRef mapped for tool "${name}" — deny by default, refusing to govern an unmapped tool`;
  throw new GovernedToolsError("unmapped_tool", message);
}

function ownName(tool: unknown): Names {
  const { name, id } = Object(tool);
  return [String(name ?? id)];
}

interface Naming {
  /** The function that errors name. */
  caller?: string;
  /** Names the tools of a list. In a record, a tool's name is its key. */
  namesOf?: (tool: unknown, list: unknown[]) => Names;
}

/** Governs a whole set, in the shape it came in. No tool is touched unless all are mapped. */
export function governEach<Tools extends ToolSet<unknown>>(
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  governOne: (context: GovernContext, tool: ToolOf<Tools>) => unknown,
  { caller = "governTools", namesOf = ownName }: Naming = {},
): Tools {
  if (
    typeof tools !== "object" ||
    tools === null ||
    !(Array.isArray(tools) || isPlain(tools))
  ) {
    throw new GovernedToolsError(
      "invalid_argument",
      `${caller}: tools must be an array, or an object of tools by name`,
    );
  }
  const governed = Object.entries(tools as Record<string, ToolOf<Tools>>)
    .map(([key, tool]) => {
      const skillRef = skillOf(
        caller,
        skillRefs,
        tool,
        Array.isArray(tools) ? namesOf(tool, tools) : [key],
      );
      return { key, tool, skillRef };
    })
    .map(
      ({ key, tool, skillRef }) =>
        [key, governOne({ ...context, skillRef }, tool)] as const,
    );
  return (
    Array.isArray(tools)
      ? governed.map(([, tool]) => tool)
      : Object.fromEntries(governed)
  ) as Tools;
}

/** A Map or a promise has no entries, and would silently give an empty set. */
function isPlain(tools: object): boolean {
  return ["[object Object]", "[object Module]"].includes(
    Object.prototype.toString.call(tools),
  );
}
