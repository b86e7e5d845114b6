//! Runs operations in turn, and keeps the chain, the state and the store in step.
//!
//! With no store an operation runs at once. With one it joins a queue: see `group`.

mod erasure;
mod event_cache;
mod export;
mod group;
mod head;
mod held;
mod history;
mod keys;
mod lookup;
mod privacy;
mod pruned;
mod reader;
mod restore;
mod reveal;
mod rollover;
mod saved_head;
mod scrub;
mod snapshot;
mod stored;
mod sync;
mod turn;
mod tx;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::future::ready;
use std::rc::Rc;

pub use export::Export;
pub use held::{ChainSpan, HeldChains};
pub use lookup::Lookup;
pub use privacy::{ERASED, Privacy, Redact};
pub use reader::ChainReader;
pub use reveal::Reveal;
pub use saved_head::HeadShelf;
pub use stored::{StoredEvent, archived, corrupt};
pub use sync::Progress;
pub use turn::Access;
pub use tx::Tx;

use self::event_cache::EventCache;
use self::group::Durable;
use self::history::LocalHistory;
use self::keys::Keys;
use self::saved_head::SavedHeads;
use super::monitor::Monitor;
use super::rows::{Loads, Pages, Rows};
use super::state::State;
use super::state::registry::Registry;
use super::store::{EventRow, MemoryChain, Store};
use crate::audit::Chain;
use crate::calendar::LATEST;
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Host, LocalFuture, Millis};

/// This many rows take about a gigabyte. Only with a `memoryLimit` near its ceiling is this limit
/// reached first.
const MOST_ROWS_IN_MEMORY: u64 = 8 << 20;

pub type Clock = Box<dyn Fn() -> Result<f64>>;

/// The chain and what it adds up to. Between an operation and its commit they are ahead of the
/// store.
#[derive(Default)]
struct Ledger {
    chain: Chain,
    state: State,
}

enum Backing {
    Memory {
        events: RefCell<MemoryChain>,
        limit: usize,
    },
    Store(Rc<Durable>),
}

pub struct JournalParts {
    pub store: Option<Rc<dyn Store>>,
    pub memory_limit: usize,
    pub key: Option<SecretKey>,
    pub privacy: Privacy,
    pub clock: Option<Clock>,
}

pub struct Journal {
    host: Rc<dyn Host>,
    backing: Backing,
    pub keys: Keys,
    pub privacy: Privacy,
    pub monitor: Monitor,
    pub saved_heads: SavedHeads,
    /// Whether the process makes only one call. It then skips verifying a small store as it opens.
    pub is_short_lived: Cell<bool>,
    /// Whether the last rollover that this gate was asked for ended in an error.
    pub has_failed_rollover: Cell<bool>,
    /// How far prunes had got when an event was last found missing. The ledger may not know yet.
    pruned_in_store: Cell<u64>,
    clock: Option<Clock>,
    ledger: RefCell<Ledger>,
    loads: Rc<Loads>,
    event_cache: Rc<EventCache>,
    local_history: LocalHistory,
}

fn busy() -> Error {
    Error::new(
        ErrorCode::GateBusy,
        "the gate was called from inside its own redact function or store",
    )
}

impl Journal {
    pub fn new(host: Rc<dyn Host>, parts: JournalParts) -> Rc<Self> {
        let mut ledger = Ledger::default();
        let loads = Rc::<Loads>::default();
        let backing = match parts.store {
            None => Backing::Memory {
                events: RefCell::default(),
                limit: parts.memory_limit,
            },
            Some(store) => {
                let source = store.clone();
                let pages = Pages::new(loads.clone(), Box::new(move |hash| source.page(hash)));
                ledger.state.rows = Rows::new(Rc::new(pages), None);
                Backing::Store(Rc::new(Durable::new(store)))
            }
        };
        Rc::new(Self {
            is_short_lived: Cell::new(false),
            has_failed_rollover: Cell::new(false),
            pruned_in_store: Cell::new(0),
            host,
            backing,
            keys: Keys::new(parts.key),
            privacy: parts.privacy,
            monitor: Monitor::default(),
            saved_heads: SavedHeads::default(),
            clock: parts.clock,
            ledger: ledger.into(),
            loads,
            event_cache: Rc::default(),
            local_history: LocalHistory::default(),
        })
    }

