// A Mastra tool parses its input inside `execute`, unless an agent has done so and marked the call's context.
// To check what will run, the adapter parses first, and then calls the tool with a marked context.

import { createTool, Tool } from "@mastra/core/tools";
import { makeCoreTool } from "@mastra/core/utils";
import { z } from "zod";
import { isRecord } from "../common/is-record.js";

/**
 * The mark on each tool that Mastra made, and on a spread of one. The first
 * versions do not export it.
 */
const MASTRA_TOOL_MARKER = Symbol.for("mastra.core.tool.Tool");

/**
 * Returns the parsed input, or the failed validation that the tool would have
 * returned.
 */
type Parser = (
  input: unknown,
  context: unknown,
) => Promise<{ parsed: unknown } | { error: true }>;

/** Returns `undefined` for a tool that runs on its input as it comes. */
export function parserOf(tool: object): Parser | undefined {
  const { id, inputSchema } = tool as { id?: string; inputSchema?: unknown };
  if (!(tool instanceof Tool || MASTRA_TOOL_MARKER in tool)) return undefined;
  // A tool with the same schema parses just when the original would, and repairs the same slips of a model.
  const twin = createTool<unknown, never>({
    id,
    description: "",
    inputSchema,
    execute: (parsed: unknown) => ({ parsed }),
  });
  return (input, context) => twin.execute(input, context);
}

/**
 * Returns a copy of `context` that Mastra has marked. Only its tool builder can
 * set the mark, so this takes the context that the builder makes for an empty
 * tool, and gives it the members of the real one.
 */
export async function markedAsParsed<Context>(
  context: Context,
): Promise<Context> {
  let marked = {};
  const execute = (_input: unknown, made: object) => {
    marked = made;
  };
  const empty = {
    id: "governed-tools",
    description: "",
    [MASTRA_TOOL_MARKER]: true,
    execute,
  };
  await makeCoreTool(empty, { name: empty.id }).execute(
    {},
    { skipToolSpan: true },
  );
  for (const key of Reflect.ownKeys(marked))
    Reflect.deleteProperty(marked, key);
  const members = isRecord(context)
    ? Object.getOwnPropertyDescriptors(context)
    : {};
  return Object.defineProperties(marked, members) as Context;
}

let marksWork: Promise<boolean> | undefined;

/** Earlier versions have no mark, and parse in every `execute`. There a tool must not be given parsed input. */
export function canSkipParsing(): Promise<boolean> {
  marksWork ??= markedAsParsed({}).then(async (context) => {
    const inputSchema = z.never();
    const probe = createTool({
      id: "governed-tools",
      description: "",
      inputSchema,
      execute: () => true,
    });
    return (await probe.execute({}, context)) === true;
  });
  return marksWork;
}
