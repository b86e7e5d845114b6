import type { ErrorCode } from "../generated/core.js";

/** The server answered with a status outside 200 to 299. */
export class ApiError extends Error {
  override name = "ApiError";
  readonly status: number;
  /** The answer as text, unparsed. */
  readonly body: string;
  /** The wait from the `retry-after` header, where there was one. */
  declare readonly retryAfterMs?: number;

  constructor(status: number, body: string, retryAfterMs?: number) {
    super(`API request failed with status ${status}`);
    this.status = status;
    this.body = body;
    if (retryAfterMs !== undefined) this.retryAfterMs = retryAfterMs;
  }
}

/** The check said no, so the tool did not run. */
export class GovernanceDeniedError extends Error {
  override name = "GovernanceDeniedError";
  readonly code: string;
  readonly reason: string;
  /**
   * The approval's id. A gate sets it with `approval_required`,
   * `approval_rejected` and `approval_expired`.
   */
  declare readonly approvalId?: string;
  /**
   * The first rule that denied the call, or that asks about it. Only a gate
   * sets this.
   */
  declare readonly ruleId?: string;

  constructor(
    code: string,
    reason: string,
    approvalId?: string,
    ruleId?: string,
  ) {
    super(`governance denied (${code}): ${reason}`);
    this.code = code;
    this.reason = reason;
    if (approvalId !== undefined) this.approvalId = approvalId;
    if (ruleId !== undefined) this.ruleId = ruleId;
  }
}

/** A record, a pause or a release that the server does not have. */
export interface UndeliveredRecord {
  sessionId: string;
  /** The check's id. A release has none, since its check was never answered. */
  checkId?: string;
  reason: string;
}

/** Every other error that the package raises. Tell them apart by `code`. */
export class GovernedToolsError extends Error {
  override name = "GovernedToolsError";
  readonly code: ErrorCode;
  /** The keys and indexes that lead to the mistake in an input, a policy or options. */
  declare readonly path?: (string | number)[];
  /**
   * What is wrong at `path` in a policy or in options, without the path itself.
   */
  declare readonly problem?: string;
  /** @internal Set if `path` holds a value of another type where a string belongs. */
  declare readonly expected?: "string";
  /**
   * The records that were not delivered, when the code is
   * `records_undelivered`.
   */
  declare readonly records?: UndeliveredRecord[];
  /** The call's session, when the code is `record_failed`. */
  declare readonly sessionId?: string;
  /** The call's check, when the code is `record_failed`. */
  declare readonly checkId?: string;
  /**
   * Whether the record will be sent again, when the code is `record_failed`. It
   * is false if the record was refused for good.
   */
  declare readonly willRetry?: boolean;
  /** The run that was being waited for, when the code is `timeout`. */
  declare readonly runId?: string;

  constructor(
    code: ErrorCode,
    message: string,
    options: { cause?: unknown; path?: (string | number)[] } = {},
  ) {
    super(
      message,
      options.cause === undefined ? undefined : { cause: options.cause },
    );
    this.code = code;
    if (options.path) this.path = options.path;
  }
}

/**
 * This is more than any record keeps, and little enough to copy into the core.
 */
const MESSAGE_LENGTH = 2 ** 17;

/**
 * Returns an error's message, or the string form of anything else that was
 * thrown. It never throws.
 */
export function messageOf(thrown: unknown): string {
  try {
    // The tag also finds errors of another realm, such as Node's own under Jest.
    const isError =
      thrown instanceof Error ||
      Object.prototype.toString.call(thrown) === "[object Error]";
    return String(isError ? (thrown as Error).message : thrown).slice(
      0,
      MESSAGE_LENGTH,
    );
  } catch {
    return "a value with no string form was thrown";
  }
}
