//! Retention, which closes idle sessions, rolls over and prunes when each is due.
//!
//! Every gate that has the setting looks now and then. One that finds work takes a lease with an
//! event, and the others wait until that has run out. So a round that fails or is killed is tried
//! again then, by any gate. Each step is safe to take twice, so a round may outlast its lease.

use std::rc::Rc;

use serde::Serialize;

use super::Gate;
use super::prune::{PruneReport, chains_to_prune};
use super::sessions::end_session;
use crate::calendar::{DAY, HOUR, Timestamp};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{Event, RetentionClaimed};
use crate::gate::journal::{Access, Export, Tx};
use crate::gate::state::clock::ClockFit;
use crate::host::{LocalFuture, Millis};

const WEEK: Millis = 7 * DAY;
const LEASE_MS: Millis = HOUR;
const SESSIONS_IN_A_SLICE: usize = 8;
const CLOCK_IS_BEHIND: &str = "the clock is over a day behind the chain's events, so nothing was \
    archived, closed or pruned; check the clock of each gate";

/// Archives the bundle under this file name, and returns whether it read the bundle to the end.
pub type NamedArchive<'a> = &'a dyn Fn(&str, Export) -> LocalFuture<'static, Result<bool>>;

/// What one round did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RetentionReport {
    pub closed_sessions: usize,
    pub pruned: PruneReport,
    /// Whether something that looks old may have been left, because the clock has just jumped ahead.
    pub doubts_clock: bool,
}

/// The work that a round is to do.
#[derive(Clone, Copy)]
struct Round {
    /// What is older than this is past keeping.
    cutoff: Millis,
    /// The seq after which the chain begins, if it is time to close it.
    chain_to_close: Option<u64>,
    clock: ClockFit,
    /// Whether any session or chain is past keeping.
    has_old: bool,
}

/// Returns `None` if nothing is due, or if a lease is running.
fn due(tx: &Tx, keep_for: Millis) -> Result<Option<Round>> {
    // A lease that ends further ahead than any can was made before the clock was set back.
    let is_running = |until: Millis| (1..=2 * LEASE_MS).contains(&(until - tx.now));
    if tx.state.retention_leased_until()?.is_some_and(is_running) {
        return Ok(None);
    }
    let origin = &tx.chain().origin;
    let began_at = tx.event(origin.after_seq + 1)?.occurred_at()?;
    // A chain that began far ahead of the clock is closed too, or it would grow until then.
    let is_old = (tx.now - began_at).abs() >= WEEK.min(keep_for);
    let cutoff = tx.now - keep_for;
    let round = Round {
        cutoff,
        chain_to_close: is_old.then_some(origin.after_seq),
        clock: tx.state.clock_fit(tx.now)?,
        has_old: !chains_to_prune(tx, cutoff)?.is_empty()
            || !tx.idle_sessions(cutoff, 0, 1)?.is_empty(),
    };
    // A gate whose clock is behind takes the lease too. So it complains once an hour, and if it is
    // the chain's time that was wrong, these events show that within a day.
    let is_due = is_old
        || round.has_old
        || round.clock == ClockFit::Behind
        || origin.unarchived.is_some()
        || origin.is_dropping;
    Ok(is_due.then_some(round))
}

/// Returns how many sessions it has closed, and the seq of the last that it looked at, if any.
fn close_next_idle(tx: &mut Tx, cutoff: Millis, after_seq: u64) -> Result<(usize, Option<u64>)> {
    let idle = tx.idle_sessions(cutoff, after_seq, SESSIONS_IN_A_SLICE)?;
    let mut closed = 0;
    for entry in &idle {
        let session = tx.state.session(&entry.id)?;
        if let Some(session) = session.filter(|session| session.closed_at.is_none()) {
            end_session(tx, &session)?;
            closed += 1;
        }
    }
    Ok((closed, idle.last().map(|entry| entry.seq)))
}

impl Gate {
    /// Does what is due. Returns `None` if that is nothing, or if it is another gate's turn.
    pub async fn apply_retention(
        self: &Rc<Self>,
        keep_for: Millis,
        archive: NamedArchive<'_>,
        has_file: &dyn Fn(&str) -> bool,
    ) -> Result<Option<RetentionReport>> {
        self.require_open()?;
        let Some(round) = self.lease_round(keep_for).await? else {
            return Ok(None);
        };
        let cutoff = match round.clock {
            ClockFit::Steady => round.cutoff,
            ClockFit::Jumped(from) => round.cutoff.min(from - keep_for),
            ClockFit::Behind => return Err(Error::new(ErrorCode::GateBusy, CLOCK_IS_BEHIND)),
        };
        let closed_sessions = self.close_idle_sessions(cutoff).await?;
        self.archive_if_closed(archive).await?;
        if let Some(after_seq) = round.chain_to_close {
            self.close_chain(None, after_seq).await?;
            self.archive_if_closed(archive).await?;
        }
        self.restock(cutoff, archive, has_file).await?;
        Ok(Some(RetentionReport {
            closed_sessions,
            pruned: self.prune(cutoff).await?,
            doubts_clock: round.has_old && round.clock != ClockFit::Steady,
        }))
    }

    async fn lease_round(self: &Rc<Self>, keep_for: Millis) -> Result<Option<Round>> {
        // Most looks find nothing to do, and need no lock for that.
        let look = self.maintain(Access::Read, move |tx| due(tx, keep_for));
        if look.await?.is_none() {
            return Ok(None);
        }
        self.maintain(Access::Write, move |tx| {
            let round = due(tx, keep_for)?;
            if round.is_some() {
                let until = Timestamp(tx.now + LEASE_MS);
                tx.create(Event::RetentionClaimed(RetentionClaimed { until }))?;
            }
            Ok(round)
        })
        .await
    }

    /// Returns how many it has closed.
    async fn close_idle_sessions(self: &Rc<Self>, cutoff: Millis) -> Result<usize> {
        let mut closed = 0;
        let mut after_seq = Some(0);
        while let Some(seq) = after_seq {
            self.require_not_closed()?;
            let count;
            (count, after_seq) = self
                .maintain(Access::Write, move |tx| close_next_idle(tx, cutoff, seq))
                .await?;
            closed += count;
            self.host.next_turn().await;
        }
        Ok(closed)
    }

    /// Archives again each chain whose file is missing, since it may be lost, or a rollover by hand
    /// wrote it elsewhere. One that is about to be pruned is offered in any case, which checks it.
    async fn restock(
        self: &Rc<Self>,
        cutoff: Millis,
        archive: NamedArchive<'_>,
        has_file: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let (chains, to_prune) = self
            .maintain(Access::Read, move |tx| {
                Ok((
                    tx.state.archived_chains()?,
                    chains_to_prune(tx, cutoff)?.len(),
                ))
            })
            .await?;
        for (index, chain) in chains.iter().enumerate() {
            let name = chain.file_name();
            if index < to_prune || !has_file(&name) {
                self.hand_over(chain, &|export| archive(&name, export))
                    .await?;
            }
        }
        Ok(())
    }

    async fn archive_if_closed(self: &Rc<Self>, archive: NamedArchive<'_>) -> Result<()> {
        let Some(closed) = self.origin().await?.unarchived.clone() else {
            return Ok(());
        };
        let name = closed.file_name();
        self.archive_chain(closed, &|export| archive(&name, export))
            .await
    }
}
