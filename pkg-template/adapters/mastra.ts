// `governed-tools/mastra`: tools of Mastra.
import { createTool, isValidationError, type Tool } from "@mastra/core/tools";
import { isRecord } from "../common/is-record.js";
import type {
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type {
  SBO3LKeeperHubEnvelope,
  SBO3LKeeperHubErrorEnvelope,
  SBO3LKeeperHubToolOptions,
} from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import { canSkipParsing, markedAsParsed, parserOf } from "./mastra-input.js";
import { reportedError } from "./mcp-results.js";
import type {
  AgentContext,
  Ended,
  PaymentInput,
  Recorded,
  Settles,
  SkillRefs,
  ToolOf,
  ToolSet,
} from "./shared.js";
import {
  callNamed,
  copyWith,
  governEach,
  PAUSED,
  unsupportedTool,
  withSettlement,
} from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

interface MastraTool {
  execute?: ((input: never, context: never) => unknown) | undefined;
}

type Suspender = { suspend?: (...given: unknown[]) => unknown };
type CallContext =
  | (Suspender & {
      agent?: Suspender & { toolCallId?: string };
      workflow?: Suspender & { runId?: string };
    })
  | undefined;
type Executed = Ended & { paused: boolean };

/**
 * Mastra starts some tools while the model is still streaming. Their `suspend` throws this, and Mastra makes a
 * suspension of it, also where it is the cause of another error.
 */
function isEarlySuspension(error: unknown): boolean {
  const seen = new Set<unknown>();
  for (let each = error; isRecord(each) && !seen.has(each); each = each.cause) {
    if (each.name === "EagerToolExecutionNotRun") return true;
    seen.add(each);
  }
  return false;
}

/**
 * Runs `execute` and notes whether it paused. `suspend` does not stop a tool, so one that goes on to a result or an
 * error of its own has ended. The context must stay the same object: by that Mastra knows that the input is already parsed.
 */
async function executeAndWatch(
  context: CallContext,
  execute: () => unknown,
): Promise<Executed> {
  const scope = context?.agent ?? context?.workflow ?? context ?? {};
  const { suspend } = scope;
  let suspended = false;
  if (suspend) {
    Reflect.set(scope, "suspend", (...given: unknown[]) => {
      suspended = true;
      return suspend.apply(scope, given);
    });
  }
  try {
    const value = await execute();
    // `suspend` itself resolves to `undefined`.
    return { ok: true, value, paused: suspended && value === undefined };
  } catch (error) {
    if (!suspended || !isEarlySuspension(error)) throw error;
    return { ok: false, error, paused: true };
  } finally {
    if (suspend) Reflect.set(scope, "suspend", suspend);
  }
}

function classify(ended: Ended): Recorded | undefined {
  if (!ended.ok) return undefined;
  const executed = ended.value as Executed;
  if (!executed.ok || executed.paused) return PAUSED;
  if (isValidationError(executed.value))
    return { error: executed.value.message };
  return reportedError(executed.value) ?? { output: executed.value };
}

/**
 * Returns a copy of `tool` whose every call is checked first and recorded
 * after.
 */
export function governTool<T extends MastraTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  if (typeof tool?.execute !== "function") {
    throw unsupportedTool(
      context.skillRef,
      "it has no execute function, so it does not run in this process",
    );
  }
  const original = tool.execute.bind(tool) as (
    input: unknown,
    call: CallContext,
  ) => unknown;
  const parse = parserOf(tool);
  const run = (
    checked: unknown,
    call: CallContext,
    start: (checked: unknown) => unknown,
  ) => executeAndWatch(call, () => start(checked));
  const extras = (call: CallContext) =>
    callNamed("mastra", call?.agent?.toolCallId ?? call?.workflow?.runId);
  const governed = govern(client, context, run, {
    ...options,
    classify,
    extras,
  });

  async function parseAndRun(input: unknown, call: CallContext) {
    if (!parse)
      return governed(input, call, (checked) => original(checked, call));
    const result = await parse(input, call);
    if (!("parsed" in result)) return governed(input, call, () => result);
    if (!(await canSkipParsing())) {
      // The tool parses its own copy as the check's was parsed. Nobody else holds it while the check runs.
      const unparsed = structuredClone(input);
      return governed(result.parsed, call, () => original(unparsed, call));
    }
    const marked = await markedAsParsed(call);
    return governed(result.parsed, marked, (checked) =>
      original(checked, marked),
    );
  }

  async function execute(input: unknown, call: CallContext) {
    const executed = (await parseAndRun(input, call)) as Executed;
    if (executed.ok) return executed.value;
    throw executed.error;
  }
  return copyWith(tool, { execute });
}

/** Governs a `tools` record by its keys, or a list by ids. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<MastraTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as MastraTool, options),
  );
}

/** Returns the payment tool. Its result is the envelope. */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): Tool<PaymentInput, SBO3LKeeperHubEnvelope | SBO3LKeeperHubErrorEnvelope> &
  Settles {
  const payments = sbo3lKeeperHubTool(options);
  const { name, description, parameters, func } = payments;
  const execute = async (input: unknown, call: unknown) =>
    JSON.parse(await func(JSON.stringify(input), call));
  const tool = createTool<
    PaymentInput,
    SBO3LKeeperHubEnvelope | SBO3LKeeperHubErrorEnvelope
  >({
    id: name,
    description,
    inputSchema: parameters,
    execute,
  });
  return withSettlement(tool, payments);
}
