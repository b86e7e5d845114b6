// The hook protocol of Claude Code and the Claude Agent SDK, for both the command and `governHooks`.
import { isRecord } from "../common/is-record.js";
import {
  type ApprovalOptions,
  type CallSummary,
  type Client,
  GovernedToolsError,
} from "../lib/index.js";
import {
  CallText,
  checkCall,
  type Ending,
  type HookSettings,
  inputDiffers,
  memberTexts,
  recordCall,
} from "../lib/internal.js";

export const HOOK_EVENTS = [
  "PreToolUse",
  "PostToolUse",
  "PostToolUseFailure",
] as const;
export type HookEvent = (typeof HOOK_EVENTS)[number];

/** How much longer than a wait for approval the host is told to give a hook. */
const SECONDS_BESIDE_THE_WAIT = 60;
/** The longest gap between the stages in which a check is ended. */
const LONGEST_STEP_MS = 5_000;
/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
const TOO_LATE =
  "the gate did not answer in time, and the host's timeout is near";

export interface HostCall extends Ending {
  event: HookEvent;
  hostSession: string;
  tool: string;
  /**
   * Identifies the call. It is the same before and after the tool runs, and no
   * other call has it.
   */
  callRef: string;
  /**
   * The arguments as JSON text. They are as the host wrote them, except that a
   * search gets its folder.
   */
  input: string;
}

export interface CheckOptions {
  context?: Record<string, unknown> | undefined;
  onRequest?: ApprovalOptions["onRequest"] | undefined;
  signal?: AbortSignal | undefined;
  /** How soon the host must have its answer. */
  withinMs: number;
}

/** An allowed check that waits for its record. `input` is JSON text, where it is known. */
export type AllowedCheck = Pick<CallSummary, "id" | "sessionId"> & {
  input: string | undefined;
};

export const hostTimeoutSeconds = ({ approvalWaitMs }: HookSettings): number =>
  Math.ceil(approvalWaitMs / 1000) + SECONDS_BESIDE_THE_WAIT;

const badInput = (problem: string) =>
  new GovernedToolsError("invalid_input", `the hook's input ${problem}`);

function parseObject(text: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message quotes the text.
    throw badInput("is not JSON");
  }
  if (!isRecord(value)) throw badInput("is not an object");
  return value;
}

/** A search with no `path` runs in the host's current folder, which need not be the project. Rules must see it. */
function withSearchFolder(
  input: string,
  { tool_name, tool_input, cwd }: Record<string, unknown>,
): string {
  const isSearch = tool_name === "Glob" || tool_name === "Grep";
  if (!isSearch || typeof cwd !== "string" || !input.startsWith("{"))
    return input;
  const names = Object.keys(tool_input as object);
  if (names.includes("path")) return input;
  return `{"path":${JSON.stringify(cwd)}${names.length ? "," : ""}${input.slice(1)}`;
}

export function readHostCall(text: string): HostCall {
  const fields = parseObject(text);
  const required = (name: string): string => {
    const value = fields[name];
    if (typeof value !== "string" || value === "")
      throw badInput(`has no ${name}`);
    return value;
  };
  const event = HOOK_EVENTS.find((known) => known === fields.hook_event_name);
  if (!event)
    throw badInput(`must have a hook_event_name of ${HOOK_EVENTS.join(", ")}`);
  const [hostSession, tool, toolUseId] = [
    required("session_id"),
    required("tool_name"),
    required("tool_use_id"),
  ];
  const texts = memberTexts(text);
  const input = texts.get("tool_input");
  if (input === undefined) throw badInput("has no tool_input");
  const hasFailed = event === "PostToolUseFailure";
  const error =
    typeof fields.error === "string" ? fields.error : "the tool failed";
  return {
    event,
    hostSession,
    tool,
    callRef: `${hostSession}/${toolUseId}`,
    input: withSearchFolder(input.trim(), fields),
    output: hasFailed ? undefined : texts.get("tool_response"),
    failure: hasFailed ? error : undefined,
  };
}

