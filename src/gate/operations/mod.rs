//! What a gate does. An operation takes a caller and typed arguments, and returns a value or an
//! [`OperationError`]. It knows nothing of HTTP.

pub mod approvals;
pub mod call_list;
mod callers;
pub mod checks;
mod deliveries;
mod departed_users;
mod driver;
pub(super) mod erase;
mod error;
mod evidence;
mod expiry;
pub mod explain;
mod export;
pub mod feed;
mod history_check;
pub mod inbox;
pub mod judgement;
pub mod limits;
pub mod listing;
pub mod payments;
pub mod people;
pub mod policy;
mod prune;
mod pruned_ids;
pub mod reads;
pub mod registry;
pub mod registry_views;
mod retention;
mod rollover;
pub mod rule_use;
mod scan;
pub mod session_reads;
pub mod sessions;
mod start;
pub mod sweep;
mod votes;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

pub use error::{Entity, OperationError, OperationResult};
pub use export::ExportRequest;

use super::config::{Config, Secrets, Warning};
use super::journal::{Clock, HeadShelf, Journal, JournalParts, Privacy, Redact};
use super::monitor::Listener;
use super::notify::Courier;
use super::shares::{RateLimit, Shares};
use super::store::Store;
use super::users::Caller;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Broadcast, Host, Millis};
use crate::http::Transport;
use crate::json::Value;
use crate::keeperhub::Executor;

/// Why a gate that [forgets by default](Gate::forgets_by_default) does not pay, and what to do
/// about it.
pub const STORE_ADVICE: &str = "a gate in memory starts every budget afresh in each run; \
    create it with a store, such as sqliteStore(db), or with store: \"memory\" to accept that";

/// Makes the transport that leads to a webhook's URL.
pub type Dialer<'a> = &'a dyn Fn(&str) -> Result<Rc<dyn Transport>>;

/// The options that are not JSON.
#[derive(Default)]
pub struct GateParts<'a> {
    pub store: Option<Rc<dyn Store>>,
    /// The options say `store: "memory"`, so whoever wrote them knows that nothing outlasts the process.
    pub is_memory_named: bool,
    pub clock: Option<Clock>,
    pub redact: Option<Redact>,
    pub keeperhub: Option<Dialer<'a>>,
    pub courier: Option<Courier>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RunState {
    /// The gate has not started. Workers forbid randomness at module scope, so a gate in memory
    /// starts on first use.
    Unstarted,
    Open,
    Closed,
}

pub struct Gate {
    pub(super) host: Rc<dyn Host>,
    config: RefCell<Rc<Config>>,
    /// How often `config` has been replaced.
    pub(super) reloads: Cell<u32>,
    /// The caller for each key that has been accepted, by the key's hash.
    callers: RefCell<BTreeMap<String, Rc<Caller>>>,
    pub(super) journal: Rc<Journal>,
    is_memory_named: bool,
    /// Where the head is to be saved, until `open` hands that to the journal.
    head_shelves: RefCell<Vec<Rc<dyn HeadShelf>>>,
    executor: RefCell<Option<Rc<Executor>>>,
    /// A cache of the payment policy that was in force when it was last needed.
    payment_policy: RefCell<Option<Rc<super::payments::PaymentRulebook>>>,
    payments: payments::LocalPayments,
    /// Wakes the calls in this process that wait for an approval.
    pub(super) approval_changes: Broadcast,
    deliveries: deliveries::Deliveries,
    erasing: erase::Erasing,
    pub(super) shares: Shares,
    pub(super) started_at: Cell<Millis>,
    approval_review: expiry::Review,
    warnings: RefCell<Vec<Warning>>,
    run_state: Cell<RunState>,
}

impl Gate {
    /// Checks the options and touches no store. Call `open` next.
    pub fn new(host: Rc<dyn Host>, options: Value, parts: GateParts) -> Result<Rc<Self>> {
        let (config, secrets) =
            Config::read(options, parts.store.is_some(), parts.courier.clone())?;
        let executor = executor_for(&host, &secrets, parts.keeperhub)?;
        let GateParts {
            store,
            is_memory_named,
            clock,
            redact,
            ..
        } = parts;
        let privacy = Privacy {
            redact,
            keep: config.keep.into(),
            denied_input: config.denied_input.into(),
        };
        let journal = JournalParts {
            store,
            memory_limit: config.memory_limit,
            key: secrets.signing_key,
            privacy,
            clock,
        };
        Ok(Rc::new(Self {
            journal: Journal::new(host.clone(), journal),
            is_memory_named,
            warnings: config.warnings(&config.users.roster()).into(),
            host,
            config: Rc::new(config).into(),
            reloads: Cell::new(0),
            head_shelves: Default::default(),
            callers: Default::default(),
            executor: executor.into(),
            payment_policy: None.into(),
            payments: Default::default(),
            approval_changes: Broadcast::default(),
            deliveries: Default::default(),
            erasing: Default::default(),
            shares: Default::default(),
            approval_review: Default::default(),
            started_at: Cell::new(0),
            run_state: Cell::new(RunState::Unstarted),
        }))
    }

    /// Returns the options in force. `reload` replaces them, so an operation must read them inside
    /// its turn.
    pub(super) fn config(&self) -> Rc<Config> {
        self.config.borrow().clone()
    }

    pub(super) fn rate_limit(&self) -> Option<RateLimit> {
        self.config().rate_limit
    }

    fn executor(&self) -> Option<Rc<Executor>> {
        self.executor.borrow().clone()
    }

    /// Returns whether the gate is in memory only because no store was named. Money must not move
    /// on budgets that are forgotten by accident.
    pub fn forgets_by_default(&self) -> bool {
        !self.journal.has_store() && !self.is_memory_named
    }

    /// Returns the faults in the options that would otherwise show only when a request reaches
    /// them.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.borrow().clone()
    }

    /// Tells `listener` of each decision and fault from now on. A gate keeps its first listener.
    pub fn listen(&self, listener: Listener) {
        _ = self.journal.monitor.listener.set(listener);
    }

    pub(super) fn require_open(self: &Rc<Self>) -> Result<()> {
        self.require_not_closed()?;
        self.start_in_memory()
    }

    pub(super) fn require_not_closed(&self) -> Result<()> {
        if self.run_state.get() == RunState::Closed {
            return Err(Error::new(
                ErrorCode::GateClosed,
                "this gate is closed; create another",
            ));
        }
        Ok(())
    }
}

fn executor_for(
    host: &Rc<dyn Host>,
    secrets: &Secrets,
    dial: Option<Dialer>,
) -> Result<Option<Rc<Executor>>> {
    let Some((options, dial)) = secrets.keeperhub.as_ref().zip(dial) else {
        return Ok(None);
    };
    Ok(Some(Rc::new(Executor::new(
        host.clone(),
        dial(&options.webhook_url)?,
        options,
    )?)))
}

pub(super) fn require_admin(caller: &Caller) -> OperationResult<()> {
    if caller.is_admin() {
        Ok(())
    } else {
        Err(OperationError::AdminRequired.into())
    }
}

/// Refuses a caller who is neither an administrator nor an auditor.
pub(super) fn require_reader(caller: &Caller) -> OperationResult<()> {
    if caller.may_read_all() {
        Ok(())
    } else {
        Err(OperationError::AdminRequired.into())
    }
}
