// `governed-tools/sbo3l/types`
import type {
  AprpDestination,
  Capsule,
  CapsuleAuditV1,
  CapsuleAuditV2,
  CapsulePolicyV1,
  CapsulePolicyV2,
} from "../../generated/core.js";

export type {
  AprpDestination,
  AprpExpectedResult,
  AprpIntent,
  AprpMoney,
  AprpPaymentProtocol,
  AprpRiskClass,
  CapsuleAgent,
  CapsuleAuditCheckpoint,
  CapsuleAuditV1,
  CapsuleAuditV2,
  CapsuleDecision,
  CapsuleExecution,
  CapsuleExecutionMode,
  CapsuleExecutionStatus,
  CapsuleExecutor,
  CapsuleLiveEvidence,
  CapsulePolicyV1,
  CapsulePolicyV2,
  CapsuleRequest,
  CapsuleResolver,
  CapsuleVerification,
  Decision,
  DoctorStatus,
  PaymentRequest,
  PaymentRequestResponse,
  PaymentStatus,
  PolicyReceipt,
  ProblemDetail,
  ReceiptSignature,
} from "../../generated/core.js";

export type AgentId = string;
export type Ulid = string;
export type Address = string;
export type Hash256 = string;
export type SignatureHex = string;

export type AprpDestinationX402Endpoint = Extract<
  AprpDestination,
  { type: "x402_endpoint" }
>;
export type AprpDestinationEoa = Extract<AprpDestination, { type: "eoa" }>;
export type AprpDestinationSmartAccount = Extract<
  AprpDestination,
  { type: "smart_account" }
>;
export type AprpDestinationErc20Transfer = Extract<
  AprpDestination,
  { type: "erc20_transfer" }
>;

export type CapsulePolicySnapshot = NonNullable<
  CapsulePolicyV2["policy_snapshot"]
>;
export type CapsuleAuditSegment = NonNullable<CapsuleAuditV2["audit_segment"]>;
export type PassportCapsuleV1 = Capsule<
  "sbo3l.passport_capsule.v1",
  CapsulePolicyV1,
  CapsuleAuditV1
>;
export type PassportCapsuleV2 = Capsule<
  "sbo3l.passport_capsule.v2",
  CapsulePolicyV2,
  CapsuleAuditV2
>;
export type PassportCapsule = PassportCapsuleV1 | PassportCapsuleV2;

/** Returns whether this is a version 1 capsule. It looks only at `schema`. */
export function isCapsuleV1(
  capsule: PassportCapsule,
): capsule is PassportCapsuleV1 {
  return capsule?.schema === "sbo3l.passport_capsule.v1";
}

/** Returns whether this is a version 2 capsule. It looks only at `schema`. */
export function isCapsuleV2(
  capsule: PassportCapsule,
): capsule is PassportCapsuleV2 {
  return capsule?.schema === "sbo3l.passport_capsule.v2";
}
