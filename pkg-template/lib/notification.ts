// What a receiver of notifications is sent.
import type { NotificationType } from "../generated/core.js";

/** The body of a `standard` notification. docs/monitoring.md says which members each type has. */
export interface GateNotification {
  type: NotificationType;
  /** When it happened, in RFC 3339. */
  timestamp: string;
  data: {
    approvalId?: string;
    sessionId?: string;
    checkId?: string;
    requestHash?: string;
    agent?: string;
    skill?: string;
    taskId?: string;
    reasons?: string[];
    expiresAt?: string;
    outcome?: "approved" | "rejected" | "withdrawn" | "expired";
    /**
     * How many denials this one stands for. The other members describe the
     * latest.
     */
    count?: number;
    code?: string;
    ruleId?: string;
    reason?: string;
    by?: string;
    input?: Record<string, unknown>;
    /**
     * This is set when a word in `input` has letters of another script, and may
     * pass for one that it is not.
     */
    mixedScripts?: true;
    link?: string;
    /** This member and those after it are the signed head of `chain.head`. */
    storeId?: string;
    instanceId?: string;
    restores?: number;
    seq?: number;
    hash?: string;
    publicKey?: string;
    signature?: string;
  };
}
