// The core's reading of the command's config file. A mistake is a `GovernedToolsError` with `path` and `problem`.
import type {
  CommandSettings,
  HookSection,
  McpSettings,
  TemplatePiece,
} from "../generated/core.js";
import { core } from "./wasm.js";

export type { CommandSettings, HookSection };
export type HookSettings = Required<HookSection>;

export interface McpSection {
  settings: Required<McpSettings> & {
    templates: Record<string, TemplatePiece[][]>;
  };
  /** The names in the section that the policy lacks. Each path starts inside the section. */
  undeclared: { path: (string | number)[]; problem: string }[];
}

export function readCommandSettings(config: unknown): CommandSettings {
  return core().readCommandSettings(config);
}

/** A mistake's path starts with `mcp`. */
export function readMcpSection(mcp: unknown, policy?: unknown): McpSection {
  return core().readMcpSection({ mcp, policy });
}

/** A mistake's path starts with `hook`. */
export function readHookSection(
  hook: unknown,
  policy?: unknown,
): Pick<McpSection, "undeclared"> & { settings: HookSettings } {
  return core().readHookSection({ hook, policy });
}
