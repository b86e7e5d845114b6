// What a governed tool is given when it is made.
import type { Classify } from "./ending.js";

/** Who is calling which skill, and in which session. */
export interface GovernContext {
  sessionId: string;
  agentName: string;
  skillRef: string;
}

export interface ApprovalRequest extends GovernContext {
  approvalId: string;
  /** The arguments as the approver sees them. Changing this copy changes nothing. */
  input: Record<string, unknown>;
  reason: string;
}

export interface ApprovalOptions {
  /**
   * How long to wait for a decision before the denial is thrown. The default is
   * 0.
   */
  waitMs?: number;
  /**
   * Called once for each request for approval, however often the call is
   * repeated. If it throws, the call fails with that error.
   */
  onRequest?: (request: ApprovalRequest) => unknown;
}

// biome-ignore lint/suspicious/noExplicitAny: an adapter's caller annotates the output, which `unknown` would refuse
export interface GovernedToolOptions<TOutput = any> {
  approval?: ApprovalOptions;
  /** What the audit trail keeps of an output. The caller still gets the whole of it. */
  recordOutput?: (output: TOutput) => unknown;
}

/** What reaches a tool beside its input, as JSON text. A gate records both. */
export interface CallExtras {
  /** An object, such as MCP's `_meta`. It is read before the check. */
  readonly meta?: string | undefined;
  /** The host's own name for the call, under which it gets its grant again after a pause. It is read before the check. */
  readonly callRef?: string | undefined;
  /** A list of what the tool was told while it ran. It is read when the call is recorded. */
  readonly answers?: string | undefined;
}

export interface GovernOptions extends GovernedToolOptions {
  classify?: Classify;
  /** Called once for each call, with the tool's further arguments. */
  extras?(...rest: unknown[]): CallExtras;
}