export const skillOf = ({ tools }: HookSettings, tool: string) =>
  Object.hasOwn(tools, tool) ? tools[tool] : undefined;

/** Returns false for a tool that the settings leave to the host. */
export const isGoverned = (
  settings: HookSettings,
  { tool }: HostCall,
): boolean =>
  settings.unmapped !== "pass" || skillOf(settings, tool) !== undefined;

/**
 * Checks a call. It resolves only after an allow, and ends in `withinMs`
 * whatever the gate does.
 */
export async function checkHostCall(
  client: Client,
  settings: HookSettings,
  call: HostCall,
  options: CheckOptions,
): Promise<AllowedCheck> {
  const { context, onRequest, signal } = options;
  const withinMs = Math.min(options.withinMs, LONGEST_TIMER_MS);
  // The wait for a person ends first, so that the model is told which approval is pending. The check is aborted a
  // step later, which leaves it the last step to give back a grant whose answer never came.
  const stepMs = Math.min(withinMs / 20, LONGEST_STEP_MS);
  const waitMs = Math.floor(
    Math.min(settings.approvalWaitMs, withinMs - 2 * stepMs),
  );
  const stop = new AbortController();
  const stopWithHost = () => stop.abort(signal?.reason);
  if (signal?.aborted) stopWithHost();
  signal?.addEventListener("abort", stopWithHost);
  const aborting = setTimeout(
    () => stop.abort(new Error(TOO_LATE)),
    withinMs - stepMs,
  );
  let givingUp: ReturnType<typeof setTimeout> | undefined;
  const givenUp = new Promise<never>((_, reject) => {
    givingUp = setTimeout(reject, withinMs, new Error(TOO_LATE));
  });
  try {
    const approval = { waitMs, ...(onRequest && { onRequest }) };
    return await Promise.race([
      askGate(client, settings, call, context, approval, stop.signal),
      givenUp,
    ]);
  } finally {
    clearTimeout(aborting);
    clearTimeout(givingUp);
    signal?.removeEventListener("abort", stopWithHost);
  }
}

async function askGate(
  client: Client,
  settings: HookSettings,
  { hostSession, tool, callRef, input }: HostCall,
  context: CheckOptions["context"],
  approval: ApprovalOptions,
  signal: AbortSignal,
): Promise<AllowedCheck> {
  const agentName = settings.agent;
  const opening = {
    label: `hook: ${agentName}`,
    externalRef: `claude:${hostSession}`,
    reuse: true,
  };
  const { session } = await client.proxy.openSession(
    { ...opening, ...(context && { context }) },
    { signal },
  );
  const skill = skillOf(settings, tool);
  const text = new CallText(
    input,
    skill === undefined ? "unmapped_tool" : undefined,
  );
  const subject = { sessionId: session.id, agentName, skillRef: skill ?? tool };
  const id = await checkCall(client, subject, text, {
    approval,
    signal,
    callRef,
  });
  return { id, sessionId: session.id, input };
}

/** Asks the gate for a call's check, which another process may have made. It rejects if there is none. */
export async function findCheck(
  client: Client,
  { agent }: HookSettings,
  { callRef, tool }: HostCall,
): Promise<AllowedCheck> {
  const { items } = await client.gate.calls({
    agent,
    callRef,
    outcome: "unrecorded",
    limit: 1,
  });
  const [check] = items;
  if (!check)
    throw badInput(
      `is for a call of ${tool} that has no allowed check waiting for its record`,
    );
  const input =
    check.input instanceof Object ? JSON.stringify(check.input) : undefined;
  return { id: check.id, sessionId: check.sessionId, input };
}

export async function recordHostCall(
  client: Client,
  check: AllowedCheck,
  call: HostCall,
): Promise<void> {
  const differs =
    check.input !== undefined && inputDiffers(check.input, call.input);
  await recordCall(client, check.sessionId, check.id, call, differs);
  await client.flush();
}
