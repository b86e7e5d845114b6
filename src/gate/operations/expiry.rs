//! Puts expiries on the chain. Before anything is decided, an event ends each key and approval
//! whose deadline has come, and each approval that a change has outdated. So every read agrees with
//! what a check would find, and nothing is revived by setting the clock back or undoing the change.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Gate;
use super::approvals::{Ending, end_approval, facts_of_time};
use super::judgement::quorum_of_rule;
use crate::error::Result;
use crate::gate::action::{Facts, Input, Subject, step};
use crate::gate::directory::Directory;
use crate::gate::events::{Event, Quorum};
use crate::gate::journal::{Access, Tx};
use crate::gate::rows::{Direction, Place};
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::lists::{List, Match};
use crate::gate::state::registry::Registry;
use crate::gate::store::Pace;
use crate::gate::users::{Caller, user_id};
use crate::ids::seq_of_event_id;
use crate::makerchecker::wire::{ApprovalStatus, ExpiryCause};
use crate::policy::rules::RuleEffect;

/// Bounds the work of one turn when much has lapsed, as after a long stop.
const EXPIRIES_IN_A_TURN: usize = 128;

/// Everything whose change can outdate an approval.
#[derive(Clone, Default, PartialEq)]
struct Authority {
    registry_seq: u64,
    users_revision: Option<Rc<str>>,
    reloads: u32,
    payment_terms_seq: u64,
}

impl Authority {
    /// A request that was made after this seq cannot be outdated, so a gate that opens need not read it.
    fn changed_seq(&self) -> u64 {
        let users_seq = self.users_revision.as_deref().and_then(seq_of_event_id);
        self.registry_seq
            .max(self.payment_terms_seq)
            .max(users_seq.unwrap_or(0))
    }
}

/// How far this gate has got in looking through the open approvals since the last change. It only saves work,
/// since a check judges its own approval.
#[derive(Clone, Default)]
pub(super) struct Review {
    under: RefCell<Authority>,
    /// The seqs at which to continue among the pending and the approved requests. Each is `None`
    /// once its list is finished.
    next_seqs: [Cell<Option<u64>>; 2],
}

/// Returns the votes that the call would need now from those who were asked for it. A rule that is gone, or that
/// has stopped asking, needs none. Whether a further rule asks depends on the arguments, which only a check has.
fn quorums_now(registry: &Registry, approval: &ApprovalRow) -> Vec<Quorum> {
    let asked_itself = approval
        .quorums
        .iter()
        .any(|quorum| quorum.rule_id.is_none());
    let own = registry
        .skills
        .get(&approval.step_key)
        .and_then(|skill| skill.approval.as_ref());
    let own = own
        .filter(|own| asked_itself || own.above.is_none())
        .map(Quorum::own);
    let rules = approval
        .quorums
        .iter()
        .filter_map(|quorum| registry.rulebook.rule(quorum.rule_id.as_ref()?));
    let asking = rules.filter(|rule| rule.effect == RuleEffect::Ask && !rule.observe);
    own.into_iter()
        .chain(asking.map(|rule| quorum_of_rule(rule)))
        .collect()
}

impl Gate {
    pub(super) fn has_overdue(&self, tx: &Tx) -> Result<bool> {
        Ok(self.next_to_end(tx, &self.approval_review)?.is_some()
            || !tx.state.overdue_keys(tx.now)?.is_empty())
    }

    pub(super) fn add_expiries(&self, tx: &mut Tx) -> Result<()> {
        for key in tx
            .state
            .overdue_keys(tx.now)?
            .into_iter()
            .take(EXPIRIES_IN_A_TURN)
        {
            tx.add(&user_id(&key.email), Event::KeyExpired(key))?;
        }
        // This turn may yet be undone, so it works on a copy. Otherwise the review would skip
        // approvals whose end was never committed.
        let review = self.approval_review.clone();
        for _ in 0..EXPIRIES_IN_A_TURN {
            let Some(approval) = self.next_to_end(tx, &review)? else {
                break;
            };
            self.tick(tx, &approval)?;
        }
        Ok(())
    }

