//! What a user's rights come to, and which of them cannot go together.

use crate::json::Invalid;
use crate::makerchecker::wire::GateIdentity;

/// A key that an agent holds never votes, so that agents cannot approve each other. Such a user cannot be
/// made an approver, but a store may hold one, and a config's rights can meet those given at run time.
pub fn is_approver(identity: &GateIdentity) -> bool {
    identity.approver && identity.agents.is_none()
}

/// Whether the user may check and pay as agents. An approver's key is a person's, so by default it may not.
pub fn is_caller(identity: &GateIdentity) -> bool {
    !identity.auditor
        && identity
            .caller
            .unwrap_or(identity.admin || !is_approver(identity))
}

/// Refuses rights of which one would cancel another.
pub fn require_coherent(identity: &GateIdentity) -> Result<(), Invalid> {
    let GateIdentity {
        admin,
        approver,
        auditor,
        caller,
        agents,
        ..
    } = identity;
    Invalid::unless(
        !(*auditor && (*admin || *approver || *caller == Some(true) || agents.is_some())),
        "auditor",
        "cannot go with admin, approver, caller or agents, since an auditor only reads",
    )?;
    Invalid::unless(
        !(*approver && agents.is_some()),
        "approver",
        "cannot go with agents, since a key that an agent holds never votes; \
         take approver from the agent's user, and give the person a user of their own",
    )?;
    Invalid::unless(
        *caller != Some(false) || agents.as_ref().is_none_or(Vec::is_empty),
        "agents",
        "would have no effect while caller is false; set caller to true",
    )
}
