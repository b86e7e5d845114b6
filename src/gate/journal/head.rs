//! The signed head of a shared store. Seals show that each row is the gate's; the head shows that
//! none is missing from the end.

use std::rc::Rc;

use super::Journal;
use crate::audit::Tip;
use crate::crypto::{PublicKey, hex};
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Millis, Timer};
use crate::json::{Document, Nulls};
use crate::object;

const SIGN_EVERY_MS: Millis = 1_000;

#[derive(Clone, Copy, Default)]
pub struct Signing {
    seq: u64,
    /// By the host's clock, not the gate's `now`.
    at: Millis,
    timer_due: Millis,
}

fn signed_text(tip: &Tip) -> String {
    format!("governed-tools head:{}:{}", tip.seq, tip.hash)
}

impl Journal {
    /// Nothing for a store that is still empty.
    pub(super) fn signed_head(&self) -> Result<Option<Tip>> {
        let broken =
            |problem| Error::new(ErrorCode::StoreCorrupt, format!("the store's signed head {problem}"));
        // The first head is committed with the first event, so it is read second.
        let is_empty = self.store.last_seq()? == 0;
        let Some(text) = self.store.head()? else {
            return if is_empty { Ok(None) } else { Err(broken("is missing")) };
        };
        let document = Document::parse(text, 1).map_err(|_| broken("is unreadable"))?;
        let (head, own) = (document.root(), self.key()?.public());
        let signer =
            PublicKey::from_hex(&head.get("publicKey").text()).ok_or_else(|| broken("is unreadable"))?;
        if signer != own {
            let (theirs, ours) = (signer.fingerprint(), own.fingerprint());
            let message = format!("the store was written with the key {theirs}, but signingKey is {ours}");
            return Err(Error::new(ErrorCode::StoreKeyMismatch, message));
        }
        let tip = Tip {
            seq: head.get("seq").decode(Nulls::Refused).unwrap_or(0),
            hash: head.get("hash").text().into(),
        };
        let is_signed = own.verifies_hex(&signed_text(&tip), &head.get("signature").text());
        if is_signed { Ok(Some(tip)) } else { Err(broken("does not verify")) }
    }

    fn write_head(&self, tip: &Tip) -> Result<Signing> {
        let key = self.key()?;
        let signature = hex(&key.sign(&signed_text(tip)));
        let head = object! { "seq": tip.seq, "hash": tip.hash, "publicKey": key.public().to_hex(), "signature": signature };
        self.store.set_head(head.as_str())?;
        Ok(Signing { seq: tip.seq, at: self.host.now(), ..self.signing.get() })
    }

    /// Runs inside a transaction, and gives what holds once that commits.
    pub(super) fn sign_if_due(&self, tip: &Tip) -> Result<Signing> {
        let last = self.signing.get();
        let is_due = || last.seq == 0 || !(0..SIGN_EVERY_MS).contains(&(self.host.now() - last.at));
        if self.store.is_shared() && tip.seq > last.seq && is_due() { self.write_head(tip) } else { Ok(last) }
    }

    /// Covers the last events of a burst, which no later write will.
    pub(super) fn sign_soon(self: &Rc<Self>, signing: Signing, last_seq: u64) {
        self.signing.set(signing);
        if !self.store.is_shared() || signing.seq == last_seq || signing.timer_due > self.host.now() {
            return;
        }
        self.signing.set(Signing { timer_due: self.host.now() + SIGN_EVERY_MS, ..signing });
        let (journal, pause) = (Rc::downgrade(self), self.host.sleep(SIGN_EVERY_MS as u32, Timer::Idle));
        self.host.spawn(Box::pin(async move {
            pause.await;
            if let Some(journal) = journal.upgrade() {
                journal.signing.set(Signing { timer_due: 0, ..journal.signing.get() });
                // The owner may have closed the database. The next write or start signs instead.
                _ = journal.sign_head();
            }
        }));
    }

    pub fn sign_head(&self) -> Result<()> {
        let books = &mut *self.books()?;
        let mut signing = self.signing.get();
        if self.store.is_shared() && signing.seq < books.chain.tip.seq {
            self.store.transaction(&mut || {
                self.catch_up(books)?;
                self.write_head(&books.chain.tip).map(|written| signing = written)
            })?;
            self.signing.set(signing);
        }
        Ok(())
    }
}
