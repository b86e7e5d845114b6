//! Tells the user of each request for approval once, however often its call is repeated.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexSet;

use crate::error::Result;
use crate::host::{Host, LocalFuture};
use crate::limits::REMEMBERED_APPROVALS;

/// The ids of the requests that the user has been told of, oldest first. Forgetting an id is
/// harmless: the user is only told of that request again.
#[derive(Default)]
pub(crate) struct Announcements(RefCell<IndexSet<String>>);

impl Announcements {
    /// Calls `tell` unless this request has been announced already. If `tell` fails, nobody was
    /// told, so the next call tries again.
    pub async fn once(
        self: &Rc<Self>,
        host: &dyn Host,
        approval_id: &str,
        tell: impl FnOnce() -> LocalFuture<'static, Result<()>>,
    ) -> Result<()> {
        if !self.insert(approval_id) {
            return Ok(());
        }
        let telling = tell();
        let (notify, told) = host.oneshot();
        let failure = Rc::new(Cell::new(None));
        let announcements = self.clone();
        let approval_id = approval_id.to_owned();
        let noted = failure.clone();
        // This runs in its own task, so that a failure is noted even after the call stops waiting.
        host.spawn(Box::pin(async move {
            if let Err(error) = telling.await {
                announcements.0.borrow_mut().shift_remove(&approval_id);
                noted.set(Some(error));
            }
            notify();
        }));
        told.await;
        failure.take().map_or(Ok(()), Err)
    }

    /// Returns whether the id is new.
    fn insert(&self, approval_id: &str) -> bool {
        let mut ids = self.0.borrow_mut();
        if ids.len() >= 2 * REMEMBERED_APPROVALS {
            ids.drain(..REMEMBERED_APPROVALS);
        }
        ids.insert(approval_id.into())
    }
}
