//! What a user's rights come to, and which of them cannot go together.

use crate::json::Invalid;
use crate::makerchecker::wire::{GateIdentity, UserChanges};

/// Whether the user may vote. A key that an agent holds never votes, so that agents cannot approve
/// each other. Such a user cannot be made an approver, but a store may hold one, and a config's
/// rights can combine with those given at run time.
pub fn is_approver(identity: &GateIdentity) -> bool {
    identity.approver && identity.agents.is_none()
}

/// Whether the user may check and pay as agents. An approver's key is a person's, so by default it
/// may not.
pub fn is_caller(identity: &GateIdentity) -> bool {
    !identity.auditor
        && identity
            .caller
            .unwrap_or(identity.admin || !is_approver(identity))
}

/// Applies the changes. The result may be an auditor with other rights, which `require_coherent`
/// refuses.
pub fn with_changes(identity: GateIdentity, changes: &UserChanges) -> GateIdentity {
    GateIdentity {
        admin: changes.admin.unwrap_or(identity.admin),
        approver: changes.approver.unwrap_or(identity.approver),
        auditor: changes.auditor.unwrap_or(identity.auditor),
        caller: changes.caller.or(identity.caller),
        agents: changes.agents.clone().unwrap_or(identity.agents),
        ..identity
    }
}

/// Returns the part of `changes` that takes something from `listed`. The result never gives a right
/// that `listed` lacks.
pub fn restrictions_in(changes: &UserChanges, listed: &GateIdentity) -> UserChanges {
    let if_taken = |right: Option<bool>| right.filter(|is_given| !is_given);
    let is_listed = |agent: &String| {
        listed
            .agents
            .as_ref()
            .is_none_or(|agents| agents.contains(agent))
    };
    let bound = changes.agents.clone().flatten();
    let mut kept = UserChanges {
        admin: if_taken(changes.admin),
        approver: if_taken(changes.approver),
        auditor: if_taken(changes.auditor),
        caller: if_taken(changes.caller),
        agents: bound.map(|agents| Some(agents.into_iter().filter(is_listed).collect())),
    };
    // Being made an auditor took calling away, and ceasing to be an approver or an auditor would
    // give it.
    let begins_to_call = !is_caller(listed) && is_caller(&with_changes(listed.clone(), &kept));
    if changes.auditor == Some(true) || begins_to_call {
        kept.caller = Some(false);
    }
    kept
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
