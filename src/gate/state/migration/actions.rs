//! Converts format 2's calls and approvals to actions, and drops those that have ended.

use serde::Deserialize;

use super::sessions::{SESSION, is_open};
use super::{Conversion, Snapshot};
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::Event;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::approvals::{ApprovalRequest, fingerprint_of_digest, with_salt};
use crate::gate::state::calls::Checked;
use crate::gate::state::sessions::place_of;
use crate::host::Millis;
use crate::makerchecker::wire::{ApprovalStatus, CallOutcome, ExpiryCause};

const CALL: u8 = 8;
const CHECK_KEY: u8 = 9;
const APPROVAL: u8 = 15;
const LATEST_APPROVAL: u8 = 16;
const APPROVAL_COUNT: u8 = 17;
const APPROVAL_DEADLINE: u8 = 18;
const NEXT_DEADLINE: u8 = 19;

pub(super) const CONVERSIONS: &[Conversion] = &[
    Conversion {
        kind: CALL,
        convert: call,
    },
    Conversion {
        kind: APPROVAL,
        convert: approval,
    },
    // `approval` writes these again, for the approvals that stay.
    Conversion::dropping(LATEST_APPROVAL),
    Conversion::dropping(APPROVAL_COUNT),
    Conversion::dropping(APPROVAL_DEADLINE),
    Conversion::dropping(NEXT_DEADLINE),
    // Such a key counted for five minutes, and its hash cannot be made into a claim's tag.
    Conversion::dropping(CHECK_KEY),
];

/// The call has no claim, so it can be recorded but never released, and needs no list of its
/// charges.
fn call(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    #[derive(Deserialize)]
    struct Old {
        outcome: CallOutcome,
        allowed_skill: Option<String>,
    }
    let Old {
        outcome,
        allowed_skill,
    } = old.require(CALL, place)?;
    let Some(skill_ref) = allowed_skill.filter(|_| outcome == CallOutcome::Unrecorded) else {
        return Ok(());
    };
    let mut details: Checked = old.require(CALL, place)?;
    details.skill_ref = skill_ref.into();
    let session_seq = details.session_seq;
    let call = Action {
        seq: place.item,
        subject: Subject::Tool,
        phase: Phase::Granted,
        details,
    };
    if is_open(state, session_seq)? {
        state.rows.put(call.place(), call);
    } else if let Some(session) = old.get(SESSION, Place::at(session_seq))? {
        state.rows.put(call.place(), call);
        state.keep_closed_session(session)?;
    }
    Ok(())
}

fn approval(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    #[derive(Deserialize)]
    struct Old {
        subject: Subject,
        stored_status: ApprovalStatus,
        covered_digest: Option<String>,
        is_end_reported: bool,
    }
    let Old {
        subject,
        stored_status,
        covered_digest,
        is_end_reported,
    } = old.require(APPROVAL, place)?;
    let mut details: ApprovalRequest = old.require(APPROVAL, place)?;
    let latest = covered_digest
        .as_ref()
        .map(|digest| old.get::<u64>(LATEST_APPROVAL, Place::named(&[digest])));
    let is_latest = latest.transpose()?.flatten() == Some(place.item);
    let is_told = is_end_reported || !is_latest;
    if stored_status == ApprovalStatus::Expired && was_replaced(subject, &details) {
        details.cut_short_by = Some(ExpiryCause::Replaced);
    }
    let phase = match stored_status {
        ApprovalStatus::Pending => Phase::Asked,
        ApprovalStatus::Approved => Phase::Approved,
        ApprovalStatus::Rejected => Phase::Ended(End::Rejected),
        ApprovalStatus::Used => Phase::Ended(End::Used),
        ApprovalStatus::Withdrawn => Phase::Ended(End::Withdrawn { is_told }),
        ApprovalStatus::Expired if details.cut_short_by.is_some() => Phase::Ended(End::Outdated),
        ApprovalStatus::Expired => Phase::Ended(End::Expired { is_told }),
    };
    // Its events may not say how it ended, so it stays for as long as its request can be read.
    if subject == Subject::Tool
        && !(is_open(state, place_of(&details.run_id).item)?
            && (phase.binds_equal_calls() || old.event(place.item)?.is_some()))
    {
        return Ok(());
    }
    for vote in &mut details.votes {
        vote.at = details.requested_at;
        if let Some(Event::ApprovalDecided(decided)) = old.event(vote.seq)? {
            vote.key_id = decided.key_id;
        }
    }
    let covered_digest = covered_digest.map(|digest| match subject {
        Subject::Tool => with_salt(digest, &(old.secret)(&details.run_id)),
        Subject::Payment => digest,
    });
    details.fingerprint = covered_digest
        .as_deref()
        .filter(|_| is_latest)
        .map(fingerprint_of_digest);
    state.add_approval(Action {
        seq: place.item,
        subject,
        phase,
        details,
    })
}

/// In format 2 only a newer request brought forward the deadline of a call in an open session. A
/// payment's deadline could also be the payment's own expiry.
fn was_replaced(subject: Subject, request: &ApprovalRequest) -> bool {
    let lengths = request
        .quorums
        .iter()
        .map(|quorum| quorum.approval.expires_in_ms as Millis);
    subject == Subject::Tool && lengths.min() != Some(request.expires_at - request.requested_at)
}
