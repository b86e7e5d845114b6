//! The embedded gate: both servers' decisions in process, on one signed chain.
//!
//! A route reads `state` and stages events; `journal` commits them, and only then applies them.
//! Reopening a store applies the same events in the same way.

mod boot;
mod check;
mod config;
mod event;
mod exact;
mod journal;
mod payments;
mod policy;
mod routes;
mod state;
pub mod store;
mod transport;
mod users;

use std::cell::{Cell, Ref};
use std::rc::Rc;

pub use journal::{Export, Redact};
pub use payments::expression::Expression;
pub use routes::Served;
pub use transport::InProcess;
pub use users::GateUser;

use self::config::Config;
use self::journal::{Journal, Tx};
use self::payments::Desk;
use self::state::State;
use self::store::{MemoryStore, Store};
use self::users::Caller;
use crate::calendar::LATEST;
use crate::crypto::PublicKey;
use crate::error::{Error, ErrorCode, Result};
use crate::host::{Broadcast, Host, Millis};
use crate::http::Transport;
use crate::json::Value;
use crate::keeperhub::Executor;

pub type Clock = Box<dyn Fn() -> Result<f64>>;
/// Makes the transport that leads to a webhook's URL.
pub type Dialer<'a> = &'a dyn Fn(&str) -> Result<Rc<dyn Transport>>;

/// The options that are not JSON.
#[derive(Default)]
pub struct GateParts<'a> {
    pub store: Option<Box<dyn Store>>,
    pub clock: Option<Clock>,
    pub redact: Option<Redact>,
    pub keeperhub: Option<Dialer<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Workers forbid randomness at module scope, so a gate in memory starts on first use.
    Unstarted,
    Open,
    Closed,
}

pub struct Gate {
    host: Rc<dyn Host>,
    config: Config,
    clock: Option<Clock>,
    journal: Rc<Journal>,
    desk: Desk,
    approval_changes: Broadcast,
    phase: Cell<Phase>,
    started_at: Cell<Millis>,
}

impl Gate {
    pub fn open(host: Rc<dyn Host>, options: Value, parts: GateParts) -> Result<Rc<Self>> {
        let is_durable = parts.store.is_some();
        let (config, secrets) = Config::read(options, is_durable)?;
        let executor = match secrets.keeperhub.zip(parts.keeperhub) {
            Some((options, dial)) => {
                Some(Executor::new(host.clone(), dial(&options.webhook_url)?, &options)?)
            }
            None => None,
        };
        let store = parts.store.unwrap_or_else(|| Box::new(MemoryStore::new(config.memory_limit)));
        let gate = Rc::new(Self {
            journal: Journal::new(host.clone(), store, secrets.signing_key, parts.redact),
            host,
            config,
            clock: parts.clock,
            desk: Desk::new(executor),
            approval_changes: Broadcast::default(),
            phase: Cell::new(Phase::Unstarted),
            started_at: Cell::new(0),
        });
        if is_durable {
            gate.start()?;
        }
        gate.warnings().iter().for_each(|warning| gate.host.warn(warning));
        Ok(gate)
    }

    /// Faults in the options that would otherwise show only when a request reaches them.
    pub fn warnings(&self) -> &[String] {
        &self.config.warnings
    }

    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.journal.key()?.public())
    }

    /// The chain as it is now. It can still be exported after `close`.
    pub fn export(&self) -> Result<Export> {
        self.start()?;
        self.journal.export(self.now()?)
    }

    pub fn close(&self) -> Result<()> {
        self.start()?;
        if self.phase.replace(Phase::Closed) == Phase::Closed {
            return Ok(());
        }
        self.approval_changes.notify();
        self.journal.sign_head()
    }

    fn start(&self) -> Result<()> {
        if self.phase.get() == Phase::Unstarted {
            let now = self.now()?;
            self.journal.open()?;
            self.journal.write(&Caller::system(), now, &mut |tx| boot::record_start(tx, &self.config))?;
            self.started_at.set(now);
            self.phase.set(Phase::Open);
        }
        Ok(())
    }

    fn require_open(&self) -> Result<()> {
        if self.phase.get() == Phase::Closed {
            return Err(Error::new(ErrorCode::GateClosed, "this gate is closed; create another"));
        }
        self.start()
    }

    fn now(&self) -> Result<Millis> {
        let Some(clock) = &self.clock else { return Ok(self.host.now()) };
        let failed =
            || Error::new(ErrorCode::CallbackFailed, "now() must return milliseconds since the epoch");
        let now = clock().map_err(|cause| failed().caused_by(cause))?;
        if (0.0..=LATEST as f64).contains(&now) { Ok(now as Millis) } else { Err(failed()) }
    }

    fn state(&self) -> Result<Ref<'_, State>> {
        self.journal.state()
    }

    /// Decides and commits in one step. If `work` fails, nothing that it staged is kept.
    #[inline]
    fn write<T>(&self, caller: &Caller, mut work: impl FnMut(&mut Tx) -> Result<T>) -> Result<T> {
        let mut result = None;
        self.journal.write(caller, self.now()?, &mut |tx| work(tx).map(|value| result = Some(value)))?;
        result.ok_or_else(|| Error::new(ErrorCode::StoreFailed, "the store did not run its transaction"))
    }
}
