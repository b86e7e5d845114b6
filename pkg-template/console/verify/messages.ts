// What the page and its worker say to each other.

import type { Evidence } from "../../lib/index.js";
import type { SeriesVerdict } from "../../lib/internal.js";

export interface Job {
  /** Several files are verified as one series of bundles. */
  files: File[];
  /** A bundle that a single file must extend. */
  earlier: File | undefined;
  keys: { publicKey?: string; auditPublicKey?: string };
}

export type Report =
  | { state: "reading"; bytes: number; events: number }
  | { state: "done"; evidence: Evidence; badEvent?: unknown }
  | { state: "series"; verdict: SeriesVerdict }
  | { state: "no_evidence" }
  | { state: "failed"; message: string };
