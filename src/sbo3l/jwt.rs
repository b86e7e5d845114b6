//! Reading and verifying EdDSA JSON Web Tokens.

use base64ct::{Base64UrlUnpadded, Encoding};

use crate::crypto::PublicKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::Millis;
use crate::json::Document;

fn invalid(problem: &str) -> Error {
    Error::new(ErrorCode::InvalidJwt, format!("invalid JWT: {problem}"))
}

fn decode_object(segment: &str) -> Option<Document<'static>> {
    let bytes = Base64UrlUnpadded::decode_vec(segment.trim_end_matches('=')).ok()?;
    Document::parse(String::from_utf8(bytes).ok()?, 64)
        .ok()
        .filter(|document| document.root().is_object())
}

/// Returns the token's claims without checking its signature.
pub fn decode_claims(token: &str) -> Result<Document<'static>> {
    match token.split('.').collect::<Vec<_>>().as_slice() {
        [_, "", _] => Err(invalid("empty payload segment")),
        [_, payload, _] => {
            decode_object(payload).ok_or_else(|| invalid("payload is not a JSON object"))
        }
        _ => Err(invalid("expected three dot-separated segments")),
    }
}

pub fn assert_subject(token: &str, agent_id: &str) -> Result<()> {
    let claims = decode_claims(token)?;
    let subject = claims
        .root()
        .get("sub")
        .as_str()
        .ok_or_else(|| invalid("missing or non-string 'sub' claim"))?;
    if subject == agent_id {
        return Ok(());
    }
    let message =
        format!("JWT 'sub' claim '{subject}' does not match expected agent_id '{agent_id}'");
    Err(Error::new(ErrorCode::InvalidJwt, message))
}

pub fn looks_like_jwt(token: &str) -> bool {
    token.starts_with("eyJ") && token.split('.').count() == 3
}

/// Returns the token's subject if `key` signed it and it is in date, and `None` otherwise. A token
/// with an audience is refused, since a gate has no name to compare it with.
pub fn verified_subject(token: &str, key: &PublicKey, now: Millis) -> Option<String> {
    let (signed, signature) = token.rsplit_once('.')?;
    if !key.verifies(signed, &Base64UrlUnpadded::decode_vec(signature).ok()?) {
        return None;
    }
    let header = decode_object(signed.split_once('.')?.0)?;
    let claims = decode_claims(token).ok()?;
    let claims = claims.root();
    let seconds = now as f64 / 1000.0;
    let holds = |claim, test: &dyn Fn(f64) -> bool| {
        claims.get(claim).is_missing() || claims.get(claim).as_f64().is_some_and(test)
    };
    let in_date =
        holds("exp", &|expiry| seconds < expiry) && holds("nbf", &|start| seconds >= start);
    let algorithm = header.root().get("alg");
    let critical = header.root().get("crit");
    // RFC 9864 names the algorithm `Ed25519`. `crit` lists extensions that must be understood, and
    // we understand none.
    let is_understood = (algorithm.is("EdDSA") || algorithm.is("Ed25519")) && critical.is_missing();
    let valid = is_understood && claims.get("aud").is_missing() && in_date;
    claims
        .get("sub")
        .as_str()
        .filter(|_| valid)
        .map(String::from)
}
