//! Finding out who calls. A key is looked up before its request's body is read, and the caller is checked
//! again in the turn of each operation, so a change made on any gate binds the very next decision.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Gate, OperationError, OperationResult, RunState};
use crate::crypto::sha256_hex;
use crate::error::{Error, Result};
use crate::gate::directory::Directory;
use crate::gate::journal::{Access, Tx};
use crate::gate::store::Pace;
use crate::gate::users::{Caller, Credential, Sighting};
use crate::host::at_once;
use crate::json::suggestion;
use crate::makerchecker::wire::GateIdentity;

impl Gate {
    /// Brings the caller's rights up to date, or refuses one who is no longer a user. Unless a user or a key
    /// has changed since the last time, this reads one row.
    pub(super) fn admit(&self, tx: &Tx) -> OperationResult<()> {
        let caller = tx.caller;
        if matches!(caller.credential, Credential::None) {
            return Ok(());
        }
        let revision = tx
            .state
            .users_revision()?
            .map(|revision| revision.0.clone());
        let sighting = Sighting { revision };
        if !caller.was_seen_at(&sighting) {
            caller.forget();
            let directory = Directory {
                configured: &self.config().users,
                tx,
            };
            let found = match &caller.credential {
                Credential::Key { sha256, .. } => {
                    directory.holder(sha256)?.map(|(identity, _)| identity)
                }
                _ => directory
                    .identity(caller.name())?
                    .filter(|user| caller.binds_to(user)),
            };
            // A reloaded config may give the key to another user.
            let found = found.filter(|identity| identity.email.eq_ignore_ascii_case(caller.name()));
            caller.refresh(found.ok_or(OperationError::KeyRefused)?, sighting);
        }
        if caller.has_expired(tx.now) {
            Err(OperationError::KeyRefused.into())
        } else {
            Ok(())
        }
    }

    /// Returns the user who holds this key. A key that was accepted before and never expires is
    /// answered from a cache, so the result may be out of date. Every operation checks the caller
    /// again, and `refresh` does so for a route that decides by itself.
    pub(in crate::gate) async fn caller_with_key(
        self: &Rc<Self>,
        key: &str,
    ) -> OperationResult<Rc<Caller>> {
        let sha256 = sha256_hex(key);
        let known = self
            .callers
            .borrow()
            .get(&sha256)
            .filter(|caller| !caller.is_forgotten())
            .cloned();
        if let Some(caller) =
            known.filter(|caller| caller.key().is_some_and(|key| key.expires_at.is_none()))
        {
            return Ok(caller);
        }
        let hash = sha256.clone();
        let is_empty = key.is_empty();
        let found = self.read(&Caller::system(), move |gate, tx| {
            let holder = Directory {
                configured: &gate.config().users,
                tx,
            }
            .holder(&hash)?;
            let (identity, summary) = holder
                .filter(|_| !is_empty)
                .ok_or(OperationError::KeyRefused)?;
            let caller = Caller::of_user(
                identity,
                Credential::Key {
                    sha256: hash.clone(),
                    summary,
                },
            );
            if caller.has_expired(tx.now) {
                Err(OperationError::KeyRefused.into())
            } else {
                Ok(Rc::new(caller))
            }
        });
        let caller = found.await?;
        self.callers
            .borrow_mut()
            .insert(sha256.clone(), caller.clone());
        Ok(caller)
    }

    /// Runs an empty operation, which brings the caller's rights up to date or refuses the caller.
    pub(in crate::gate) async fn refresh(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
    ) -> OperationResult<()> {
        if matches!(caller.credential, Credential::None) {
            Ok(())
        } else {
            self.read(caller, |_, _| Ok(())).await
        }
    }

    /// Returns the caller for a client in this process, which names a user and needs no key.
    pub(in crate::gate) fn caller_with_email(self: &Rc<Self>, email: &str) -> Result<Rc<Caller>> {
        let config = self.config();
        let wanted = email.to_owned();
        let identity = match config.users.find(email) {
            Some(user) => Some(user.identity.clone()),
            // A remote store cannot be asked without waiting. If there is no such user, each call is refused.
            None if self.has_remote_store() => Some(GateIdentity::without_rights(email)),
            None => {
                let found = self.operate(
                    &Caller::system(),
                    Access::Read,
                    Pace::Blocking,
                    move |gate, tx| {
                        Ok(Directory {
                            configured: &gate.config().users,
                            tx,
                        }
                        .identity(&wanted)?)
                    },
                );
                at_once(Box::pin(async {
                    found.await.map_err(OperationError::into_fault)
                }))?
            }
        };
        let unknown = || {
            let known: Vec<&str> = config
                .users
                .in_order()
                .map(|user| user.identity.email.as_str())
                .collect();
            Error::invalid_option(
                "as",
                &format!("no user is \"{email}\"; {}", suggestion(email, &known)),
            )
        };
        let created_seq = match self.run_state.get() {
            RunState::Unstarted => OnceCell::from(None),
            RunState::Open | RunState::Closed => OnceCell::new(),
        };
        let caller = Rc::new(Caller::of_user(
            identity.ok_or_else(unknown)?,
            Credential::Email { created_seq },
        ));
        if self.run_state.get() == RunState::Open {
            // This binds the caller to its user before any later operation runs, though nobody
            // waits for it. If the store fails, or the user is yet to be created, the client's
            // first call binds it.
            let gate = self.clone();
            let bind = move |tx: &mut Tx| gate.admit(tx);
            drop(
                self.journal
                    .submit(&caller, Access::Read, Pace::Yielding, bind),
            );
        }
        Ok(caller)
    }
}
