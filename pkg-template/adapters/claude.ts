// `governed-tools/claude`: the Claude Agent SDK's own tools, by hooks, and yours, which are MCP tools.
import type {
  AnyZodRawShape,
  HookCallback,
  HookCallbackMatcher,
  SdkMcpToolDefinition,
} from "@anthropic-ai/claude-agent-sdk";
import type { z } from "zod";
import type {
  ApprovalOptions,
  Client,
  GovernContext,
  GovernedClient,
  GovernedToolOptions,
} from "../lib/index.js";
import { GovernedToolsError } from "../lib/index.js";
import {
  govern,
  type HookSection,
  messageOf,
  readHookSection,
} from "../lib/internal.js";
import type { SBO3LKeeperHubToolOptions } from "../lib/sbo3l/index.js";
import {
  type AllowedCheck,
  checkHostCall,
  findCheck,
  type HookEvent,
  hostTimeoutSeconds,
  isGoverned,
  readHostCall,
  recordHostCall,
} from "./claude-hooks.js";
import * as mcp from "./mcp.js";
import { classifyResult } from "./mcp-results.js";
import type {
  AgentContext,
  Settles,
  SkillRefs,
  ToolOf,
  ToolSet,
} from "./shared.js";
import {
  copyWith,
  governEach,
  unsupportedTool,
  withSettlement,
} from "./shared.js";

export type { GovernContext } from "../lib/index.js";
export { GovernanceDeniedError } from "../lib/index.js";
export type { HookSection } from "../lib/internal.js";
export type { SkillRefs } from "./shared.js";

interface ClaudeTool {
  name: string;
  handler(input: never, extra: never): Promise<unknown>;
}

/**
 * Returns a copy of `tool` whose every call is checked first and recorded
 * after.
 */
export function governTool<T extends ClaudeTool>(
  client: GovernedClient,
  context: GovernContext,
  tool: T,
  options?: GovernedToolOptions,
): T {
  if (typeof tool?.handler !== "function")
    throw unsupportedTool(context.skillRef, "its handler is not a function");
  const run = (input: unknown, extra: unknown) =>
    tool.handler(input as never, extra as never);
  return copyWith(tool, {
    handler: govern(client, context, run, {
      ...options,
      classify: classifyResult,
    }),
  });
}

/** Governs a list or a record of tools. Throws `unmapped_tool` if a tool has no skill. */
export function governTools<Tools extends ToolSet<ClaudeTool>>(
  client: GovernedClient,
  context: AgentContext,
  tools: Tools,
  skillRefs: SkillRefs<ToolOf<Tools>>,
  options?: GovernedToolOptions,
): Tools {
  return governEach(context, tools, skillRefs, (each, tool) =>
    governTool(client, each, tool as ClaudeTool, options),
  );
}

/** Defines a governed tool, as `@makerchecker/connector-claude-agent` does. */
export function governClaudeTool<Schema extends AnyZodRawShape>(
  client: GovernedClient,
  context: GovernContext,
  name: string,
  description: string,
  inputSchema: Schema,
  handler: SdkMcpToolDefinition<Schema>["handler"],
  options?: GovernedToolOptions,
): SdkMcpToolDefinition<Schema> {
  const tool = {
    name,
    description,
    inputSchema,
    handler,
    annotations: undefined,
    _meta: undefined,
  };
  return governTool(client, context, tool, options);
}

/** Returns the payment tool, for `createSdkMcpServer`. */
export function paymentTool(
  options: SBO3LKeeperHubToolOptions,
): SdkMcpToolDefinition<{ aprp_json: z.ZodString }> & Settles {
  const payments = mcp.paymentTool(options);
  const { name, config, handler } = payments;
  return withSettlement(
    {
      name,
      description: config.description,
      inputSchema: config.inputSchema.shape,
      handler,
    },
    payments,
  );
}

export interface GovernHooksOptions {
  /** What rules read as `context` in each session. */
  context?: Record<string, unknown>;
  /** Called once for each request for approval. */
  onRequest?: ApprovalOptions["onRequest"];
}

/** Leaves this much of the host's timeout, so that a check which hangs is still answered with a denial. */
const MARGIN_SECONDS = 10;
/** No hook follows a call that the host refuses, so older checks are forgotten, and looked up if need be. */
const MOST_KEPT_CHECKS = 100;

/**
 * Returns the `hooks` option of `query`, which checks and records every tool
 * call. `section` has the form of `hook` in the config file. An allow leaves
 * the host's own permissions in force, and any failure to check is a denial.
 */
export function governHooks(
  client: Client,
  section: HookSection,
  options: GovernHooksOptions = {},
): Record<HookEvent, HookCallbackMatcher[]> {
  if (typeof client?.gate?.calls !== "function")
    throw new GovernedToolsError(
      "invalid_argument",
      "client must come from createClient or gate.client",
    );
  const { settings } = readHookSection(section);
  const { context, onRequest, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown)
    throw new GovernedToolsError(
      "invalid_option",
      `unknown option ${unknown}`,
      { path: [unknown] },
    );
  const timeout = hostTimeoutSeconds(settings);
  // The checks by `callRef`, oldest first. With its check at hand, a record can
  // wait for a gate that is out of reach.
  const checks = new Map<string, AllowedCheck>();

  const before: HookCallback = async (input, _, { signal }) => {
    try {
      const call = readHostCall(JSON.stringify(input));
      if (!isGoverned(settings, call)) return {};
      const withinMs = (timeout - MARGIN_SECONDS) * 1000;
      const asking = { context, onRequest, signal, withinMs };
      checks.set(
        call.callRef,
        await checkHostCall(client, settings, call, asking),
      );
      if (checks.size > MOST_KEPT_CHECKS)
        checks.delete(checks.keys().next().value as string);
      return {};
    } catch (error) {
      const denial = {
        permissionDecision: "deny",
        permissionDecisionReason: messageOf(error),
      } as const;
      return { hookSpecificOutput: { hookEventName: "PreToolUse", ...denial } };
    }
  };
  const after: HookCallback = async (input) => {
    try {
      const call = readHostCall(JSON.stringify(input));
      if (!isGoverned(settings, call)) return {};
      const check =
        checks.get(call.callRef) ?? (await findCheck(client, settings, call));
      checks.delete(call.callRef);
      await recordHostCall(client, check, call);
      return {};
    } catch (error) {
      return {
        systemMessage: `governed-tools has not recorded a call that ran: ${messageOf(error)}`,
      };
    }
  };
  return {
    PreToolUse: [{ hooks: [before], timeout, onFailure: "block" }],
    PostToolUse: [{ hooks: [after] }],
    PostToolUseFailure: [{ hooks: [after] }],
  };
}
