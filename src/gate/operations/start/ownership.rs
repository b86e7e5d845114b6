//! Whose store it is: whether a start may apply its options, and who owns the store afterwards.

use crate::error::{Error, ErrorCode};
use crate::gate::config::Command;
use crate::gate::events::Owner;
use crate::json::Invalid;

/// What a start or a reload would do to one section of the store's setup, from the least impact to
/// the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    Same,
    Changes,
    /// It brings back what a later config has replaced.
    Reverts,
}

/// A start or a reload that asks to apply its options.
pub struct SetupRequest<'a> {
    /// This is `None` for a gate that is opened in code.
    pub command: Option<&'a Command>,
    pub is_reload: bool,
    /// Whether gates on other machines may share the store, as they do in a rolling deploy.
    pub has_replicas: bool,
    /// Whether the store has users of format 1 or 2, whose keys no start has given yet.
    pub awaits_users: bool,
    /// The key and the impact of each section that the options have.
    pub impacts: &'a [(&'static str, Impact)],
}

#[derive(Debug, PartialEq, Eq)]
pub enum SetupRefusal {
    OtherOwner { owner: Owner, section: &'static str },
    Replaced { section: &'static str },
}

impl SetupRequest<'_> {
    pub fn changes_anything(&self) -> bool {
        self.impacts
            .iter()
            .any(|(_, impact)| *impact != Impact::Same)
    }

    /// Refuses the start, or returns the store's new owner. `None` leaves the owner as it is. A
    /// store has no owner until its first start in this format.
    pub fn judge(&self, owner: Option<&Owner>) -> Result<Option<Owner>, SetupRefusal> {
        let first_with = |wanted: &[Impact]| {
            self.impacts
                .iter()
                .find(|(_, impact)| wanted.contains(impact))
                .map(|(section, _)| *section)
        };
        let changed = first_with(&[Impact::Changes, Impact::Reverts]);
        let writes = self.changes_anything();
        let if_new = |claimant: Owner| Some(claimant).filter(|claimant| owner != Some(claimant));
        let Some(command) = self.command else {
            return Ok(if_new(Owner::default()).filter(|_| writes));
        };

        let own = owner.filter(|owner| {
            owner
                .config
                .as_ref()
                .is_some_and(|config| command.is_known_as(config))
        });
        let other = owner.filter(|owner| own.is_none() && !(owner.served && command.is_serve));
        if !self.is_reload && !command.takes_over {
            if let Some((owner, section)) = other.zip(changed) {
                return Err(SetupRefusal::OtherOwner {
                    owner: owner.clone(),
                    section,
                });
            }
            if let Some(section) = first_with(&[Impact::Reverts]).filter(|_| self.has_replicas) {
                return Err(SetupRefusal::Replaced { section });
            }
        }

        // A config that merely agrees with another's store is a guest there, or it could take the store
        // in two steps: first by agreeing, and then by an edit.
        // Nor does it take a store that still waits for the config with the users, which it would lock out.
        let is_free = owner.is_none() && !self.awaits_users;
        let may_claim = is_free || (owner.is_some() && other.is_none()) || command.takes_over;
        let claims = writes || (may_claim && !self.impacts.is_empty());
        let served = command.is_serve || own.is_some_and(|owner| owner.served);
        Ok(if_new(Owner {
            config: Some(command.config.clone()),
            served,
        })
        .filter(|_| claims))
    }
}

impl From<SetupRefusal> for Error {
    fn from(refusal: SetupRefusal) -> Self {
        let invalid = match refusal {
            SetupRefusal::OtherOwner { owner, section } => {
                let who = match owner.config {
                    Some(config) => format!("the config \"{config}\""),
                    None => "a gate that was opened in code".into(),
                };
                let problem = format!(
                    "the database was set up by {who}, and this config would change its {section} for every \
                     gate on it. Make the change there, or give this config its own database. To apply this \
                     config all the same, run the command once with --take-over"
                );
                Invalid::field(section, &problem)
            }
            SetupRefusal::Replaced { section } => Invalid::field(
                section,
                "a later config has replaced this in the database, so this may be an old replica in a \
                 rolling deploy. Start with the later config. To go back to this one, run the command once \
                 with --take-over, or reload a running gate with it",
            ),
        };
        Error::invalid(ErrorCode::InvalidOption, "config", &invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::Impact::*;
    use super::*;

    /// Reads "serve a" or "mcp a". An owner may also be "code" or "nobody".
    fn owner(text: &str) -> Option<Owner> {
        let config = text.split_once(' ').map(|(_, config)| config.to_owned());
        (text != "nobody").then(|| Owner {
            config,
            served: text.starts_with("serve"),
        })
    }

    fn outcome(
        before: &str,
        starter: &str,
        impact: Impact,
        how: &str,
    ) -> Result<Option<Owner>, SetupRefusal> {
        let command = starter.split_once(' ').map(|(name, config)| Command {
            config: config.into(),
            path: None,
            is_serve: name == "serve",
            is_visitor: false,
            takes_over: how.contains("take over"),
        });
        let request = SetupRequest {
            command: command.as_ref(),
            is_reload: how.contains("reload"),
            has_replicas: how.contains("replicas"),
            awaits_users: how.contains("awaits users"),
            impacts: &[("policy", Same), ("users", impact)],
        };
        Ok(request.judge(owner(before).as_ref())?.or(owner(before)))
    }

    #[test]
    fn a_start_that_is_let_in_leaves_the_right_owner() {
        for (before, starter, impact, how, after) in [
            ("nobody", "mcp a", Changes, "", "mcp a"),
            ("nobody", "mcp a", Same, "", "mcp a"),
            ("nobody", "mcp a", Same, "awaits users", "nobody"),
            ("nobody", "mcp a", Changes, "awaits users", "mcp a"),
            ("mcp a", "mcp a", Reverts, "", "mcp a"),
            ("mcp a", "serve a", Same, "", "serve a"),
            ("serve a", "mcp a", Changes, "replicas", "serve a"),
            ("serve a", "serve b", Changes, "replicas", "serve b"),
            ("serve a", "mcp b", Same, "", "serve a"),
            ("mcp a", "serve b", Same, "", "mcp a"),
            ("mcp a", "serve b", Same, "reload", "mcp a"),
            ("mcp a", "serve b", Reverts, "reload, replicas", "serve b"),
            ("serve a", "mcp b", Reverts, "take over, replicas", "mcp b"),
            ("serve a", "mcp b", Same, "take over", "mcp b"),
            ("serve a", "code", Same, "", "serve a"),
            ("serve a", "code", Reverts, "replicas", "code"),
        ] {
            let found = outcome(before, starter, impact, how);
            assert_eq!(
                found,
                Ok(owner(after)),
                "{starter} after {before}: {impact:?} {how}"
            );
        }
    }

    #[test]
    fn a_change_from_another_config_is_refused() {
        for (before, starter) in [
            ("mcp a", "mcp b"),
            ("mcp a", "serve b"),
            ("serve a", "mcp b"),
            ("code", "serve a"),
        ] {
            for impact in [Changes, Reverts] {
                let refusal = SetupRefusal::OtherOwner {
                    owner: owner(before).unwrap(),
                    section: "users",
                };
                assert_eq!(outcome(before, starter, impact, ""), Err(refusal));
            }
        }
    }

    #[test]
    fn a_replaced_section_is_refused_among_replicas() {
        for before in ["nobody", "serve a", "serve b"] {
            assert_eq!(
                outcome(before, "serve a", Reverts, "replicas"),
                Err(SetupRefusal::Replaced { section: "users" })
            );
        }
    }
}
