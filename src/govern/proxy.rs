//! What a governed call needs of whoever decides: a server, a gate in this process, or a user's own client.

use std::collections::BTreeSet;

use super::{CallerRefusal, Notice, Record};
use crate::error::{Denial, Result};
use crate::host::LocalFuture;
use crate::json::{Json, ObjectWriter, Value};
use crate::makerchecker::{Claim, ServerKind};
use crate::policy::Keep;
use crate::policy::paths::Links;

/// A check on its way to whoever decides. Its input is either missing or an object that is within
/// the limits and can be stored.
#[derive(Clone, Copy)]
pub struct OutgoingCheck<'a> {
    pub claim: &'a Claim,
    pub session_id: &'a str,
    pub agent_name: &'a str,
    pub skill_ref: &'a str,
    pub input: Value<'a>,
    /// The symbolic links that the input's paths pass through, if there are any.
    pub links: Option<&'a Links>,
    /// What the tool gets beside its input, such as MCP's `_meta`. It is missing, or an object that can be stored.
    pub meta: Value<'a>,
    /// The approval that a resumed call must use.
    pub approval_id: Option<&'a str>,
    /// The request for approval that this call has waited for.
    pub waited_for: Option<&'a str>,
    /// Whether another program wrote the input, so that a number in it may have more digits than a double.
    pub is_verbatim: bool,
    pub refusal: Option<CallerRefusal>,
    /// The caller's own name for the call, by which another process can find the check or resume the call.
    pub call_ref: Option<&'a str>,
}

impl OutgoingCheck<'_> {
    /// Returns the body of the HTTP request.
    pub fn body(&self) -> Json {
        let mut body = ObjectWriter::default();
        body.put("agentName", self.agent_name)
            .put("skillRef", self.skill_ref);
        body.put_present("input", self.input)
            .put_some("approvalId", self.approval_id);
        body.put_some("waitedFor", self.waited_for);
        body.put_some("links", self.links)
            .put_present("meta", self.meta);
        body.put_some("refusal", self.refusal)
            .put_some("callRef", self.call_ref)
            .finish()
    }
}

pub enum CheckAnswer {
    Allowed {
        check_id: String,
        /// The skill's `keep`, if the gate keeps only a hash of the input or of the output.
        keep: Option<Keep>,
    },
    Denied(Denial),
}

/// What is known of a record whose answer was lost.
pub enum Stored {
    /// A gate says whether this one check has a record.
    This(bool),
    /// A MakerChecker server sends the whole session. These are its checks that have a record.
    InSession(BTreeSet<String>),
}

/// Whoever decides checks and stores records. An error from any method means that there is no
/// answer, so a check that fails runs nothing.
pub trait Proxy {
    fn server(&self) -> ServerKind;
    /// Returns false for a user's own client, whose `check` has no place for a claim.
    fn carries_claims(&self) -> bool {
        true
    }
    fn check<'a>(&'a self, check: OutgoingCheck<'a>) -> LocalFuture<'a, Result<CheckAnswer>>;
    /// Makes one attempt to send a record, since the outbox does the retrying.
    fn record<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<()>>;
    /// Makes one attempt to send a release or a pause. Only a gate takes these.
    fn notify<'a>(&'a self, notice: &'a Notice) -> LocalFuture<'a, Result<()>>;
    fn look_for<'a>(&'a self, record: &'a Record) -> LocalFuture<'a, Result<Stored>>;
    /// Resolves to an approval's status as its server spells it, or to `None` if this proxy cannot
    /// read approvals.
    fn approval_status<'a>(
        &'a self,
        approval_id: &'a str,
    ) -> LocalFuture<'a, Result<Option<String>>>;
    /// Returns a future that ends when any approval changes. Returns `None` unless the gate is in
    /// this process, since no other can tell.
    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>>;
}
