//! Keyed hashes by which sessions are found. The key is not in the store, so the store alone cannot
//! confirm a guess of a subject, a reference or a rule's `per` value.

use super::{Journal, Tx};
use crate::audit::{Origin, WrappedLookupKey};
use crate::crypto::{SealKey, SecretKey};
use crate::error::Result;
use crate::gate::events::Event;
use crate::gate::state::approvals::{digest_of, with_salt};

use super::head::broken_head;

/// What a session can be found by. The text must match exactly.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Subject(&'a str),
    OnBehalfOf(&'a str),
    Ref {
        owner_id: &'a str,
        text: &'a str,
    },
    /// Stands in for the secret of a session that an earlier store format opened.
    Secret {
        session_id: &'a str,
    },
}

impl Lookup<'_> {
    pub(super) fn hash(self, key: SealKey) -> String {
        let message = match self {
            Self::Subject(text) => format!("subject:{text}"),
            Self::OnBehalfOf(text) => format!("onBehalfOf:{text}"),
            Self::Ref { owner_id, text } => format!("ref:{owner_id}:{text}"),
            Self::Secret { session_id } => format!("secret:{session_id}"),
        };
        key.seal(&message)
    }
}

/// The first signing key gives the lookup key, and each rollover hands it on to the next.
fn lookup_key(origin: &Origin, signing_key: &SecretKey) -> Result<SealKey> {
    let Some(WrappedLookupKey { key, nonce }) = &origin.lookup_key else {
        return Ok(signing_key.lookup_key());
    };
    let unwrapped = signing_key.seal_key().unwrap(key, nonce);
    unwrapped.ok_or_else(|| broken_head("has an unreadable lookup key"))
}

impl Tx<'_> {
    fn lookup_key(&self) -> Result<SealKey> {
        let chain = self.chain();
        lookup_key(&chain.origin, &*self.journal.key_of(chain)?)
    }

    pub fn lookup(&self, lookup: Lookup) -> Result<String> {
        Ok(lookup.hash(self.lookup_key()?))
    }

    /// Returns the key under which rules' totals are named.
    pub fn totals_key(&self) -> Result<String> {
        Ok(self.lookup_key()?.seal("totals"))
    }

    /// Returns the lookup key as the origin of a chain under `next_key` holds it.
    pub(super) fn lookup_key_for(&self, next_key: &SecretKey) -> Result<WrappedLookupKey> {
        let nonce = format!("lookup:{}", self.chain().tip.hash);
        Ok(WrappedLookupKey {
            key: next_key.seal_key().wrap(self.lookup_key()?, &nonce),
            nonce,
        })
    }
}

/// Salts the digest of a call's approval that an earlier store format recorded, so that the state
/// holds none that confirms a guess.
pub(super) fn salt_old_digest(event: &mut Event, key: SealKey) -> Result<()> {
    if let Event::ApprovalRequested(request) = event
        && let Some(session_id) = &request.session_id
    {
        let secret = Lookup::Secret { session_id }.hash(key);
        request.covered_digest = Some(with_salt(digest_of(request)?, &secret));
    }
    Ok(())
}

impl Journal {
    pub(super) fn lookup_key(&self) -> Result<SealKey> {
        lookup_key(&*self.origin()?, &*self.key()?)
    }

    /// Like `Tx::lookup`, outside an operation.
    pub fn lookup(&self, lookup: Lookup) -> Result<String> {
        Ok(lookup.hash(self.lookup_key()?))
    }
}
