//! What each route takes of its caller's share.

use crate::http::Request;
use crate::limits::{CONTEXT_BYTES, PAGE_BYTES, REQUEST_BYTES};
use crate::makerchecker::Route;

/// How the rate limit treats a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fare {
    Counted,
    /// The request is neither counted nor refused.
    Free,
    /// The request is not refused until its body shows whether it ends something that the gate has
    /// allowed.
    Outcome,
    /// The request is free for an administrator, who must be able to stop things, even with a key
    /// that is being abused.
    Stop,
}

#[derive(Clone, Copy)]
pub struct Toll {
    pub fare: Fare,
    /// The room that is reserved for the answer before it is made.
    pub answer_bytes: usize,
    /// Whether the route reads many events that its answer does not hold.
    pub is_scan: bool,
}

impl Toll {
    /// The toll for an answer that is small, or no larger than the request's body.
    const PLAIN: Self = Self {
        fare: Fare::Counted,
        answer_bytes: 0,
        is_scan: false,
    };
    const SESSION: Self = Self {
        answer_bytes: 2 * CONTEXT_BYTES,
        ..Self::PLAIN
    };
    const ENTRY: Self = Self {
        answer_bytes: 2 * REQUEST_BYTES,
        ..Self::PLAIN
    };
    /// This reserves twice a page's size, since a page ends with the entry that takes it past that
    /// size.
    pub const PAGE: Self = Self {
        answer_bytes: 2 * PAGE_BYTES,
        ..Self::PLAIN
    };

    /// Returns the route's toll. A read that is not named here is assumed to return a page.
    pub fn of(request: &Request, route: Route) -> Self {
        use Route::*;
        let has = |name| request.query(name).is_some();
        match route {
            Record => Self {
                fare: Fare::Outcome,
                ..Self::PLAIN
            },
            OpenSession | CloseSession => Self::SESSION,
            GateFreeze | GateRevokeKey | GateRemoveUser | GateSettlePayment => Self {
                fare: Fare::Stop,
                ..Self::PLAIN
            },
            // These cost no more than refusing a wrong key does.
            GateMe | GateStatus => Self {
                fare: Fare::Free,
                ..Self::PLAIN
            },
            // A client makes these two reads before it sends a record. Each reads one call.
            GetSession if has("checkId") => Self {
                fare: Fare::Free,
                ..Self::PLAIN
            },
            GateCalls if is_search_for_own_check(request) => Self {
                fare: Fare::Free,
                ..Self::ENTRY
            },
            GetApproval | GateApproval => Self::ENTRY,
            VerifyAudit => Self {
                is_scan: true,
                ..Self::ENTRY
            },
            GateApprovals | GateInbox => Self {
                is_scan: has("text"),
                ..Self::PAGE
            },
            _ if route.is_read() => Self::PAGE,
            _ => Self::PLAIN,
        }
    }
}

/// The hook records in another process than the one that checked, so it has to find the check first.
fn is_search_for_own_check(request: &Request) -> bool {
    request.query("callRef").is_some()
        && request.query("outcome") == Some("unrecorded")
        && request.query("limit") == Some("1")
}
