//! Gives an operation its turn: at once in memory, and through the queue with a store.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::rc::Rc;

use super::group::Job;
use super::{Backing, Journal, Ledger, Tx};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::{EventRow, MemoryChain, Pace};
use crate::gate::users::Caller;
use crate::host::{LocalFuture, at_once};

/// How far records may go past `memoryLimit` before wasm memory itself would run out.
const MEMORY_RESERVE: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Takes no lock, and must add no event.
    Read,
    Write,
    /// A write after which the head is signed, whether or not that is due.
    Checkpoint,
    /// Like `Checkpoint`, for a write that may begin a new chain. It is the last job of its commit.
    Rollover,
    /// A commit with no events, which waits only briefly for the lock.
    Probe,
}

/// One run of an operation.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub caller: &'a Caller,
    pub access: Access,
    /// Returns whether to keep the events that it has added.
    pub work: &'a dyn Fn(&mut Tx) -> bool,
}

/// Holds what an operation returned in its last run, which counts only if the commit goes through.
struct Provisional<T, E>(Cell<Option<Result<T, E>>>);

impl<T, E: From<Error>> Provisional<T, E> {
    fn new() -> Self {
        Self(Cell::new(None))
    }

    /// Returns whether the operation's events are to be kept.
    fn hold(&self, outcome: Result<T, E>) -> bool {
        let is_kept = outcome.is_ok();
        self.0.set(Some(outcome));
        is_kept
    }

    fn after(&self, commit: Result<()>) -> Result<T, E> {
        commit?;
        let not_run = || {
            Error::new(
                ErrorCode::StoreFailed,
                "the store did not run its transaction",
            )
        };
        self.0.take().ok_or_else(not_run)?
    }
}

impl Journal {
    /// Runs an operation, whose events are kept unless it fails. The future ends once what it read
    /// or added is committed. The operation takes its turn even if the future is dropped.
    ///
    /// It is run again if a page or an event had to be waited for, so it must have no effect but
    /// its events.
    pub fn submit<T: 'static, E: From<Error> + 'static>(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        access: Access,
        pace: Pace,
        work: impl Fn(&mut Tx) -> Result<T, E> + 'static,
    ) -> LocalFuture<'static, Result<T, E>> {
        let outcome = Rc::new(Provisional::new());
        let slot = outcome.clone();
        let job = Job {
            caller: caller.clone(),
            access,
            work: Box::new(move |tx| slot.hold(work(tx))),
        };
        let commit = match &self.backing {
            Backing::Memory { events, limit } => {
                Box::pin(ready(self.commit_in_memory(job.turn(), events, *limit)))
            }
            Backing::Store(durable) => self.enqueue(durable, job, pace),
        };
        Box::pin(async move { outcome.after(commit.await) })
    }

    /// Runs an operation here and now. Returns `None` if the gate has a store, so that it must be
    /// submitted.
    pub fn run_in_memory<T, E: From<Error>>(
        &self,
        caller: &Caller,
        access: Access,
        work: impl Fn(&mut Tx) -> Result<T, E>,
    ) -> Option<Result<T, E>> {
        let Backing::Memory { events, limit } = &self.backing else {
            return None;
        };
        let outcome = Provisional::new();
        let turn = Turn {
            caller,
            access,
            work: &|tx| outcome.hold(work(tx)),
        };
        Some(outcome.after(self.commit_in_memory(turn, events, *limit)))
    }

    fn commit_in_memory(
        &self,
        turn: Turn,
        events: &RefCell<MemoryChain>,
        limit: usize,
    ) -> Result<()> {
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
            self.local_history.forget(&batch.dropped, self.now()?);
            batch
                .overwrites
                .into_iter()
                .for_each(|overwrite| events.borrow_mut().overwrite(overwrite));
            batch
                .dropped
                .into_iter()
                .for_each(|seq| events.borrow_mut().remove(seq));
        }
        Ok(())
    }

    /// Runs the operation on the ledger. If it is to be kept, its events go into `added`; otherwise
    /// it leaves no trace.
    pub(super) fn take_turn(
        &self,
        ledger: &mut Ledger,
        turn: Turn,
        added: &mut Vec<EventRow>,
    ) -> Result<()> {
        let Ledger { chain, state } = ledger;
        let before = added.len();
        let now = self.now()?;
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
}
