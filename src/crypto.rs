//! SHA-256, and Ed25519 keys in the forms that users hold them in.

use base64ct::{Base64, Encoding};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePublicKey, PublicKeyBytes};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

pub fn sha256_hex(text: &str) -> String {
    hex(&sha256(text.as_bytes()))
}

/// Returns the HMAC of the parts, joined with no separator.
pub fn hmac_sha256(key: &[u8], parts: &[&str]) -> [u8; 32] {
    // HMAC takes a key of any length, so this cannot fail.
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(key) else {
        return [0; 32];
    };
    parts.iter().for_each(|part| mac.update(part.as_bytes()));
    mac.finalize().into_bytes().into()
}

pub fn hex(bytes: &[u8]) -> String {
    base16ct::lower::encode_string(bytes)
}

pub fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    base16ct::mixed::decode_vec(text).ok()?.try_into().ok()
}

pub fn is_lower_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Returns the DER in a PEM that OpenSSL would read. OpenSSL allows more white space than the PEM
/// crates do.
fn openssl_der(text: &str, label: &str) -> Option<Vec<u8>> {
    let begin = format!("-----BEGIN {label}-----");
    let end = format!("-----END {label}-----");
    let mut lines = text
        .split('\n')
        .map(str::trim_ascii_end)
        .skip_while(|line| *line != begin)
        .skip(1);
    let mut base64 = String::new();
    loop {
        match lines.next()? {
            line if line == end => return Base64::decode_vec(&base64).ok(),
            "" => return None,
            line => base64.extend(
                line.chars()
                    .filter(|letter| !matches!(letter, ' ' | '\t' | '\r')),
            ),
        }
    }
}

/// Returns the DER in a PEM as a user pastes it. A secret store may have turned its line breaks
/// into `\n`, spaces or nothing.
fn pasted_der(text: &str, label: &str) -> Option<Vec<u8>> {
    let (_, rest) = text.split_once(&format!("-----BEGIN {label}-----"))?;
    let mut pieces = rest
        .split_once(&format!("-----END {label}-----"))?
        .0
        .split('\\');
    let mut base64 = String::from(pieces.next()?);
    base64.extend(pieces.map(|escaped| escaped.strip_prefix(['n', 'r']).unwrap_or(escaped)));
    base64.retain(|letter| !letter.is_whitespace());
    Base64::decode_vec(&base64).ok()
}

/// Removes the byte order mark and the white space that an editor or an environment variable may
/// add.
fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_ascii()
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKey([u8; 32]);

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("must be an Ed25519 public key, as SPKI PEM or 64 hex digits")
    }
}

impl PublicKey {
    pub fn from_hex(text: &str) -> Option<Self> {
        from_hex(text.strip_prefix("0x").unwrap_or(text)).map(Self)
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        PublicKeyBytes::from_public_key_der(der)
            .ok()
            .map(|key| Self(key.0))
    }

    /// Reads a key from inside evidence, just as strictly as the official verifier does.
    pub fn from_pem(text: &str) -> Option<Self> {
        Self::from_der(&openssl_der(text, "PUBLIC KEY")?)
    }

    /// Reads a key that a user gives, as SPKI PEM or 64 hex digits.
    pub fn parse(text: &str) -> Option<Self> {
        // A bundle has a PEM inside it, and would vouch for itself.
        if trimmed(text).starts_with('{') {
            return None;
        }
        Self::from_hex(trimmed(text)).or_else(|| Self::from_der(&pasted_der(text, "PUBLIC KEY")?))
    }

    pub fn to_pem(&self) -> String {
        PublicKeyBytes(self.0)
            .to_public_key_pem(LineEnding::LF)
            .unwrap_or_default()
    }

    pub fn to_hex(&self) -> String {
        hex(&self.0)
    }

    /// Returns the SHA-256 of the SPKI DER bytes, as the official verifier prints it.
    pub fn fingerprint(&self) -> String {
        PublicKeyBytes(self.0)
            .to_public_key_der()
            .map(|der| hex(&sha256(der.as_bytes())))
            .unwrap_or_default()
    }

    /// Checks a signature strictly, so a key of small order, under which anything verifies, is
    /// refused.
    pub fn verifies(&self, message: &str, signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) = (
            VerifyingKey::from_bytes(&self.0),
            Signature::from_slice(signature),
        ) else {
            return false;
        };
        key.verify_strict(message.as_bytes(), &signature).is_ok()
    }

    pub fn verifies_hex(&self, message: &str, signature_hex: &str) -> bool {
        from_hex::<64>(signature_hex).is_some_and(|signature| self.verifies(message, &signature))
    }
}

/// A signing key. It has no `Debug` and no `Serialize`, so that it cannot reach a log.
pub struct SecretKey(Box<SigningKey>);

impl SecretKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Box::new(SigningKey::from_bytes(seed)))
    }

    pub fn from_pem(text: &str) -> Option<Self> {
        let key = SigningKey::from_pkcs8_der(&pasted_der(text, "PRIVATE KEY")?).ok()?;
        Some(Self(Box::new(key)))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &str) -> [u8; 64] {
        self.0.sign(message.as_bytes()).to_bytes()
    }

    pub fn seal_key(&self) -> SealKey {
        SealKey(sha256(
            &[b"governed-tools row seal:", self.0.as_bytes().as_slice()].concat(),
        ))
    }

    pub fn lookup_key(&self) -> SealKey {
        SealKey(sha256(
            &[b"governed-tools lookup:", self.0.as_bytes().as_slice()].concat(),
        ))
    }
}

/// A key derived from a [`SecretKey`]. It reveals no more of that key than a hash does.
#[derive(Clone, Copy)]
pub struct SealKey([u8; 32]);

impl SealKey {
    /// Returns an HMAC-SHA-256 that only a holder of this key can make or check. It is far cheaper
    /// than a signature.
    pub fn seal(&self, message: &str) -> String {
        hex(&hmac_sha256(&self.0, &[message]))
    }

    /// Encrypts `other` as hex. `nonce` must never be used for a second key.
    pub fn wrap(&self, other: Self, nonce: &str) -> String {
        hex(&self.masked(other.0, nonce))
    }

    pub fn unwrap(&self, wrapped: &str, nonce: &str) -> Option<Self> {
        from_hex(wrapped).map(|bytes| Self(self.masked(bytes, nonce)))
    }

    fn masked(&self, mut bytes: [u8; 32], nonce: &str) -> [u8; 32] {
        let mask = hmac_sha256(&self.0, &["wrapped seal key:", nonce]);
        bytes
            .iter_mut()
            .zip(mask)
            .for_each(|(byte, mask)| *byte ^= mask);
        bytes
    }
}
