//! What KeeperHub's documentation says it answers. Callers get every field that it really sends.

use tsify::Tsify;

use crate::json::Json;

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct KeeperHubTransaction {
    pub hash: String,
    pub node_id: String,
    pub node_name: String,
    #[tsify(optional)]
    pub chain_id: Option<f64>,
    #[tsify(optional)]
    pub verified: Option<bool>,
    /// After `timeout` or `not_found` the transaction may still land.
    #[tsify(optional)]
    pub receipt_status: Option<String>,
}

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct KeeperHubExecution {
    /// An execution is open while it is `pending`, `running` or `unconfirmed`. The final statuses
    /// are `success`, `error`, `system_error`, `cancelled`, `skipped` and `not_landed`, though
    /// `not_landed` can still become `success` or `error` within about a day. KeeperHub may add
    /// more.
    pub status: String,
    #[tsify(type = "unknown")]
    pub node_statuses: Json,
    #[tsify(type = "unknown")]
    pub progress: Json,
    #[tsify(type = "unknown")]
    pub error_context: Json,
    pub transaction_hashes: Vec<KeeperHubTransaction>,
}

#[derive(Tsify)]
pub struct KeeperHubLogs {
    #[tsify(type = "Record<string, unknown>")]
    pub execution: Json,
    /// The log entries, newest first.
    #[tsify(type = "Record<string, unknown>[]")]
    pub logs: Json,
}
