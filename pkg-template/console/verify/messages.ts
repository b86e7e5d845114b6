// What the page and its worker say to each other.

import type { Evidence } from "../../lib/index.js";

export interface Job {
  file: File;
  keys: { publicKey?: string; auditPublicKey?: string };
}

export type Report =
  | { state: "reading"; bytes: number; events: number }
  | { state: "done"; evidence: Evidence; badEvent?: unknown }
  | { state: "no_evidence" }
  | { state: "failed"; message: string };
