// `governed-tools/sbo3l`
export type {
  CapsuleCheck,
  CapsuleCheckStatus,
  CapsuleChecks,
  CapsuleReport,
  KeeperHubExecution,
  KeeperHubLogs,
  KeeperHubReason,
  KeeperHubTransaction,
  PaymentPolicy,
  ReceiptFailureCode,
  ReceiptVerdict,
  SBO3LKeeperHubEnvelope,
  SBO3LKeeperHubErrorEnvelope,
} from "../../generated/core.js";
export * from "./auth.js";
export {
  type FetchLike,
  SBO3LClient,
  type SBO3LClientOptions,
  type SubmitOptions,
  type SubmitResult,
  VERSION,
  type WaitOptions,
} from "./client.js";
export {
  buildChallenge,
  CHALLENGE_SCHEMA,
  type CrossAgentChallenge,
  type CrossAgentTrust,
  FRESHNESS_WINDOW_MS,
  jcsBytes as crossAgentJcsBytes,
  PUBKEY_RECORD_KEY,
  type PubkeyResolver,
  REJECTION_REASONS,
  type SignedChallenge,
  signChallenge,
  TRUST_SCHEMA,
  verifyChallenge,
} from "./cross-agent.js";
export * from "./documents.js";
export {
  isProblemDetail,
  PassportVerificationError,
  SBO3LError,
  SBO3LTransportError,
} from "./errors.js";
export * from "./keeperhub.js";
export * from "./passport.js";
export * from "./tool.js";
export * from "./types.js";
