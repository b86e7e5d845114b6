import type { ApprovalStatus, ProblemDetail } from "../../generated/core.js";

/** What a gate says of a payment's approval. None of it is enumerable, so answers keep the daemon's shape. */
export interface ApprovalNews {
  readonly approvalId?: string;
  /** The approval's status. The answer that opens the approval has none. */
  readonly approvalStatus?: ApprovalStatus;
  /** The words of the person who rejected the payment. */
  readonly approvalReason?: string;
}

/** The daemon answered with a status other than 200. */
export class SBO3LError extends Error implements ApprovalNews {
  override name = "SBO3LError";
  readonly status: number;
  readonly code: string;
  readonly problem: ProblemDetail;
  declare readonly approvalId?: string;
  declare readonly approvalStatus?: ApprovalStatus;
  declare readonly approvalReason?: string;

  constructor(problem: ProblemDetail) {
    super(`${problem.code}: ${problem.title} — ${problem.detail}`);
    this.status = problem.status;
    this.code = problem.code;
    this.problem = problem;
  }
}

/** No readable answer came, so the request may or may not have been decided. */
export class SBO3LTransportError extends Error {
  override name = "SBO3LTransportError";

  constructor(message: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
  }
}

/** The error that `verifyOrThrow` throws. */
export class PassportVerificationError extends Error {
  override name = "PassportVerificationError";
  readonly codes: readonly string[];

  constructor(codes: readonly string[], detail?: string) {
    const list = codes.join(", ");
    super(
      `passport verification failed: ${detail ? `${detail} [${list}]` : list}`,
    );
    this.codes = codes;
  }
}

export function isProblemDetail(value: unknown): value is ProblemDetail {
  const { type, title, detail, code, status } = Object(value);
  return (
    [type, title, detail, code].every((text) => typeof text === "string") &&
    typeof status === "number"
  );
}

/** @internal */
export const problemError = (problem: string) =>
  new SBO3LError(JSON.parse(problem));

/** @internal As in the official SDK, a thrown value that is no error does not become the message. */
export const transportError = (message: string, cause: unknown) =>
  new SBO3LTransportError(
    cause === undefined || "message" in Object(cause)
      ? message
      : "fetch failed",
    cause,
  );
