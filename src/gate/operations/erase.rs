//! Erasing the private data of a session, or of every session about a subject.
//!
//! The chain first says that an erasure is begun. Each session is then closed and overwritten in
//! slices, between which checks are served. Every step may be repeated, so any gate can finish what
//! another has left.

use std::cell::Cell;
use std::rc::Rc;

use super::pruned_ids::is_pruned_id;
use super::registry::require_filled;
use super::sessions::{end_session, newest_tag_of, require_short, session_to_change};
use super::{Gate, OperationResult, require_admin};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{ErasureBegun, ErasureFinished, Event, SessionErased};
use crate::gate::journal::Tx;
use crate::gate::state::Forget;
use crate::gate::state::erasures::Erasure;
use crate::gate::state::sessions::{Session, place_of};
use crate::gate::users::Caller;
use crate::host::Timer;

/// How many seqs, of events or of sessions, are asked of the history at once.
const SEQS_IN_A_PAGE: usize = 256;
/// How long a gate leaves an erasure to the gate that began it.
const TAKE_OVER_MS: u32 = 30_000;

pub enum EraseTarget {
    Session(String),
    Subject(String),
}

/// What an erasure has done, and what it could not reach.
#[derive(Default)]
pub struct ErasureCounts {
    pub sessions: u64,
    pub events_on_chain: u64,
}

#[derive(Default)]
pub(super) struct Erasing {
    /// How many calls of `erase` are under way in this gate.
    calls: Cell<u32>,
    /// Whether the chain has an unfinished erasure that nothing here attends to yet.
    is_owed: Cell<bool>,
    has_timer: Cell<bool>,
}

impl Erasing {
    pub fn note_news(&self, tx: &Tx) -> Result<()> {
        if tx.state.take_news_of_erasure()? {
            self.is_owed.set(true);
        }
        Ok(())
    }
}

/// Counts a call of `erase` for as long as its future lives.
struct EraseCall(Rc<Gate>);

impl EraseCall {
    fn begin(gate: &Rc<Gate>) -> Self {
        gate.erasing.calls.update(|calls| calls + 1);
        Self(gate.clone())
    }
}

impl Drop for EraseCall {
    fn drop(&mut self) {
        self.0.erasing.calls.update(|calls| calls - 1);
        self.0.finish_erasures_later();
    }
}

fn close_if_open(tx: &mut Tx, session: &Session) -> Result<()> {
    match session.closed_at {
        None => end_session(tx, session),
        Some(_) => Ok(()),
    }
}

/// Returns the erasure's id, or `None` if there is nothing to erase.
fn begin(tx: &mut Tx, target: &EraseTarget, reason: &str) -> OperationResult<Option<String>> {
    require_admin(tx.caller)?;
    require_filled("reason", reason)?;
    let mut begun = ErasureBegun {
        reason: Some(reason.into()),
        session_id: None,
        subject_tag: None,
    };
    match target {
        EraseTarget::Session(id) if is_pruned_id(tx, id)? => return Ok(None),
        EraseTarget::Session(id) => {
            session_to_change(tx, id)?;
            begun.session_id = Some(id.clone());
        }
        EraseTarget::Subject(subject) => {
            require_filled("subject", subject)?;
            require_short("subject", subject)?;
            let Some(tag) = newest_tag_of(tx, subject)? else {
                return Ok(None);
            };
            begun.subject_tag = Some(tag);
        }
    }
    Ok(Some(tx.create(Event::ErasureBegun(begun))?))
}

/// Returns the session if this erasure has still to reach it.
fn session_to_erase(tx: &Tx, erasure: &Erasure, id: &str) -> Result<Option<Rc<Session>>> {
    if tx.state.erasure(&erasure.id)?.is_none() {
        return Ok(None);
    }
    let Some(session) = tx.find_session(id)? else {
        return Ok(None);
    };
    if let Some(tag) = &erasure.begun.subject_tag {
        // The history only pointed at it. What is erased for good must be chosen by the chain.
        let opening = tx.event(session.seq)?;
        if !opening.shown().get("subjectTag").is(tag) {
            return Err(opening.unexpected());
        }
        return Ok((!session.is_erased).then_some(session));
    }
    Ok(Some(session))
}

impl Gate {
    /// It may be repeated, so that a caller who got no answer can retry.
    pub(in crate::gate) async fn erase(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        target: EraseTarget,
        reason: String,
    ) -> OperationResult<ErasureCounts> {
        let _call = EraseCall::begin(self);
        let begun = self.write(caller, move |_, tx| {
            let id = begin(tx, &target, &reason)?;
            // An unfinished erasure of a subject may be of this one, under the tag that it had.
            let is_subject = matches!(target, EraseTarget::Subject(_));
            let mut erasures = tx.state.erasures()?;
            erasures.retain(|erasure| {
                Some(&erasure.id) == id.as_ref()
                    || (is_subject && erasure.begun.subject_tag.is_some())
            });
            Ok((id, erasures))
        });
        let (own_id, erasures) = begun.await?;
        let mut counts = ErasureCounts::default();
        for erasure in erasures.iter().rev() {
            if Some(&erasure.id) == own_id.as_ref() {
                counts = self.carry_out(caller, erasure).await?;
            } else {
                self.carry_out(&Caller::system(), erasure).await?;
            }
        }
        // An unfinished prune has dropped sessions' openings ahead of their other events, which
        // no erasure can then find.
        self.drop_pruned_events().await?;
        // Another gate's erasure may have been heard of meanwhile, so the state is asked again.
        let is_owed = self.read(caller, |_, tx| Ok(!tx.state.erasures()?.is_empty()));
        self.erasing.is_owed.set(is_owed.await?);
        let message =
            "the data is erased, but the database's log may still hold a copy; erase it again";
        let scrubbed = self.journal.scrub().await;
        scrubbed.map_err(|cause| Error::new(ErrorCode::StoreFailed, message).caused_by(cause))?;
        Ok(counts)
    }

