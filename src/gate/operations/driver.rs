//! Runs operations. An operation is a function of the state: it never waits, and has no effect but the
//! events that it adds. If it cannot answer yet, it is undone, and run again once it can.

use std::future::ready;
use std::rc::Rc;

use super::{Gate, OperationError, OperationResult, RunState};
use crate::error::Error;
use crate::gate::journal::{Access, Tx};
use crate::gate::monitor::Decided;
use crate::gate::store::Pace;
use crate::gate::users::Caller;
use crate::host::LocalFuture;

/// Why an operation returned no value. Missing pages and events are not among the reasons, since
/// the journal loads those itself.
enum Halt {
    Failed(Box<OperationError>),
    /// What is overdue must be ended on the chain first.
    NeedsExpiries,
    /// A gate in memory must first build its history.
    NeedsHistory,
}

impl From<Box<OperationError>> for Halt {
    fn from(error: Box<OperationError>) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for Halt {
    fn from(fault: Error) -> Self {
        Self::Failed(fault.into())
    }
}

/// An operation's value, with the check or payment that it has decided.
type TurnResult<T> = Result<(T, Option<Decided>), Halt>;

impl Gate {
    /// Decides and commits in one step. If `work` fails, none of its events is kept. It may be run more
    /// than once, so it must do nothing but read the state and add events.
    pub(in crate::gate) fn write<T: 'static>(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        work: impl Fn(&Self, &mut Tx) -> OperationResult<T> + 'static,
    ) -> LocalFuture<'static, OperationResult<T>> {
        self.operate(caller, Access::Write, Pace::Yielding, work)
    }

    /// Reads the state as of the last commit of any gate on the store.
    pub(in crate::gate) fn read<T: 'static>(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        work: impl Fn(&Self, &Tx) -> OperationResult<T> + 'static,
    ) -> LocalFuture<'static, OperationResult<T>> {
        self.operate(caller, Access::Read, Pace::Yielding, move |gate, tx| {
            work(gate, tx)
        })
    }

    /// On a gate in memory the operation runs before this returns. With a store it takes its place
    /// in the queue.
    pub(in crate::gate) fn operate<T: 'static>(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        access: Access,
        pace: Pace,
        work: impl Fn(&Self, &mut Tx) -> OperationResult<T> + 'static,
    ) -> LocalFuture<'static, OperationResult<T>> {
        let began = self.host.steady_micros();
        let turn = move |gate: &Self, tx: &mut Tx| -> TurnResult<T> {
            gate.begin_turn(tx, access, pace)?;
            let value = work(gate, tx);
            gate.end_turn(tx)?;
            Ok((value?, tx.decided.take()))
        };
        let halt = match self
            .journal
            .run_in_memory(caller, access, |tx| turn(self, tx))
        {
            Some(Ok((value, decided))) => {
                self.count(decided, began);
                return Box::pin(ready(Ok(value)));
            }
            Some(Err(Halt::Failed(error))) => return Box::pin(ready(Err(error))),
            Some(Err(halt)) => Some(halt),
            None => None,
        };

        let caller = caller.clone();
        let turn = Rc::new(turn);
        let submit = move |gate: &Rc<Self>| {
            let own_gate = gate.clone();
            let turn = turn.clone();
            gate.journal
                .submit(&caller, access, pace, move |tx| turn(&own_gate, tx))
        };
        let gate = self.clone();
        let mut submitted = match halt {
            Some(halt) => Box::pin(ready(Err(halt))),
            None => submit(&gate),
        };
        Box::pin(async move {
            loop {
                match submitted.await {
                    Ok((value, decided)) => {
                        gate.count(decided, began);
                        if gate.run_state.get() == RunState::Open && gate.may_tidy(access) {
                            gate.finish_erasures_later();
                        }
                        return Ok(value);
                    }
                    Err(Halt::Failed(error)) => return Err(error),
                    Err(Halt::NeedsHistory) => gate.journal.build_history(pace).await?,
                    Err(Halt::NeedsExpiries) => gate.expire_overdue(pace).await?,
                }
                submitted = submit(&gate);
            }
        })
    }

    /// Whether an operation may add events that nobody asked for. A visitor's read may be of a
    /// backup, which would then leave the chain of the gate in service.
    fn may_tidy(&self, access: Access) -> bool {
        access != Access::Read || !self.is_visitor()
    }

    fn begin_turn(&self, tx: &Tx, access: Access, pace: Pace) -> Result<(), Halt> {
        // Starting, closing and exporting decide nothing, and must work on a closed gate too.
        let decides = pace == Pace::Yielding && self.run_state.get() == RunState::Open;
        if access != Access::Read && self.run_state.get() == RunState::Open {
            self.journal.saved_heads.require_writable()?;
        }
        if decides && self.may_tidy(access) && self.has_overdue(tx)? {
            return Err(Halt::NeedsExpiries);
        }
        self.erasing.note_news(tx)?;
        self.admit(tx)?;
        if access != Access::Read && tx.caller.is_auditor() {
            return Err(Halt::Failed(OperationError::AuditorOnlyReads.into()));
        }
        Ok(())
    }

    fn end_turn(&self, tx: &Tx) -> Result<(), Halt> {
        if tx.state.take_urgent_news() {
            self.deliveries.look_soon();
        }
        if tx.take_history_miss() {
            Err(Halt::NeedsHistory)
        } else {
            Ok(())
        }
    }

    fn count(&self, decided: Option<Decided>, began_micros: u64) {
        if let Some(decided) = decided {
            self.journal.monitor.count(
                decided,
                self.host.steady_micros().saturating_sub(began_micros),
            );
        }
    }
}
