//! The feed of all of a gate's events.

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use crate::json::Json;
use crate::makerchecker::routes::queries::WholeNumber;

#[derive(Deserialize, Tsify)]
pub struct EventQuery {
    /// The `next` of an earlier page, or the `seq` of the last event that you have. With none, the
    /// feed begins at the oldest event that was not pruned.
    #[tsify(optional, type = "string | null")]
    pub cursor: Option<String>,
    /// The most items in a page. The default is 50, and the maximum is 200.
    #[tsify(optional, type = "number")]
    pub limit: Option<WholeNumber>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct EventPage {
    /// The events as a bundle holds them, oldest first.
    #[tsify(
        type = "(AuditEvent & { id: string; entity_type: string | null; entity_id: string | null; run_id: string | null; prev_hash: string })[]"
    )]
    pub items: Vec<Json>,
    /// Pass this as `cursor` to get the events that follow, now or later.
    pub next: String,
    /// Whether events follow these already.
    pub has_more: bool,
    /// How many events between the cursor and these items were pruned.
    pub missed: u64,
    /// The events before this time were pruned. It is null if none ever was.
    pub pruned_before: Option<String>,
}
