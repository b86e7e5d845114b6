//! Runs operations in turn, and keeps the chain, the state and the store in step.
//!
//! With no store an operation runs at once. With one it joins a queue: see `group`.

mod erasure;
mod event_cache;
mod export;
mod group;
mod head;
mod keys;
mod privacy;
mod reader;
mod restore;
mod rollover;
mod scrub;
mod stored;
mod sync;
mod tx;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::future::ready;
use std::rc::Rc;

pub use export::Export;
pub use privacy::{Privacy, Redact};
pub use reader::ChainReader;
pub use stored::{StoredEvent, archived};
pub use sync::Progress;
pub use tx::Tx;

use self::event_cache::EventCache;
use self::group::Durable;
use self::keys::Keys;
use self::stored::corrupt;
use super::monitor::Monitor;
use super::rows::{Loads, Pages, Rows};
use super::state::State;
use super::state::registry::Registry;
use super::store::{EventRow, MemoryChain, Pace, Store};
use super::users::Caller;
use crate::audit::Chain;
use crate::calendar::LATEST;
use crate::crypto::SecretKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Host, LocalFuture, Millis, at_once};

/// How far records may go past `memoryLimit` before wasm memory itself would run out.
const MEMORY_RESERVE: usize = 512 << 20;
/// About a gigabyte. Only a `memoryLimit` near its ceiling lets the rows get there first.
const MOST_ROWS_IN_MEMORY: usize = 8 << 20;

pub type Clock = Box<dyn Fn() -> Result<f64>>;

/// An operation. It gives whether to keep the events that it added. It is run again if a page of the
/// state had to be waited for, so it must do nothing but read the state and add events.
pub type Work = Rc<dyn Fn(&mut Tx) -> bool>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Takes no lock, and must add no event.
    Read,
    Write,
    /// A write after which the head is signed, whether or not that is due.
    Checkpoint,
    /// The same for a write that may begin a new chain. It is the last job of its commit.
    Rollover,
    /// A commit with no events, which waits only briefly for the lock.
    Probe,
}

pub struct Job {
    pub caller: Rc<Caller>,
    pub access: Access,
    pub work: Work,
}

/// A job, for as long as it runs.
#[derive(Clone, Copy)]
struct Turn<'a> {
    caller: &'a Caller,
    access: Access,
    work: &'a dyn Fn(&mut Tx) -> bool,
}

impl Job {
    fn turn(&self) -> Turn<'_> {
        Turn { caller: &self.caller, access: self.access, work: &*self.work }
    }
}

/// Returns whether the operation's events are to be kept.
fn keep_outcome<T, E>(slot: &Cell<Option<Result<T, E>>>, outcome: Result<T, E>) -> bool {
    let is_kept = outcome.is_ok();
    slot.set(Some(outcome));
    is_kept
}

/// What an operation gave in its last run counts only if the commit went through.
fn outcome_of<T, E: From<Error>>(committed: Result<()>, slot: &Cell<Option<Result<T, E>>>) -> Result<T, E> {
    committed?;
    let not_run = || Error::new(ErrorCode::StoreFailed, "the store did not run its transaction");
    slot.take().ok_or_else(not_run)?
}

/// The chain and what it adds up to. Between an operation and its commit they are ahead of the store.
#[derive(Default)]
struct Ledger {
    chain: Chain,
    state: State,
}

enum Backing {
    Memory { events: RefCell<MemoryChain>, limit: usize },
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
    /// Set for a process that makes one call. It opens a small store as it would a large one.
    pub is_short_lived: Cell<bool>,
    /// Set while the last rollover that this gate was asked for ended in an error.
    pub has_failed_rollover: Cell<bool>,
    clock: Option<Clock>,
    ledger: RefCell<Ledger>,
    loads: Rc<Loads>,
    event_cache: Rc<EventCache>,
}

fn busy() -> Error {
    Error::new(ErrorCode::GateBusy, "the gate was called from inside its own redact function or store")
}

