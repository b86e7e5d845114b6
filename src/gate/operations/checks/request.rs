//! What a check asks, and how a repeat of it is recognised.

use std::cell::OnceCell;

use serde::Deserialize;

use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::operations::limits::{Check, has_exact_version};
use crate::gate::operations::registry::require_filled;
use crate::gate::operations::sessions::{require_short, secret_of};
use crate::gate::state::actions::Fingerprint;
use crate::gate::state::sessions::Session;
use crate::govern::CallerRefusal;
use crate::json::{CanonicalJson, Hazard, Invalid, Json, Path, Value, to_json};
use crate::policy::limits::{SKILL_REF_FORM, parse_skill_ref, split_skill_ref};
use crate::policy::paths::Links;

pub fn is_claim(text: &str) -> bool {
    text.is_ascii() && (16..=64).contains(&text.len())
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckRequest {
    pub agent_name: String,
    pub skill_ref: String,
    pub input: Option<CanonicalJson>,
    /// The symbolic links that paths in the input pass through, as whatever runs beside the tool found them.
    #[serde(default)]
    pub links: Links,
    /// What reaches the tool beside its arguments. It is recorded, and nothing is decided by it.
    pub meta: Option<CanonicalJson>,
    /// The approval that the check must use. Such a check never opens a new request, and never runs
    /// without the approval.
    pub approval_id: Option<String>,
    /// The approval that the call has waited for. If another call has used it, this one does not
    /// run without asking again.
    pub waited_for: Option<String>,
    /// This is set by a caller that will not run the call, and wants its denial on the chain.
    pub refusal: Option<CallerRefusal>,
    /// The caller's own name for the call, by which an allow can be found again, and a paused call resumed.
    pub call_ref: Option<String>,
    /// The path of the first number that lost digits when `input` was made canonical.
    #[serde(skip)]
    pub inexact_number: Option<Path>,
    /// The input as it was sent, if a number lost digits. Rules read this, so that none decides on
    /// a rounded number.
    #[serde(skip)]
    pub inexact_input: Option<Json>,
    /// A random secret that every attempt of one call carries. Its holder can repeat the check, or release its grant.
    #[serde(skip)]
    pub claim: Option<String>,
}

impl CheckRequest {
    /// Keeps the input as it was sent if making it canonical rounded a number, which happens when a
    /// number has more digits than a double holds.
    pub fn with_input_as_sent(self, sent: Value) -> Self {
        let inexact_number = sent
            .first_hazard(&[Hazard::InexactNumber])
            .map(|(_, path)| path);
        Self {
            inexact_input: inexact_number.as_ref().map(|_| to_json(&sent)),
            inexact_number,
            ..self
        }
    }

    pub(in crate::gate::operations) fn in_session<'a>(
        &'a self,
        tx: &Tx<'a>,
        session: &'a Session,
    ) -> Check<'a> {
        Check {
            state: tx.state,
            session,
            agent: &self.agent_name,
            skill_ref: &self.skill_ref,
            input_text: self.input.as_ref(),
            links: &self.links,
            parsed_input: OnceCell::new(),
            now: tx.now,
        }
    }

    pub(in crate::gate::operations) fn validate(&self) -> Result<(), Invalid> {
        require_filled("agentName", &self.agent_name)?;
        self.call_ref
            .iter()
            .try_for_each(|text| require_short("callRef", text))?;
        if self.refusal != Some(CallerRefusal::UnmappedTool)
            && parse_skill_ref(&self.skill_ref).is_none()
        {
            Invalid::unless(
                split_skill_ref(&self.skill_ref).is_some(),
                "skillRef",
                SKILL_REF_FORM,
            )?;
            let problem = "must have a version of at most 2147483647";
            Invalid::unless(!has_exact_version(&self.skill_ref), "skillRef", problem)?;
        }
        for (field, object) in [("input", &self.input), ("meta", &self.meta)] {
            Invalid::unless(
                object.as_ref().is_none_or(CanonicalJson::is_object),
                field,
                "must be an object",
            )?;
        }
        Ok(())
    }

    /// Returns `None` for a check that nothing could repeat. The fingerprint goes on the chain,
    /// where the arguments may not, so a secret is mixed in. The secret is the claim, or the
    /// session's if a later claim must find the call by its `callRef`.
    pub(super) fn fingerprint(&self, tx: &Tx, session: &Session) -> Result<Option<Fingerprint>> {
        let Some(name) = self.call_ref.as_ref().or(self.claim.as_ref()) else {
            return Ok(None);
        };
        let input = self
            .inexact_input
            .as_ref()
            .map(Json::as_str)
            .or(self.input.as_ref().map(CanonicalJson::as_str));
        let links = self.links.recorded();
        let links = links.as_ref().map_or("", CanonicalJson::as_str);
        let call = [
            name,
            &self.agent_name,
            &self.skill_ref,
            input.unwrap_or("{}"),
            links,
        ];
        let fingerprint = Fingerprint::of(&call);
        if self.call_ref.is_none() {
            return Ok(Some(fingerprint));
        }
        let secret = secret_of(tx, session)?;
        Ok(Some(Fingerprint::of(&[
            &secret,
            &tx.caller.id,
            &fingerprint.to_hex(),
        ])))
    }
}
