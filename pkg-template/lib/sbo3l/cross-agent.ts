// `governed-tools/sbo3l/cross-agent`
import type {
  CrossAgentChallenge,
  CrossAgentTrust,
  RejectionReason,
  SignedChallenge,
} from "../../generated/core.js";
import { GovernedToolsError } from "../errors.js";
import { core } from "../wasm.js";

export type { CrossAgentChallenge, CrossAgentTrust, SignedChallenge };

export const CHALLENGE_SCHEMA = "sbo3l.cross_agent_challenge.v1";
export const TRUST_SCHEMA = "sbo3l.cross_agent_trust.v1";
export const PUBKEY_RECORD_KEY = "sbo3l:pubkey_ed25519";
export const FRESHNESS_WINDOW_MS = 300_000;

export const REJECTION_REASONS = {
  schemaMismatch: "schema_mismatch",
  expiredOrFutureChallenge: "challenge_outside_freshness_window",
  unknownPeer: "peer_fqdn_not_in_ens",
  pubkeyRecordMissing: "sbo3l_pubkey_ed25519_record_missing",
  pubkeyRecordMalformed: "sbo3l_pubkey_ed25519_record_malformed",
  signatureMalformed: "signature_malformed",
  signatureMismatch: "signature_mismatch",
} as const satisfies Record<string, RejectionReason>;

/**
 * Returns an agent's public key in hex, or null if it has none. It throws for
 * an unknown name.
 */
export type PubkeyResolver = (
  fqdn: string,
) => Promise<string | null> | string | null;

export function buildChallenge(fields: {
  agentFqdn: string;
  auditChainHeadHex: string;
  nonceHex: string;
  /** The challenge's time in milliseconds. The default is the current time. */
  tsMs?: number | undefined;
}): CrossAgentChallenge {
  return {
    schema: CHALLENGE_SCHEMA,
    agent_fqdn: fields.agentFqdn,
    audit_chain_head_hex: fields.auditChainHeadHex,
    nonce_hex: fields.nonceHex,
    ts_ms: fields.tsMs ?? Date.now(),
  };
}

/** Returns the value's RFC 8785 text, as UTF-8. */
export function jcsBytes(value: unknown): Uint8Array {
  return new TextEncoder().encode(core().canonicalText(value));
}

/** Signs with a 32-byte Ed25519 seed. */
export async function signChallenge(
  challenge: CrossAgentChallenge,
  seed: Uint8Array,
): Promise<SignedChallenge> {
  if (Object.prototype.toString.call(seed) !== "[object Uint8Array]") {
    throw new GovernedToolsError(
      "invalid_argument",
      "cross-agent: secret seed must be a Uint8Array",
    );
  }
  return core().signChallenge(challenge, seed);
}

/**
 * Verifies a signed challenge. Nonces are not remembered, so refusing a replay
 * within the freshness window is up to the caller.
 */
export async function verifyChallenge(
  signed: SignedChallenge,
  resolver: PubkeyResolver,
  verifiedAtMs: number = Date.now(),
): Promise<CrossAgentTrust> {
  return core().verifyChallenge(
    signed,
    (fqdn: string) => resolver(fqdn),
    Number(verifiedAtMs),
  );
}
