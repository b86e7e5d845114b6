//! The queries of the gate's routes. Every value arrives as text, whatever type a client gives it in.

use serde::Deserialize;
use tsify::Tsify;

use crate::calendar::Timestamp;
use crate::makerchecker::wire::{ApprovalStatus, CallOutcome, CheckDecision, SessionStatus};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct WholeNumber(pub u64);

impl TryFrom<String> for WholeNumber {
    type Error = &'static str;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        digits
            .parse()
            .map(Self)
            .map_err(|_| "must be a whole number")
    }
}

/// Adds `cursor` and `limit` to each struct. With `#[serde(flatten)]`, `field_names` would find no field.
macro_rules! paged_queries {
    ($(pub struct $name:ident { $($filters:tt)* })*) => {
        $(
            #[derive(Default, Deserialize, Tsify)]
            #[serde(rename_all = "camelCase")]
            pub struct $name {
                $($filters)*
                /// The `next` of the previous page.
                #[tsify(optional, type = "string | null")]
                pub cursor: Option<WholeNumber>,
                /// The most items in a page. The default is 50, and the maximum is 200.
                #[tsify(optional, type = "number")]
                pub limit: Option<WholeNumber>,
            }
        )*
    };
}

paged_queries! {
    pub struct PageQuery {}

    pub struct SessionQuery {
        #[tsify(optional)]
        pub agent: Option<String>,
        #[tsify(optional)]
        pub skill: Option<String>,
        #[tsify(optional)]
        pub outcome: Option<CheckDecision>,
        #[tsify(optional)]
        pub status: Option<SessionStatus>,
        /// Lists only the sessions with exactly this subject.
        #[tsify(optional)]
        pub subject: Option<String>,
        /// Lists only the sessions on behalf of exactly this person.
        #[tsify(optional)]
        pub on_behalf_of: Option<String>,
        /// Lists only the sessions that the user with this email opened.
        #[tsify(optional)]
        pub user: Option<String>,
    }

    pub struct SessionEventQuery {
        /// A call's `id`. With no `cursor`, the page is the one that holds this call.
        #[tsify(optional)]
        pub call_id: Option<String>,
    }

    pub struct PaymentQuery {
        #[tsify(optional)]
        pub agent: Option<String>,
        #[tsify(optional, type = "PaymentOutcome")]
        pub outcome: Option<String>,
        /// If true, the list includes the rule that decided each payment, and its approval.
        #[tsify(optional, type = "boolean")]
        pub detailed: Option<String>,
    }

    pub struct CallQuery {
        #[tsify(optional)]
        pub agent: Option<String>,
        #[tsify(optional)]
        pub skill: Option<String>,
        #[tsify(optional)]
        pub outcome: Option<CallOutcome>,
        #[tsify(optional)]
        pub rule_id: Option<String>,
        #[tsify(optional)]
        pub session_id: Option<String>,
        /// Lists only the calls of sessions with exactly this subject.
        #[tsify(optional)]
        pub subject: Option<String>,
        /// Lists only the calls of sessions on behalf of exactly this person.
        #[tsify(optional)]
        pub on_behalf_of: Option<String>,
        /// Lists only the calls that the user with this email made.
        #[tsify(optional)]
        pub user: Option<String>,
        /// Lists only the allowed calls that were checked under this name. A hook names its calls
        /// `HOST_SESSION/TOOL_USE_ID`.
        #[tsify(optional)]
        pub call_ref: Option<String>,
        /// Lists only calls at or after this RFC 3339 time.
        #[tsify(optional, type = "string")]
        pub from: Option<Timestamp>,
        /// Lists only calls before this RFC 3339 time.
        #[tsify(optional, type = "string")]
        pub to: Option<Timestamp>,
    }
}

/// Adds the filters of a list of approvals to each struct, so that any of them can be read as an `ApprovalQuery`.
macro_rules! approval_queries {
    ($(pub struct $name:ident { $($more:tt)* })*) => {
        paged_queries! {$(
            pub struct $name {
                /// Pending approvals come oldest first, and any other list newest first.
                #[tsify(optional)]
                pub status: Option<ApprovalStatus>,
                #[tsify(optional)]
                pub agent: Option<String>,
                #[tsify(optional)]
                pub skill: Option<String>,
                /// Text to search for. A page may then be short while `next` is not null.
                #[tsify(optional)]
                pub text: Option<String>,
                $($more)*
            }
        )*}
    };
}

approval_queries! {
    pub struct ApprovalQuery {}

    pub struct GetInboxQuery {
        /// The ids of at most 200 requests whose progress is wanted, with commas between them.
        #[tsify(optional)]
        pub watch: Option<String>,
    }
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct SessionDetailQuery {
    /// With a check's id, the answer says only whether that check has a record.
    #[tsify(optional)]
    pub check_id: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ChainQuery {
    /// With a session's id, only the chains in which that session has an event.
    #[tsify(optional)]
    pub session_id: Option<String>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ExportQuery {
    /// With a session's id, the bundle holds that session alone.
    #[tsify(optional)]
    pub session_id: Option<String>,
    /// The id of a chain that the store holds. The default is the current one.
    #[tsify(optional)]
    pub chain: Option<String>,
    /// Shows every session's private values, in `revealed`.
    #[tsify(optional, type = "\"all\"")]
    pub reveal: Option<String>,
    /// Shows the private values of the sessions about this subject, and of no other.
    #[tsify(optional)]
    pub subject: Option<String>,
}
