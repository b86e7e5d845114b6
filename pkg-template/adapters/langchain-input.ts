// Finds the input of a LangChain tool that is governed from outside, so that it runs on what was checked.

import {
  isRunnableToolLike,
  ToolInputParsingException,
} from "@langchain/core/tools";
import {
  interopSafeParseAsync,
  isInteropZodSchema,
} from "@langchain/core/utils/types";
import { isRecord } from "../common/is-record.js";
import { GovernedToolsError } from "../lib/index.js";
import { sameJson } from "./shared.js";

export const isToolCall = (input: unknown): input is Record<string, unknown> =>
  isRecord(input) && input.type === "tool_call";

/** A runnable parses a model's call and takes bare arguments as they are. It will be given bare ones. */
async function forRunnable(
  schema: unknown,
  given: unknown,
  isFromModel: boolean,
): Promise<unknown> {
  if (!isFromModel) return given;
  const parsed = await interopSafeParseAsync(schema, given);
  if (parsed.success) return parsed.data;
  throw new ToolInputParsingException(
    "Received tool input did not match expected schema",
  );
}

/** An overridden `invoke` may or may not parse, so it can only be given what parsing leaves as it is. */
async function forOwnInvoke(schema: unknown, given: unknown): Promise<unknown> {
  const once = await interopSafeParseAsync(schema, given);
  // A tool of one text unwraps `{ input }`, which is the form in which a text is checked.
  if (
    !once.success ||
    sameJson(once.data, given) ||
    sameJson({ input: once.data }, given)
  )
    return given;
  const twice = await interopSafeParseAsync(schema, once.data);
  if (twice.success && sameJson(twice.data, once.data)) return once.data;
  throw new GovernedToolsError(
    "invalid_input",
    "the tool's schema would change the arguments after the check; put the tool's work in _call, and leave invoke and call as they are",
  );
}

export async function inputToCheck(
  tool: { schema: unknown },
  input: unknown,
  config: unknown,
): Promise<unknown> {
  let checked = isToolCall(input) ? input.args : input;
  if (isInteropZodSchema(tool.schema)) {
    const isFromModel =
      isToolCall(input) || Object(config).toolCall !== undefined;
    checked = await (isRunnableToolLike(tool)
      ? forRunnable(tool.schema, checked, isFromModel)
      : forOwnInvoke(tool.schema, checked));
  }
  if (!isToolCall(checked)) return checked;
  throw new GovernedToolsError(
    "invalid_input",
    'arguments with type: "tool_call" cannot be checked: LangChain would run the tool on their args member',
  );
}
