//! The table as a TypeScript declaration, from which `scripts/build/openapi.mjs` writes the OpenAPI document.
//! It adds no code to the module.

use tsify::Tsify;
use wasm_bindgen::prelude::wasm_bindgen;

use super::route_table;
use crate::json::Json;
use crate::makerchecker::wire::{ApprovalStatus, ProxyCheckInput};
use crate::policy::limits::RoleLimits;
use crate::sbo3l::wire::ProblemDetail;

macro_rules! declare {
    ($($tag:ident { $(
        #[doc = $summary:literal]
        $name:ident = $method:ident $path:literal, $strictness:ident($($input:ident)?), $on_loss:expr, $handler:expr,
        $rest:tt;
    )* })*) => {
        concat!(
            "export interface RouteTable {\n",
            $(
                "  ", stringify!($tag), ": {\n",
                $(
                    "    /**", $summary, " */\n",
                    "    ", stringify!($name), ": { method: \"", stringify!($method), "\", path: \"", $path, "\"",
                    $(", input: ", stringify!($input),)?
                    " } & ", stringify!($rest), ";\n",
                )*
                "  };\n",
            )*
            "}\n",
        )
    };
}

#[wasm_bindgen(typescript_custom_section)]
const ROUTE_TABLE: &str = route_table!(declare);

// The types below are for the document alone. The gate reads or writes these a member at a time.

#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
pub struct CheckInput {
    #[serde(flatten)]
    pub call: ProxyCheckInput,
    /// The caller's own name for the call, by which the list of calls finds an allow again.
    #[tsify(optional)]
    pub call_ref: Option<String>,
    /// A caller that will not run the call sends its cause here, to put the denial on the chain.
    #[tsify(
        optional,
        type = "\"unmapped_tool\" | \"tool_changed\" | \"repeated_key\" | \"ungoverned_payment\""
    )]
    pub refusal: Option<String>,
}

#[derive(Tsify)]
pub struct CheckHeaders {
    /// The call's claim: 16 to 64 random ASCII characters. A repeat under it gets the same allow, and is charged once.
    #[serde(rename = "Idempotency-Key")]
    #[tsify(optional)]
    pub claim: Option<String>,
}

#[derive(Tsify)]
pub struct CreateRoleBody {
    pub name: String,
    #[tsify(optional)]
    pub description: Option<String>,
    #[tsify(optional)]
    pub limits: Option<RoleLimits>,
}

#[derive(Tsify)]
pub struct PaymentHeaders {
    /// A key of 16 to 64 ASCII characters. A repeat under the same key gets the first answer.
    #[serde(rename = "Idempotency-Key")]
    #[tsify(optional)]
    pub key: Option<String>,
    /// Send `caller` if the caller pays by itself. The gate then starts no KeeperHub workflow.
    #[serde(rename = "X-Payer")]
    #[tsify(optional, type = "\"caller\"")]
    pub payer: Option<String>,
    /// What the payment buys, as JSON in base64url, for approvers to read. Its SHA-256 is
    /// `x402_payload.resource_hash`.
    #[serde(rename = "X-Purchase")]
    #[tsify(optional)]
    pub purchase: Option<String>,
    /// An id of 64 hex digits that equal purchases share. The gate finds their approval by it.
    #[serde(rename = "X-Purchase-Id")]
    #[tsify(optional)]
    pub purchase_id: Option<String>,
}

#[derive(Tsify)]
pub struct PaymentAnswerHeaders {
    /// The approval that the payment waits for.
    #[serde(rename = "X-Approval-Id")]
    #[tsify(optional)]
    pub approval_id: Option<String>,
    /// What has become of the approval. It is sent when the request is a repeat.
    #[serde(rename = "X-Approval-Status")]
    #[tsify(optional)]
    pub approval_status: Option<ApprovalStatus>,
    /// Why a person rejected the payment, as percent-encoded UTF-8.
    #[serde(rename = "X-Approval-Reason")]
    #[tsify(optional)]
    pub approval_reason: Option<String>,
}

/// Why a payment request was refused. A body that is too large, or is no JSON, is refused in plain text instead.
#[derive(Tsify)]
pub struct PaymentProblem {
    #[serde(flatten)]
    pub problem: ProblemDetail,
    /// This and `holds_equal_payments` come when KeeperHub refused the payment, or its outcome is unknown.
    #[tsify(optional)]
    pub request_hash: Option<String>,
    #[tsify(optional)]
    pub holds_equal_payments: Option<bool>,
    /// The status of the request's approval. It comes with `event_archived` if the request had an
    /// approval, and with `protocol.nonce_replay` if the approval was withdrawn.
    #[tsify(optional)]
    pub approval_status: Option<ApprovalStatus>,
    /// This and `matched_rule_id` come with `policy.allow_held_back`, if the caller is the payer.
    #[tsify(optional)]
    pub deny_code: Option<String>,
    #[tsify(optional, type = "string | null")]
    pub matched_rule_id: Option<String>,
}

/// Why a route under /api/ refused. A body that cannot be read has its cause in `message`.
#[derive(Tsify)]
#[serde(rename_all = "camelCase")]
#[tsify(rename = "Refusal")]
pub struct ErrorAnswer {
    pub error: String,
    #[tsify(optional)]
    pub message: Option<String>,
    /// With status 429 the code is `rate_limited`. Nothing was done, and `Retry-After` has the
    /// seconds to wait.
    #[tsify(optional)]
    pub code: Option<String>,
    #[tsify(optional)]
    pub status_code: Option<u16>,
    /// The grant that exists already.
    #[tsify(optional)]
    pub grant_id: Option<String>,
    /// The path to the mistake in a policy.
    #[tsify(optional, type = "(string | number)[]")]
    pub path: Option<Json>,
    #[tsify(optional)]
    pub problem: Option<String>,
    /// The mistake in a role's limits.
    #[tsify(
        optional,
        type = "{ instancePath: string; keyword: string; message: string }[]"
    )]
    pub details: Option<Json>,
}

#[derive(Tsify)]
#[tsify(rename = "Ok")]
pub struct OkAnswer {
    pub ok: bool,
}
