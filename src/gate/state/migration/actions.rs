//! Converts format 2's calls and approvals to actions.

use serde::Deserialize;

use super::{Conversion, Snapshot};
use crate::error::Result;
use crate::gate::action::{Action, End, Phase, Subject};
use crate::gate::events::Event;
use crate::gate::rows::Place;
use crate::gate::state::State;
use crate::gate::state::approvals::{ApprovalRequest, fingerprint_of_digest};
use crate::gate::state::calls::Checked;
use crate::gate::state::sessions::place_of;
use crate::host::Millis;
use crate::makerchecker::wire::{ApprovalStatus, CallOutcome, ExpiryCause};

const SESSION: u8 = 6;
const CALL: u8 = 8;
const CHECK_KEY: u8 = 9;
const APPROVAL: u8 = 15;
const LATEST_APPROVAL: u8 = 16;

pub(super) const CONVERSIONS: &[Conversion] = &[
    Conversion {
        kind: CALL,
        convert: call,
    },
    Conversion {
        kind: APPROVAL,
        convert: approval,
    },
    // `approval` puts these into the index of equal actions.
    Conversion {
        kind: LATEST_APPROVAL,
        convert: |_, _, _| Ok(()),
    },
    // Such a key counted for five minutes, and its hash cannot be made into a claim's tag.
    Conversion {
        kind: CHECK_KEY,
        convert: |_, _, _| Ok(()),
    },
];

/// The call has no claim, so it can be recorded but never released, and needs no list of its
/// charges.
fn call(state: &State, old: &Snapshot, place: Place) -> Result<()> {
    #[derive(Deserialize)]
    struct Old {
        outcome: CallOutcome,
    }
    let Old { outcome } = old.require(CALL, place)?;
    let phase = match outcome {
        CallOutcome::Succeeded | CallOutcome::Failed => Phase::Done,
        CallOutcome::Denied => Phase::Ended(End::Denied),
        CallOutcome::Asked => Phase::Ended(End::Held),
        CallOutcome::Unrecorded | CallOutcome::Paused | CallOutcome::Released => Phase::Granted,
    };
    let mut details: Checked = old.require(CALL, place)?;
    details.has_failed = outcome == CallOutcome::Failed;
    state.rows.put(
        place,
        Action {
            seq: place.item,
            subject: Subject::Tool,
            phase,
            details,
        },
    );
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
    if stored_status == ApprovalStatus::Expired {
        details.cut_short_by = cut_short_by(old, subject, &details)?;
    }
    let phase = match stored_status {
        ApprovalStatus::Pending => Phase::Asked,
        ApprovalStatus::Approved => Phase::Approved,
        ApprovalStatus::Rejected => Phase::Ended(End::Rejected),
        ApprovalStatus::Used => Phase::Ended(End::Used),
        ApprovalStatus::Withdrawn => Phase::Ended(End::Withdrawn { is_told }),
        ApprovalStatus::Expired if details.cut_short_by == Some(ExpiryCause::Replaced) => {
            Phase::Ended(End::Outdated)
        }
        ApprovalStatus::Expired => Phase::Ended(End::Expired { is_told }),
    };
    for vote in &mut details.votes {
        vote.at = details.requested_at;
        if let Some(Event::ApprovalDecided(decided)) = old.event(vote.seq)? {
            vote.key_id = decided.key_id;
        }
    }
    details.fingerprint = covered_digest.as_deref().map(fingerprint_of_digest);
    if let Some(fingerprint) = details
        .fingerprint
        .filter(|_| is_latest && phase.binds_equal_calls())
    {
        state.index_equal(fingerprint, place.item);
    }
    state.rows.put(
        place,
        Action {
            seq: place.item,
            subject,
            phase,
            details,
        },
    );
    Ok(())
}

/// Works out why an approval expired early, if it did. In format 2 only a closed session or a newer
/// request brought a deadline forward. A payment's deadline could also be the payment's own expiry,
/// so it is given no cause.
fn cut_short_by(
    old: &Snapshot,
    subject: Subject,
    request: &ApprovalRequest,
) -> Result<Option<ExpiryCause>> {
    #[derive(Deserialize)]
    struct OldSession {
        closed_at: Option<Millis>,
    }
    let lengths = request
        .quorums
        .iter()
        .map(|quorum| quorum.approval.expires_in_ms as Millis);
    if subject == Subject::Payment
        || lengths.min() == Some(request.expires_at - request.requested_at)
    {
        return Ok(None);
    }
    let session: OldSession = old.require(SESSION, place_of(&request.run_id))?;
    let was_closed = session.closed_at == Some(request.expires_at);
    Ok(Some(if was_closed {
        ExpiryCause::SessionClosed
    } else {
        ExpiryCause::Replaced
    }))
}
