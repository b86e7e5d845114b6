// `governed-tools/ai`: tools of the Vercel AI SDK.
import { jsonSchema, type Tool } from "ai";
import type { GovernContext, GovernedClient, GovernedToolOptions } from "../lib/index.js";
import { govern } from "../lib/internal.js";
import type {
  SBO3LKeeperHubEnvelope,
  SBO3LKeeperHubErrorEnvelope,
  SBO3LKeeperHubToolOptions,
} from "../lib/sbo3l/index.js";
import { sbo3lKeeperHubTool } from "../lib/sbo3l/index.js";
import type { AgentContext, PaymentInput, SkillRefs, ToolOf } from "./shared.js";
import { copyWith, governEach, unsupportedTool } from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { SkillRefs } from "./shared.js";

interface AiTool {
  execute?: ((input: never, options: never) => unknown) | undefined;
}

type Execute = (input: unknown, options: unknown) => unknown;

/** The SDK takes a stream's last value for the result, so that is what gets recorded. */
function streaming(execute: Execute): Execute {
  return async function* (input, options) {
    let last: unknown;
    for await (last of execute(input, options) as AsyncIterable<unknown>) yield last;
    return last;
  };
}

/** The SDK ignores a stream that comes in a promise, as any must that follows a check. */
function awaited(execute: Execute): Execute {
  return async (input, options) => {
    let result = execute(input, options);
    if (Symbol.asyncIterator in Object(result)) {
      const stream = result as AsyncIterable<unknown>;
      result = undefined;
      for await (const value of stream) result = value;
    }
    return result;
  };
}

/** A copy of `tool` whose every call is checked first and recorded after. */
export function governTool<T extends AiTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  if (typeof tool?.execute !== "function") {
    throw unsupportedTool(context.skillRef, "it has no execute function, so it does not run in this process");
  }
  const execute = tool.execute.bind(tool) as Execute;
  const run =
    Object.prototype.toString.call(tool.execute) === "[object AsyncGeneratorFunction]"
      ? streaming(execute)
      : awaited(execute);
  return copyWith(tool, { execute: govern(client, context, run, options) });
}

/** Governs a `tools` record. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends Record<string, AiTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as AiTool, options),
  );
}

/** The payment tool. Its name is the key that you give it in `tools`. */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): Tool<PaymentInput, SBO3LKeeperHubEnvelope | SBO3LKeeperHubErrorEnvelope> {
  const { description, parameters, func } = sbo3lKeeperHubTool(options);
  return {
    description,
    inputSchema: jsonSchema(parameters),
    execute: async (input) => JSON.parse(await func(JSON.stringify(input))),
  };
}
