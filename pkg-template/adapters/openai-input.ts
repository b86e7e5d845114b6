// Parses a call as a built tool of the OpenAI Agents SDK would, and has the tool run on that very value.
// The SDK's runner does the same through these functions. A built tool shows its parser in no other way.
import {
  hasDynamicFunctionToolApprovalPolicy,
  prepareFunctionToolInput,
  setFunctionToolPreparedInput,
} from "@openai/agents-core/utils/internal";
import { GovernedToolsError } from "../lib/index.js";
import { copyWith, sameJson } from "./shared.js";

type Invoke = (details: unknown) => Promise<unknown>;

export interface ParsedCall {
  /** The model's JSON. */
  text: string;
  /** What to check. */
  input: unknown;
  /**
   * Calls `invoke` with `details` that make the tool run on `checked` or not at
   * all.
   */
  runOn(checked: unknown, details: unknown, invoke: Invoke): Promise<unknown>;
}

/** The runner's `details` hold a function under this symbol. A tool calls it with its input just before it runs. */
const INPUT_CALLBACK = "openai.agents.functionToolParsedInputCallback";

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new GovernedToolsError(
      "invalid_input",
      "the tool's arguments are not valid JSON",
    );
  }
}

/**
 * Refuses a call whose parser changes `checked`, if `details` hold the runner's
 * input callback. This serves a parser that is out of reach: one behind a
 * wrapper of `invoke`, or in a second copy of the SDK.
 */
async function runIfUnchanged(
  checked: unknown,
  details: unknown,
  invoke: Invoke,
): Promise<unknown> {
  const members = Object(details);
  const key = Object.getOwnPropertySymbols(members).find(
    ({ description }) => description === INPUT_CALLBACK,
  );
  if (!key) return invoke(details);
  let refusal: Error | undefined;
  const callback = (input: unknown) => {
    if (sameJson(withoutNulls(input), withoutNulls(checked)))
      return members[key](input);
    refusal = new GovernedToolsError(
      "invalid_input",
      "the tool's schema changed the arguments after the check; govern the tool's definition, or the tool as the SDK built it",
    );
    throw refusal;
  };
  const result = await invoke(copyWith(members, { [key]: callback }));
  // The tool has turned the refusal into a text that names no cause.
  if (refusal) throw refusal;
  return result;
}

/** In strict mode a model sends null for each argument that it leaves out, and the SDK drops those. */
function withoutNulls(value: unknown): unknown {
  return JSON.parse(
    JSON.stringify([value], (_key, member) => member ?? undefined),
  );
}

export function parseCall(tool: object, text: string): ParsedCall {
  const prepared = prepareFunctionToolInput(tool, text);
  if (!prepared) return { text, input: parseJson(text), runOn: runIfUnchanged };
  const { result } = prepared;
  return {
    text,
    input: result.success ? result.value : parseJson(text),
    runOn(checked, details, invoke) {
      // The SDK keeps the input by this object, and a caller may use its own for two calls at once.
      const own = copyWith(Object(details), {});
      setFunctionToolPreparedInput(
        own,
        result.success
          ? { ...prepared, result: { success: true, value: checked } }
          : prepared,
      );
      return invoke(own);
    },
  };
}

type NeedsApproval = (
  runContext: unknown,
  input: unknown,
  callId: unknown,
) => unknown;

/** The runner cannot find a governed copy's parser, and would give `needsApproval` the model's JSON. */
export function approvalOnParsedInput(tool: object): {
  needsApproval?: NeedsApproval;
} {
  const { needsApproval } = tool as { needsApproval?: NeedsApproval };
  if (!needsApproval || !hasDynamicFunctionToolApprovalPolicy(tool)) return {};
  return {
    needsApproval: (runContext, input, callId) =>
      needsApproval.call(
        tool,
        runContext,
        parseCall(tool, JSON.stringify(input)).input,
        callId,
      ),
  };
}
