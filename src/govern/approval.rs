//! Telling the caller of a request for approval, and waiting for a person to decide it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Outbox, Proxy};
use crate::error::{ErrorCode, Result};
use crate::host::{Backoff, Host, LocalFuture, Timer, either};
use crate::recent::RecentKeys;

/// Takes an approval's id and the reason that it is needed.
pub type OnRequest<'a> = &'a dyn Fn(&str, &str) -> LocalFuture<'static, Result<()>>;

pub struct ApprovalWait<'a> {
    pub wait_ms: u32,
    pub on_request: Option<OnRequest<'a>>,
}

/// The ids of the requests that `on_request` has been told of.
#[derive(Default)]
pub(super) struct Announcements(RefCell<RecentKeys>);

impl Announcements {
    /// Calls `on_request` once for each request. If it fails nobody was told, so the next call tries again.
    pub async fn announce(
        self: &Rc<Self>,
        host: &dyn Host,
        id: &str,
        reason: &str,
        on_request: OnRequest<'_>,
    ) -> Result<()> {
        if !self.0.borrow_mut().insert(id) {
            return Ok(());
        }
        let (telling, (notify, told)) = (on_request(id, reason), host.oneshot());
        let failure = Rc::new(Cell::new(None));
        let (announcements, id, noted) = (self.clone(), id.to_owned(), failure.clone());
        // In a task of its own, a failure is also seen after the call has stopped waiting.
        host.spawn(Box::pin(async move {
            if let Err(error) = telling.await {
                announcements.0.borrow_mut().remove(&id);
                noted.set(Some(error));
            }
            notify();
        }));
        told.await;
        failure.take().map_or(Ok(()), Err)
    }
}

/// Gives true once the approval is no longer pending, and false if `proxy` cannot read approvals.
/// It reads the approval, because repeating the check would write an event each time.
pub(super) async fn until_decided(proxy: &dyn Proxy, outbox: &Outbox, approval_id: &str) -> Result<bool> {
    let mut backoff = Backoff::new(100, 2_000);
    loop {
        outbox.check_open()?;
        let changed = proxy.approval_changed();
        match proxy.approval_status(approval_id).await {
            Ok(Some(status)) if status == "pending" => {}
            Ok(status) => return Ok(status.is_some()),
            // A rollover drops only a request that has ended.
            Err(error) if error.status() == Some(410) => return Ok(true),
            // A wait of hours should outlast a restart of the gate, so a failure that may pass is ignored.
            Err(error)
                if matches!(error.status(), None | Some(429 | 500..))
                    && !matches!(error.code(), Some(ErrorCode::GateClosed | ErrorCode::ProtocolError)) => {}
            Err(error) => return Err(error),
        }
        // The timer also covers a vote that another gate writes to a shared store.
        either(changed, Some(outbox.host.sleep(backoff.pause_ms(), Timer::Needed))).await;
    }
}