    async fn carry_out(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        erasure: &Rc<Erasure>,
    ) -> OperationResult<ErasureCounts> {
        let _pause = self.journal.pause_scrubbing();
        let mut counts = ErasureCounts::default();
        if let Some(id) = &erasure.begun.session_id {
            self.erase_session(caller, erasure, id.clone(), &mut counts)
                .await?;
        }
        let mut after_seq = 0;
        while let Some(tag) = erasure.begun.subject_tag.clone() {
            let page = self.read(caller, move |_, tx| {
                Ok(tx.sessions_with_tag(&tag, after_seq, SEQS_IN_A_PAGE)?)
            });
            let page = page.await?;
            let Some(last) = page.last() else { break };
            after_seq = last.seq;
            for entry in page.into_iter().filter(|entry| !entry.is_erased) {
                self.erase_session(caller, erasure, entry.id, &mut counts)
                    .await?;
            }
        }
        let erasure = erasure.clone();
        let finished = self.write(caller, move |_, tx| {
            if tx.state.erasure(&erasure.id)?.is_some() {
                let finished = ErasureFinished {
                    session_id: erasure.begun.session_id.clone(),
                    subject_tag: erasure.begun.subject_tag.clone(),
                };
                tx.add(&erasure.id, Event::ErasureFinished(finished))?;
            }
            Ok(())
        });
        finished.await?;
        Ok(counts)
    }

    /// Counts no session if another gate or a prune got there first.
    async fn erase_session(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        erasure: &Rc<Erasure>,
        id: String,
        counts: &mut ErasureCounts,
    ) -> OperationResult<()> {
        let mut done_through = place_of(&id).item;
        loop {
            self.require_not_closed()?;
            let erasure = erasure.clone();
            let id = id.clone();
            let step = self.write(caller, move |_, tx| {
                let Some(session) = session_to_erase(tx, &erasure, &id)? else {
                    return Ok(None);
                };
                close_if_open(tx, &session)?;
                let seqs = tx.session_event_seqs(session.seq, done_through, SEQS_IN_A_PAGE)?;
                // No event is left, and none can slip in while the lock is held. The opening goes
                // last, in the commit that clears the session's lookups.
                let is_opening_on_chain =
                    seqs.is_empty() && tx.event(session.seq)?.has_values_on_chain();
                if seqs.is_empty() {
                    tx.state.forget(Forget::PrivateData(session.seq));
                    let erased = SessionErased {
                        reason: erasure.begun.reason.clone(),
                        session_id: id.clone(),
                    };
                    tx.add(&id, Event::SessionErased(erased))?;
                }
                Ok(Some((seqs, is_opening_on_chain)))
            });
            let Some((seqs, is_opening_on_chain)) = step.await? else {
                return Ok(());
            };
            self.approval_changes.notify();
            let Some(last) = seqs.last() else {
                counts.sessions += 1;
                counts.events_on_chain += u64::from(is_opening_on_chain);
                return Ok(());
            };
            done_through = *last;
            counts.events_on_chain += self.overwrite(caller, &seqs).await?;
        }
    }

    /// Returns how many of these events have values on the chain.
    async fn overwrite(self: &Rc<Self>, caller: &Rc<Caller>, seqs: &[u64]) -> OperationResult<u64> {
        let mut slices = self.journal.slices_to_erase(seqs);
        while let Some(slice) = slices.next().await? {
            self.require_not_closed()?;
            let forgotten = self.write(caller, move |_, tx| {
                slice
                    .iter()
                    .for_each(|seq| tx.state.forget(Forget::PrivateData(*seq)));
                Ok(())
            });
            forgotten.await?;
        }
        Ok(slices.events_on_chain)
    }

    /// Finishes in the background what a gate that has stopped, or a call that has failed, has left.
    pub(super) fn finish_erasures_later(self: &Rc<Self>) {
        if self.erasing.calls.get() == 0 {
            self.finish_erasures_after(TAKE_OVER_MS);
        }
    }

    pub(super) fn finish_erasures_after(self: &Rc<Self>, ms: u32) {
        let erasing = &self.erasing;
        if !erasing.is_owed.get()
            || self.journal.is_short_lived.get()
            || erasing.has_timer.replace(true)
        {
            return;
        }
        let gate = Rc::downgrade(self);
        let pause = self.host.sleep(ms, Timer::Idle);
        self.host.spawn(Box::pin(async move {
            pause.await;
            let Some(gate) = gate
                .upgrade()
                .filter(|gate| gate.require_not_closed().is_ok())
            else {
                return;
            };
            gate.erasing.is_owed.set(false);
            if let Err(error) = gate.finish_erasures().await
                && gate.require_not_closed().is_ok()
            {
                let fault = error.into_fault();
                gate.host.warn(&format!(
                    "an erasure is unfinished, and will be tried again: {fault}"
                ));
                gate.erasing.is_owed.set(true);
            }
            gate.erasing.has_timer.set(false);
            gate.finish_erasures_later();
        }));
    }

    async fn finish_erasures(self: &Rc<Self>) -> OperationResult<()> {
        let system = Caller::system();
        for erasure in self.read(&system, |_, tx| Ok(tx.state.erasures()?)).await? {
            self.carry_out(&system, &erasure).await?;
        }
        Ok(self.journal.scrub().await?)
    }
}
