//! Challenges by which one agent proves its identity to another.

use serde::Serialize;
use tsify::Tsify;

use crate::crypto::{PublicKey, SecretKey, from_hex, hex};
use crate::error::{Error, ErrorCode, Result};
use crate::host::LocalFuture;
use crate::json::{Json, Value, to_json};

const CHALLENGE_SCHEMA: &str = "sbo3l.cross_agent_challenge.v1";
const TRUST_SCHEMA: &str = "sbo3l.cross_agent_trust.v1";
const FRESHNESS_WINDOW_MS: f64 = 300_000.0;

#[derive(Tsify)]
pub struct CrossAgentChallenge {
    pub schema: String,
    pub agent_fqdn: String,
    pub audit_chain_head_hex: String,
    pub nonce_hex: String,
    pub ts_ms: f64,
}

#[derive(Serialize, Tsify)]
pub struct SignedChallenge {
    #[tsify(type = "CrossAgentChallenge")]
    pub challenge: Json,
    pub signature_hex: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum RejectionReason {
    SchemaMismatch,
    ChallengeOutsideFreshnessWindow,
    PeerFqdnNotInEns,
    #[serde(rename = "sbo3l_pubkey_ed25519_record_missing")]
    RecordMissing,
    #[serde(rename = "sbo3l_pubkey_ed25519_record_malformed")]
    RecordMalformed,
    SignatureMalformed,
    SignatureMismatch,
}

#[derive(Serialize, Tsify)]
pub struct CrossAgentTrust {
    pub schema: String,
    pub peer_fqdn: String,
    pub peer_pubkey_hex: String,
    pub peer_audit_head_hex: String,
    pub signed_at_ms: f64,
    pub verified_at_ms: f64,
    pub valid: bool,
    pub rejection_reason: Option<RejectionReason>,
}

pub fn canonical_text(value: Value) -> Result<Json> {
    let refuse = |problem: &str| {
        Error::new(
            ErrorCode::InvalidArgument,
            format!("cross-agent: JCS canonicalisation {problem}"),
        )
    };
    if value.is_missing() {
        return Err(refuse("returned undefined"));
    }
    value
        .canonical()
        .map_err(|problem| refuse(&format!("failed: {problem}")))
}

pub fn sign_challenge(challenge: Value, seed: &[u8]) -> Result<SignedChallenge> {
    let seed = seed.try_into().map_err(|_| {
        Error::new(
            ErrorCode::InvalidArgument,
            format!(
                "cross-agent: secret seed must be 32 bytes, got {}",
                seed.len()
            ),
        )
    })?;
    let signature = SecretKey::from_seed(seed).sign(canonical_text(challenge)?.as_str());
    Ok(SignedChallenge {
        challenge: to_json(&challenge),
        signature_hex: format!("0x{}", hex(&signature)),
    })
}

pub type Resolver<'a> = &'a dyn Fn(&str) -> LocalFuture<'static, Result<Option<String>>>;

pub async fn verify_challenge(
    signed: Value<'_>,
    resolver: Resolver<'_>,
    verified_at_ms: f64,
) -> CrossAgentTrust {
    let challenge = signed.get("challenge");
    let signed_at_ms = challenge.get("ts_ms").as_f64();
    let peer_fqdn = challenge.get("agent_fqdn").text().into_owned();
    let mut peer_pubkey_hex = String::new();
    let rejection_reason = if !challenge.get("schema").is(CHALLENGE_SCHEMA) {
        Some(RejectionReason::SchemaMismatch)
    } else if !signed_at_ms.is_some_and(|at| (verified_at_ms - at).abs() <= FRESHNESS_WINDOW_MS) {
        Some(RejectionReason::ChallengeOutsideFreshnessWindow)
    } else if let Ok(record) = resolver(&peer_fqdn).await {
        peer_pubkey_hex = record.unwrap_or_default();
        check_signature(signed, &peer_pubkey_hex).err()
    } else {
        Some(RejectionReason::PeerFqdnNotInEns)
    };
    CrossAgentTrust {
        schema: TRUST_SCHEMA.into(),
        peer_fqdn,
        peer_pubkey_hex,
        peer_audit_head_hex: challenge.get("audit_chain_head_hex").text().into_owned(),
        signed_at_ms: signed_at_ms.unwrap_or(0.0),
        verified_at_ms,
        valid: rejection_reason.is_none(),
        rejection_reason,
    }
}

fn check_signature(signed: Value, record: &str) -> Result<(), RejectionReason> {
    if record.is_empty() {
        return Err(RejectionReason::RecordMissing);
    }
    let key = PublicKey::from_hex(&record.to_ascii_lowercase())
        .ok_or(RejectionReason::RecordMalformed)?;
    let digits = signed.get("signature_hex").text().to_ascii_lowercase();
    let signature = from_hex::<64>(digits.strip_prefix("0x").unwrap_or(&digits))
        .ok_or(RejectionReason::SignatureMalformed)?;
    let verifies = signed
        .get("challenge")
        .canonical()
        .is_ok_and(|text| key.verifies(text.as_str(), &signature));
    if verifies {
        Ok(())
    } else {
        Err(RejectionReason::SignatureMismatch)
    }
}
