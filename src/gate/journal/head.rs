//! The signed head of a store. Seals show that each event is the gate's. The head shows that none
//! is missing from the end, and its checkpoint vouches for the stored state.

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::audit::{Chain, Format2Origin, SavedChain, Tip};
use crate::crypto::{PublicKey, SecretKey, hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::state::migration::ConversionCursor;
use crate::gate::store::{FORMAT, later_format};
use crate::json::{CanonicalJson, Document, Nulls, from_json, to_json};

pub(super) struct Head {
    /// The furthest event that the chain is known to have reached. It is ahead of `chain` only
    /// while the state is being rebuilt.
    pub tip: Tip,
    /// The chain as of the checkpoint. A head of format 1 has none, which reads as an empty chain.
    pub chain: Chain,
    /// The hash of the state's root page as of the checkpoint.
    pub root: Option<String>,
    /// The format of that state. A state of an earlier format is never read, but built again.
    pub format: u32,
    /// How far the conversion has got, while the state is a snapshot whose rows are being
    /// converted.
    pub converting: Option<ConversionCursor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredHead {
    seq: u64,
    hash: String,
    public_key: String,
    signature: String,
    checkpoint: Option<CanonicalJson>,
}

/// A gate of format 2 refuses a checkpoint with a member that it does not know, and reads the head
/// under the lock before each write. So `format` is also what stops one that is still running.
#[derive(Serialize, Deserialize)]
struct StoredCheckpoint {
    chain: SavedChain,
    root: Option<String>,
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    converting: Option<ConversionCursor>,
}

#[derive(Deserialize)]
struct Format2Checkpoint {
    chain: SavedChain<Format2Origin>,
    root: Option<String>,
}

pub(super) fn broken_head(problem: &str) -> Error {
    Error::new(
        ErrorCode::StoreCorrupt,
        format!("the store's signed head {problem}"),
    )
}

fn signed_text(tip: &Tip, checkpoint: Option<&CanonicalJson>) -> String {
    let state = checkpoint.map(|checkpoint| format!(":{}", sha256_hex(checkpoint.as_str())));
    format!(
        "governed-tools head:{}:{}{}",
        tip.seq,
        tip.hash,
        state.unwrap_or_default()
    )
}

impl Head {
    pub fn new(tip: Tip, chain: Chain, root: Option<String>) -> Self {
        Self {
            tip,
            chain,
            root,
            format: FORMAT,
            converting: None,
        }
    }

    /// Parses and verifies a head. If an offered key has signed it, that becomes the gate's key.
    pub fn read(text: &str, journal: &Journal) -> Result<Self> {
        let unreadable = || broken_head("is unreadable");
        let document = Document::parse(text, 6).map_err(|_| unreadable())?;
        let stored: StoredHead = document
            .root()
            .decode(Nulls::Absent)
            .map_err(|_| unreadable())?;
        let signer = PublicKey::from_hex(&stored.public_key).ok_or_else(unreadable)?;
        let own_key = journal.key()?.public();
        let offered = journal.keys.offered(&stored.public_key);
        if signer != own_key && offered.is_none() {
            let theirs = signer.fingerprint();
            let ours = own_key.fingerprint();
            let message =
                format!("the store was written with the key {theirs}, but signingKey is {ours}");
            return Err(Error::new(ErrorCode::StoreKeyMismatch, message));
        }
        let tip = Tip {
            seq: stored.seq,
            hash: stored.hash,
        };
        if !signer.verifies_hex(
            &signed_text(&tip, stored.checkpoint.as_ref()),
            &stored.signature,
        ) {
            return Err(broken_head("does not verify"));
        }
        offered
            .into_iter()
            .for_each(|key| journal.keys.take_up(key));
        let Some(checkpoint) = stored.checkpoint else {
            return Ok(Self {
                format: 1,
                ..Self::new(tip, Chain::default(), None)
            });
        };
        let checkpoint = checkpoint.parse();
        if checkpoint.root().get("format").is_missing() {
            let old: Format2Checkpoint =
                from_json(checkpoint.root().raw()).map_err(|_| unreadable())?;
            let chain = Chain::restore(old.chain).ok_or_else(unreadable)?;
            return Ok(Self {
                format: 2,
                ..Self::new(tip, chain, old.root)
            });
        }
        let format = checkpoint.root().get("format").raw();
        if format.parse().is_ok_and(|format: u32| format > FORMAT) {
            return Err(later_format(format));
        }
        let StoredCheckpoint {
            chain,
            root,
            format,
            converting,
        } = from_json(checkpoint.root().raw()).map_err(|_| unreadable())?;
        let chain = Chain::restore(chain).ok_or_else(unreadable)?;
        Ok(Self {
            tip,
            chain,
            root,
            format,
            converting,
        })
    }

    pub fn sign(self, key: &SecretKey) -> String {
        let checkpoint = CanonicalJson::encode(&StoredCheckpoint {
            chain: self.chain.save(),
            root: self.root,
            format: self.format,
            converting: self.converting,
        });
        let signature = hex(&key.sign(&signed_text(&self.tip, checkpoint.as_ref())));
        let seq = self.tip.seq;
        let hash = self.tip.hash;
        let public_key = key.public().to_hex();
        to_json(&StoredHead {
            seq,
            hash,
            public_key,
            signature,
            checkpoint,
        })
        .into_string()
    }
}