    /// Ends the approval if it is overdue or outdated.
    pub(super) fn tick(&self, tx: &mut Tx, approval: &ApprovalRow) -> Result<()> {
        let cause = self.outdated_now(tx, approval)?;
        let facts = Facts {
            is_outdated: cause.is_some(),
            ..facts_of_time(tx, approval)
        };
        let (effects, _) = step(approval, Input::Tick, &facts);
        end_approval(
            tx,
            approval,
            effects,
            &Ending {
                cause,
                reason: None,
            },
        )
    }

    fn outdated_now(&self, tx: &Tx, approval: &ApprovalRow) -> Result<Option<ExpiryCause>> {
        let needed = match approval.subject {
            Subject::Tool => quorums_now(&tx.state.registry, approval),
            Subject::Payment => self
                .payment_approval_in_force(tx)?
                .iter()
                .map(Quorum::own)
                .collect(),
        };
        self.outdated_by(tx, approval, &needed)
    }

    /// A vote by someone whom the store does not know yet does not count at a check. That alone is
    /// no reason to end an approval that no check has tried to use.
    fn is_surely_outdated(&self, tx: &Tx, approval: &ApprovalRow) -> Result<bool> {
        let cause = self.outdated_now(tx, approval)?;
        if cause == Some(ExpiryCause::VoterLostRight) {
            let directory = Directory {
                configured: &self.config().users,
                tx,
            };
            for vote in &approval.votes {
                if directory.is_in_doubt(&vote.email)? {
                    return Ok(false);
                }
            }
        }
        Ok(cause.is_some())
    }

    fn next_to_end(&self, tx: &Tx, review: &Review) -> Result<Option<Rc<ApprovalRow>>> {
        match tx.state.next_deadline()? {
            None => Ok(None),
            Some(due) if due <= tx.now => tx.state.approval_due_at(due),
            Some(_) => self.next_outdated(tx, review),
        }
    }

    fn next_outdated(&self, tx: &Tx, review: &Review) -> Result<Option<Rc<ApprovalRow>>> {
        let Review { under, next_seqs } = review;
        let authority = Authority {
            registry_seq: tx.state.registry.last_seq,
            users_revision: tx
                .state
                .users_revision()?
                .map(|revision| revision.0.clone()),
            reloads: self.reloads.get(),
            payment_terms_seq: tx.state.payment_terms()?.map_or(0, |terms| terms.seq),
        };
        let changed_seq = authority.changed_seq();
        if *under.borrow() != authority {
            under.replace(authority);
            next_seqs.iter().for_each(|next| next.set(Some(0)));
        }
        for (status, next) in [ApprovalStatus::Pending, ApprovalStatus::Approved]
            .into_iter()
            .zip(next_seqs)
        {
            while let Some(from) = next.get() {
                next.set(
                    match tx.state.find_in(
                        &[List::ApprovalsWithStatus(status).id()],
                        from,
                        Direction::Up,
                    )? {
                        Match::At(seq) | Match::NotBefore(seq) if seq > changed_seq => None,
                        Match::At(seq) => {
                            let approval = tx.state.rows.require::<ApprovalRow>(Place::at(seq))?;
                            if self.is_surely_outdated(tx, &approval)? {
                                return Ok(Some(approval));
                            }
                            Some(seq + 1)
                        }
                        Match::NotBefore(seq) => Some(seq),
                        Match::NoMore => None,
                    },
                );
            }
        }
        Ok(None)
    }

    /// Ends one turn's worth of overdue keys and approvals. More may be left.
    pub(super) async fn expire_overdue(self: &Rc<Self>, pace: Pace) -> Result<()> {
        let gate = self.clone();
        self.journal
            .submit(&Caller::system(), Access::Write, pace, move |tx| {
                gate.add_expiries(tx)
            })
            .await?;
        self.approval_changes.notify();
        Ok(())
    }
}