impl Journal {
    pub fn new(host: Rc<dyn Host>, parts: JournalParts) -> Rc<Self> {
        let mut ledger = Ledger::default();
        let loads = Rc::<Loads>::default();
        let backing = match parts.store {
            None => Backing::Memory { events: RefCell::default(), limit: parts.memory_limit },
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
            host,
            backing,
            keys: Keys::new(parts.key),
            privacy: parts.privacy,
            monitor: Monitor::default(),
            clock: parts.clock,
            ledger: ledger.into(),
            loads,
            event_cache: Rc::default(),
        })
    }

    pub fn has_store(&self) -> bool {
        matches!(self.backing, Backing::Store(_))
    }

    pub fn key(&self) -> Result<Rc<SecretKey>> {
        self.keys.current(&*self.host)
    }

    /// By the gate's `now` option, if it has one.
    pub fn now(&self) -> Result<Millis> {
        let Some(clock) = &self.clock else { return Ok(self.host.now()) };
        let failed =
            || Error::new(ErrorCode::CallbackFailed, "now() must return milliseconds since the epoch");
        let now = clock().map_err(|cause| failed().caused_by(cause))?;
        if (0.0..=LATEST as f64).contains(&now) { Ok(now as Millis) } else { Err(failed()) }
    }

    /// For showing names and ids. A decision reads the registry in its `Tx`.
    pub fn registry(&self) -> Result<Ref<'_, Registry>> {
        Ok(Ref::map(self.ledger.try_borrow().map_err(|_| busy())?, |ledger| &ledger.state.registry))
    }

    /// For a sandbox, which goes on with the state and lets go of the gate.
    pub fn take_state(&self) -> Result<State> {
        Ok(std::mem::take(&mut self.ledger()?.state))
    }

    fn ledger(&self) -> Result<RefMut<'_, Ledger>> {
        self.ledger.try_borrow_mut().map_err(|_| busy())
    }

    /// It is called only between operations, so that one which runs again finds what it asked for.
    fn trim_caches(&self) -> Result<()> {
        self.ledger()?.state.rows.pages.trim();
        self.event_cache.trim();
        Ok(())
    }

    fn is_full(&self, state: &State) -> bool {
        let Backing::Memory { events, limit } = &self.backing else { return false };
        events.borrow().bytes() >= *limit || state.rows.changed() >= MOST_ROWS_IN_MEMORY
    }

    /// Runs an operation, whose events are kept unless it fails. The future ends once what it read or added is
    /// committed. The operation takes its turn even if the future is dropped.
    pub fn submit<T: 'static, E: From<Error> + 'static>(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        access: Access,
        pace: Pace,
        work: impl Fn(&mut Tx) -> Result<T, E> + 'static,
    ) -> LocalFuture<'static, Result<T, E>> {
        let outcome = Rc::new(Cell::new(None));
        let slot = outcome.clone();
        let work = Rc::new(move |tx: &mut Tx| keep_outcome(&slot, work(tx)));
        let done = self.run(Job { caller: caller.clone(), access, work }, pace);
        Box::pin(async move { outcome_of(done.await, &outcome) })
    }

    /// Runs an operation here and now. Returns `None` if the gate has a store, so that it must be submitted.
    pub fn run_in_memory<T, E: From<Error>>(
        &self,
        caller: &Caller,
        access: Access,
        work: impl Fn(&mut Tx) -> Result<T, E>,
    ) -> Option<Result<T, E>> {
        let Backing::Memory { events, limit } = &self.backing else { return None };
        let outcome = Cell::new(None);
        let work = |tx: &mut Tx| keep_outcome(&outcome, work(tx));
        let done = self.commit_in_memory(Turn { caller, access, work: &work }, events, *limit);
        Some(outcome_of(done, &outcome))
    }

    pub fn run(self: &Rc<Self>, job: Job, pace: Pace) -> LocalFuture<'static, Result<()>> {
        match &self.backing {
            Backing::Memory { events, limit } => Box::pin(ready(self.commit_in_memory(job.turn(), events, *limit))),
            Backing::Store(durable) => self.enqueue(durable, job, pace),
        }
    }

    fn commit_in_memory(&self, turn: Turn, events: &RefCell<MemoryChain>, limit: usize) -> Result<()> {
        let mut ledger = self.ledger()?;
        if turn.access == Access::Write && events.borrow().bytes() > limit + MEMORY_RESERVE {
            return Err(Error::new(
                ErrorCode::GateFull,
                "the gate's memory is used up; export it, and use a store",
            ));
        }
        let mut added = Vec::new();
        self.take_turn(&mut ledger, turn, &mut added)?;
        self.event_cache.trim();
        added.iter().for_each(|row| events.borrow_mut().append(row));
        ledger.state.update_registry()?;
        if turn.access == Access::Rollover {
            self.keys.take_up(self.key_of(&ledger.chain)?);
        }
        if ledger.state.count_to_forget() > 0 {
            drop(ledger);
            let batch = at_once(Box::pin(self.with_erasures(Vec::new())))?;
            batch.overwrites.into_iter().for_each(|overwrite| events.borrow_mut().overwrite(overwrite));
            batch.dropped.into_iter().for_each(|seq| events.borrow_mut().remove(seq));
        }
        Ok(())
    }

    /// Runs the operation on the ledger. If it is to be kept, its events go into `added`; otherwise it leaves
    /// no trace.
    fn take_turn(&self, ledger: &mut Ledger, turn: Turn, added: &mut Vec<EventRow>) -> Result<()> {
        let (Ledger { chain, state }, before, now) = (ledger, added.len(), self.now()?);
        let to_forget = state.count_to_forget();
        let mut tx = Tx {
            state,
            caller: turn.caller,
            now,
            journal: self,
            base: chain,
            extended: None,
            added,
            decided: None,
        };
        let is_kept = (turn.work)(&mut tx) && turn.access != Access::Read;
        let extended = tx.extended;
        if is_kept && !self.loads.is_waiting() {
            extended.into_iter().for_each(|extended| *chain = extended);
            state.rows.keep_writes();
        } else {
            added.truncate(before);
            state.keep_to_forget(to_forget);
            state.rows.undo_writes();
        }
        Ok(())
    }

    /// These committed events, each checked against its hash and its seal.
    pub async fn events(&self, seqs: &[u64]) -> Result<Vec<StoredEvent>> {
        let mut rows = self.event_rows(seqs).await?.into_iter();
        seqs.iter().map(|seq| self.verified(*seq, rows.next())).collect()
    }

    pub async fn event(&self, seq: u64) -> Result<StoredEvent> {
        self.verified(seq, self.event_rows(&[seq]).await?.pop())
    }

    /// Nothing for an event that a rollover has dropped. Any other that is missing is a fault.
    pub async fn event_if_kept(&self, seq: u64) -> Result<Option<StoredEvent>> {
        match self.event_rows(&[seq]).await?.pop() {
            None if seq <= self.origin()?.archived_through() => Ok(None),
            row => self.verified(seq, row).map(Some),
        }
    }

    fn verified(&self, seq: u64, row: Option<EventRow>) -> Result<StoredEvent> {
        match row.filter(|row| row.seq == seq) {
            Some(row) => StoredEvent::verified(row, self.seal_keys(&*self.origin()?, seq)?),
            None if seq <= self.origin()?.archived_through() => Err(archived()),
            None => Err(corrupt(seq, "is missing")),
        }
    }

    fn event_rows(&self, seqs: &[u64]) -> LocalFuture<'static, Result<Vec<EventRow>>> {
        match &self.backing {
            Backing::Memory { events, .. } => {
                Box::pin(ready(Ok(seqs.iter().filter_map(|seq| events.borrow().row(*seq)).collect())))
            }
            Backing::Store(durable) => durable.store.events(seqs),
        }
    }
}