    pub fn has_store(&self) -> bool {
        matches!(self.backing, Backing::Store(_))
    }

    pub fn key(&self) -> Result<Rc<SecretKey>> {
        self.keys.current(&*self.host)
    }

    /// Returns the time, from the gate's `now` option if it has one.
    pub fn now(&self) -> Result<Millis> {
        let Some(clock) = &self.clock else {
            return Ok(self.host.now());
        };
        let failed = || {
            Error::new(
                ErrorCode::CallbackFailed,
                "now() must return milliseconds since the epoch",
            )
        };
        let now = clock().map_err(|cause| failed().caused_by(cause))?;
        if (0.0..=LATEST as f64).contains(&now) {
            Ok(now as Millis)
        } else {
            Err(failed())
        }
    }

    /// Returns the registry, for showing names and ids. A decision reads the registry in its `Tx`.
    pub fn registry(&self) -> Result<Ref<'_, Registry>> {
        Ok(Ref::map(
            self.ledger.try_borrow().map_err(|_| busy())?,
            |ledger| &ledger.state.registry,
        ))
    }

    /// Hands the state to a sandbox, which goes on with it and lets go of the gate.
    pub fn take_state(&self) -> Result<State> {
        Ok(std::mem::take(&mut self.ledger()?.state))
    }

    fn ledger(&self) -> Result<RefMut<'_, Ledger>> {
        self.ledger.try_borrow_mut().map_err(|_| busy())
    }

    /// Call this only between operations, so that one which runs again finds what it asked for.
    fn trim_caches(&self) -> Result<()> {
        self.ledger()?.state.rows.pages.trim();
        self.event_cache.trim();
        self.local_history.trim();
        Ok(())
    }

    fn is_full(&self, state: &State) -> Result<bool> {
        let Backing::Memory { events, limit } = &self.backing else {
            return Ok(false);
        };
        let rows = state.rows.changed() as u64;
        let events = events.borrow();
        Ok(events.bytes() >= *limit
            || rows >= MOST_ROWS_IN_MEMORY
            || self.local_history.is_full(&events)?)
    }

    /// Returns these committed events, each checked against its hash and its seal.
    pub async fn events(&self, seqs: &[u64]) -> Result<Vec<StoredEvent>> {
        let mut rows = self.rows_if_kept(seqs).await?.into_iter();
        seqs.iter()
            .map(|seq| self.verified(*seq, rows.next()))
            .collect()
    }

    pub async fn event(&self, seq: u64) -> Result<StoredEvent> {
        self.verified(seq, self.rows_if_kept(&[seq]).await?.pop())
    }

    /// Returns `None` for an event that a prune has dropped. Any other missing event is an
    /// error.
    pub async fn event_if_kept(&self, seq: u64) -> Result<Option<StoredEvent>> {
        match self.rows_if_kept(&[seq]).await?.pop() {
            None if self.is_pruned(seq)? => Ok(None),
            row => self.verified(seq, row).map(Some),
        }
    }

    fn verified(&self, seq: u64, row: Option<EventRow>) -> Result<StoredEvent> {
        match row.filter(|row| row.seq == seq) {
            Some(row) => StoredEvent::verified(row, self.seal_keys(&*self.origin()?, seq)?),
            None if self.is_pruned(seq)? => Err(archived()),
            None => Err(corrupt(seq, "is missing")),
        }
    }

    fn event_rows(&self, seqs: &[u64]) -> LocalFuture<'static, Result<Vec<EventRow>>> {
        match &self.backing {
            Backing::Memory { events, .. } => Box::pin(ready(Ok(seqs
                .iter()
                .filter_map(|seq| events.borrow().row(*seq))
                .collect()))),
            Backing::Store(durable) => durable.store.events(seqs),
        }
    }
}
