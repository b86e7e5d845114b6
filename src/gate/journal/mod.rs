//! The chain and the state that follows from it, kept in step with the store.

mod export;
mod head;
mod privacy;
mod stored;
mod tx;

use std::cell::{Cell, OnceCell, Ref, RefCell, RefMut};
use std::rc::Rc;

pub use export::Export;
pub use privacy::Redact;
pub use stored::StoredEvent;
pub use tx::Tx;

use self::head::Signing;
use self::stored::corrupt;
use super::state::State;
use super::store::Store;
use super::users::Caller;
use crate::audit::{Chain, Tip};
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Host, Millis};
use crate::makerchecker::wire::AuditVerifyResult;

/// Rows read at a time. An event can take a megabyte or two.
const PAGE: usize = 32;

#[derive(Default)]
struct Books {
    chain: Chain,
    state: State,
}

pub struct Journal {
    host: Rc<dyn Host>,
    store: Box<dyn Store>,
    key: OnceCell<SecretKey>,
    redact: Option<Redact>,
    books: RefCell<Books>,
    signing: Cell<Signing>,
}

impl Journal {
    pub fn new(
        host: Rc<dyn Host>,
        store: Box<dyn Store>,
        key: Option<SecretKey>,
        redact: Option<Redact>,
    ) -> Rc<Self> {
        let key = key.map_or_else(OnceCell::new, OnceCell::from);
        Rc::new(Self { host, store, key, redact, books: RefCell::default(), signing: Cell::default() })
    }

    pub fn key(&self) -> Result<&SecretKey> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let mut seed = [0; 32];
        self.host.fill_random(&mut seed)?;
        Ok(self.key.get_or_init(|| SecretKey::from_seed(&seed)))
    }

    /// Verifies and replays what the store holds.
    pub fn open(&self) -> Result<()> {
        self.store.prepare()?;
        let signed = self.signed_head()?;
        let books = &mut *self.books()?;
        if let Some(signed) = signed {
            self.replay(books, signed.seq)?;
            if books.chain.tip != signed {
                return Err(corrupt(signed.seq, "is not the event that the signed head names"));
            }
        }
        self.catch_up(books)
    }

    fn books(&self) -> Result<RefMut<'_, Books>> {
        let message = "the gate was called from inside its own redact function or store";
        self.books.try_borrow_mut().map_err(|_| Error::new(ErrorCode::GateBusy, message))
    }

    /// Applies what another gate has written to the same store.
    fn catch_up(&self, books: &mut Books) -> Result<()> {
        let last = self.store.last_seq()?;
        if last < books.chain.tip.seq {
            return Err(corrupt(last + 1, "is missing"));
        }
        self.replay(books, last)
    }

    fn replay(&self, books: &mut Books, through: u64) -> Result<()> {
        if books.chain.tip.seq >= through {
            return Ok(());
        }
        self.walk(books.chain.tip.clone(), through, &mut |event| {
            event.with_fact(&mut |fact| books.apply(fact, &event.root().get("hash").text()))
        })
    }

    /// Visits the events after `tip`, each checked against its hash, its seal and the one before it.
    fn walk(
        &self,
        mut tip: Tip,
        through: u64,
        visit: &mut dyn FnMut(&StoredEvent) -> Result<()>,
    ) -> Result<()> {
        while tip.seq < through {
            let rows = self.store.rows(tip.seq, "", (through - tip.seq).min(PAGE as u64) as usize)?;
            if rows.is_empty() {
                return Err(corrupt(tip.seq + 1, "is missing"));
            }
            for row in rows {
                if row.seq != tip.seq + 1 {
                    return Err(corrupt(tip.seq + 1, "is missing"));
                }
                let event = StoredEvent::verified(row, self.sealing_key()?, Some(&tip))?;
                visit(&event)?;
                tip = Tip { seq: tip.seq + 1, hash: event.root().get("hash").text().into_owned() };
            }
        }
        Ok(())
    }

    fn sealing_key(&self) -> Result<Option<&SecretKey>> {
        self.store.is_shared().then(|| self.key()).transpose()
    }

    pub fn state(&self) -> Result<Ref<'_, State>> {
        self.catch_up(&mut *self.books()?)?;
        Ok(Ref::map(self.books.borrow(), |books| &books.state))
    }

    /// Catches up, lets `work` decide, and commits its events, all in one transaction of the store.
    pub fn write(
        self: &Rc<Self>,
        caller: &Caller,
        now: Millis,
        work: &mut dyn FnMut(&mut Tx) -> Result<()>,
    ) -> Result<()> {
        let mut books = self.books()?;
        let mut staged = Vec::new();
        let mut signing = self.signing.get();
        self.store.transaction(&mut || {
            self.catch_up(&mut books)?;
            let mut tx = Tx::new(self, &books.state, books.chain.tip.clone(), caller, now);
            work(&mut tx)?;
            let tip;
            (staged, tip) = tx.finish();
            staged.iter().try_for_each(|event| self.store.append(&event.row))?;
            signing = self.sign_if_due(&tip)?;
            Ok(())
        })?;
        for event in &staged {
            books.apply(&event.fact(caller, now), &event.hash);
        }
        let last = books.chain.tip.seq;
        drop(books);
        self.sign_soon(signing, last);
        Ok(())
    }

    pub fn event(&self, seq: u64) -> Result<StoredEvent> {
        let found = self.events(seq.saturating_sub(1), "", 1)?.pop();
        found.filter(|event| event.seq == seq).ok_or_else(|| corrupt(seq, "is missing"))
    }

    /// Of one session, unless `session_id` is empty.
    pub fn events(&self, after: u64, session_id: &str, limit: usize) -> Result<Vec<StoredEvent>> {
        let mut events = Vec::new();
        for row in self.store.rows(after, session_id, limit)? {
            events.push(StoredEvent::verified(row, self.sealing_key()?, None)?);
        }
        Ok(events)
    }

    /// Reads the whole chain back from the store.
    pub fn verify(&self) -> Result<AuditVerifyResult> {
        let tip = {
            let books = &mut *self.books()?;
            self.catch_up(books)?;
            books.chain.tip.clone()
        };
        let mut count = 0;
        let walked = self.walk(Tip::default(), tip.seq, &mut |event| {
            count = event.seq;
            Ok(())
        });
        match walked {
            Ok(()) => Ok(AuditVerifyResult::Intact { ok: true, count, head_hash: Some(tip.hash) }),
            Err(error) if error.code() == Some(ErrorCode::StoreCorrupt) => {
                let failed_seq = (count + 1).to_string();
                Ok(AuditVerifyResult::Broken { ok: false, count, failed_seq, reason: error.to_string() })
            }
            Err(error) => Err(error),
        }
    }
}

impl Books {
    fn apply(&mut self, fact: &super::event::Fact, hash: &str) {
        if fact.seq == 1 {
            self.chain.instance_id = fact.text("instanceId");
        }
        self.chain.advance(hash);
        self.state.apply(fact);
    }
}
